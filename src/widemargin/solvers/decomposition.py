"""The outer loop: solve for a subset of the variables, then let the other rows catch up.

A subset is solved by this same loop until it is small enough for its rows to be stored. So the
many cheap rounds see few rows, and all the rows see only the net change, in one product.
"""

import itertools

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.kernels.gram import Gram
from widemargin.solvers import selection
from widemargin.solvers.effort import Effort, Outcome, Watch
from widemargin.solvers.qp import QP, Iterate
from widemargin.solvers.stored import solve_stored

_LARGEST_SUBSET = 16384  # while most variables are still in play


def descend(
    gram: Gram, qp: QP, point: Iterate, tol: float, effort: Effort, *, whole: bool = True
) -> Outcome:
    """Bring the violation, as this `gram` has it, within `tol`."""
    n, stored_limit = len(qp.target), effort.cache.stored_limit(gram)
    if n <= 1.5 * stored_limit:
        return solve_stored(gram, qp, point, tol, effort, whole=whole)

    extremes, watch = np.empty((2, 2)), Watch(gram, qp, point, effort)
    outcome = Outcome.CONVERGED
    for seed in itertools.count():
        violation, n_free = selection.survey(qp, point, extremes)
        if violation <= tol:
            return Outcome.CONVERGED
        if outcome is Outcome.CONVERGED:
            outcome = watch.verdict(violation) or outcome
        if outcome is not Outcome.CONVERGED:
            break
        if whole and effort.report:
            effort.report(violation)

        size = int(1.2 * np.count_nonzero(selection.in_play(qp, point, extremes, 0.0))) + 256
        if size < max(n / 2, stored_limit):
            aim = 0.01 * violation  # Few others will come into play, so go a long way.
        else:
            size, aim = max(stored_limit, min(n // 4, _LARGEST_SUBSET)), 0.3 * violation
        variables = _choose(qp, point, extremes, n_free, size, seed)
        outcome, _, _ = solve_part(gram, gram, qp, point, variables, max(aim, 0.9 * tol), effort)
    return outcome


def _choose(qp: QP, point: Iterate, extremes: Floats, n_free: int, size: int, seed: int) -> Indices:
    n_groups, most_free = len(qp.group_starts) - 1, min(n_free, size * 3 // 4)
    per_side, choice = (size - most_free) // (2 * n_groups), selection.Choice.of_size(size)
    selection.select(qp, point, extremes, n_free, most_free, per_side, np.inf, 0.25, seed, choice)
    return np.sort(choice.members[: choice.starts[n_groups]])


def solve_part(
    gram: Gram,
    others_gram: Gram,
    qp: QP,
    point: Iterate,
    variables: Indices,
    tol: float,
    effort: Effort,
) -> tuple[Outcome, Indices, Floats]:
    """Solve for these variables alone, and update f for the other rows with `others_gram`.

    Returns the outcome, the data rows that moved, and by how much.
    """
    part, positions = qp.restrict(variables)
    inner = Iterate(point.beta[variables], point.f[positions])
    outcome = descend(gram, part, inner, tol, effort, whole=False)
    moved, changes = part.by_row(inner.beta - point.beta[variables])
    point.beta[variables], point.f[positions] = inner

    outside = np.ones(len(qp.rows), bool)
    outside[positions] = False
    others = outside.nonzero()[0]
    point.f[others] += effort.product(others_gram, qp.rows[others], moved, changes)
    return outcome, moved, changes
