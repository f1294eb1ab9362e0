"""The linear problem whose variables each have their own bounds: classification and regression."""

import numpy as np

from widemargin.arrays import Floats, Values
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Assessment, assess, magnitude, violation_unit
from widemargin.solvers.linear import coordinates, losses
from widemargin.solvers.linear.design import Design, Features
from widemargin.solvers.linear.hessians import WIDEST_DIRECT, Hessian
from widemargin.solvers.linear.line_search import Position
from widemargin.solvers.linear.problem import Part, Point, Problem, Verdict
from widemargin.solvers.qp import QP, Iterate, feasible

_WORTH_SHRINKING = 30e3  # ns for one pass
_LONGEST_SMALL_STEP = 1e6  # ns
_STRIDE = 11  # between the rows of a sample; a prime, in case the classes take turns


class Margins(Problem):
    """LIBLINEAR's form: the intercept is the weight of a constant feature, `bias`."""

    descend = coordinates.descend

    def __init__(self, design: Design, box: losses.Box) -> None:
        super().__init__(design, box)
        features, n = design.features, len(box.target)
        one_step = n * (features.pass_cost + features.outer_cost / 10) + design.width**3 / 60
        self._should_shrink = n * features.pass_cost > _WORTH_SHRINKING
        self._has_short_steps = one_step < _LONGEST_SMALL_STEP
        self.is_small = self._has_short_steps and (self.is_smooth or not self._should_shrink)
        self.newton_steps, self._hessian = 8 if self.is_smooth else 40, Hessian(design)
        self._unit = min(1.0, float(np.abs(box.target).max(initial=0.0))) or 1.0

    def near_kinks(self, at: Position, band: float, included: Values) -> Part | None:
        n, width = len(at.beta), self.design.width
        if not self._should_shrink or width > WIDEST_DIRECT:
            return None
        losses.distances(self.box, at.residual, at.anchor, band, distance := np.empty(n))
        count = max(n // 8, 2 * np.count_nonzero(distance <= 0) + width)
        if count + np.count_nonzero(included) / 2 > n / 2.5:
            return None
        sample = np.sort(distance[:: 1 + n // 2000])
        variables = (included | (distance <= sample[count * len(sample) // n])).nonzero()[0]
        if len(variables) > n / 2:
            return None
        part = Margins(self.design.restrict(variables), self.box.restrict(variables))
        part.penalty, part.is_small = self.penalty, part._has_short_steps
        part._should_shrink &= not part.is_small
        return part, variables

    def sample(self) -> Problem | None:
        n, box = len(self.target), self.box
        if not self.is_smooth or n < _STRIDE * max(1000, 15 * self.design.width):
            return None
        part = box.restrict(variables := np.arange(0, n, _STRIDE))
        return Margins(
            self.design.restrict(variables), part._replace(softness=part.softness / _STRIDE)
        )

    def newton_direction(self, beta: Floats, band: float, rhs: Floats) -> tuple[Floats, bool]:
        curvature, penalty = self.curvature(beta, band), self.penalty.copy()
        for place, group in enumerate(self.design.groups, self.design.features.width):
            if not (penalty[place] or curvature[group].any()):  # Nothing holds a free intercept.
                penalty[place] = (self.box.upper - self.box.lower).max() / band
        return self._hessian.solve(curvature, penalty, rhs)

    def assess(self, point: Point) -> Verdict:
        residual = self.target - self.times(point.z)
        violation, loss, gap, used, bounded = losses.measure(self.box, residual, point.beta)
        dual = float(point.z @ point.z) / 2 + loss - gap
        state = Assessment(violation, violation, 0.0, dual, gap, used, bounded, 0.0, False, 0.0)
        return Verdict(state, point, point, residual, self._unit)


class FreeMargins(Margins):
    """LIBSVM's form, which is the QP with a linear kernel: each group has a free intercept."""

    strictness = 1e4  # β is public, and should give the model's values

    def __init__(self, features: Features, qp: QP, sums: list[float], team: Team) -> None:
        super().__init__(
            Design(features, qp.rows[qp.row_of], qp.group_starts, 1.0, team),
            losses.Box(qp.target, qp.lower, qp.upper, np.zeros(len(qp.target))),
        )
        self._qp, self._sums = qp._replace(row_of=np.arange(len(qp.target))), sums
        self._magnitude = 0.0
        self.penalty[features.width :], self.sums[features.width :] = 0, sums

    def assess(self, point: Point) -> Verdict:
        qp, z = self._qp, point.z.copy()
        f = self.times(self.penalty * z)
        beta = feasible(qp, self._sums, point.beta, qp.target - f)
        offsets = z[self.design.features.width :]
        state = assess(qp, Iterate(beta, f), np.zeros(len(f)), offsets, False)
        residual = qp.target - f - np.repeat(point.z[-len(offsets) :], np.diff(qp.group_starts))
        # That took β·f for ‖w‖², which holds only if w = Xᵀβ.
        state = state._replace(dual=state.dual + float((self.penalty * z) @ z - beta @ f) / 2)
        self._magnitude = self._magnitude or magnitude(qp, f)
        unit = violation_unit(qp, state, offsets, self._magnitude)
        least_size = 1e-3 * unit * np.abs(beta).sum()  # The ν types can have an optimum of zero.
        return Verdict(state, point, Point(z, beta), residual, unit, least_size)
