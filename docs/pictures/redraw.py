"""Redraw the pictures from the code in the pages: python -m docs.pictures.redraw

A page's picture `pictures/NAME.png` is the plot that its code keeps in the variable NAME.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

from docs import examples

PICTURES = Path(__file__).resolve().parent


def pictures_of(page: Path) -> list[str]:
    return re.findall(r"\]\(pictures/(\w+)\.png\)", page.read_text("utf-8"))


def figure_of(plot: Any) -> Figure:
    return np.ravel(plot)[0].figure


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, dpi=110, bbox_inches="tight")
    # A palette makes the file a third of the size.
    Image.open(image).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, 2).save(
        path, optimize=True
    )


if __name__ == "__main__":
    matplotlib.use("agg")
    for page in filter(pictures_of, examples.PAGES):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            names = examples.run(page)
        for name in pictures_of(page):
            save(figure_of(names[name]), PICTURES / f"{name}.png")
        pyplot.close("all")
