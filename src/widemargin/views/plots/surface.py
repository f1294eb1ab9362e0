"""The decision function as a surface over the plane."""

from typing import Any

import numpy as np

from widemargin.views.functions import Function
from widemargin.views.plots import style
from widemargin.views.plots.points import MOST_POINTS, draw_points, rows_note
from widemargin.views.plots.sides import side_colours, side_scale
from widemargin.views.plots.window import open_window
from widemargin.views.subject import Subject


def surface(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    ax: Any = None,
    features: Any = None,
    pair: Any = None,
    limits: Any = None,
    sign: bool = False,
) -> Any:
    """Draw f in 3-D, with the plane f = 0 and each point at its height. Drag to rotate it.

    With `sign=True` it draws the sign of f, which is the prediction. A regressor's points are at
    their targets. `ax` must have `projection="3d"`; the other parameters are `boundary`'s.
    """
    subject = Subject(model, X, y)
    function = Function(subject, pair)
    if sign and subject.is_regressor:
        raise ValueError("sign is for classifiers and one-class models, and this is a regressor.")
    window = open_window(subject, features, 2, function)
    ends = window.checked_limits(limits)
    grid, values = window.evaluate(function, ends, (121 if sign else 61) ** 2)
    rows = subject.sample(MOST_POINTS // 2, function.rows)
    notes = [window.note, rows_note(subject, rows, len(function.rows))]

    ax = style.solid_axes(ax)
    look = {"rcount": 121, "ccount": 121, "linewidth": 0, "alpha": 0.7, "zorder": 2}
    if subject.is_regressor:
        heights, name = subject.y[rows], style.literal(subject.target_name)
        ax.plot_surface(
            *grid, subject.convert_targets(values, to_user=True), cmap="cividis", **look
        )
    else:
        heights, name = function(subject.take(rows)), "sign of f(x)" if sign else "f(x)"
        _draw_sides(ax, function, grid, values, sign, look)
        heights = np.sign(heights) if sign else heights
        if subject.is_multiclass:
            notes.append("{} against {}.".format(*map(style.literal, function.sides[::-1])))
    draw_points(ax, subject, rows, np.c_[window.points[rows], heights])
    ax.set(xlim=ends[0], ylim=ends[1])
    if sign:
        ax.set(zlim=(-1.3, 1.3), zticks=[-1, 0, 1])
    # Look uphill, so that the high ground hides nothing.
    rise = [np.gradient(values, axis=axis).mean() for axis in (1, 0)]
    corner = 90 * np.floor(np.degrees(np.arctan2(rise[1], rise[0])) / 90)
    ax.view_init(elev=20, azim=corner + 200)
    return style.finish(ax, [*window.labels, name], notes)


def _draw_sides(
    ax: Any, function: Function, grid: Any, values: Any, sign: bool, look: dict[str, Any]
) -> None:
    """The surface in the colours of its two sides, the zero plane, and the line where they meet."""
    heights = np.sign(values) if sign else values
    shades = style.diverging(*side_colours(function), 0.45)
    scale = side_scale(function, heights)
    ax.plot_surface(*grid, heights, cmap=shades, norm=scale, rasterized=True, **look)
    if not sign:
        mesh = {"color": "#555555", "linewidth": 0.3, "alpha": 0.6, "zorder": 2}
        ax.plot_wireframe(*grid, heights, rstride=5, cstride=5, **mesh)
    corners = [axis[:: len(axis) - 1, :: len(axis) - 1] for axis in grid]
    plane = {"color": (0.5, 0.5, 0.5, 0.16), "edgecolor": "#777777", "linewidth": 0.6}
    ax.plot_surface(*corners, np.zeros((2, 2)), shade=False, zorder=1, label="plane f = 0", **plane)
    if style.contour(ax, grid, values, 0, style.BOUNDARY):
        style.key(ax, "boundary", style.BOUNDARY)
