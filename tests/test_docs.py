"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import widemargin

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = ["README", "kernel-estimators", "linear-estimators", "certificates", "search"]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [it for it in PAGES if it.stem in WITH_EXAMPLES], ids=lambda it: it.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL), {}
    assert examples
    for example in examples:
        exec(example, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", it).lower().replace(" ", "-") for it in headings
            ]


@pytest.mark.parametrize("name", widemargin.__all__)
def test_every_public_name_exists_and_is_in_the_manual(name):
    assert getattr(widemargin, name).__doc__
    manual = "".join(text_of(page) for page in PAGES[1:])
    assert re.search(rf"(`|widemargin\.){name}\b", manual)
