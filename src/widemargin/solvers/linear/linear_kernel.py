"""The QP with a linear kernel, by the kernel solver or the linear ones, whichever is sooner."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.arrays import Floats
from widemargin.kernels.gram import Gram
from widemargin.runtime import blas
from widemargin.solvers import precision
from widemargin.solvers.certificate import Assessment, without_dust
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
    hint: Floats | None,
    effort: Effort,
    *,
    may_try: bool,
) -> Solution:
    """Solve from a feasible point. The hint is the w of a like problem."""
    if qp.is_unbounded():
        return precision.solve(grams, qp, start, effort)
    if may_try and hint is None:
        n, trial = len(qp.rows), Trial(features, len(qp.rows), effort)
        is_sooner = n * n * grams[0].cost + 3 * n * _STEP_COST <= trial.linear_cost
        if is_sooner and (
            found := trial.vet(lambda: precision.solve(grams, qp, start, trial.effort))
        ):
            return found
    with blas.single_threaded():
        return _solve_linear(FreeMargins(features, qp, sums, effort.team), qp, start, effort, hint)


class Trial:
    """The kernel solver's turn at a problem: for about as long as the linear ones would take."""

    def __init__(
        self, features: Features, n_rows: int, effort: Effort, *, in_crowd: bool = False
    ) -> None:
        width, is_wide = features.width, features.width > hessians.WIDEST_DIRECT
        passes = min(hessians.newton_cost(features, n_rows, width, 40), 40 if is_wide else 60)
        cost = min(3e5 + 600 * width**2, 3e6) + 2 * passes * n_rows * features.pass_cost
        # That is mostly Python, for which a crowd's threads must queue.
        self.linear_cost = cost * (3 if in_crowd else 1)
        # SMO's steps cannot be foreseen. With many features, Newton's would be no better.
        steps = effort.max_steps if is_wide else effort.steps + int(self.linear_cost / _STEP_COST)
        self.effort = replace(effort, max_steps=min(steps, effort.max_steps))
        self._has_all = steps >= effort.max_steps

    def stands(self, state: Assessment, dtype: str) -> Any:
        """Whether w can be summed from an optimum without much cancelling. It takes arrays too."""
        return self._stands(state.dual, state.gap, state.bound - state.violation, dtype)

    def vet(self, attempt: Callable[[], Solution]) -> Solution | None:
        """The kernel solver's solution, unless the linear ones can do better."""
        try:
            it = (solution := attempt()).certificate
        except ScaleError:
            return None
        if it.status == "optimal":
            is_good = self._stands(it.dual_objective, it.duality_gap, it.rounding, it.precision)
        else:
            is_good = self._has_all and it.status.endswith("limit")
        return solution if is_good else None

    def _stands(self, dual: Any, gap: Any, rounding: Any, dtype: str) -> Any:
        tol = self.effort.tol
        is_close = gap <= _GAP_PER_TOL * tol * abs(dual + gap)
        return is_close | (rounding < 1e-8 * tol) | (dtype == "float32")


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
