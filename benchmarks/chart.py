"""Draw the README's chart from the tables in docs/benchmarks.md: python -m benchmarks.chart

It also prints the README's table of ratios.
"""

import re
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.tables import print_table
from docs.pictures.redraw import PICTURES, save

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
SECTIONS = "Kernel estimators", "Linear estimators"
FASTER, SLOWER, INK = "#0072B2", "#D55E00", "#1A1A1A"


def read_ratios(text: str) -> dict[tuple[str, str], dict[str, float]]:
    """Each case's ratio, by section and method. A paragraph above a table starts with that."""
    found: dict[tuple[str, str], dict[str, float]] = {}
    section = method = ""
    for block in text.split("\n\n"):
        if block.startswith("#"):
            section, method = block.lstrip("# "), ""
        elif named := re.match(r"`(fit|predict)`", block):
            method = named[1]
        elif block.startswith("|") and section in SECTIONS and method:
            header, _, *rows = (
                [cell.strip(" *") for cell in line.strip("|").split("|")]
                for line in block.strip().splitlines()
            )
            if "Ratio" in header:
                at = header.index("Ratio")
                ratios = {row[0]: float(row[at].strip("x").replace(",", "")) for row in rows}
                found.setdefault((section, method), ratios)
    if missing := set(SECTIONS) - {section for section, _ in found}:
        raise ValueError(f"There is no table of ratios under {missing.pop()!r}.")
    return found


def draw(tables: dict[tuple[str, str], dict[str, float]]) -> Figure:
    """A panel for each table, on one logarithmic scale, with bars that start at a tie."""
    every = [ratio for ratios in tables.values() for ratio in ratios.values()]
    n_rows = max(map(len, tables.values()))
    figure = Figure((3.4 * len(tables), 1.1 + 0.24 * n_rows), layout="constrained")
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    for ax, ((section, method), ratios) in zip(panels, tables.items(), strict=True):
        cases = sorted(ratios, key=ratios.__getitem__, reverse=True)
        values = [ratios[case] for case in cases]
        colours = [FASTER if value >= 1 else SLOWER for value in values]
        ax.barh(cases, [value - 1 for value in values], 0.7, left=1, color=colours)
        for place, value in enumerate(values):
            label = f"{value:.0f}x" if value >= 20 else f"{value:.1f}x"
            ax.text(1.08 * max(1, value), place, label, va="center", fontsize="small")
        ax.axvline(1, color=INK, linewidth=1)
        ax.set(xscale="log", xlim=(min(1, 0.8 * min(every)), 2.5 * max(every)))
        ax.set_xticks(ticks := [it for it in (1, 10, 100, 1000) if it < 2.5 * max(every)])
        ax.set_xticklabels([f"{it}x" for it in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set(ylim=(n_rows - 0.4, -0.6), axisbelow=True)
        ax.set_title(f"{section}: {method}", loc="left", fontsize="medium")
        ax.grid(axis="x", color="#DDDDDD")
        ax.tick_params(length=0, labelsize="small")
        ax.spines[:].set_visible(False)
    figure.supxlabel(
        "Times as fast as the faster of scikit-learn and scikit-learn-intelex", fontsize="medium"
    )
    return figure


def summary(section: str, method: str, ratios: dict[str, float]) -> list[str]:
    """Like the page's own means, it leaves out the tiny cases."""
    values = [ratio for case, ratio in ratios.items() if not case.endswith("-tiny")]
    work = f"`{method}`, {len(values)} cases of the {section.lower()}"
    return [work, f"{geometric_mean(values):.1f}x", f"{min(values):.1f}x to {max(values):.0f}x"]


if __name__ == "__main__":
    found = read_ratios(PAGE.read_text("utf-8"))
    save(draw(found), PICTURES / "ratios.png")
    rows = [summary(*key, ratios) for key, ratios in found.items()]
    print_table(["Work", "Geometric mean", "Range"], rows)
