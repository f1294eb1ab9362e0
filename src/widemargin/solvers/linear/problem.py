"""The problem that the L2-penalised linear solvers share.

    primal   minimise  ½‖w‖² + Σ loss(target - x·w - b)
    dual     maximise  targetᵀβ - ½‖Xᵀβ‖² - ½ Σ softness · β² - tube · Σ|β|, over feasible β

A loss is the most that β·residual - ½ softness · β² - tube · |β| can be. So bounds on β give the
hinge and the absolute error, and softness their squares. `z` is w followed by the intercepts.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import hessians, losses
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.line_search import Position

Part = tuple["Problem", Indices]  # a problem on some variables of another, and which they are


class Point(NamedTuple):
    z: Floats
    beta: Floats


class Verdict(NamedTuple):
    """How near the optimum a point is."""

    state: Assessment
    point: Point  # from which to go on
    answer: Point  # what was judged: the same, with any equalities made exact
    residual: Floats
    unit: float = 1.0  # of the violation
    least_size: float = 0.0  # of the objective
    is_rough: bool = True  # It takes on trust that w = Xᵀβ.

    @property
    def primal(self) -> float:
        return self.state.dual + self.state.gap

    @property
    def shortfall(self) -> float:
        """What `tol` bounds: the violation, and the duality gap relative to the objective."""
        state = self.state
        size = max(abs(state.dual), abs(self.primal), self.least_size, 1e-300)
        worst = max(state.bound / self.unit, state.gap / size)
        return worst if math.isfinite(state.bound + state.gap) else math.inf


class Problem(ABC):
    # The violation includes |w - Xᵀβ| / |w| times this, or if less, what that does to the values.
    strictness = 1.0
    is_small = False  # enough for `small.minimise`
    newton_steps: int  # that it typically takes

    def __init__(self, design: Design, box: losses.Box) -> None:
        self.design, self.box, self.target = design, box, box.target
        self.is_smooth = bool(box.softness.any())
        # For each entry of z: 1 and 0, or for a free intercept 0 and what its group's β sum to.
        size = design.width * (box.run or 1)
        self.penalty, self.sums = np.ones(size), np.zeros(size)

    def times(self, z: Floats) -> Floats:
        """The value of each variable's line."""
        return self.design.times(z)

    def combine(self, beta: Floats, power: int = 0) -> Floats:
        """The transpose of `times`; see `Design.combine`."""
        return self.design.combine(beta, power)

    def respond(self, residual: Floats, anchor: Floats, band: float) -> Floats:
        losses.respond(self.box, residual, anchor, band, beta := np.empty(len(residual)))
        return beta

    def curvature(self, beta: Floats, band: float) -> Floats:
        """The second derivative of each variable's rounded loss, were it alone."""
        losses.curvature(self.box, beta, 1 / (band or 1), out := np.empty(len(beta)))
        return out

    @abstractmethod
    def newton_direction(self, beta: Floats, band: float, rhs: Floats) -> tuple[Floats, bool]:
        """Solve with the rounded primal's Hessian where it gives `beta`; say whether exactly."""

    def near_kinks(self, at: Position, band: float, included: Values) -> Part | None:
        """A much smaller problem, on the `included` variables and those likely to move."""
        return None

    def sample(self) -> "Problem | None":
        """A much smaller problem whose optimum is near this one's."""
        return None

    def newton_cost(self) -> float:
        size = len(self.target), len(self.penalty)
        return hessians.newton_cost(self.design.features, *size, self.newton_steps)

    @abstractmethod
    def descend(
        self, start: Verdict, aim: float, passes: float, effort: Effort
    ) -> tuple[Point, float]:
        """Bring the awake variables within `aim` by coordinate descent, and count the passes."""

    @abstractmethod
    def assess(self, point: Point) -> Verdict:
        """A rough verdict."""

    def judge(self, point: Point, tol: float) -> Verdict:
        """A verdict, which is not rough if it is within `tol`.

        Entries of w - Xᵀβ that are within the rounding of their own sum count as zero, since
        changing the last digits of X would make them so. Otherwise a huge feature could not pass.
        """
        verdict = self.assess(point)
        if verdict.shortfall > tol:
            return verdict
        state, (z, beta) = verdict.state, verdict.answer
        size = (self.penalty * z) @ z
        room = (tol * verdict.unit - state.violation) / 2 if tol < math.inf else 0.0
        harmless = max(0.01 * state.violation, room) / self.strictness
        mismatch = self.penalty * (z - self.combine(beta))
        if not mismatch @ mismatch < harmless**2 * size:
            mismatch[np.abs(mismatch) <= 1e-14 * self.combine(np.abs(beta), power=1)] = 0
        extra = float(mismatch @ mismatch) / 2
        shift = self.strictness * np.sqrt(2 * extra / size) if extra else 0.0
        if self.strictness > 1 and shift > 0.01 * state.violation:
            shift = min(shift, 2 * np.abs(self.times(mismatch)).max())
        violation = state.violation + float(shift)
        state = state._replace(
            violation=violation, bound=violation, dual=state.dual - extra, gap=state.gap + extra
        )
        return verdict._replace(state=state, is_rough=False)
