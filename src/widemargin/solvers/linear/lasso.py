"""The L1 penalty: minimise ‖z‖₁ + Σ loss, for a squared loss, by the proximal Newton method.

Each step minimises the penalty plus the loss's quadratic model, one weight at a time.
"""

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled_reduction
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import coordinates
from widemargin.solvers.linear.hessians import WIDEST_DIRECT, Hessian, cholesky, solve_factored
from widemargin.solvers.linear.loops import Layout, add_row, layout_of, row_dot
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.problem import Point, Verdict

_FIRST_CANDIDATES = 256
_SWEEPS = 200  # for one model
_PATIENCE = 20  # steps without a better point


def minimise(problem: Margins, effort: Effort) -> tuple[Outcome, Verdict]:
    design, hessian = problem.design, Hessian(problem.design)
    n_values = len(design.rows) * design.features.mean_length
    is_narrow = design.width <= WIDEST_DIRECT and design.width**2 < max(n_values, 1e5)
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

        if _violation(z, gradient / penalty) < 0.5:
            penalty = max(1.0, 0.3 * min(penalty, np.abs(gradient).max()))
        gradient /= penalty
        chosen, aim = _candidates(z, gradient), 0.1 * _violation(z, gradient)
        weights, slopes = z[chosen], gradient[chosen]
        curvature = np.maximum(problem.curvature(beta, 0.0), caution)
        if is_narrow:
            model = hessian.summed(curvature)[np.ix_(chosen, chosen)] / penalty
            _fit_narrow(model, weights, slopes, aim, effort)
        else:
            columns = design.columns(chosen, np.sqrt(curvature / penalty))
            _fit_wide(columns, weights, slopes, aim, effort)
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


def _candidates(z: Floats, gradient: Floats) -> Indices:
    """The weights that are not zero, and the keenest of those that are."""
    keenness = np.where(z != 0, np.inf, np.abs(gradient))
    chosen = (keenness >= min(0.9, keenness.max())).nonzero()[0]
    if len(chosen) > (most := 2 * np.count_nonzero(z) + _FIRST_CANDIDATES):
        chosen = np.sort(chosen[np.argpartition(-keenness[chosen], most)[:most]])
    return chosen


def _violation(z: Floats, gradient: Floats) -> float:
    """The size of the least subgradient."""
    return max(0.0, float((np.abs(gradient + np.sign(z)) - (z == 0)).max()))


def _judge(problem: Margins, point: Point, residual: Floats, gradient: Floats) -> Verdict:
    """β is feasible once shrunk to |Xᵀβ| ≤ 1."""
    (z, beta), used = point, point.z.nonzero()[0]
    steepest = max(1.0, np.abs(gradient).max())
    violation = _violation(z, gradient)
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


def _fit_wide(
    columns: sp.csr_array, weights: Floats, slopes: Floats, aim: float, effort: Effort
) -> None:
    layout, diagonal = layout_of(columns), columns.power(2).sum(axis=1)
    image = np.zeros(columns.shape[1])
    reached = _fit(layout, layout, diagonal, weights, slopes, image, aim, effort)
    if not reached and len(weights) <= WIDEST_DIRECT:
        is_full = columns.nnz > np.prod(columns.shape) / 20
        hessian = (
            (full := columns.toarray()) @ full.T if is_full else (columns @ columns.T).toarray()
        )
        _fit_narrow(hessian, weights, slopes + columns @ image, aim, effort)


def _fit_narrow(
    hessian: Floats, weights: Floats, slopes: Floats, aim: float, effort: Effort
) -> None:
    """Where columns are so alike that single weights crawl, move all the non-zero ones at once."""
    start, diagonal, places = weights.copy(), hessian.diagonal().copy(), np.arange(len(weights) + 1)
    identity = Layout(places, places[:-1].astype(np.int32), np.ones(len(weights)))
    for _ in range(20):
        image = hessian @ (weights - start)
        if _fit(identity, layout_of(hessian), diagonal, weights, slopes, image, aim, effort):
            return
        for _ in range(10):
            effort.team.check()
            used = weights.nonzero()[0]
            factor = cholesky(hessian[np.ix_(used, used)], 1e-11 * diagonal[used])
            if factor is None or not len(used):
                break
            pull = slopes[used] + hessian[used] @ (weights - start) + np.sign(weights[used])
            step = solve_factored(factor, -pull)
            room = np.where(step * weights[used] < 0, -weights[used] / step, np.inf)
            weights[used] += min(1.0, room.min()) * step
            if room.min() > 1:
                break
            weights[used[room.argmin()]] = 0.0


def _fit(
    left: Layout,
    right: Layout,
    diagonal: Floats,
    weights: Floats,
    slopes: Floats,
    image: Floats,
    aim: float,
    effort: Effort,
) -> bool:
    """Improve `weights` on the model whose Hessian is left @ rightᵀ. Say if `aim` was reached."""

    def sweep(schedule: coordinates.Schedule, most: int) -> int:
        return _sweep(left, right, diagonal, weights, slopes, image, schedule, aim, most)

    most, cost = _SWEEPS * len(weights), 10 + 2 * len(right.values) / len(weights)
    return coordinates.run_sweeps(sweep, np.arange(len(weights)), cost, aim, most, effort) < most


@compiled_reduction
def _sweep(
    left: Layout,
    right: Layout,
    diagonal: Floats,
    weights: Floats,
    slopes: Floats,
    image: Floats,
    schedule: coordinates.Schedule,
    aim: float,
    most: int,
) -> int:
    """Soft-threshold one weight after another. `image` is rightᵀ times their change so far."""
    visits = 0
    while True:
        coordinates.shuffle(schedule)
        violation = 0.0
        for j in schedule.order:
            slope, before = slopes[j] + row_dot(left, j, image), weights[j]
            violation = max(violation, abs(slope + np.sign(before)) - (before == 0))
            pull = before * diagonal[j] - slope
            weights[j] = (pull - np.sign(pull)) / diagonal[j] if abs(pull) > 1 else 0.0
            if weights[j] != before:
                add_row(right, j, weights[j] - before, image)
        schedule.violation[0] = violation
        visits += len(weights)
        if not violation > aim or visits >= most:
            return visits
