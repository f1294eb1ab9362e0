"""The rows as points: their classes, the support vectors and the errors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.arrays import Floats, Indices
from widemargin.views.functions import Function, all_values
from widemargin.views.plots import style
from widemargin.views.subject import Subject

MOST_POINTS = 2000
_MOST_NAMED_CLASSES = 30

Flags = NDArray[np.bool_]


def sample_note(rows: Indices, total: int) -> str:
    return f"A sample of {len(rows):,} of the {total:,} rows." if len(rows) < total else ""


def rows_note(subject: Subject, rows: Indices, total: int) -> str:
    """Which rows a plot leaves out."""
    return f"{sample_note(rows, total)} {subject.left_out_note}".strip()


def point_area(count: int) -> float:
    return float(np.clip(520 / np.sqrt(max(count, 1)), 9, 46))


def draw_points(ax: Any, subject: Subject, rows: Indices, places: Floats) -> None:
    """Draw each class in its own colour and marker, the commonest first so that it hides none."""
    labels = subject.labels[rows]
    area = point_area(len(rows))
    look: dict[str, Any] = {"edgecolors": "white", "linewidths": min(0.5, area / 60)}
    if ax.name == "3d":
        look["depthshade"] = False
    present = np.unique(labels).tolist()
    for label in present:
        name = style.literal(subject.class_names[label]) if subject.has_classes else "data"
        own = labels == label
        named = {"label": name} if len(present) <= _MOST_NAMED_CLASSES else {}
        zorder = {"zorder": 3.9 - 0.8 * own.mean()}
        size = area * (1 if style.marker(label) in "osD" else 1.35)  # to look as large
        own_look = {"s": size, "color": style.colour(label), "marker": style.marker(label)}
        ax.scatter(*places[own].T, **own_look | zorder | named | look)


def draw_marks(
    ax: Any, subject: Subject, function: Function | None, rows: Indices, places: Floats
) -> None:
    """Ring the support vectors, and cross the errors. `function` is None for all the classes."""
    area = point_area(len(rows))
    ring = {"s": 3.6 * area, "facecolors": "none", "linewidths": 0.5 + area / 70, "zorder": 4}
    marks: list[tuple[str, Flags, dict[str, Any]]] = []
    if subject.has_kernel and not subject.is_imported and subject.is_training_set is not False:
        free, bounded = _support(subject, function, rows)
        limit = "C" if hasattr(subject.svm, "C") else "its bound"
        square = {"marker": "s", "s": 2.7 * area, "linewidths": 0.3 + area / 110}
        marks += [
            ("support vector", free, ring | {"edgecolors": style.INK, "zorder": 4.5}),
            (f"support vector at {limit}", bounded, ring | square | {"edgecolors": "#666666"}),
        ]
    if subject.has_classes:
        if function is None:
            wrong = subject.places(subject.svm.predict(subject.take(rows))) != subject.labels[rows]
        else:
            margins = function.targets(rows) * function(subject.take(rows))
            wrong = margins <= 0
            if not subject.has_kernel:
                near = margins <= 1 + getattr(subject.svm, "tol", 0.0)
                marks.append(("y·f(x) ≤ 1", near, ring | {"edgecolors": style.INK}))
        # It goes behind the point, whose class then still shows.
        cross = {"marker": "x", "color": style.INK, "s": 4.4 * area, "zorder": 2.9}
        marks.append(("misclassified", wrong, cross | {"linewidths": 0.5 + area / 40}))
    for name, chosen, look in marks:
        if chosen.any():
            faint = {"alpha": 0.45} if chosen.sum() > 200 else {}
            solid = {"depthshade": False} if ax.name == "3d" else {}
            ax.scatter(*places[chosen].T, label=name, **look | faint | solid)


def _support(subject: Subject, function: Function | None, rows: Indices) -> tuple[Flags, Flags]:
    """Which of these rows are free support vectors, and which are at their bound."""
    svm, used, bounded = subject.svm, *np.zeros((2, subject.n_rows), bool)
    vector, index, beta = svm._model.entries()
    row = svm.support_[vector]
    size = abs(beta) / getattr(svm, "class_weight_", np.ones(1))[subject.labels[row]]
    largest = np.zeros(len(svm.intercept_))
    np.maximum.at(largest, index, size)
    certificates = svm.certificate_.pairs.values() or [svm.certificate_]
    has_bounded = np.resize([one.n_bounded > 0 for one in certificates], len(largest))
    at_limit = has_bounded[index] & (size >= largest[index] * (1 - 1e-9))

    # Sample weights give each row a bound of its own. A row with slack is at it, whatever it is.
    shown = np.isin(row, rows)
    if function is not None:
        shown &= index == function.index
    row, index, beta, at_limit = row[shown], index[shown], beta[shown], at_limit[shown]
    if svm.certificate_.status == "optimal":
        values = all_values(subject, subject.take(rows))[np.searchsorted(rows, row), index]
        if function is not None and subject.is_regressor:
            slack = abs(function.targets(row) - values) - (function.tube() or 0.0)
        else:
            slack = subject.has_classes - np.sign(beta) * values
        at_limit |= slack > 10 * svm.tol
    used[row], bounded[row[at_limit]] = True, True
    return (used & ~bounded)[rows], bounded[rows]
