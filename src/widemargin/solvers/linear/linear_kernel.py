"""The QP with a linear kernel, by the kernel solver or the linear ones, whichever is sooner."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widemargin.arrays import Floats
from widemargin.kernels.gram import Gram
from widemargin.runtime import blas
from widemargin.solvers import batch
from widemargin.solvers.certificate import without_dust
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import choice, hessians
from widemargin.solvers.linear.design import Features
from widemargin.solvers.linear.margins import FreeMargins
from widemargin.solvers.linear.problem import Point
from widemargin.solvers.qp import QP
from widemargin.solvers.solution import ScaleError, Solution

_GAP_PER_TOL = 0.1  # On unscaled data only the objective can be checked, so it must be close.
_STEP_COST = 700  # ns for a step of SMO


def solve_all(
    features: Features,
    grams: list[Gram],
    problems: Sequence[batch.Problem],
    hints: Sequence[Floats | None],
    *,
    together: bool,
) -> list[Solution]:
    """Solve problems of one kind from feasible points. Each hint is the w of a like problem."""
    if problems[0].qp.is_unbounded():
        return batch.solve(grams, problems, together=together)
    trials = {
        index: problem._replace(effort=effort)
        for index, problem in enumerate(problems)
        if hints[index] is None and (effort := _trial(features, grams[0], problem, together))
    }
    found: dict[int, Solution] = {}
    with contextlib.suppress(ScaleError):
        tried = batch.solve(grams, list(trials.values()), together=together)
        for (index, trial), solution in zip(trials.items(), tried, strict=True):
            had_all = trial.effort.max_steps == problems[index].effort.max_steps
            if _stands(solution) or (had_all and solution.certificate.status.endswith("limit")):
                found[index] = solution
    for index, (qp, sums, effort, start, _) in enumerate(problems):
        if index not in found:
            assert isinstance(start, np.ndarray)
            with effort.team.out_of_turn(), blas.single_threaded():
                margins = FreeMargins(features, qp, sums, effort.team)
                found[index] = _solve_linear(margins, qp, start, effort, hints[index])
    return [found[index] for index in range(len(problems))]


def _trial(features: Features, gram: Gram, problem: batch.Problem, together: bool) -> Effort | None:
    """What the kernel solver may spend first, if it is likely to be the sooner."""
    effort, n = problem.effort, len(problem.qp.rows)
    is_wide = features.width > hessians.WIDEST_DIRECT
    passes = min(hessians.newton_cost(features, n, features.width, 40), 40 if is_wide else 60)
    linear_cost = min(3e5 + 600 * features.width**2, 3e6) + 2 * passes * n * features.pass_cost
    if together and len(problem.qp.target) <= batch.most_variables(gram, effort.cache):
        linear_cost *= 3  # That is mostly Python, for which threads must queue.
    elif n * n * gram.cost + 3 * n * _STEP_COST > linear_cost:
        return None
    # SMO's steps cannot be foreseen. With many features, Newton's would be no better.
    steps = effort.max_steps if is_wide else effort.steps + int(linear_cost / _STEP_COST)
    return replace(effort, max_steps=min(steps, effort.max_steps))


def _stands(solution: Solution) -> bool:
    """Whether this is the optimum, and w can be summed from it without much cancelling."""
    it = solution.certificate
    close = it.duality_gap <= _GAP_PER_TOL * it.tol * abs(it.primal_objective)
    is_tame = it.precision == "float32" or it.rounding < 1e-8 * it.tol
    return it.status == "optimal" and (is_tame or close)


def _solve_linear(
    problem: FreeMargins, qp: QP, start: Floats, effort: Effort, hint: Floats | None
) -> Solution:
    tighter = replace(effort, tol=_GAP_PER_TOL * effort.tol)
    if hint is not None:
        hint = np.pad(hint, (0, len(problem.penalty) - len(hint)))
    outcome, verdict = choice.solve(problem, start, tighter, hint)
    if verdict.state.has_dust:
        z, beta = verdict.answer
        swept = problem.judge(Point(z, without_dust(qp, beta, start)), tighter.tol)
        verdict = swept if swept.shortfall <= tighter.tol else verdict
    (z, beta), state, width = verdict.answer, verdict.state, problem.design.features.width
    certificate = replace(tighter, tol=effort.tol).certificate(
        state, outcome, proven=verdict.shortfall <= effort.tol
    )
    f = np.empty(len(qp.rows))
    f[qp.row_of] = problem.times(problem.penalty * z)
    # Predictions sum x·w in another order.
    rounding = min(1e-15 * math.sqrt(z @ z * problem.design.norms().max()), effort.tol / 10)
    return Solution(beta, f, z[width:], state.ceiling + rounding, certificate, None, z[:width])
