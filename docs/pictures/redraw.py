"""Redraw the pictures from the code in the pages: python docs/pictures/redraw.py

A page's picture `pictures/NAME.png` is the plot that its code keeps in the variable NAME.
"""

import doctest
import io
import re
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

PICTURES = Path(__file__).resolve().parent
PAGES = [PICTURES.parent / name for name in ("tutorial.md", "plots.md", "explain.md")]


def run(page: Path) -> dict[str, Figure]:
    """Run a page's code, check what it prints, and return the figure for each of its pictures."""
    text = page.read_text("utf-8")
    # A fence ends an example's output. Blank lines within the output belong to it.
    blocks = re.findall(r"^```python\n(>>> .*?)\n*^```", text, re.DOTALL | re.MULTILINE)
    code = "\n\n".join(block.replace("\n\n", "\n<BLANKLINE>\n") for block in blocks)
    test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
    complaints = io.StringIO()
    if (
        doctest.DocTestRunner(verbose=False)
        .run(test, out=complaints.write, clear_globs=False)
        .failed
    ):
        raise AssertionError(complaints.getvalue())
    names = re.findall(r"\]\(pictures/(\w+)\.png\)", text)
    return {name: np.ravel(test.globs[name])[0].figure for name in names}


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, dpi=110, bbox_inches="tight")
    # A palette makes the file a third of the size.
    Image.open(image).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, 2).save(
        path, optimize=True
    )


if __name__ == "__main__":
    matplotlib.use("agg")
    for page in PAGES:
        for name, figure in run(page).items():
            save(figure, PICTURES / f"{name}.png")
        pyplot.close("all")
