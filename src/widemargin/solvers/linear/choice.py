"""Choosing between the linear solvers, by the problem's shape and by their progress."""

import math

import numpy as np

from widemargin.arrays import Floats
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.problem import Point, Problem, Verdict

_SHARE = 0.3  # of the time that Newton's method would need
_FEWEST_PASSES = 10  # that are of any use
_PASSES_PER_ROUND = 25
_PATIENCE = 4  # rounds in which coordinate descent must halve the shortfall


def solve(problem: Problem, beta: Floats, effort: Effort) -> tuple[Outcome, Verdict]:
    """Give coordinate descent part of the time that Newton's method would need; then use that."""
    with np.errstate(all="ignore"):
        verdict = problem.judge(Point(problem.penalty * problem.combine(beta), beta), effort.tol)
        if (passes := _SHARE * problem.newton_cost()) >= _FEWEST_PASSES:
            verdict = _descend(problem, verdict, passes, effort)
        outcome = Outcome.CONVERGED if verdict.shortfall <= effort.tol else effort.limit_reached(1)
        if outcome is None:
            outcome, verdict = newton.minimise(problem, verdict, effort)
        return outcome, problem.judge(verdict.point, math.inf) if verdict.is_rough else verdict


def _descend(problem: Problem, verdict: Verdict, passes: float, effort: Effort) -> Verdict:
    best, idle = math.inf, 0
    while passes > 0 and idle < _PATIENCE and verdict.shortfall > effort.tol:
        if effort.limit_reached(fewest=1):
            break
        aim = verdict.state.violation * max(0.02, 0.5 * effort.tol / verdict.shortfall)
        point, spent = problem.descend(verdict, aim, min(passes, _PASSES_PER_ROUND), effort)
        verdict = problem.judge(point, effort.tol)
        passes, effort.steps = passes - spent - 1, effort.steps + 1
        best, idle = (verdict.shortfall, 0) if verdict.shortfall < best / 2 else (best, idle + 1)
        if effort.report:
            effort.report(verdict.shortfall)
    return verdict
