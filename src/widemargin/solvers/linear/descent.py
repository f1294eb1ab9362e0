"""The textbook's gradient descent on Σ max(0, 1 - y·f(x)) + l2/2 · ‖w‖², with a fixed step."""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.runtime.jit import compiled_reduction
from widemargin.solvers.linear.loops import Layout, add_row, layout_of, row_dot

_VALUES_PER_CALL = 30_000_000  # so that Ctrl-C is answered promptly


class Path(NamedTuple):
    iterates: Floats  # the intercept first, then w
    losses: Floats


def follow(X: Matrix, y: Floats, start: Floats, rate: float, l2: float, steps: Indices) -> Path:
    """The points after each of these numbers of steps, which rise from 0."""
    path = Path(np.empty((len(steps), len(start))), np.empty(len(steps)))
    layout, point, pull = layout_of(X), start.copy(), np.empty(len(start))
    step_cost, end = len(layout.values) + 10 * len(y) + len(start), steps[-1] + 1
    chunk = 1 + _VALUES_PER_CALL // step_cost
    for first in range(0, end, chunk):
        place = int(np.searchsorted(steps, first))
        _steps(layout, y, rate, l2, point, pull, first, min(first + chunk, end), steps, place, path)
    return path


@compiled_reduction
def _steps(
    X: Layout,
    y: Floats,
    rate: float,
    l2: float,
    point: Floats,
    pull: Floats,
    first: int,
    last: int,
    kept: Indices,
    place: int,
    path: Path,
) -> None:
    w, pull_on_w = point[1:], pull[1:]
    for step in range(first, last):
        loss = pull[0] = 0.0
        for j in range(len(w)):
            pull_on_w[j] = -l2 * w[j]
            loss += l2 / 2 * w[j] ** 2
        for row in range(len(y)):
            slack = 1 - y[row] * (row_dot(X, row, w) + point[0])
            if not slack <= 0:
                loss += slack
                pull[0] += y[row]
                add_row(X, row, y[row], pull_on_w)
        if step == kept[place]:
            path.losses[place] = loss
            for j in range(len(point)):
                path.iterates[place, j] = point[j]
            place += 1
        for j in range(len(point)):
            point[j] += rate * pull[j]
