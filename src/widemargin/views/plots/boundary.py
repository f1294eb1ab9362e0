"""The decision boundary in the plane."""

from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter

from widemargin.arrays import Floats
from widemargin.views.functions import Function
from widemargin.views.plots import style
from widemargin.views.plots.points import MOST_POINTS, draw_marks, draw_points, rows_note
from widemargin.views.plots.sides import side_colours, side_scale
from widemargin.views.plots.window import Window, open_svm_window, open_window
from widemargin.views.subject import Subject


def boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    ax: Any = None,
    features: Any = None,
    pair: Any = None,
    limits: Any = None,
    show_w: bool = False,
) -> Any:
    """Draw the points with the model's boundary, margins, support vectors and errors.

    A multiclass model shows its regions, and a one-class model its frontier.

    Parameters
    ----------
    model : fitted estimator or None
        It may be inside a pipeline or a search. With None, only the points are drawn.
    X, y : array-like or data frame
        The rows and their classes. Support vectors are marked if these are the training rows.
    ax : matplotlib.axes.Axes, default=None
        Where to draw, instead of a new figure.
    features : pair of names or positions, default=None
        The columns to show. Without it, more than two are projected on a plane.
    pair : pair of classes, default=None
        Show only the function that tells these two apart.
    limits : (low, high) or a pair of those, default=None
        The range of both axes, or of each.
    show_w : bool, default=False
        For a linear model, draw w and the margin's width, with both axes at one scale. The plot
        and `limits` are then in the space that the SVM sees, after any pipeline's steps.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    subject = Subject(model, X, y)
    if subject.is_regressor:
        raise ValueError("A regressor has no boundary. Use plot.curve or plot.surface.")
    is_single = pair is not None or not (model is None or subject.is_multiclass)
    function = Function(subject, pair) if is_single else None
    if not show_w:
        window = open_window(subject, features, 2, function)
    elif function and function.w is not None and subject.has_classes:
        window = open_svm_window(subject, features, function)
    else:
        raise ValueError("show_w needs a linear model of two classes, or of one pair= of them.")
    ends = window.checked_limits(limits)
    if show_w and limits is None:  # At one scale, a thin cloud of points would make a thin plot.
        ends += np.outer(np.maximum(0, 0.7 * np.ptp(ends, 1).max() - np.ptp(ends, 1)), [-0.5, 0.5])
    among = function.rows if function else np.arange(subject.n_rows)
    rows = subject.sample(MOST_POINTS, among)

    ax = style.flat_axes(ax)
    draw_points(ax, subject, rows, window.points[rows])
    if function:
        grid, values = window.evaluate(function, ends, subject.affordable(50**2, 200**2))
        _shade(ax, function, grid, values)
        if show_w:
            _measure(ax, grid, values)
    elif model is not None:
        _regions(ax, subject, window, ends)
    if model is not None:
        draw_marks(ax, subject, function, rows, window.points[rows])
    ax.set(xlim=ends[0], ylim=ends[1])
    return style.finish(ax, window.labels, [window.note, rows_note(subject, rows, len(among))])


def _shade(ax: Any, function: Function, grid: list[Floats], values: Floats) -> None:
    has_margins = function.subject.has_classes
    ax.imshow(
        values,
        extent=(grid[0].min(), grid[0].max(), grid[1].min(), grid[1].max()),
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
        cmap=style.diverging(*side_colours(function)),
        norm=side_scale(function, values),
    )
    if style.contour(ax, grid, values, 0, style.BOUNDARY):
        style.key(ax, f"{'boundary' if has_margins else 'frontier'}, f = 0", style.BOUNDARY)
    if has_margins:
        lines = [style.contour(ax, grid, values, level, style.MARGIN) for level in (-1, 1)]
        if any(lines):
            style.key(ax, "margins, f = ±1", style.MARGIN)


def _regions(ax: Any, subject: Subject, window: Window, ends: Floats) -> None:
    grid, winners = window.evaluate(
        lambda Z: np.searchsorted(subject.classes, subject.svm.predict(Z)),
        ends,
        subject.affordable(100**2, 500**2),
    )
    for label in np.unique(winners).tolist():
        # Blurring by a cell takes the stairs off the edge, and moves it by less than a cell.
        inside = uniform_filter((winners == label).astype(float), 3)
        ax.contourf(*grid, inside, [0.45, 2], colors=[style.tint(style.colour(label), 0.2)])
        style.contour(ax, grid, inside, 0.5, style.BOUNDARY | {"linewidth": 0.9})


def _measure(ax: Any, grid: list[Floats], values: Floats) -> None:
    """Draw w and the margin's width, in the units of the axes."""
    places = np.column_stack([axis.ravel() for axis in grid])
    centre, span = places.mean(axis=0), np.ptp(places, axis=0).min()
    design = np.c_[places - centre, np.ones(len(places))]
    plane = np.linalg.lstsq(design, values.ravel())[0]
    w, length = plane[:2], np.linalg.norm(plane[:2])
    if not np.ptp(values):
        raise ValueError("show_w needs a boundary, and this model has none: its w is 0.")
    across, foot = w / length, centre - plane[2] * w / length**2
    along = np.array([-across[1], across[0]]) * np.copysign(0.22 * span, across[0])
    halo = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.85, "linewidth": 0}

    def arrow(tail: Floats, head: Floats, kind: str) -> None:
        look = {"arrowstyle": kind, "color": style.INK, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", head, tail, arrowprops=look, zorder=6)

    def write(text: str, place: Floats, towards: Floats) -> None:
        side = "left" if towards[0] > 0 else "right"
        looks = {"textcoords": "offset points", "ha": side, "va": "center", "bbox": halo}
        ax.annotate(text, place, 8 * towards, zorder=6, **looks)

    tip = foot - along + 0.17 * span * across
    arrow(foot - along, tip, "-|>")
    write("w", tip, across)
    arrow(foot + along - across / length, foot + along + across / length, "<|-|>")
    write(f"2/‖w‖ = {2 / length:.3g}", foot + along + across / length, across)
    ax.set_aspect("equal")
