"""Crammer and Singer's multiclass problem: one loss a row, on its most tempting wrong class.

A row has a run of variables, one for each class. They sum to zero, and only that of its own class
may be positive, up to the row's cost. z holds one function after another.
"""

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime.jit import compiled_reduction
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.linear import coordinates, hessians, loops, losses
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.loops import Lines, add_row, row_dot
from widemargin.solvers.linear.problem import Point, Problem, Verdict


class CrammerSinger(Problem):
    descend = coordinates.descend_by_runs
    newton_steps = 600

    def __init__(self, design: Design, labels: Indices, n_classes: int, costs: Floats) -> None:
        self._k, self._costs = n_classes, costs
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
