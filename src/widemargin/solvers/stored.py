"""Solving a problem small enough to store the kernel rows of the variables that move."""

import numpy as np

from widemargin.arrays import Floats
from widemargin.kernels.gram import Gram
from widemargin.solvers import selection, smo
from widemargin.solvers.effort import Effort, Outcome, Watch
from widemargin.solvers.newton import newton_step
from widemargin.solvers.qp import QP, Iterate
from widemargin.solvers.workspace import Workspace

_NEWTON_ROUNDING = 20  # times tol: past this, a Newton step in float32 does more harm than good


def solve_stored(
    gram: Gram, qp: QP, point: Iterate, tol: float, effort: Effort, *, whole: bool
) -> Outcome:
    """Bring the violation within `tol`. `whole` says that this is not a subproblem."""
    space = Workspace.last_used(gram, qp, effort) or Workspace(gram, qp, effort)
    store, ws, n_rows = space.store, space.ws, len(qp.rows)
    inner = Iterate(point.beta, np.zeros(store.values.shape[1]))
    inner.f[:n_rows] = point.f
    counts = ws.counts
    counts[: smo.SLOTS_USED] = effort.steps, 0, 0, effort.steps_since_newton
    watch: Watch | None = None
    outcome: Outcome | None = None

    while outcome is None:
        effort.team.check()
        reason = smo.advance(
            qp,
            inner,
            store,
            ws,
            space.largest,
            tol,
            effort.last_step(),
            space.shortcut,
            space.shortcut_limit,
        )
        if whole and effort.report:
            effort.report(selection.survey(qp, inner, ws.extremes)[0])
        if reason == smo.NEEDS_ROWS:
            if not space.write_all_if_wanted(qp, inner, effort):
                space.write(counts[smo.MISSING], effort)
            continue
        counts[smo.MISSING], effort.steps = 0, int(counts[smo.STEPS])
        if reason == smo.CONVERGED:
            outcome = Outcome.CONVERGED
            break
        watch = watch or Watch(gram, qp, inner, effort)
        outcome = watch.verdict(selection.survey(qp, inner, ws.extremes)[0])
        if outcome is None and reason == smo.CRAWLING:
            if gram.dtype is np.float32 and watch.rounding > _NEWTON_ROUNDING * effort.tol:
                outcome = Outcome.IMPRECISE
            else:
                members = ws.choice.members[: ws.choice.starts[len(qp.group_starts) - 1]]
                counts[smo.SINCE_NEWTON] = 0
                newton_step(qp, inner, store, members, ws.block.view(np.float64))

    space.account(effort)
    if shared := effort.cache.class_rows:
        shared.note_use(int(np.count_nonzero(point.beta)), n_rows)
    point.f[:] = inner.f[:n_rows]
    return outcome


def product(gram: Gram, qp: QP, beta: Floats, effort: Effort) -> Floats:
    """Kβ. If these rows have a workspace, their stored rows are used and added to."""
    if not np.count_nonzero(beta):
        return np.zeros(len(qp.rows))
    if not (space := Workspace.last_used(gram, qp, effort)):
        return effort.product(gram, qp.rows, *qp.by_row(beta))
    store, f, used = space.store, np.zeros(space.store.values.shape[1]), beta.nonzero()[0]
    for first in range(0, len(used), space.largest):
        variables = used[first : first + space.largest]
        missing = smo.claim_slots(qp, store, space.ws, variables)
        if missing:
            space.write(missing, effort)
        effort.kernel_values += missing * len(qp.rows)
        smo.add_rows(store.values, store.slot_of[qp.row_of[variables]], beta[variables], f)
    return f[: len(qp.rows)]
