"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import re

import dask.array  # noqa: F401 - on import it looks for CuPy, and must not find the mock
import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import widemargin
from benchmarks import chart
from docs import examples
from docs.examples import PAGES, ROOT
from docs.pictures import redraw
from tests.drawing import no_screen  # noqa: F401
from tests.support import overlapping
from tests.test_device import mock  # noqa: F401
from tests.test_tables import customers
from widemargin.cli.arguments import build_parser

# These install, test or measure the project, which a test cannot do.
NOT_RUN = r"(pip install|pytest|python run\.py (demo|test|lint|bench)|python -m benchmarks)\b"


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """A current folder with the files that the examples take a reader to have."""
    monkeypatch.chdir(tmp_path)
    names = {"id": "customer", "town": "postcode", "stays": "churned"}
    rows = customers().rename(columns=names)
    rows.to_csv("customers.csv", index=False)
    rows[::3].drop(columns="churned").to_csv("new.csv", index=False)
    customers(seed=1).rename(columns=names).to_csv("later.csv", index=False)
    for seed, name in enumerate(["train", "test"]):
        dump_svmlight_file(*overlapping(100, seed=seed), name, zero_based=False)


@pytest.mark.usefixtures("users_files", "mock")
@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_a_pages_examples_run_print_what_it_shows_and_draw_its_pictures(page):
    names = examples.run(page)
    for name in redraw.pictures_of(page):
        assert redraw.figure_of(names[name]).axes[0].has_data()
    for language, code in examples.blocks_of(page):
        for line in code.splitlines() if language in ("", "sh") else ():
            assert re.match(f"widemargin |{NOT_RUN}", line), (
                "Mark a block that is no command `text`."
            )


@pytest.mark.parametrize(
    ("block", "message"),
    [("python\n>>> 1 + 1\n3", "Expected"), ("\nwidemargin inspect absent", "status 1")],
)
def test_a_wrong_example_is_noticed(tmp_path, block, message):
    (page := tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError, match=message):
        examples.run(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_links_lead_to_files_and_headings(page):
    assert all((page.parent / it).exists() for it in re.findall(r'src="(.*?)"', text_of(page)))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", it).lower().replace(" ", "-") for it in headings
            ]


def test_the_readme_lists_every_page():
    assert [it.name for it in PAGES[1:] if f"](docs/{it.name})" not in text_of(PAGES[0])] == []


def test_the_reference_has_an_entry_for_every_public_name_and_no_other():
    public = {name: getattr(widemargin, name) for name in widemargin.__all__}
    for name in "plot", "datasets":
        module = public.pop(name)
        public |= {f"{name}.{it}": getattr(module, it) for it in module.__all__}
    assert all(it.__doc__ for it in public.values())
    commands = re.findall(r"^    (\S+)", build_parser().format_help(), re.MULTILINE)
    entries = re.findall(r"^\| \[`([^(`]+)", text_of(ROOT / "docs/reference.md"), re.MULTILINE)
    assert sorted(entries) == sorted([*public, *(f"widemargin {it}" for it in commands)])


def test_the_chart_follows_the_benchmarks_tables():
    text = re.sub(r"(?m)^(\| a9a \|.*?)\*\*[\d.]+x", r"\1**1,234.5x", text_of(chart.PAGE), count=1)
    tables = chart.read_ratios(text)
    assert tables["Kernel estimators", "fit"]["a9a"] == 1234.5
    for ax, ratios in zip(chart.draw(tables).axes, tables.values(), strict=True):
        ends = [bar.get_x() + bar.get_width() for bar in ax.patches]
        drawn = [ratios[label.get_text()] for label in ax.get_yticklabels()]
        np.testing.assert_allclose(ends, drawn)
        assert len(ends) == len(ratios)
