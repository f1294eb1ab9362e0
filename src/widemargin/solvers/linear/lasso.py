"""The L1 penalty: minimise ‖z‖₁ + Σ loss, for a squared loss, by the proximal Newton method.

Each step minimises the penalty plus the loss's quadratic model.
"""

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import lasso_model, losses
from widemargin.solvers.linear.hessians import WIDEST_DIRECT, Hessian
from widemargin.solvers.linear.lasso_model import Model
from widemargin.solvers.linear.line_search import Position, Trail
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.problem import Point, Verdict

_FIRST_CANDIDATES = 256
_PATIENCE = 20  # steps without a better point


@np.errstate(all="ignore")
def minimise(problem: Margins, effort: Effort) -> tuple[Outcome, Verdict]:
    design, hessian = problem.design, Hessian(problem.design)
    n_values = len(design.rows) * design.features.mean_length
    is_narrow = design.width <= WIDEST_DIRECT and design.width**2 < max(n_values, 1e4)
    # With few rows, the model is loose. A sudden weak penalty would let in far too many columns,
    # and a step would run into rows that the model leaves out. So those keep some curvature.
    is_short = design.width > len(design.rows) / 4
    penalty, caution = np.inf if is_short else 1.0, np.zeros(len(problem.target))
    z, residual = np.zeros(design.width), problem.target.copy()
    best, primal, idle = np.inf, np.inf, 0
    beta, trail = problem.respond(residual, residual, 0.0), Trail.empty(len(residual))
    while True:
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
        effort.steps += 1

        violation, steepest, _ = _survey(z, gradient, penalty)
        if violation < 0.5 and penalty > 1:
            penalty = max(1.0, 0.3 * min(penalty, steepest))
            violation = _survey(z, gradient, penalty)[0]
        chosen = _candidates(z, gradient, min(0.9 * penalty, steepest))
        weights, slopes = z[chosen], gradient[chosen] / penalty
        curvature = np.maximum(problem.curvature(beta, 0.0), caution)
        if is_narrow:
            square = hessian.summed(curvature)[chosen].take(chosen, axis=1)
            model = Model.of_hessian(square / penalty, slopes)
        else:
            columns, squares, n_rows = design.columns(chosen, np.sqrt(curvature / penalty))
            model = Model(columns, columns, squares, slopes, np.zeros(n_rows + 1))
        lasso_model.minimise(model, weights, violation, effort)
        step = np.zeros(len(z))
        step[chosen] = weights - z[chosen]
        change = problem.times(step)
        if is_short:
            met = problem.curvature(problem.respond(residual - change, residual, 0.0), 0.0)
            caution = np.maximum(met, caution / 20 * (caution * problem.box.softness > 1e-6))
        at = Position(z, gradient, beta, residual, beta)
        is_idle = idle > _PATIENCE + effort.steps // 2
        if is_idle or not _backtrack(problem.box, penalty, at, chosen, step, change, trail):
            return Outcome.STALLED, verdict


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


@compiled
def _backtrack(
    box: losses.Box,
    penalty: float,
    at: Position,
    chosen: Indices,
    step: Floats,
    change: Floats,
    trail: Trail,
) -> bool:
    """Take the first of 1, ½, ¼, ... steps that gains a fair part of what the slope promises."""
    (z, gradient, _, residual, beta), (tried, response, _) = at, trail
    for halvings in range(40):
        length, promised, bend = 0.5**halvings, 0.0, 0.0
        for j in chosen:
            promised += length * gradient[j] * step[j]
            promised += penalty * (abs(z[j] + length * step[j]) - abs(z[j]))
        for v in range(len(beta)):
            tried[v] = residual[v] - length * change[v]
        losses.respond(box, tried, beta, 0.0, response)
        for v in range(len(beta)):  # The loss above its tangent, with nothing large to cancel.
            midway = tried[v] - box.softness[v] * (response[v] + beta[v]) / 2
            bend += (response[v] - beta[v]) * midway
        if promised < 0 and bend <= -0.9 * promised:
            for j in chosen:
                z[j] += length * step[j]
            for v in range(len(beta)):
                residual[v], beta[v] = tried[v], response[v]
            return True
    return False
