"""The look that the plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgb

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness, and then
# three of Paul Tol's. Each class has a marker of its own too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_MORE_COLOURS = ("#882255", "#999933", "#332288")
_MARKERS = ("o", "^", "s", "D", "v", "P", "<", "*", ">", "p", "h")
INK = "#1A1A1A"
BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.6, "linestyle": "-"}
MARGIN: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": "--"}
_LONGEST_NAME, _LETTERS_PER_INCH = 40, 18


def colour(label: int | None) -> str:
    colours = _COLOURS + _MORE_COLOURS
    return "#999999" if label is None else colours[label % len(colours)]


def marker(label: int) -> str:
    return _MARKERS[label % len(_MARKERS)]


def tint(shade: str, strength: float) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(shade))
    return red, green, blue


def diverging(negative: str, positive: str, strength: float = 0.3) -> LinearSegmentedColormap:
    stops = [tint(negative, strength), (1.0, 1.0, 1.0), tint(positive, strength)]
    return LinearSegmentedColormap.from_list("sides", stops)


def literal(name: str) -> str:
    """A user's name, of a length that fits, in which Matplotlib will find no markup."""
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 1] + "…"
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    # A legend skips labels that start with an underscore.
    return (" " if name.startswith("_") else "") + name.replace("$", r"\$")


def new_figure(size: tuple[float, float] = (6.4, 5.2)) -> Any:
    from matplotlib import pyplot  # It picks a window system, which a report must not need.

    return pyplot.figure(figsize=size, layout="constrained")


def flat_axes(ax: Any, size: tuple[float, float] = (6.4, 5.2)) -> Any:
    return new_figure(size).add_subplot() if ax is None else ax


def solid_axes(ax: Any) -> Any:
    if ax is None:
        ax = new_figure((6.4, 5.8)).add_subplot(projection="3d")
    if ax.name != "3d":
        raise ValueError('This plot needs 3-D axes: make them with projection="3d".')
    ax.computed_zorder = False
    ax.set_box_aspect((4, 4, 3), zoom=0.98)
    for axis in ax.xaxis, ax.yaxis, ax.zaxis:
        axis.set_pane_color((1, 1, 1, 0))
        axis.get_major_locator().set_params(nbins=5)
    return ax


def key(ax: Any, label: str, look: dict[str, Any]) -> None:
    """Add a legend entry for something, such as a contour, that cannot have its own."""
    ax.plot([], [], label=label, **look)


def contour(ax: Any, grid: Sequence[Any], values: Any, level: float, look: dict[str, Any]) -> Any:
    """The line where the values equal `level`, if there is one."""
    if not values.min() < level < values.max():
        return None
    looks = {f"{name}s": [value] for name, value in look.items()}
    return ax.contour(*grid, values, [level], zorder=2, **looks)


def finish(ax: Any, labels: Sequence[str], notes: Sequence[str] = ()) -> Any:
    """Name the axes, put the notes above them and the legend below, where they hide no data."""
    ax.set(**{f"{axis}label": label for axis, label in zip("xyz", labels, strict=False)})
    inches = ax.bbox.width / ax.figure.dpi
    width = max(30, int(0.9 * _LETTERS_PER_INCH * inches))
    if note := "\n".join(textwrap.fill(note, width) for note in notes if note):
        ax.set_title(note, loc="left", fontsize="small", color="#444444")
    handles, names = ax.get_legend_handles_labels()
    if handles:
        legend = ax.legend(
            handles,
            names,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=2 if ax.name == "3d" else 4.4,
            ncols=_columns(names, inches),
            frameon=False,
            fontsize="small",
            columnspacing=1.4,
        )
        for handle in legend.legend_handles:
            if hasattr(handle, "set_sizes"):
                handle.set(sizes=[np.clip(handle.get_sizes()[0], 30, 110)], alpha=1)
    return ax


def _columns(names: Sequence[str], inches: float) -> int:
    """As many columns as fit under the axes, each as wide as its longest name."""
    for depth in range(1, len(names)):
        columns = np.array_split([len(name) + 8 for name in names], -(-len(names) // depth))
        if sum(column.max() for column in columns) <= _LETTERS_PER_INCH * inches:
            return len(columns)
    return 1
