"""How far the rows are from the boundary, for any number of features."""

from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.views.functions import Function, nearest_contests
from widemargin.views.plots import style
from widemargin.views.plots.points import rows_note
from widemargin.views.subject import Subject

_MOST_CLASSES = 30
_LOW_BAR = 0.03  # of the highest
_TICK: dict[str, Any] = {"marker": "|", "markersize": 5, "markeredgewidth": 0.7, "linestyle": ""}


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
        if (function.targets(rows) != subject.y[rows]).any():
            name += ", in the units of the transformed target"
        epsilon = function.tube()
        lines = {"fit": [0.0]} | ({"tube": [-epsilon, epsilon]} if epsilon else {})
    else:
        values, name, lines = function(subject.take(rows)), "f(x)", {"frontier": [0.0]}

    ax = style.flat_axes(ax, (6.4, height(subject)))
    notes = [
        _histograms(ax, subject, values, subject.labels[rows]),
        rows_note(subject, rows, len(among)),
    ]
    for (label, places), look in zip(lines.items(), (style.BOUNDARY, style.MARGIN), strict=False):
        drawn = [ax.axvline(place, **look) for place in places]
        drawn[0].set_label(label)
    return style.finish(ax, [name], notes)


def height(subject: Subject) -> float:
    """Inches enough for a histogram of each class."""
    return 3.0 + 0.33 * min(_MOST_CLASSES, len(subject.classes) if subject.has_classes else 1)


def _histograms(ax: Any, subject: Subject, values: Floats, labels: Indices) -> str:
    """Draw one above another, and return a note if some classes are left out."""
    low, high = values.min(), values.max()
    width = (high - low or 1.0) / np.clip(3 * np.sqrt(len(values)), 10, 60)
    if subject.has_classes and width < 1:  # 0 is then an edge, and 1 the middle of a bar.
        width = 1 / (round(1 / width) + 0.5)
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)
    groups = {label: values[labels == label] for label in np.unique(labels).tolist()}
    shown = sorted(sorted(groups, key=lambda label: groups[label].mean())[:_MOST_CLASSES])
    has_rug = False
    for level, label in enumerate(shown[::-1]):
        bars = np.digitize(groups[label], edges[1:-1])
        counts = np.bincount(bars, minlength=len(edges) - 1)
        # Each class has a scale of its own.
        unit = counts.max() / 0.85 if subject.has_classes else 1.0
        rare = groups[label][counts[bars] < _LOW_BAR * counts.max()]
        _draw_rug(ax, rare, width, level - 0.05 * counts.max() / unit, style.colour(label))
        heights = level + counts / unit
        look = {"facecolor": style.tint(style.colour(label), 0.55), "linewidth": 0.9}
        ax.stairs(heights, edges, baseline=level, fill=True, edgecolor=style.colour(label), **look)
        has_rug |= bool(len(rare))
    if has_rug:
        style.key(ax, "rows where the bars are low", _TICK | {"color": "#555555"})
    if not subject.has_classes:
        ax.set_ylabel("rows")
        return ""
    names = [
        f"{style.literal(subject.class_names[label])}\n({np.mean(groups[label] <= 0):.1%} below 0)"
        for label in shown[::-1]
    ]
    ax.set_yticks(np.arange(len(shown)) + 0.4, names, fontsize="small" if len(shown) > 4 else None)
    ax.tick_params("y", length=0)
    ax.set_ylim(-0.12, len(shown))
    is_cut = len(shown) < len(groups)
    return f"The {len(shown)} weakest of {len(groups):,} classes." if is_cut else ""


def _draw_rug(ax: Any, values: Floats, bar_width: float, level: float, colour: str) -> None:
    """A tick for each value, but for those that another's tick would cover."""
    apart = values[np.unique(np.round(20 * values / bar_width), return_index=True)[1]]
    if len(apart):
        ax.plot(apart, np.full(len(apart), level), color=colour, **_TICK)
