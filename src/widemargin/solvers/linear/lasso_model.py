"""The L1 solver's proximal Newton step: minimising ‖weights‖₁ plus a quadratic model of the loss.

Coordinate descent finds which weights are zero. It crawls where columns are alike, so in between
the others move all at once: by conjugate gradients, or once those have cost as much, by Cholesky.
"""

from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime import lapack
from widemargin.runtime.jit import compiled, compiled_reduction
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import hessians, loops, losses
from widemargin.solvers.linear.design import FLOPS_PER_NS
from widemargin.solvers.linear.line_search import Position
from widemargin.solvers.linear.loops import Layout, Lines, add_row, layout_of, row_dot
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.schedule import Schedule, run_sweeps, shuffle
from widemargin.solvers.newton import drop_variable

_SWEEPS = 5  # in a round
_CHEAP_SWEEP = 3e3  # ns
_ROUNDS = 30
_WIDEST_EARLY = 2000  # weights to factorise just because half the rounds have gone
_RIDGE = 1e-9  # With less, rounding would choose between optima that are equally good.


class Model(NamedTuple):
    """The quadratic's Hessian is left @ rightᵀ, and its gradient is slopes + left @ image."""

    left: Layout
    right: Layout
    diagonal: Floats
    slopes: Floats
    image: Floats  # with a spare entry, where `Lines` expect an intercept

    @classmethod
    def of_hessian(cls, hessian: Floats, slopes: Floats) -> Self:
        places, ones = np.arange(len(slopes) + 1), np.ones(len(slopes))
        identity = Layout(places, places[:-1].astype(np.int32), ones)
        diagonal, image = hessian.diagonal().copy(), np.zeros(len(places))
        return cls(identity, layout_of(hessian), diagonal, slopes, image)

    def sides(self, used: Indices) -> tuple[Lines, Lines]:
        """These rows of `left` and `right`."""
        rest = used, len(self.image) - 1, 0.0, len(used)
        return Lines(self.left, *rest), Lines(self.right, *rest)

    def hessian(self, used: Indices) -> Floats:
        rows = self.right.matrix(len(self.image) - 1)[used]
        if self.right.columns is None:
            return rows @ rows.T if self.left is self.right else rows.take(used, axis=1)
        if rows.nnz > np.prod(rows.shape) / 20:
            return (full := rows.toarray()) @ full.T
        return (rows @ rows.T).toarray(order="C")


class Models:
    """A narrow problem's model is its Hessian, and a wide one's is the columns themselves."""

    def __init__(self, problem: Margins, *, is_short: bool) -> None:
        design = problem.design
        self._problem, self._hessian = problem, hessians.Hessian(design)
        self.spent = 0.0  # ns, roughly
        # With few rows, a step runs into rows that the model leaves out. Those keep some curvature.
        self._is_short, self._caution = is_short, np.zeros(len(problem.target))
        n_values = max(len(design.rows) * design.features.mean_length, 1e4)
        self._is_narrow = design.width <= hessians.WIDEST_DIRECT and design.width**2 < n_values

    def step(
        self, at: Position, chosen: Indices, penalty: float, violation: float, effort: Effort
    ) -> bool:
        """Improve the `chosen` weights, and the residuals with them. Say if that could be done."""
        problem, weights, slopes = self._problem, at.z[chosen], at.gradient[chosen] / penalty
        curvature = np.maximum(problem.curvature(at.beta, 0.0), self._caution)
        if self._is_narrow:
            square = self._hessian.summed(curvature)[chosen].take(chosen, axis=1)
            model = Model.of_hessian(square / penalty, slopes)
        else:
            columns, squares, n_rows = problem.design.columns(chosen, np.sqrt(curvature / penalty))
            model = Model(columns, columns, squares, slopes, np.zeros(n_rows + 1))
        self.spent += _minimise(model, weights, violation, effort)
        step = np.zeros(len(at.z))
        step[chosen] = weights - at.z[chosen]
        change = problem.times(step)
        if self._is_short:
            met = problem.curvature(problem.respond(at.residual - change, at.residual, 0.0), 0.0)
            is_felt = self._caution * problem.box.softness > 1e-6
            self._caution = np.maximum(met, self._caution / 20 * is_felt)
        return _backtrack(
            problem.box, penalty, at, chosen, step, change, np.empty((2, len(change)))
        )


def _minimise(model: Model, weights: Floats, violation: float, effort: Effort) -> float:
    """Improve `weights`, at which the image is zero, until little of their `violation` is left.

    Return roughly the ns that it took.
    """

    def sweep(schedule: Schedule, most: int) -> int:
        return _sweep(model, weights, schedule, most)

    sweep_cost, spent = 10 * len(weights) + model.right.starts[-1], 0.0  # ns
    aim, most = 0.02 * violation, _SWEEPS * len(weights)
    for round_ in range(_ROUNDS):
        order = np.arange(len(weights))
        visits = run_sweeps(sweep, order, sweep_cost / len(order), aim, most, effort)
        # A sweep over a few columns that are alike can miss their violation.
        if visits < most and (round_ or sweep_cost > _CHEAP_SWEEP):
            break
        if not len(used := weights.nonzero()[0]):
            continue
        left, right = model.sides(used)
        loops.dot_lines(left, model.image, pull := np.empty(len(used)))
        pull = -(pull + model.slopes[used] + np.sign(weights[used]))
        direct_cost = len(used) ** 2 * (len(used) / 3 + len(model.image)) / FLOPS_PER_NS
        direct_cost += 0 if model.right.columns is None else 1e6
        spent += 15 * (sweep_cost + 2e4)
        is_slow = spent > direct_cost or (round_ >= _ROUNDS // 2 and len(used) <= _WIDEST_EARLY)
        if is_slow and len(used) <= hessians.WIDEST_DIRECT:
            step = _direct_step(model, used, weights[used], pull, effort)
        else:
            step = _iterated_step(model, used, weights[used], pull, effort)
        weights[used] += step
        loops.add_lines(right, step, model.image)
    return spent + _SWEEPS * sweep_cost


def _iterated_step(
    model: Model, used: Indices, weights: Floats, pull: Floats, effort: Effort
) -> Floats:
    """Go along a rough Newton direction, on which each weight stops at zero."""
    (left, right), product = model.sides(used), np.empty(len(used))

    def apply(step: Floats) -> Floats:
        loops.add_lines(right, step, image := np.zeros(len(model.image)))
        loops.dot_lines(left, image, product)
        return product

    direction = hessians.iterate(apply, model.diagonal[used], pull, effort.team, 20, np.inf)
    for halvings in range(10):
        step = direction / 2**halvings
        step = np.where((weights + step) * weights > 0, step, -weights)
        if step @ apply(step) < 2 * pull @ step:
            return step
    return np.zeros(len(used))


def _direct_step(
    model: Model, used: Indices, weights: Floats, pull: Floats, effort: Effort
) -> Floats:
    ridge, moved, direction = _RIDGE * model.diagonal[used], weights.copy(), np.empty(len(used))
    factor = hessians.cholesky(model.hessian(used), ridge)
    while factor is not None and not _follow(factor, ridge, moved, pull, direction):
        effort.team.check()
    return moved - weights


@compiled_reduction
def _follow(
    factor: Floats, ridge: Floats, weights: Floats, pull: Floats, direction: Floats
) -> bool:
    """Go along Newton directions, dropping each weight that reaches zero. Say if that is done."""
    for _ in range(1 + 20_000_000 // factor.size):
        for j in range(len(pull)):
            direction[j] = pull[j]
        lapack.solve_factored(factor, direction)
        gain = damping = 0.0
        for j in range(len(pull)):
            gain, damping = gain + pull[j] * direction[j], damping + ridge[j] * direction[j] ** 2
        if not gain > 0:
            return True
        length, blocker = gain / max(gain - damping, 1e-5 * gain), -1  # as if there were no ridge
        for j in range(len(pull)):
            if direction[j] * weights[j] < 0 and -weights[j] / direction[j] < length:
                length, blocker = -weights[j] / direction[j], j
        for j in range(len(pull)):
            weights[j] += length * direction[j]
            pull[j] -= length * (pull[j] - ridge[j] * direction[j])
        if blocker < 0:
            return True
        drop_variable(factor, blocker)
        factor[blocker, blocker], weights[blocker], pull[blocker] = 1.0, 0.0, 0.0
        for j in range(blocker + 1, len(pull)):
            factor[blocker, j] = 0.0
    return False


@compiled_reduction
def _sweep(model: Model, weights: Floats, schedule: Schedule, most: int) -> int:
    """Soft-threshold one weight after another."""
    left, right, diagonal, slopes, image = model
    visits = 0
    while True:
        violation = 0.0
        for j in schedule.order[: shuffle(schedule)]:
            slope, before = slopes[j] + row_dot(left, j, image), weights[j]
            violation = max(violation, abs(slope + np.sign(before)) - (before == 0))
            pull = before * diagonal[j] - slope
            weights[j] = (pull - np.sign(pull)) / diagonal[j] if abs(pull) > 1 else 0.0
            if weights[j] != before:
                add_row(right, j, weights[j] - before, image)
        # Where columns are alike, the first sweeps foretell nothing of the next.
        visits, schedule.violations[1] = visits + len(weights), violation
        if not violation > schedule.aim or visits >= most:
            return visits


@compiled
def _backtrack(
    box: losses.Box,
    penalty: float,
    at: Position,
    chosen: Indices,
    step: Floats,
    change: Floats,
    scratch: Floats,
) -> bool:
    """Take the first of 1, ½, ¼, ... steps that gains a fair part of what the slope promises."""
    (z, gradient, _, residual, beta), tried, response = at, scratch[0], scratch[1]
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
                residual[v] = tried[v]
            return True
    return False
