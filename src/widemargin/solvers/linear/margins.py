"""The linear problem whose variables each have their own bounds: classification and regression."""

import math

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime.jit import compiled
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Assessment, assess, magnitude, violation_unit
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import coordinates
from widemargin.solvers.linear.design import Design, Features
from widemargin.solvers.linear.hessians import WIDEST_DIRECT, Hessian, newton_cost
from widemargin.solvers.linear.problem import Point, Problem, Verdict
from widemargin.solvers.qp import QP, Iterate, feasible

_WORTH_SHRINKING = 300e3  # ns for one pass


class Margins(Problem):
    """LIBLINEAR's form: the intercept is the weight of a constant feature, `bias`."""

    def __init__(self, design: Design, box: coordinates.Box) -> None:
        self.design, self.box, self.target = design, box, box.target
        self.penalty, self.sums = np.ones(design.width), np.zeros(design.width)
        self.is_smooth = bool(box.softness.any())
        self._group_sums: Floats | None = None
        self._hessian = Hessian(design)
        self._rates = 1 / box.softness if self.is_smooth else box.upper - box.lower

    def times(self, z: Floats) -> Floats:
        return self.design.times(z)

    def combine(self, beta: Floats, power: int = 0) -> Floats:
        return self.design.combine(beta, power)

    def respond(self, residual: Floats, anchor: Floats, band: float) -> Floats:
        beta = np.empty(len(residual))
        _respond(self.box, self._rates, residual, anchor, band, beta)
        return beta

    def places(self, beta: Floats) -> Values:
        places = (beta == self.box.upper).view(np.int8) - (beta == self.box.lower)
        return places + (beta > 0) - (beta < 0) if self.box.tube else places

    def _is_free(self, beta: Floats) -> Values:
        inside = (self.box.lower < beta) & (beta < self.box.upper)
        return inside & (beta != 0) if self.box.tube else inside

    def _beyond_tube(self, residual: Floats) -> Floats:
        tube = self.box.tube
        return residual - np.clip(residual, -tube, tube) if tube else residual

    def _slopes(self, beta: Floats, residual: Floats) -> tuple[Floats, Floats]:
        """What the dual gains as each variable rises, and what it loses as each falls."""
        slope, tube = residual - self.box.softness * beta, self.box.tube
        if not tube:
            return slope, slope
        return slope - np.copysign(tube, beta + 0.0), slope + np.copysign(tube, 0.0 - beta)

    def curvature(self, beta: Floats, band: float) -> Floats:
        """The second derivative of each variable's rounded loss."""
        return self._rates * self._is_free(beta) / (band or 1)

    def near_kinks(
        self, residual: Floats, anchor: Floats, band: float, included: Values
    ) -> tuple[Problem, Indices] | None:
        n, width = len(residual), self.design.width
        if n * self.design.features.pass_cost < _WORTH_SHRINKING or width > WIDEST_DIRECT:
            return None
        # How far each residual is from those at which its variable is free.
        centred, slack = residual + anchor * band / self._rates, (band or 1) / self._rates
        beyond = self._beyond_tube(centred)
        distance = np.maximum(self.box.lower * slack - beyond, beyond - self.box.upper * slack)
        if self.box.tube:
            distance = np.maximum(distance, self.box.tube - np.abs(centred))
        distance[self._rates == 0] = np.inf
        count = max(n // 8, 2 * np.count_nonzero(distance <= 0) + width)
        if count + np.count_nonzero(included) / 2 > n / 2.5:
            return None
        sample = np.sort(distance[:: 1 + n // 2000])
        variables = (included | (distance <= sample[count * len(sample) // n])).nonzero()[0]
        if len(variables) > n / 2:
            return None
        part = Margins(self.design.restrict(variables), self.box.restrict(variables))
        part.penalty = self.penalty
        return part, variables

    def newton_direction(self, beta: Floats, band: float, rhs: Floats) -> tuple[Floats, bool]:
        curvature, penalty = self.curvature(beta, band), self.penalty.copy()
        for place, group in enumerate(self.design.groups, self.design.features.width):
            if not (penalty[place] or curvature[group].any()):  # Nothing holds a free intercept.
                penalty[place] = self._rates.max() / band
        return self._hessian.solve(curvature, penalty, rhs)

    def newton_cost(self) -> float:
        steps, design = 8 if self.is_smooth else 40, self.design
        return newton_cost(design.features, len(design.rows), design.width, steps)

    def descend(
        self, start: Verdict, aim: float, passes: float, effort: Effort
    ) -> tuple[Point, float]:
        (z, beta), box, reach = map(np.copy, start.point), self.box, start.state.violation / 10
        rising, falling = self._slopes(beta, start.residual)
        in_play = ((beta < box.upper) & (rising > -reach)) | (
            (beta > box.lower) & (falling < reach)
        )
        awake = in_play.nonzero()[0]
        most = math.ceil(passes * len(beta))
        visits = coordinates.descend(
            self.design, box, self._group_sums, z, beta, awake, aim, most, effort
        )
        return Point(z, beta), visits / len(beta)

    def assess(self, point: Point) -> Verdict:
        (z, beta), (target, lower, upper, softness, tube) = point, self.box
        residual = target - self.times(z)
        (rising, falling), beyond = self._slopes(beta, residual), self._beyond_tube(residual)
        top, bottom = (rising * (beta < upper)).max(), (falling * (beta > lower)).min()
        if self.is_smooth:
            best = np.clip(beyond * self._rates, lower, upper)
        else:
            best = np.where(beyond > 0, upper, lower) * (beyond != 0)
        gap = (best - beta) @ (residual - softness * (best + beta) / 2)
        if tube:
            gap += tube * (np.abs(beta) - np.abs(best)).sum()
        primal = z @ z / 2 + best @ (beyond - softness * best / 2)
        violation = max(top, 0.0) - min(bottom, 0.0)
        state = Assessment.exact(violation, primal, gap, beta != 0, ~self._is_free(beta))
        return Verdict(state, point, point, residual, min(1.0, np.abs(target).max()) or 1.0)


class FreeMargins(Margins):
    """LIBSVM's form, which is the QP with a linear kernel: each group has a free intercept."""

    strictness = 1e4  # β is public, and should give the model's values

    def __init__(self, features: Features, qp: QP, sums: list[float], team: Team) -> None:
        super().__init__(
            Design(features, qp.rows[qp.row_of], qp.group_starts, 1.0, team),
            coordinates.Box(qp.target, qp.lower, qp.upper, np.zeros(len(qp.target))),
        )
        self._qp, self._group_sums = qp._replace(row_of=np.arange(len(qp.target))), np.array(sums)
        self._magnitude = 0.0
        self.penalty[features.width :], self.sums[features.width :] = 0, sums

    def assess(self, point: Point) -> Verdict:
        qp, z = self._qp, point.z.copy()
        f = self.times(self.penalty * z)
        beta = feasible(
            qp, self.sums[self.design.features.width :].tolist(), point.beta, qp.target - f
        )
        offsets = z[self.design.features.width :]
        state = assess(qp, Iterate(beta, f), np.zeros(len(f)), offsets, False)
        residual = qp.target - f - np.repeat(point.z[-len(offsets) :], np.diff(qp.group_starts))
        # That took β·f for ‖w‖², which holds only if w = Xᵀβ.
        state = state._replace(dual=state.dual + float((self.penalty * z) @ z - beta @ f) / 2)
        self._magnitude = self._magnitude or magnitude(qp, f)
        unit = violation_unit(qp, state, offsets, self._magnitude)
        least_size = 1e-3 * unit * np.abs(beta).sum()  # The ν types can have an optimum of zero.
        return Verdict(state, point, Point(z, beta), residual, unit, least_size)


@compiled
def _respond(
    box: coordinates.Box, rates: Floats, residual: Floats, anchor: Floats, band: float, out: Floats
) -> None:
    kept, per_band = (1.0, 1 / band) if band else (0.0, 1.0)
    for v in range(len(out)):
        unbounded = kept * anchor[v] + rates[v] * residual[v] * per_band
        pull = rates[v] * box.tube * per_band
        unbounded -= min(max(unbounded, -pull), pull)
        out[v] = min(max(unbounded, box.lower[v]), box.upper[v])
