"""The decision function, or the regression, along one feature."""

import itertools
from typing import Any

import numpy as np

from widemargin.arrays import Floats
from widemargin.views.functions import Function
from widemargin.views.plots import style
from widemargin.views.plots.points import MOST_POINTS, draw_marks, draw_points, rows_note
from widemargin.views.plots.sides import side_colours
from widemargin.views.plots.window import open_window
from widemargin.views.subject import Subject


def curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    ax: Any = None,
    feature: Any = None,
    pair: Any = None,
    limits: Any = None,
) -> Any:
    """Draw f(x) with the interval of each class, or a regressor's fit with its ε tube.

    If X has several columns, `feature` names the one to vary, and the rest are held at typical
    values. The other parameters are `boundary`'s.
    """
    subject = Subject(model, X, y)
    function = Function(subject, pair)
    window = open_window(subject, feature, 1, function)
    ends = window.checked_limits(limits)
    (x,), values = window.evaluate(function, ends, 1000)
    rows = subject.sample(MOST_POINTS, function.rows)
    heights = subject.y[rows] if subject.is_regressor else function(subject.take(rows))
    places = np.c_[window.points[rows], heights]

    ax = style.flat_axes(ax, (6.4, 4.6))
    draw_points(ax, subject, rows, places)
    (_draw_tube if subject.is_regressor else _draw_intervals)(ax, function, x, values)
    if subject.is_regressor and window.is_slice:  # The curve alone would understate the fit.
        look = {"marker": "_", "color": style.colour(1), "linewidths": 1.2, "zorder": 5}
        predicted = subject.predict(subject.take(rows))
        ax.scatter(places[:, 0], predicted, label="each row's own prediction", **look)
    draw_marks(ax, subject, function, rows, places)
    ax.set_xlim(ends[0])
    name = style.literal(subject.target_name) if subject.is_regressor else "f(x)"
    notes = [window.note, rows_note(subject, rows, len(function.rows))]
    return style.finish(ax, [*window.labels, name], notes)


def _draw_tube(ax: Any, function: Function, x: Floats, values: Floats) -> None:
    epsilon = function.tube() or 0.0
    low, fit, high = (
        function.subject.convert_targets(values + shift, to_user=True)
        for shift in (-epsilon, 0, epsilon)
    )
    ax.plot(x, fit, label="f(x)", zorder=6, **style.BOUNDARY)
    if epsilon:
        ax.fill_between(x, low, high, color=style.tint(style.colour(4), 0.25), linewidth=0)
        ax.plot(x, low, label="tube, f ± ε", zorder=6, **style.MARGIN)
        ax.plot(x, high, zorder=6, **style.MARGIN)


def _draw_intervals(ax: Any, function: Function, x: Floats, values: Floats) -> None:
    ax.plot(x, values, label="f(x)", **style.BOUNDARY)
    ax.axhline(0, color=style.INK, linewidth=0.6)
    if function.subject.has_classes:
        ax.axhline(-1, label="margins, f = ±1", **style.MARGIN)
        ax.axhline(1, **style.MARGIN)
    before = np.flatnonzero(np.diff(values > 0))
    roots = x[before] - values[before] * (x[1] - x[0]) / np.diff(values)[before]
    edges, names = np.r_[x[0], roots, x[-1]], set()
    for place, (start, stop) in enumerate(itertools.pairwise(edges)):
        side = (place + int(values[0] > 0)) % 2
        name = f"predicted {style.literal(function.sides[side])}"
        shade = style.tint(side_colours(function)[side], 0.18)
        ax.axvspan(start, stop, color=shade, lw=0, zorder=0, label=None if name in names else name)
        names.add(name)
