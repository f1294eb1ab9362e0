"""Crammer and Singer's multiclass problem: one loss a row, on its most tempting wrong class.

A row has a run of variables, one for each class. They sum to zero, and only that of its own class
may be positive, up to the row's cost. z holds one function after another.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled_reduction
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import coordinates, hessians, loops, losses
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.loops import Lines, add_row, prefetch_row, row_dot
from widemargin.solvers.linear.problem import Point, Problem, Verdict


class _Rows(NamedTuple):
    """What coordinate descent needs of each row."""

    labels: Indices
    costs: Floats
    steps: Floats
    beta: Floats
    moves: Floats
    classes: Indices  # starts with those that are awake
    n_awake: Indices


class CrammerSinger(Problem):
    newton_steps = 200

    def __init__(self, design: Design, labels: Indices, n_classes: int, costs: Floats) -> None:
        self._k, self._labels, self._costs = n_classes, labels, costs
        own, rooms = (labels[:, None] == np.arange(n_classes)).ravel(), costs.repeat(n_classes)
        terms = own.astype(float), (own - 1) * rooms, own * rooms, np.zeros(len(own))
        super().__init__(design, losses.Box(*terms, run=n_classes))

    def times(self, z: Floats) -> Floats:
        return np.array([self.design.times(each) for each in z.reshape(self._k, -1)]).T.ravel()

    def combine(self, beta: Floats, power: int = 0) -> Floats:
        by_class = beta.reshape(-1, self._k).T.copy()
        return np.concatenate([self.design.combine(each, power) for each in by_class])

    def newton_direction(self, beta: Floats, band: float, rhs: Floats) -> tuple[Floats, bool]:
        """A row's curvature is cost / band times the matrix that centres its free variables."""
        k = self._k
        free = self.curvature(beta, band).reshape(-1, k) > 0
        curved = ((counts := np.count_nonzero(free, axis=1)) > 1).nonzero()[0]
        design, free, rates = self.design.restrict(curved), free[curved], self._costs[curved] / band
        pulls = rates / counts[curved]  # between each two free classes
        if len(rhs) <= hessians.WIDEST_DIRECT:
            return self._solve_directly(design, free, pulls, rhs)
        lines, values = design.lines, np.empty(k)

        def apply(x: Floats) -> Floats:
            _bend(lines, free, rates, x.reshape(k, -1), values, out := x.reshape(k, -1).copy())
            return out.ravel()

        squares = [design.combine(each * (rates - pulls), power=2) for each in free.T]
        diagonal = 1 + hessians.EVENING * np.concatenate(squares)
        return hessians.iterate(apply, diagonal, rhs, design.team), False

    def _solve_directly(
        self, design: Design, free: Values, pulls: Floats, rhs: Floats
    ) -> tuple[Floats, bool]:
        k, width = self._k, design.width
        blocks, pair = np.zeros((k, width, k, width)), np.empty((width, width))
        for c in range(1, k):
            design.team.check()
            members = free[:, c].nonzero()[0]
            weights = (free[members, :c].T * pulls[members]).copy()
            _add_pairs(design.restrict(members).lines, weights, design.new_block(), pair, blocks)
        # Moving all classes alike bends only the penalty, which rounding would swallow. So that
        # part of the step is known, and the matrix is made stiff against it.
        common = np.tile(rhs.reshape(k, -1).mean(axis=0), k)
        np.einsum("ajbj->abj", blocks)[:] += np.einsum("ajaj->j", blocks) / k**2
        hessian = blocks.reshape(len(rhs), len(rhs))
        for attempt in range(15):  # Failing that, the least damping that rounding leaves intact.
            damping = (attempt > 0) * 10.0 ** (attempt - 14) * hessian.diagonal()
            if (factor := hessians.cholesky(hessian, 1 + damping)) is not None:
                return common + hessians.solve_factored(factor, rhs - common), attempt == 0
        return np.zeros(len(rhs)), False

    def descend(
        self, start: Verdict, aim: float, passes: float, effort: Effort
    ) -> tuple[Point, float]:
        design, k, (z, beta) = self.design, self._k, map(np.copy, start.point)
        functions, by_row = z.reshape(k, -1), beta.reshape(-1, k)
        residual, can_rise = start.residual.reshape(-1, k), (beta < self.box.upper).reshape(-1, k)
        level = np.where(can_rise, residual, -np.inf).max(axis=1, keepdims=True)
        is_awake = can_rise | (residual < level + 0.1 * start.state.violation)
        classes, n_awake = np.argsort(~is_awake, kind="stable"), np.count_nonzero(is_awake, axis=1)
        values, norms = design.bias * functions[:, -1], design.features.norms[design.rows]
        intercepts = coordinates.Intercepts.of(norms, design.bias, values, by_row.sum(axis=0))
        steps = coordinates.OVERSTEP / np.maximum(norms + intercepts.pull, 1e-100)
        rows = _Rows(self._labels, self._costs, steps, by_row, 0 * by_row, classes, n_awake)
        scratch = np.empty((2, k))

        def sweep(schedule: coordinates.Schedule, most: int) -> int:
            return _sweep(design.lines, rows, functions, intercepts, scratch, schedule, most)

        cost, most = 2 * design.features.pass_cost, math.ceil(passes * len(beta))
        visits = coordinates.run_sweeps(sweep, (n_awake > 1).nonzero()[0], cost, aim, most, effort)
        functions[:, -1] = values / (design.bias or 1)
        return Point(z, beta), visits / len(beta)

    def assess(self, point: Point) -> Verdict:
        residual, (z, beta), upper = self.target - self.times(point.z), point, self.box.upper
        least = np.minimum.reduceat(residual, np.arange(0, len(beta), self._k))
        excess, own = residual - least.repeat(self._k), beta[self.target > 0]
        violation, gap = (excess * (beta < upper)).max(), (upper - beta) @ excess
        primal = z @ z / 2 + upper @ excess
        state = Assessment.exact(violation, primal, gap, own > 0, own == self._costs)
        return Verdict(state, point, point, residual)


@compiled_reduction
def _add_pairs(lines: Lines, weights: Floats, block: Floats, pair: Floats, out: Floats) -> None:
    """Add to the Hessian's lower blocks the pulls between a class and each class before it."""
    a = len(weights)
    for b in range(a):
        for i in range(len(pair)):
            for j in range(i + 1):
                pair[i, j] = 0.0
        loops.add_outer_products(lines, lines.X.columns, weights[b], block, pair)
        loops.mirror_lower_triangle(pair)
        for i in range(len(pair)):
            for j in range(len(pair)):
                out[a, i, b, j] = -pair[i, j]
                out[a, i, a, j] += pair[i, j]
                out[b, i, b, j] += pair[i, j]


@compiled_reduction
def _bend(
    lines: Lines, free: Values, rates: Floats, x: Floats, values: Floats, out: Floats
) -> None:
    """out += the product of the loss's Hessian and x."""
    X, rows, width, bias, _ = lines
    for i in range(len(rows)):
        total, count = 0.0, 0
        for c in range(len(x)):
            if free[i, c]:
                values[c] = row_dot(X, rows[i], x[c]) + bias * x[c, width]
                total, count = total + values[c], count + 1
        for c in range(len(x)):
            if free[i, c]:
                weight = rates[i] * (values[c] - total / count)
                add_row(X, rows[i], weight, out[c])
                out[c, width] += bias * weight


@compiled_reduction
def _sweep(
    lines: Lines,
    rows: _Rows,
    z: Floats,
    intercepts: coordinates.Intercepts,
    scratch: Floats,
    schedule: coordinates.Schedule,
    most: int,
) -> int:
    """Give one row after another the best values for its awake variables; count those."""
    values, bounds = scratch[0], scratch[1]
    visits = 0
    while True:
        awake, kept, violation = schedule.order[: coordinates.shuffle(schedule)], 0, 0.0
        share = coordinates.momentum(schedule)
        for place in range(len(awake)):
            i, later = awake[place], awake[min(place + 2, len(awake) - 1)]
            prefetch_row(lines.X, lines.rows[later])
            simd.prefetch(rows.classes, later * len(z))
            row, beta, classes = lines.rows[i], rows.beta[i], rows.classes[i]
            count, total, top, bottom = rows.n_awake[i], 0.0, -np.inf, np.inf
            for j in range(count):
                c = classes[j]
                is_own = c == rows.labels[i]
                values[j] = is_own - row_dot(lines.X, row, z[c]) - intercepts.values[c]
                bounds[j], total = is_own * rows.costs[i], total + beta[c]
                bottom = min(bottom, values[j])
                top = max(top, values[j] if beta[c] < bounds[j] else -np.inf)
            visits, violation = visits + count, max(violation, top - bottom)
            level, n_awake = top + schedule.violations[0] / 8, 0
            for j in range(count):
                c, residual, bound = classes[j], values[j], bounds[j]
                classes[n_awake], bounds[n_awake] = c, bound
                values[n_awake] = (
                    beta[c] + (residual - bottom) * rows.steps[i] + share * rows.moves[i, c]
                )
                is_asleep = (residual > level) & (beta[c] == bound)
                n_awake, total = n_awake + (not is_asleep), total - is_asleep * bound
            awake[kept], rows.n_awake[i] = i, n_awake
            kept += n_awake > 1
            if not top > bottom:
                continue
            losses.project(values[:n_awake], bounds, total)
            for j in range(n_awake):
                c = classes[j]
                move, beta[c] = values[j] - beta[c], values[j]
                rows.moves[i, c] = move
                if move != 0:
                    add_row(lines.X, row, move, z[c])
                    intercepts.values[c] += intercepts.pull * move
                    intercepts.surplus[c] += move
        visits, violation = visits + 1, max(violation, coordinates.correct(intercepts))
        if not coordinates.end_sweep(schedule, kept, violation) or visits >= most:
            return visits
