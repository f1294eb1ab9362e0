"""The L1 penalty: minimise ‖z‖₁ + Σ loss, for the squared hinge.

Each step is on the most promising columns: by an active-set method if the problem is small or
nearly a linear program, and otherwise by the proximal Newton method.
"""

import functools

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear.lasso_model import Models
from widemargin.solvers.linear.lasso_pivots import Pivots
from widemargin.solvers.linear.line_search import Position
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.problem import Point, Verdict

_FIRST_CANDIDATES = 256
_PATIENCE = 20  # steps without a better point
_TURN = 100  # ns for each entry of the factor and each pivot, over the first penalty
_TINY = 3e6  # multiplications for a whole Hessian
_SMALL, _LARGEST = 3e5, 4e6  # columns in use times rows with a loss


@np.errstate(all="ignore")
def minimise(problem: Margins, effort: Effort) -> tuple[Outcome, Verdict]:
    n, width = len(problem.target), problem.design.width
    is_tiny = n * problem.design.features.mean_length * width < _TINY
    # With few rows, a sudden weak penalty would let in far too many columns.
    penalty = np.inf if (is_short := width > n / 4) else 1.0
    models, pivots = Models(problem, is_short=is_short), functools.cache(lambda: Pivots(problem))
    z, residual = np.zeros(width), problem.target.copy()
    best, primal, idle, is_stuck = np.inf, np.inf, 0, False
    first_penalty = 1.0
    while True:
        beta = problem.respond(residual, residual, 0.0)
        gradient = problem.combine(-beta)
        verdict = _judge(problem, Point(z, beta), residual, gradient)
        if effort.report:
            effort.report(verdict.shortfall)
        if verdict.shortfall <= effort.tol:
            return Outcome.CONVERGED, verdict
        idle = 0 if verdict.shortfall < best or verdict.primal < 0.999 * primal else idle + 1
        best, primal = min(best, verdict.shortfall), verdict.primal
        if limit := effort.limit_reached(fewest=1):
            return limit, verdict
        if is_stuck or idle > _PATIENCE + effort.steps // 2:
            return Outcome.STALLED, verdict
        effort.steps += 1

        violation, steepest, _ = _survey(z, gradient, penalty)
        if violation < 0.5 and penalty > 1:
            penalty = max(1.0, 0.3 * min(penalty, steepest))
            violation, first_penalty = _survey(z, gradient, penalty)[0], max(first_penalty, penalty)
        should_pivot = is_tiny or (
            is_short and _suits_pivots(z, verdict.state.n_support, models.spent, first_penalty)
        )
        if should_pivot and width <= _FIRST_CANDIDATES:
            chosen = np.arange(width)
        else:
            chosen = _candidates(z, gradient, min(0.9 * penalty, steepest))
        if should_pivot:
            pivots().step(z, residual, chosen, penalty, effort)
        else:
            at = Position(z, gradient, beta, residual, beta)
            is_stuck = not models.step(at, chosen, penalty, violation, effort)


def _suits_pivots(z: Floats, n_rows: int, models_spent: float, first_penalty: float) -> bool:
    """Models can crawl once there are about as many weights as rows with a loss.

    They have a turn first: the shorter, the further the penalty has to fall.
    """
    n_used = int(np.count_nonzero(z))
    width = n_used + 100  # A step lets in more.
    size = width * max(width, n_rows)
    fits = size <= (_LARGEST if 1.5 * width > n_rows else _SMALL)
    return fits and models_spent * first_penalty >= _TURN * size * n_used


def _candidates(z: Floats, gradient: Floats, least: float) -> Indices:
    """The weights that are not zero, and the keenest of those that are."""
    keenness = np.where(z, np.inf, np.abs(gradient))
    chosen = (keenness >= least).nonzero()[0]
    if len(chosen) > (most := 2 * np.count_nonzero(z[chosen]) + _FIRST_CANDIDATES):
        chosen = np.sort(chosen[np.argpartition(-keenness[chosen], most)[:most]])
    return chosen


@compiled
def _survey(z: Floats, gradient: Floats, penalty: float) -> tuple[float, float, float]:
    """The size of the least subgradient over the penalty, the steepest slope, and ‖z‖₁."""
    violation = steepest = norm = 0.0
    for j in range(len(z)):
        steepest = max(steepest, abs(gradient[j]))
        if z[j] != 0:
            violation = max(violation, abs(gradient[j] / penalty + np.sign(z[j])))
            norm += abs(z[j])
    return max(violation, steepest / penalty - 1), steepest, norm


def _judge(problem: Margins, point: Point, residual: Floats, gradient: Floats) -> Verdict:
    """β is feasible once shrunk to |Xᵀβ| ≤ 1."""
    beta, (violation, steepest, norm) = point.beta, _survey(point.z, gradient, 1.0)
    shrink, loss = 1 / max(1.0, steepest), float(beta @ residual) / 2
    gap = max(norm + loss - shrink * float(beta @ problem.target) + shrink**2 * loss, 0.0)
    state = Assessment.exact(violation, norm + loss, gap, beta != 0, beta == np.inf)
    return Verdict(state, point, point, residual, is_rough=False)
