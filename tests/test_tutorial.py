"""The code in the tutorial, and in the pages on plots and worked solutions, does what they show."""

import pytest

from docs.pictures import redraw
from tests.drawing import no_screen  # noqa: F401


@pytest.mark.parametrize("page", redraw.PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows_and_draws_its_pictures(page):
    for name, figure in redraw.run(page).items():
        assert figure.axes[0].has_data()
        assert (redraw.PICTURES / f"{name}.png").is_file()


def test_a_wrong_number_in_a_page_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text("```python\n>>> 1 + 1\n3\n```\n")
    with pytest.raises(AssertionError, match="Expected"):
        redraw.run(page)
