"""The L1 penalty: minimise ‖z‖₁ + Σ loss, for a squared loss, by the proximal Newton method.

Each step minimises the penalty plus the loss's quadratic model.
"""

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import lasso_model
from widemargin.solvers.linear.hessians import WIDEST_DIRECT, Hessian
from widemargin.solvers.linear.lasso_model import Model
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.problem import Point, Verdict

_FIRST_CANDIDATES = 256
_PATIENCE = 20  # steps without a better point


def minimise(problem: Margins, effort: Effort) -> tuple[Outcome, Verdict]:
    design, hessian = problem.design, Hessian(problem.design)
    n_values = len(design.rows) * design.features.mean_length
    is_narrow = design.width <= WIDEST_DIRECT and design.width**2 < max(n_values, 1e4)
    # With few rows, the model is loose. A sudden weak penalty would let in far too many columns,
    # and a step would run into rows that the model leaves out. So those keep some curvature.
    is_short = design.width > len(design.rows) / 2
    penalty, caution = np.inf if is_short else 1.0, np.zeros(len(problem.target))
    z, residual, best, idle = np.zeros(design.width), problem.target, np.inf, 0
    while True:
        beta = problem.respond(residual, residual, 0.0)
        gradient = -problem.combine(beta)
        verdict = _judge(problem, Point(z, beta), residual, gradient)
        if effort.report:
            effort.report(verdict.shortfall)
        if verdict.shortfall <= effort.tol:
            return Outcome.CONVERGED, verdict
        best, idle = (verdict.shortfall, 0) if verdict.shortfall < best else (best, idle + 1)
        if limit := effort.limit_reached(fewest=1):
            return limit, verdict
        effort.steps += 1

        violation, keenest = _violation(z, gradient, penalty)
        if violation < 0.5:
            penalty = max(1.0, 0.3 * min(penalty, keenest))
        chosen, aim = _candidates(z, gradient, penalty), 0.1 * _violation(z, gradient, penalty)[0]
        weights, slopes = z[chosen], gradient[chosen] / penalty
        curvature = np.maximum(problem.curvature(beta, 0.0), caution)
        if is_narrow:
            square = hessian.summed(curvature)[chosen].take(chosen, axis=1)
            model = Model.of_hessian(square / penalty, slopes)
        else:
            columns, squares, n_rows = design.columns(chosen, np.sqrt(curvature / penalty))
            model = Model(columns, columns, squares, slopes, np.zeros(n_rows + 1))
        lasso_model.minimise(model, weights, aim, effort)
        step = np.zeros(len(z))
        step[chosen] = weights - z[chosen]
        change = problem.times(step)
        length = _backtrack(
            problem, z[chosen], step[chosen], slopes, residual, beta, change, penalty
        )
        if not length or idle > _PATIENCE + effort.steps // 2:
            return Outcome.STALLED, verdict
        if is_short:
            met = problem.curvature(problem.respond(residual - change, residual, 0.0), 0.0)
            caution = np.maximum(met, caution / 5 * (caution * problem.box.softness > 1e-3))
        z, residual = z + length * step, residual - length * change


def _candidates(z: Floats, gradient: Floats, penalty: float) -> Indices:
    """The weights that are not zero, and the keenest of those that are."""
    keenness, is_used = np.abs(gradient), z != 0
    keenness[is_used] = np.inf
    chosen = (keenness >= min(0.9 * penalty, keenness.max())).nonzero()[0]
    if len(chosen) > (most := 2 * np.count_nonzero(is_used) + _FIRST_CANDIDATES):
        chosen = np.sort(chosen[np.argpartition(-keenness[chosen], most)[:most]])
    return chosen


@compiled
def _violation(z: Floats, gradient: Floats, penalty: float) -> tuple[float, float]:
    """The size of the least subgradient over the penalty, and the steepest slope at a zero."""
    violation = keenest = 0.0
    for j in range(len(z)):
        if z[j] == 0:
            keenest = max(keenest, abs(gradient[j]))
        else:
            violation = max(violation, abs(gradient[j] / penalty + np.sign(z[j])))
    return max(violation, keenest / penalty - 1), keenest


def _judge(problem: Margins, point: Point, residual: Floats, gradient: Floats) -> Verdict:
    """β is feasible once shrunk to |Xᵀβ| ≤ 1."""
    (z, beta), used = point, (point.z != 0).nonzero()[0]
    steepest = max(1.0, np.abs(gradient).max())
    violation = _violation(z, gradient, 1.0)[0]
    loss = beta @ residual / 2
    dual = beta @ problem.target / steepest - loss / steepest**2
    primal = np.abs(z[used]).sum() + loss
    state = Assessment.exact(violation, primal, max(primal - dual, 0.0), beta != 0, beta == np.inf)
    return Verdict(state, point, point, residual, is_rough=False)


def _backtrack(
    problem: Margins,
    weights: Floats,
    step: Floats,
    slopes: Floats,
    residual: Floats,
    beta: Floats,
    change: Floats,
    penalty: float,
) -> float:
    """The first of 1, ½, ¼, ... that gains a fair part of what the slope promises, or 0."""
    for halvings in range(40):
        length = 0.5**halvings
        promised = (
            length * slopes @ step + (np.abs(weights + length * step) - np.abs(weights)).sum()
        )
        moved = residual - length * change
        other = problem.respond(moved, moved, 0.0)
        # How far the loss lies above its tangent, in a form in which nothing large cancels.
        bend = (other - beta) @ (moved - problem.box.softness * (other + beta) / 2)
        if promised < 0 and bend <= -0.9 * penalty * promised:
            return length
    return 0.0
