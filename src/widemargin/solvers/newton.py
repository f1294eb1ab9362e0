"""Newton's method on the free variables, for when SMO crawls (large C, unscaled features).

With the other variables held, the best direction d solves K d + E b = residual, Eᵀd = 0, where
E marks the groups. Follow d to the first bound, drop that variable, and solve again. Dropping
one updates the Cholesky factor in O(m²), which LAPACK cannot do. A small ridge on K makes every
direction a descent, even where K is singular or indefinite.
"""

import math

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime import blas, lapack
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers import smo
from widemargin.solvers.qp import QP, Iterate

_WORK_PER_CALL = 10**9  # entries of the factor visited, so that Ctrl-C is not kept waiting


def newton_step(qp: QP, point: Iterate, store: smo.Store, members: Indices, space: Floats) -> None:
    """Improve the free variables among `members`, whose rows are stored, using `space`."""
    beta = point.beta[members]
    free = np.sort(
        members[(beta > qp.lower[members]) & (beta < qp.upper[members])][: smo.NEWTON_LIMIT]
    )
    m = len(free)
    if m < 2:
        return
    columns = qp.row_of[free]
    slots = store.slot_of[columns]
    # Scaled to a unit diagonal, the ridge need only outweigh each row's own rounding.
    diagonal = np.abs(store.values[slots, columns], dtype=np.float64)
    scales = 1 / np.sqrt(
        np.maximum(diagonal, 1e-12 * diagonal.max()) if diagonal.any() else np.ones(m)
    )
    factor = space[: m * m].reshape(m, m)
    ridge = float(np.finfo(store.values.dtype).eps) * (4 + math.sqrt(m))
    with blas.single_threaded():
        while not _factorise(store.values, slots, columns, scales, ridge, factor):
            ridge *= 8
            if ridge > 1e6:
                return

    before = point.beta[free]
    beta, split = before.copy(), int(np.searchsorted(free, qp.group_starts[1]))
    residual = qp.target[free] - point.f[columns]
    for group in (residual[:split], residual[split:]):
        group -= group.mean() if len(group) else 0
    bounds = qp.lower[free], qp.upper[free]
    _follow(factor, ridge, scales, split, residual * scales, beta, bounds, np.empty((3, m)))
    point.beta[free] = beta
    smo.add_rows(store.values, slots, beta - before, point.f)


@compiled_reduction
def _factorise(
    values: Floats, slots: Indices, columns: Indices, scales: Floats, ridge: float, factor: Floats
) -> bool:
    """Find the upper triangular U with UᵀU = scaled K + ridge, or return False."""
    m = len(slots)
    for i in range(m):
        for j in range(i, m):
            factor[i, j] = values[slots[i], columns[j]] * scales[i] * scales[j]
        factor[i, i] += ridge
    is_sound = lapack.cholesky(factor)
    for i in range(m):
        is_sound &= factor[i, i] ** 2 > ridge / 4
    return is_sound


@subroutine
def _subtract(vector: Floats, weight: float, other: Floats) -> None:
    for j in range(len(vector)):
        vector[j] -= weight * other[j]


@subroutine
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@subroutine
def drop_variable(factor: Floats, dropped: int) -> None:
    """Make U the factor of the matrix without one variable, whose row and column become zero."""
    spare = factor[dropped]
    for i in range(dropped + 1):
        factor[i, dropped] = 0.0
    for i in range(dropped + 1, len(factor)):
        if factor[i, i] != 0:
            length = math.sqrt(factor[i, i] ** 2 + spare[i] ** 2)
            cosine, sine = factor[i, i] / length, spare[i] / length
            row, rest = factor[i, i:], spare[i:]
            for j in range(len(row)):
                row[j], rest[j] = cosine * row[j] + sine * rest[j], cosine * rest[j] - sine * row[j]


@subroutine
def _solve(
    factor: Floats, scales: Floats, split: int, residual: Floats, work: Floats
) -> tuple[float, float]:
    """Put the scaled direction in `work[2]`, and return the two groups' offsets."""
    m = len(factor)
    first, second, direction = work[0], work[1], work[2]
    for i in range(m):
        first[i], second[i] = (scales[i], 0.0) if i < split else (0.0, scales[i])
        direction[i] = residual[i]
    for i in range(m):
        for side in range(3):
            work[side, i] = work[side, i] / factor[i, i] if factor[i, i] != 0 else 0.0
            if work[side, i] != 0:
                _subtract(work[side, i + 1 :], work[side, i], factor[i, i + 1 :])
    # The offsets are the least-squares fit of the groups' columns to the residual's.
    first_norm = max(_dot(first, first), 1e-300)
    overlap = _dot(first, second) / first_norm
    _subtract(second, overlap, first)
    first_offset = _dot(first, direction) / first_norm
    _subtract(direction, first_offset, first)
    second_offset = _dot(second, direction) / max(_dot(second, second), 1e-300)
    _subtract(direction, second_offset, second)
    for i in range(m - 1, -1, -1):
        if factor[i, i] != 0:
            known = _dot(factor[i, i + 1 :], direction[i + 1 :])
            direction[i] = (direction[i] - known) / factor[i, i]
    return first_offset - overlap * second_offset, second_offset


@subroutine
def _restore_sum(factor: Floats, scales: Floats, direction: Floats, start: int, stop: int) -> None:
    """Remove the rounding error from one group's equality."""
    total = weight = 0.0
    alive = 0
    for i in range(start, stop):
        if factor[i, i] != 0:
            total += direction[i] * scales[i]
            weight += scales[i] ** 2
            alive += 1
    for i in range(start, stop):
        if factor[i, i] != 0:
            direction[i] = direction[i] - total / weight * scales[i] if alive > 1 else 0.0


@compiled_reduction
def _follow(
    factor: Floats,
    ridge: float,
    scales: Floats,
    split: int,
    residual: Floats,
    beta: Floats,
    bounds: tuple[Floats, Floats],
    work: Floats,
) -> None:
    """Move `beta` along Newton directions, dropping each variable that reaches a bound."""
    m, (lower, upper), direction = len(factor), bounds, work[2]
    full_steps = 0
    for _ in range(min(m + 2, _WORK_PER_CALL // m**2)):
        first_offset, second_offset = _solve(factor, scales, split, residual, work)
        _restore_sum(factor, scales, direction, 0, split)
        _restore_sum(factor, scales, direction, split, m)
        length, blocker = 1.0, -1
        for i in range(m):
            change = direction[i] * scales[i]
            if not abs(change) < np.inf:
                return
            room = ((upper[i] if change > 0 else lower[i]) - beta[i]) / change if change else 1.0
            if room < length:
                length, blocker = room, i
        for i in range(m):
            beta[i] = min(max(beta[i] + length * direction[i] * scales[i], lower[i]), upper[i])
            # K d is known from the equations just solved.
            residual[i] -= (first_offset if i < split else second_offset) * scales[i]
            residual[i] -= length * (residual[i] - ridge * direction[i])
        if blocker >= 0:
            beta[blocker] = upper[blocker] if direction[blocker] > 0 else lower[blocker]
            drop_variable(factor, blocker)
        else:
            full_steps += 1  # The ridge held the step back a little, so a second one helps.
            if full_steps == 2:
                return
