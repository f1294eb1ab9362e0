"""Crammer and Singer's multiclass problem: one loss a row, on its most tempting wrong class.

A row has a variable for each class. They sum to zero, and only that of its own class may be
positive, up to the row's cost. Arrays hold all of class 0's entries, then class 1's, and so on.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, compiled_reduction, subroutine
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import coordinates, hessians
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.loops import Lines, add_row, prefetch_row, row_dot
from widemargin.solvers.linear.problem import Point, Problem, Verdict


class _Rows(NamedTuple):
    """What coordinate descent needs of each row. Here a row's classes are side by side."""

    labels: Indices
    costs: Floats
    steps: Floats
    beta: Floats
    in_play: Values


class CrammerSinger(Problem):
    is_smooth = False

    def __init__(self, design: Design, labels: Indices, n_classes: int, costs: Floats) -> None:
        self.design, self._k, self._labels, self._costs = design, n_classes, labels, costs
        own = labels == np.arange(n_classes)[:, None]
        self.target, self._upper = own.ravel().astype(float), own * costs
        self.penalty = np.ones(n_classes * design.width)
        self.sums = np.zeros(len(self.penalty))

    def _by_class(self, flat: Floats) -> Floats:
        return flat.reshape(self._k, -1)

    def times(self, z: Floats) -> Floats:
        return np.concatenate([self.design.times(each) for each in self._by_class(z)])

    def combine(self, beta: Floats, power: int = 0) -> Floats:
        return np.concatenate([self.design.combine(each, power) for each in self._by_class(beta)])

    def respond(self, residual: Floats, anchor: Floats, band: float) -> Floats:
        residual = self._by_class(residual)
        beta = self._by_class(anchor) + (residual - residual.min(axis=0)) * (self._costs / band)
        _project_all(beta, self._upper, np.empty((2, self._k)))
        return beta.ravel()

    def places(self, beta: Floats) -> Values:
        return beta < self._upper.ravel()

    def newton_direction(self, beta: Floats, band: float, rhs: Floats) -> tuple[Floats, bool]:
        """A row's curvature is cost / band times the matrix that centres its free variables."""
        free = self._by_class(self.places(beta))
        curved = (free.sum(axis=0) > 1).nonzero()[0]
        free, rates, k = free[:, curved], self._costs[curved] / band, self._k
        lines, shares = self.design.restrict(curved), 1 / free.sum(axis=0)
        members = [each.nonzero()[0] for each in free]
        if len(rhs) > hessians.WIDEST_DIRECT:
            parts = [lines.restrict(each) for each in members]

            def apply(x: Floats) -> Floats:
                values = np.zeros(free.shape)
                for c, each in enumerate(self._by_class(x)):
                    values[c, members[c]] = parts[c].times(each)
                values = (values - values.sum(axis=0) * shares) * rates
                return x + np.concatenate(
                    [parts[c].combine(values[c, members[c]]) for c in range(k)]
                )

            squares = [lines.combine(each * rates * (1 - shares), power=2) for each in free]
            diagonal = 1 + hessians.EVENING * np.concatenate(squares)
            return hessians.iterate(apply, diagonal, rhs, lines.team), False

        blocks = np.zeros((k, lines.width, k, lines.width))
        for b, a in itertools.combinations(range(k), 2):
            if len(both := members[a][free[b, members[a]]]):
                pair = lines.restrict(both).gram(rates[both] * shares[both])
                blocks[a, :, b] = -pair
                blocks[a, :, a] += pair
                blocks[b, :, b] += pair
        # Moving all classes alike bends only the penalty, which rounding would swallow. So that
        # part of the step is known, and the matrix is made stiff against it.
        common = np.tile(self._by_class(rhs).mean(axis=0), k)
        np.einsum("ajbj->abj", blocks)[:] += np.einsum("ajaj->j", blocks) / k**2
        hessian = blocks.reshape(len(rhs), len(rhs))
        for attempt in range(15):  # Failing that, the least damping that rounding leaves intact.
            damping = (attempt > 0) * 10.0 ** (attempt - 14) * hessian.diagonal()
            if (factor := hessians.cholesky(hessian, 1 + damping)) is not None:
                return common + hessians.solve_factored(factor, rhs - common), attempt == 0
        return np.zeros(len(rhs)), False

    def newton_cost(self) -> float:
        lines = self._k * len(self.design.rows)
        return hessians.newton_cost(self.design.features, lines, len(self.penalty), 60)

    def descend(
        self, start: Verdict, aim: float, passes: float, effort: Effort
    ) -> tuple[Point, float]:
        design, z = self.design, self._by_class(start.point.z.copy())
        beta, residual = self._by_class(start.point.beta), self._by_class(start.residual)
        free = beta < self._upper
        level = np.where(free, residual, -np.inf).max(axis=0) + 0.1 * start.state.violation
        in_play = free | (residual < level)
        values, norms = design.bias * z[:, -1], design.features.norms[design.rows]
        intercepts = coordinates.Intercepts.of(norms, design.bias, values, beta.sum(axis=1))
        steps = coordinates.OVERSTEP / np.maximum(norms + intercepts.pull, 1e-100)
        rows = _Rows(self._labels, self._costs, steps, beta.T.copy(), in_play.T.copy())
        lines, scratch = design.lines(), np.empty((3, self._k))

        def sweep(schedule: coordinates.Schedule, most: int) -> int:
            return _sweep(lines, rows, z, intercepts, scratch, schedule, aim, most)

        cost, most = 2 * design.features.pass_cost, math.ceil(passes * beta.size)
        awake = (in_play.sum(axis=0) > 1).nonzero()[0]
        visits = coordinates.run_sweeps(sweep, awake, cost, aim, most, effort)
        z[:, -1] = values / (design.bias or 1)
        return Point(z.ravel(), rows.beta.T.ravel()), visits / beta.size

    def assess(self, point: Point) -> Verdict:
        residual = self._by_class(self.target - self.times(point.z))
        beta, excess = self._by_class(point.beta), residual - residual.min(axis=0)
        violation = (excess * (beta < self._upper)).max()
        primal = point.z @ point.z / 2 + np.vdot(self._upper, excess)
        gap = float(np.vdot(self._upper - beta, excess))
        own = beta[self._labels, np.arange(beta.shape[1])]
        state = Assessment.exact(violation, primal, gap, own > 0, own == self._costs)
        return Verdict(state, point, point, residual.ravel())


@subroutine
def _project(values: Floats, upper: Floats, total: float) -> None:
    """Move `values` to the nearest point within `upper` that has this sum."""
    shift, n_free = np.inf, len(values) + 1
    while True:
        excess, count, last = -total, 0, 0
        for c in range(len(values)):
            is_free = values[c] - shift < upper[c]
            excess += values[c] if is_free else upper[c]
            count, last = count + is_free, c if is_free else last
        if not 0 < count < n_free:
            break
        shift, n_free = excess / count, count
    rest = total
    for c in range(len(values)):
        values[c] = min(values[c] - shift, upper[c])
        rest -= values[c] if c != last else 0.0
    if count == 1:  # Make it exact, since it is most often zero.
        values[last] = min(rest, upper[last])


@compiled
def _project_all(beta: Floats, upper: Floats, scratch: Floats) -> None:
    for i in range(beta.shape[1]):
        for c in range(len(beta)):
            scratch[0, c], scratch[1, c] = beta[c, i], upper[c, i]
        _project(scratch[0], scratch[1], 0.0)
        for c in range(len(beta)):
            beta[c, i] = scratch[0, c]


@compiled_reduction
def _sweep(
    lines: Lines,
    rows: _Rows,
    z: Floats,
    intercepts: coordinates.Intercepts,
    scratch: Floats,
    schedule: coordinates.Schedule,
    aim: float,
    most: int,
) -> int:
    """Give one row after another the best values for its variables in play; count those."""
    values, bounds, classes = scratch[0], scratch[1], scratch[2]
    visits = 0
    while True:
        coordinates.shuffle(schedule)
        awake, kept, violation = schedule.order[: schedule.counts[0]], 0, 0.0
        for place in range(len(awake)):
            i, later = awake[place], awake[min(place + 2, len(awake) - 1)]
            prefetch_row(lines.X, lines.rows[later])
            simd.prefetch(rows.beta, later * len(z))
            row, beta, in_play = lines.rows[i], rows.beta[i], rows.in_play[i]
            count, total, top, bottom = 0, 0.0, -np.inf, np.inf
            for c in range(len(z)):
                if in_play[c]:
                    is_own = c == rows.labels[i]
                    residual = is_own - row_dot(lines.X, row, z[c]) - intercepts.values[c]
                    values[count], bounds[count] = residual, is_own * rows.costs[i]
                    top = max(top, residual) if beta[c] < bounds[count] else top
                    classes[count], bottom = c, min(bottom, residual)
                    count, total = count + 1, total + beta[c]
            visits, violation = visits + count, max(violation, top - bottom)
            awake[kept] = i
            kept += count > 1
            for j in range(count):
                c = int(classes[j])
                in_play[c] = beta[c] < bounds[j] or values[j] <= top + schedule.violation[0] / 8
                values[j] = beta[c] + (values[j] - bottom) * rows.steps[i]
            if not top > bottom:
                continue
            _project(values[:count], bounds[:count], total)
            for j in range(count):
                c = int(classes[j])
                move = values[j] - beta[c]
                if move != 0:
                    add_row(lines.X, row, move, z[c])
                    intercepts.values[c] += intercepts.pull * move
                    intercepts.surplus[c] += move
                    beta[c], in_play[c] = values[j], True
        schedule.counts[0], violation = kept, max(violation, coordinates.correct(intercepts))
        schedule.violation[0] = violation
        visits += 1
        if not violation > aim or visits >= most:
            return visits
