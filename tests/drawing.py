"""Drawing without a screen, and reading back what was drawn."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet


@pytest.fixture(autouse=True)
def no_screen():
    matplotlib.use("agg")
    with matplotlib.rc_context({"figure.max_open_warning": 0}):
        yield
    pyplot.close("all")


def marked(ax, label):
    """The places of the points that have this entry in the legend."""
    found = [np.asarray(one.get_offsets()) for one in ax.collections if one.get_label() == label]
    return np.concatenate([np.empty((0, 2)), *found])


def level_lines(ax, level):
    """The vertices of each contour at this level."""
    contours = [one for one in ax.collections if isinstance(one, ContourSet) and not one.filled]
    return [one.get_paths()[0].vertices for one in contours if one.levels[0] == level]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
