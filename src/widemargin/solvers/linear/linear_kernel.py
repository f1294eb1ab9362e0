"""The QP with a linear kernel, by the kernel solver or the linear ones, whichever is sooner."""

import math
from dataclasses import replace

import numpy as np

from widemargin.arrays import Floats
from widemargin.kernels.gram import Gram
from widemargin.runtime import blas
from widemargin.solvers import precision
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


def solve(
    features: Features,
    grams: list[Gram],
    qp: QP,
    sums: list[float],
    start: Floats,
    effort: Effort,
    hint: Floats | None,
) -> Solution:
    """`hint` is the w of a like problem."""
    if qp.is_unbounded():
        return precision.solve(grams, qp, start, effort)
    n, is_wide = len(qp.rows), features.width > hessians.WIDEST_DIRECT
    passes = min(hessians.newton_cost(features, n, features.width, 40), 40 if is_wide else 60)
    linear_cost = min(3e5 + 600 * features.width**2, 3e6) + 2 * passes * n * features.pass_cost
    if hint is None and n * n * grams[0].cost + 3 * n * _STEP_COST < linear_cost:
        # SMO's steps cannot be foreseen. With many features, Newton's would be no better.
        steps = effort.max_steps if is_wide else effort.steps + int(linear_cost / _STEP_COST)
        trial = replace(effort, max_steps=min(steps, effort.max_steps))
        try:
            solution = precision.solve(grams, qp, start, trial)
        except ScaleError:
            pass
        else:
            if _stands(solution) or (steps > effort.max_steps and trial.limit_reached()):
                return solution
    with blas.single_threaded():
        return _solve_linear(FreeMargins(features, qp, sums, effort.team), qp, start, effort, hint)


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
