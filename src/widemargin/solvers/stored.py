"""Solving a problem small enough to store the kernel rows of the variables that move."""

import numpy as np

from widemargin.kernels.gram import Gram
from widemargin.runtime import simd
from widemargin.solvers import selection, smo
from widemargin.solvers.effort import Effort, Outcome, Watch, row_length
from widemargin.solvers.newton import newton_step
from widemargin.solvers.qp import QP, Iterate


def solve_stored(
    gram: Gram, qp: QP, point: Iterate, tol: float, effort: Effort, *, whole: bool
) -> Outcome:
    """Bring the violation within `tol`. `whole` says that this is not a subproblem."""
    n_rows, largest = len(qp.rows), effort.cache.working_set(len(qp.target))
    store, ws = _allocate(gram, qp, effort, largest)
    inner = Iterate(point.beta, np.zeros(store.values.shape[1]))
    inner.f[:n_rows] = point.f
    writer = gram.row_writer(qp.rows, store.values, store.missing_slots, effort.team)
    counts, steps_before = ws.counts, effort.steps
    last_step = effort.max_steps - steps_before
    watch: Watch | None = None
    outcome: Outcome | None = None

    while outcome is None:
        effort.team.check()
        reason = smo.advance(
            qp, inner, store, ws, largest, tol, last_step, writer.shortcut, writer.shortcut_limit
        )
        if whole and effort.report:
            effort.report(selection.survey(qp, inner, ws.extremes)[0])
        if reason == smo.NEEDS_ROWS:
            writer.write(store.missing_rows[: counts[smo.MISSING]])
            continue
        effort.steps = steps_before + int(counts[smo.STEPS])
        if reason == smo.CONVERGED:
            outcome = Outcome.CONVERGED
            break
        watch = watch or Watch(gram, qp, inner, effort)
        outcome = watch.verdict(selection.survey(qp, inner, ws.extremes)[0])
        if outcome is None and reason == smo.CRAWLING:
            if gram.dtype is np.float32 and watch.rounding > 4 * tol:
                outcome = Outcome.IMPRECISE  # Newton steps need the digits.
            else:
                members = ws.choice.members[: ws.choice.starts[len(qp.group_starts) - 1]]
                newton_step(qp, inner, store, members, ws.block.view(np.float64))

    effort.kernel_values += int(counts[smo.ROWS]) * n_rows
    point.f[:] = inner.f[:n_rows]
    return outcome


def _allocate(gram: Gram, qp: QP, effort: Effort, largest: int) -> tuple[smo.Store, smo.WorkingSet]:
    n_rows, lanes = len(qp.rows), simd.padded(largest) + simd.WIDEST
    length, block_bytes = row_length(n_rows), effort.cache.block_bytes(len(qp.target))
    row_bytes = length * np.dtype(gram.dtype).itemsize
    capacity = min(n_rows, (effort.cache.share - block_bytes) // row_bytes)
    assert capacity >= min(n_rows, largest), "the cache's sizes must leave room for a working set"
    end = block_bytes + capacity * row_bytes
    memory = effort.cache.buffer(end)
    values = memory[block_bytes:end].view(gram.dtype).reshape(capacity, length)

    missing_rows, missing_slots, variable, column, line = np.empty((5, lanes), np.intp)
    store = smo.Store(values, np.full(n_rows, -1, np.intp), missing_rows, missing_slots)
    floats = simd.aligned_empty(4 * lanes, gram.dtype)
    residual, rise_bar, fall_bar, diagonal = floats.reshape(4, lanes)
    ws = smo.WorkingSet(
        selection.Choice.of_size(lanes),
        np.empty((2, 2)),
        np.zeros(5, np.intp),
        variable,
        column,
        line,
        np.empty(lanes),
        residual,
        rise_bar,
        fall_bar,
        diagonal,
        memory[:block_bytes].view(gram.dtype),
    )
    return store, ws
