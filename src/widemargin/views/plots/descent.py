"""Gradient descent at work: the line as it moves, beside the loss."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import FuncAnimation
from sklearn.exceptions import ConvergenceWarning

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators.classifiers import SVC
from widemargin.estimators.descent import GradientDescentSVC
from widemargin.views.functions import Function
from widemargin.views.plots import style
from widemargin.views.plots.points import MOST_POINTS, draw_points, rows_note
from widemargin.views.plots.window import open_window
from widemargin.views.subject import Subject

_N_STILLS, _N_FRAMES = 8, 60
_REFERENCE = {"color": style.colour(2), "linewidth": 2.2, "linestyle": (0, (4, 2))}
_SECONDS_FOR_REFERENCE = 5.0


def descent(
    model: Any,
    X: Any,
    y: Any,
    *,
    ax: Any = None,
    features: Any = None,
    limits: Any = None,
    animate: bool = False,
) -> Any:
    """Draw a `GradientDescentSVC`'s line along its path, against the line of the widest margin.

    `ax` is a pair of axes, for the line and the loss, or one for the line alone. It returns the
    axes, or with `animate=True` a `FuncAnimation`, which has `save` and `to_jshtml`. The other
    parameters are `boundary`'s.
    """
    subject = Subject(model, X, y)
    if not isinstance(svm := subject.svm, GradientDescentSVC):
        raise TypeError(f"descent needs a GradientDescentSVC, but got {type(svm).__name__}.")
    if ax is not None and np.size(ax) not in (1, 2):
        raise ValueError(f"ax must be one or two axes, but it holds {np.size(ax)}.")
    window = open_window(subject, features, 2, Function(subject))
    ends = window.checked_limits(limits)
    shown = _spread(len(svm.path_), _N_FRAMES if animate else _N_STILLS)
    path = svm.path_[shown]
    grid, values = window.evaluate(lambda Z: Z @ path[:, 1:].T + path[:, 0], ends, 60**2)
    name, reference = _reference(subject)

    if is_our_figure := ax is None:
        ax = style.new_figure((9.6, 4.8)).subplots(1, 2, width_ratios=[4, 3])
    plane, *beside = np.ravel(ax)
    rows = subject.sample(MOST_POINTS)
    draw_points(plane, subject, rows, window.points[rows])
    style.contour(plane, grid, window.evaluate(reference, ends, 60**2)[1], 0, _REFERENCE)
    style.key(plane, name, _REFERENCE)
    style.key(plane, "descent" if animate else f"step {svm.path_steps_[-1]:,}", style.BOUNDARY)
    for other in beside:
        _draw_loss(other, svm.path_steps_, svm.loss_path_)

    def draw(frame: int, look: dict[str, Any]) -> list[Any]:
        step, loss = svm.path_steps_[shown[frame]], svm.loss_path_[shown[frame]]
        line = style.contour(plane, grid, values[..., frame], 0, look)
        dots = [other.scatter(step, loss, 32, color=look["color"], zorder=3) for other in beside]
        return [line, *dots] if line else dots

    if not animate:
        shades = colormaps["Greys"](np.linspace(0.35, 0.75, len(shown)))
        for frame in range(len(shown) - 1):
            draw(frame, {"color": tuple(shades[frame]), "linewidth": 0.9})
        draw(len(shown) - 1, style.BOUNDARY)
        if len(shown) > 1:
            style.key(plane, "earlier steps", {"color": "#999999", "linewidth": 0.9})
    plane.set(xlim=ends[0], ylim=ends[1])
    style.finish(plane, window.labels, [window.note, rows_note(subject, rows, subject.n_rows)])
    if animate and is_our_figure:  # Laying out every frame is slow, and makes the axes twitch.
        plane.set_title("step", loc="right")
        plane.figure.draw_without_rendering()
        plane.figure.set_layout_engine("none")
    return _animation(plane, draw, svm.path_steps_[shown]) if animate else ax


def _spread(count: int, most: int) -> Indices:
    """Places along a path, closer together at its start, where it moves fastest."""
    if count <= most:
        return np.arange(count)
    return np.unique(np.geomspace(1, count, most).round().astype(np.intp)) - 1


def _reference(subject: Subject) -> tuple[str, Callable[[Matrix], Floats]]:
    """The line of the widest margin. If no line separates the classes, that of a soft margin."""
    svm = SVC(kernel="linear", C=np.inf, max_time=_SECONDS_FOR_REFERENCE)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            if svm.fit(subject.Z, subject.labels).certificate_.status == "optimal":
                return "widest margin", svm.decision_function
        except ValueError:
            pass
    svm.set_params(C=1 / (subject.svm.l2 or 1.0)).fit(subject.Z, subject.labels)
    return f"soft margin, C = {svm.C:.3g}", svm.decision_function


def _draw_loss(ax: Any, steps: Indices, losses: Floats) -> None:
    kept = _spread(len(steps), 2000)
    ax.plot(steps[kept], losses[kept], color=style.INK, linewidth=1.2)
    if steps[-1] > 100:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(-0.2, 1.4 * steps[-1])
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    style.finish(ax, ["step", "loss"])


def _animation(
    plane: Any, draw: Callable[[int, dict[str, Any]], list[Any]], steps: Indices
) -> FuncAnimation:
    moving: list[Any] = []

    def show(frame: int) -> list[Any]:
        for artist in moving:
            artist.remove()
        moving[:] = draw(frame, style.BOUNDARY)
        plane.set_title(f"step {steps[frame]:,}", loc="right")
        return moving

    return FuncAnimation(plane.figure, show, len(steps), interval=max(100, 4000 // len(steps)))
