"""The line or plane through the features that a plot shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.views.columns import dense, is_missing
from widemargin.views.functions import Function
from widemargin.views.plots.style import literal
from widemargin.views.subject import Subject

_MOST_FEATURES = 2000
_MOST_HELD_VALUES = 6
_OFF = "The points lie off it, so they can look wrong where the model is right."


@dataclass
class Window:
    points: Floats  # where each row of X appears; NaN if it lacks the value or is not shown
    labels: list[str]
    rows_at: Callable[[Floats], Matrix]  # from places in the window to what the SVM sees
    note: str = ""
    is_slice: bool = False

    def limits(self, pad: float = 0.08) -> Floats:
        """The low and the high end of each axis, in a row each."""
        low, high = np.nanmin(self.points, axis=0), np.nanmax(self.points, axis=0)
        room = np.where(high > low, pad * (high - low), 1.0)
        return np.c_[low - room, high + room]

    def evaluate(
        self, function: Callable[[Matrix], Any], limits: Floats, n_places: int
    ) -> tuple[list[Floats], Any]:
        """A grid of about so many places, and the function's value at each."""
        side = round(n_places ** (1 / len(limits)))
        grid = list(np.meshgrid(*(np.linspace(low, high, side) for low, high in limits)))
        places = np.column_stack([axis.ravel() for axis in grid])
        batches = np.array_split(places, 1 + len(places) // 10_000)
        values = np.concatenate([function(self.rows_at(batch)) for batch in batches])
        return grid, values.reshape(grid[0].shape + values.shape[1:])

    def checked_limits(self, limits: Any) -> Floats:
        if limits is None:
            return self.limits()
        ends, count = np.array(limits, float, ndmin=2), len(self.labels)
        if ends.shape not in ((1, 2), (count, 2)) or not (
            np.isfinite(ends).all() and (ends[:, 0] < ends[:, 1]).all()
        ):
            raise ValueError(
                f"limits must be (low, high), or one such pair for each axis, but is {limits!r}."
            )
        return np.broadcast_to(ends, (count, 2))


def obstacle(subject: Subject) -> str:
    """Why the model cannot be drawn over its features, if it cannot."""
    if getattr(subject.svm, "kernel", None) == "precomputed" or len(subject.X.shape) != 2:
        return "The model's rows are not points in a space, so there is no plane to draw."
    if (width := max(subject.columns.count, np.shape(subject.Z)[-1])) > _MOST_FEATURES:
        return f"The model has {width:,} features, and the limit for drawing is {_MOST_FEATURES:,}."
    return ""


def open_window(subject: Subject, features: Any, count: int, function: Function | None) -> Window:
    """A window on `count` named columns. With none named and too many to show, a projection.

    It is placed among the rows that `function` is about, or among all of them if that is None.
    """
    rows = _rows_to_show(subject, function)
    if features is not None:
        return _section(subject, _named_columns(subject, features, count), rows)
    if chosen := evident_columns(subject, count):
        return _section(subject, chosen, rows)
    if count == 1:
        width = subject.columns.count
        raise ValueError(f"X has {width} columns. Name one of numbers with feature=.")
    return _projection(subject, rows, function.w if function else None)


def open_svm_window(subject: Subject, features: Any, function: Function) -> Window:
    """A plane that holds w, in the space that the SVM sees. Only there is the margin 2/‖w‖."""
    rows, names = _rows_to_show(subject, function), subject.feature_names()
    shown = names
    if features is not None:
        shown = [subject.columns.name(index) for index in _named_columns(subject, features, 2)]
        if sorted(shown) != sorted(names):
            raise ValueError(
                f"w and the margin lie among the {len(names):,} features that the SVM sees, and "
                "not in the plane of these columns. With show_w, leave out features=."
            )
    if len(names) == 2:
        order = [0, 1] if shown == names else [1, 0]
        remark = ", as the SVM sees it" if subject.steps else ""
        labels = [literal(name) + remark for name in shown]
        points = _only(rows, dense(subject.Z)[:, order])
        window = Window(points, labels, lambda places: places[:, order])
    else:
        window = _projection(subject, rows, function.w)
    if subject.steps:
        where = "Drawn after the pipeline's steps, where w and the margin are measured."
        window.note = f"{where} {window.note}".strip()
    return window


def evident_columns(subject: Subject, count: int) -> list[int]:
    """The columns to show without being told: all that matter, if they are `count` of numbers."""
    chosen = list(range(subject.columns.count))
    if subject.Z.shape[1] <= count < len(chosen):
        chosen = subject.used_columns
    fits = len(chosen) == count and all(subject.columns.numbers(i) is not None for i in chosen)
    return chosen if fits else []


def _rows_to_show(subject: Subject, function: Function | None) -> Indices:
    if reason := obstacle(subject):
        raise ValueError(f"{reason} plot.margins works with any model.")
    if function is None:
        return np.arange(subject.n_rows)
    if not len(rows := function.rows):
        raise ValueError("No row is of the class {} or {}.".format(*function.sides))
    return rows


def _named_columns(subject: Subject, features: Any, count: int) -> list[int]:
    chosen = [subject.columns.find(one) for one in np.array(features, object, ndmin=1)]
    if len(set(chosen)) != len(chosen) or len(chosen) != count:
        raise ValueError(f"This plot shows {count} of the columns, but got {features!r}.")
    return chosen


def _only(rows: Indices, points: Floats) -> Floats:
    kept = np.full(points.shape, np.nan)
    kept[rows] = points[rows]
    return kept


def _section(subject: Subject, chosen: list[int], rows: Indices) -> Window:
    columns, numbers = subject.columns, []
    for index in chosen:
        if (values := columns.numbers(index)) is None:
            raise ValueError(f"Column {columns.name(index)!r} does not hold numbers.")
        numbers.append(values)
    typical = {i: columns.typical(i, rows) for i in range(columns.count) if i not in chosen}
    held = {i: np.array([it], object if isinstance(it, str) else None) for i, it in typical.items()}

    def rows_at(places: Floats) -> Matrix:
        cells = {index: one.repeat(len(places)) for index, one in held.items()}
        cells.update(zip(chosen, places.T, strict=True))
        return _within_domain(subject, subject.prepare(columns.build(cells)))

    used = subject.used_columns if held and subject.svm is not None else []
    note = _slice_note([(columns.name(i), typical[i]) for i in used if i in held])
    labels = [literal(columns.name(index)) for index in chosen]
    return Window(_only(rows, np.column_stack(numbers)), labels, rows_at, note, bool(note))


def _slice_note(held: list[tuple[str, Any]]) -> str:
    if not held:
        return ""
    parts = [f"{literal(name)}={_brief(value)}" for name, value in held[:_MOST_HELD_VALUES]]
    if more := len(held) - len(parts):
        parts.append(f"and typical values of {more:,} more")
    return f"A slice of the model at {', '.join(parts)}. {_OFF}"


def _brief(value: Any) -> str:
    if is_missing(value) or value == "":
        return "(missing)"
    if isinstance(value, float | np.floating):
        return format(value, ".0f" if 1e3 <= abs(float(value)) < 1e9 else ".4g")
    return literal(str(value))


def _projection(subject: Subject, among: Indices, w: Floats | None) -> Window:
    if subject.Z.shape[1] == 1:
        raise ValueError("This plot needs two features, and there is one. Use plot.curve.")
    rows = subject.sample(2000, among)
    sample = dense(subject.take(rows))
    centre = sample.mean(axis=0)
    sample = sample - centre
    leading, labels = _leading_directions(sample, subject.labels[rows], w)
    rest = sample - sample @ leading.T @ leading
    # Columns of the identity stand in where the data has no spread left.
    spare = np.r_[randomized_svd(rest, 2, random_state=0)[2], np.eye(2, len(centre))]
    axes = leading
    for direction in spare:
        direction = direction - axes @ direction @ axes
        if len(axes) < 2 and (length := np.linalg.norm(direction)) > 0.1:
            axes = np.r_[axes, [direction / length]]
    others = ["widest remaining direction"] if labels else [f"principal axis {i}" for i in (1, 2)]

    note = f"A projection of {len(centre):,} features"
    if w is not None and w.any():
        note += ", along w: each point is at its true distance from the boundary."
    elif subject.svm is not None and len(centre) > 2:
        note += f", with the model as it is on that plane. {_OFF}"
    else:
        note += "."
    Z = subject.Z if hasattr(subject.Z, "toarray") else dense(subject.Z)
    return Window(
        _only(among, Z @ axes.T - axes @ centre),
        (labels + others)[:2],
        lambda places: _within_domain(subject, centre + places @ axes),
        note,
    )


def _leading_directions(
    centred: Floats, labels: Indices, w: Floats | None
) -> tuple[Floats, list[str]]:
    """Up to two orthonormal directions that tell the classes apart, and their names."""
    if w is not None and w.any():
        return w[None] / np.linalg.norm(w), ["direction of w"]
    means = np.array([centred[labels == label].mean(axis=0) for label in np.unique(labels)])
    _, spreads, directions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
    directions = directions[spreads > 1e-9 * abs(centred).max()][:2]
    if len(directions) == 1:
        return directions, ["direction between the class means"]
    return directions, [f"axis {i + 1} of the class means" for i in range(len(directions))]


def _within_domain(subject: Subject, Z: Matrix) -> Matrix:
    return np.maximum(dense(Z), 0) if getattr(subject.svm, "kernel", None) == "chi2" else Z
