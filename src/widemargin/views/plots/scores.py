"""The pictures of the report that are about predictions, and not about the SVM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.arrays import Floats
from widemargin.views.plots import style
from widemargin.views.plots.points import MOST_POINTS, point_area, sample_note


def residuals(y: Floats, predicted: Floats, name: str, *, ax: Any) -> None:
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_POINTS]
    look = {"color": style.colour(0), "alpha": 0.6, "linewidths": 0}
    ax.scatter(predicted[rows], (y - predicted)[rows], point_area(len(rows)), **look)
    ax.axhline(0, **style.BOUNDARY)
    labels = [f"predicted {style.literal(name)}", "actual − predicted"]
    style.finish(ax, labels, [sample_note(rows, len(y))])


def importances(names: Sequence[str], drops: Floats, measure: str, *, ax: Any) -> None:
    """`drops` has a row for each column, and in it a value for each shuffle."""
    places = np.arange(len(names))
    ax.barh(places, drops.mean(axis=1), 0.65, color=style.tint(style.colour(0), 0.7))
    ax.hlines(places, drops.min(axis=1), drops.max(axis=1), style.INK, linewidth=1)
    ax.axvline(0, color=style.INK, linewidth=0.6)
    ax.set_yticks(places, [style.literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    style.finish(ax, [f"fall in {measure} when the column is shuffled"])
