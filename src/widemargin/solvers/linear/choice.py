"""Choosing between the linear solvers, by the problem's shape and by their progress."""

import math

import numpy as np

from widemargin.arrays import Floats
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.problem import Point, Problem, Verdict

_SHARE = 0.3  # of the time that Newton's method would need
_FEWEST_PASSES = 6  # that are of any use
_PASSES_PER_ROUND = 25
_CHEAP_PASS = 1e5  # ns
_PATIENCE = 4  # full rounds in which coordinate descent must halve the shortfall


@np.errstate(all="ignore")
def solve(
    problem: Problem, beta: Floats, effort: Effort, hint: Floats | None = None
) -> tuple[Outcome, Verdict]:
    """Give coordinate descent part of the time that Newton's method would need; then use that.

    `hint` is the z of a like problem.
    """
    passes, outcome = _SHARE * problem.newton_cost(), Outcome.CONVERGED
    should_descend = passes >= _FEWEST_PASSES and (hint is None or passes == math.inf)
    unit = float(np.abs(problem.target).sum()) / len(beta)
    if should_descend or hint is not None or beta.any() or not (unit and effort.max_steps):
        verdict = problem.judge(Point(problem.penalty * problem.combine(beta), beta), effort.tol)
        if should_descend:
            verdict = _descend(problem, verdict, passes, effort)
        if verdict.shortfall > effort.tol:
            unit = unit or float(np.abs(verdict.residual).mean()) or 1.0
            outcome, verdict = _go_on_by_newton(problem, verdict, beta, hint, unit, effort)
    else:  # Judging a start at zero would take as long as solving a small problem.
        start = Point(_first_z(problem, effort), beta)
        outcome, verdict = newton.minimise(problem, start, unit, math.inf, effort)
    return outcome, problem.judge(verdict.point, math.inf) if verdict.is_rough else verdict


def _first_z(problem: Problem, effort: Effort) -> Floats:
    """The optimum of a sample saves Newton's method its first and dearest steps."""
    if not (sample := problem.sample()):
        return np.zeros(len(problem.penalty))
    return solve(sample, np.zeros(len(sample.target)), effort.afresh())[1].point.z


def _go_on_by_newton(
    problem: Problem,
    verdict: Verdict,
    beta: Floats,
    hint: Floats | None,
    unit: float,
    effort: Effort,
) -> tuple[Outcome, Verdict]:
    # On unscaled data, the z of a β that is only a little off is far worse than none.
    for z in np.zeros(len(problem.penalty)) if verdict.point.z.any() else None, hint:
        if z is not None and not verdict.primal <= (other := problem.assess(Point(z, beta))).primal:
            verdict = other._replace(point=Point(other.answer.z, beta))
    if limit := effort.limit_reached(fewest=1):
        return limit, verdict
    # Coordinate descent that crawls is further off than its violation suggests.
    error = verdict.state.violation * (30 if hint is None else 1)
    return newton.minimise(problem, verdict.point, unit, error, effort)


def _descend(problem: Problem, verdict: Verdict, passes: float, effort: Effort) -> Verdict:
    best, idle, least_primal = math.inf, 0.0, verdict.primal
    # Variables that were put to sleep at a kink must be looked at again before much is spent.
    is_dear = len(problem.target) * problem.design.features.pass_cost > _CHEAP_PASS
    least_share = 0.01 if is_dear and not problem.is_smooth else 0.0
    while passes > 0 and verdict.shortfall > effort.tol and not effort.limit_reached(fewest=1):
        aim = max(0.5 * effort.tol / verdict.shortfall, least_share) * verdict.state.violation
        point, spent = problem.descend(verdict, aim, min(passes, _PASSES_PER_ROUND), effort)
        verdict = problem.judge(point, effort.tol)
        if not problem.is_smooth and verdict.state.violation < effort.tol < verdict.shortfall:
            verdict = _grown(problem, verdict, effort.tol)
        passes, effort.steps = passes - spent - 1, effort.steps + 1
        if effort.report:
            effort.report(verdict.shortfall)
        idle += max(0.25, spent / _PASSES_PER_ROUND)
        if verdict.shortfall < best / 2:
            best, idle = verdict.shortfall, 0.0
        # Huge columns keep the dual from ever nearing the primal. Otherwise it is only slow,
        # and so is Newton's method if the loss has kinks.
        least_primal = min(least_primal, verdict.primal)
        is_near = least_primal - verdict.state.dual < 0.95 * abs(least_primal)
        if idle >= _PATIENCE * (25 if is_near and not problem.is_smooth else 1):
            break
    return verdict


def _grown(problem: Problem, verdict: Verdict, tol: float) -> Verdict:
    """With a large C the least slack is dear. A slightly larger model may need none."""
    z, beta = ((1 + verdict.state.violation) * each for each in verdict.point)
    other = problem.judge(Point(z, problem.respond(verdict.residual, beta, math.inf)), tol)
    return other if other.shortfall <= tol else verdict
