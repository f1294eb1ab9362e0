"""How far the rows are from the boundary, for any number of features."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from widemargin.arrays import Floats, Indices
from widemargin.views.functions import Function, nearest_contests
from widemargin.views.plots import style
from widemargin.views.plots.points import sample_note
from widemargin.views.subject import Subject

_MOST_HISTOGRAMS = 3


def margins(model: Any, X: Any, y: Any = None, *, ax: Any = None, pair: Any = None) -> Any:
    """Draw the distribution of y·f(x) in each class. Below 0 is wrong; below 1 is in the margin.

    With several classes and no `pair`, a row counts against its nearest rival class. A regressor
    shows y − f(x) against its tube, and a one-class model f(x).
    """
    subject = Subject(model, X, y)
    function = Function(subject, pair)
    is_whole = subject.is_multiclass and pair is None
    among = np.arange(subject.n_rows) if is_whole else function.rows
    rows = subject.sample(subject.affordable(3000, 100_000), among)
    lines = {"boundary": [0.0], "margin": [1.0]}
    if is_whole:
        values, name = nearest_contests(subject, rows), "y·f(x) against the nearest rival class"
        if not subject.has_kernel:
            lines, name = {"boundary": [0.0]}, "score of the true class − best other score"
    elif subject.has_classes:
        values, name = function.targets(rows) * function(subject.take(rows)), "y·f(x)"
    elif subject.is_regressor:
        values, name = function.targets(rows) - function(subject.take(rows)), "y − f(x)"
        epsilon = function.tube()
        lines = {"fit": [0.0]} | ({"tube": [-epsilon, epsilon]} if epsilon else {})
    else:
        values, name, lines = function(subject.take(rows)), "f(x)", {"frontier": [0.0]}

    labels = subject.labels[rows]
    n_classes = len(np.unique(labels))
    ax = style.flat_axes(ax, (6.4, float(np.clip(1.5 + 0.25 * n_classes, 4, 12))))
    draw = _histograms if n_classes <= _MOST_HISTOGRAMS else _strips
    height_name = draw(ax, subject, values, labels)
    for (label, places), look in zip(lines.items(), (style.BOUNDARY, style.MARGIN), strict=False):
        drawn = [ax.axvline(place, **look) for place in places]
        drawn[0].set_label(label)
    return style.finish(ax, [name, height_name], [sample_note(rows, len(among))], columns=5)


def _histograms(ax: Any, subject: Subject, values: Floats, labels: Indices) -> str:
    low, high = values.min(), values.max()
    width = (high - low or 1.0) / np.clip(2 * np.sqrt(len(values)), 10, 50)
    if subject.has_classes and width < 1:  # The rows on the margin then share one bar.
        width = 1 / (round(1 / width) + 0.5)
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)
    for place, label in enumerate(np.unique(labels).tolist()):
        own, shade = values[labels == label], style.colour(label)
        shares = np.histogram(own.clip(edges[0], edges[-1]), edges)[0] / len(own)
        name = style.literal(subject.class_names[label]) if subject.has_classes else "data"
        look = {"facecolor": (shade, 0.18), "edgecolor": shade, "linewidth": 1.3}
        ax.stairs(shares, edges, fill=True, hatch=("", "///", "..")[place], label=name, **look)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=None))
    return "share of the class" if subject.has_classes else "share of the rows"


def _strips(ax: Any, subject: Subject, values: Floats, labels: Indices) -> str:
    present, rng = np.unique(labels).tolist(), np.random.default_rng(0)
    groups = [values[labels == label] for label in present]
    for place, (label, own) in enumerate(zip(present, groups, strict=True)):
        own = np.r_[own.min(), own.max(), rng.permutation(own)[:300]] if len(own) > 300 else own
        heights = place + rng.uniform(-0.3, 0.3, len(own))
        look = {"color": style.colour(label), "marker": style.marker(label), "linewidths": 0}
        ax.scatter(own, heights, 12, alpha=0.55, rasterized=len(values) > 3000, **look)
    quartiles = np.array([np.percentile(own, [25, 75]) for own in groups])
    ax.hlines(range(len(present)), *quartiles.T, style.INK, linewidth=2.5, label="middle half")
    ax.set_yticks(range(len(present)), [style.literal(subject.class_names[i]) for i in present])
    ax.set_ylim(len(present) - 0.4, -0.6)
    return "class"
