"""Solving a small problem from its neighbour's solution, in one compiled call.

Folds and searches make thousands of these, each with less arithmetic than `precision.solve`
spends on Python. This takes the same steps, but only while nothing needs a decision.
"""

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.kernels import sweeps
from widemargin.kernels.gram import Gram, rounding_of
from widemargin.runtime.jit import compiled
from widemargin.solvers import precision, smo
from widemargin.solvers.certificate import Assessment, assess, violation_unit
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.precision import Checkpoint
from widemargin.solvers.qp import QP, Iterate, feasible, make_feasible
from widemargin.solvers.solution import Solution
from widemargin.solvers.stored import Workspace, add_stored

_NOT_STARTED = -1
_MOST_VARIABLES = 4096  # Past this, Python's share is small anyway.


def solve(
    grams: list[Gram], qp: QP, sums: list[float], growth: float, effort: Effort, near: Checkpoint
) -> Solution:
    """Like `precision.solve`, from the feasible point next to `growth` times that of `near`."""
    gram, n, n_rows = grams[near.level], len(qp.target), len(qp.rows)
    space = Workspace.last_used(gram, qp, effort) if n <= _MOST_VARIABLES else None
    if space is None:
        residual = qp.target - near.point.f[qp.row_of]
        start = feasible(qp, sums, growth * near.point.beta, residual)
        return precision.solve(grams, qp, start, effort, near)

    store, counts, writer = space.store, space.ws.counts, space.writer
    counts[: smo.SLOTS_USED] = 0
    padded, offsets = Iterate(np.empty(n), np.zeros(store.values.shape[1])), np.array(sums)
    reason, state, worst_rounding = _solve(
        qp,
        near.point,
        growth,
        padded,
        offsets,
        (store, space.ws, space.largest, 0.8 * near.goal, effort.last_step()),
        writer.shortcut,
        writer.shortcut_limit,
        (gram.source_factors, gram.target_factors, gram.roundoff),
        (np.empty(n), np.empty(n, np.intp)),
    )
    point = Iterate(padded.beta, padded.f[:n_rows])
    if reason == _NOT_STARTED:
        return precision.solve(grams, qp, point.beta, effort, near)
    if reason == smo.NEEDS_ROWS:
        writer.write(store.missing_rows[: counts[smo.MISSING]])
        counts[smo.MISSING] = 0
    space.account(effort)

    goal = effort.tol * violation_unit(qp, state, offsets, near.magnitude)
    near = Checkpoint(near.level, point, goal, near.magnitude)
    doubt = max(
        state.bound, state.violation + worst_rounding, 100 * gram.drift(n_rows, state.reach)
    )
    if doubt <= goal and not state.has_dust:
        dtype = gram.dtype.__name__
        certificate = effort.certificate(state, Outcome.CONVERGED, proven=True, precision=dtype)
        return Solution(point.beta, point.f, offsets, state.ceiling, certificate, near)
    return precision.solve(grams, qp, point.beta, effort, near)


@compiled
def _solve(
    qp: QP,
    near: Iterate,
    growth: float,
    point: Iterate,
    offsets: Floats,
    work: tuple[smo.Store, smo.WorkingSet, int, float, int],
    shortcut: tuple[sweeps.DenseJob, Values, sweeps.Sink] | None,
    shortcut_limit: int,
    error_model: tuple[Floats, Floats, float],
    scratch: tuple[Floats, Indices],
) -> tuple[int, Assessment, float]:
    """Return why SMO stopped, the assessment, and the most that rounding could hide at worst.

    `offsets` comes in as the groups' sums.
    """
    store, ws, largest, aim, last_step = work
    (source_factors, target_factors, roundoff), (values, heap) = error_model, scratch
    for v in range(len(values)):
        point.beta[v], values[v] = growth * near.beta[v], qp.target[v] - near.f[qp.row_of[v]]
    make_feasible(qp, offsets, point.beta, values, heap)
    for row in range(len(qp.rows)):
        point.f[row] = growth * near.f[row]
    for v in range(len(values)):
        change = point.beta[v] - growth * near.beta[v]
        values[v] = change if abs(change) > 1e-15 * abs(point.beta[v]) else 0.0
    reason = _NOT_STARTED
    if add_stored(qp, store, ws, values, point.f) == 0:
        reason = smo.advance(
            qp, point, store, ws, largest, aim, last_step, shortcut, shortcut_limit
        )

    for v in range(len(values)):
        values[v], heap[v] = point.beta[v], qp.rows[qp.row_of[v]]
    allowance, worst_ratio = rounding_of(source_factors, heap, values)
    given = len(values) < 0  # A literal would make Numba compile `assess` a second time.
    errors, worst = values[: len(qp.rows)], 0.0
    for row in range(len(errors)):
        errors[row] = roundoff * allowance * target_factors[qp.rows[row]]
        worst = max(worst, errors[row])
    return reason, assess(qp, point, errors, offsets, given), 2 * worst * worst_ratio
