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

NARROWING = 0.2  # of the band, in each round of Newton's method


class Point(NamedTuple):
    z: Floats
    beta: Floats


class Rounding(NamedTuple):
    """A point of the primal whose kinks are rounded off; see `Problem.respond`."""

    anchor: Floats
    band: float
    residual: Floats
    beta: Floats
    gradient: Floats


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
    target: Floats
    penalty: Floats  # for each entry of z: 1, or 0 for a free intercept
    sums: Floats  # for each entry of z: 0, or for a free intercept what its group's β sum to
    is_smooth: bool
    # The violation includes |w - Xᵀβ| / |w| times this, or if less, what that does to the values.
    strictness = 1.0

    @abstractmethod
    def times(self, z: Floats) -> Floats:
        """The value of each variable's line."""

    @abstractmethod
    def combine(self, beta: Floats, power: int = 0) -> Floats:
        """The transpose of `times`; see `Design.combine`."""

    @abstractmethod
    def respond(self, residual: Floats, anchor: Floats, band: float) -> Floats:
        """The best feasible β for these residuals, if straying from `anchor` has a cost.

        That rounds off each kink of the loss, over a `band` of residuals.
        """

    @abstractmethod
    def places(self, beta: Floats) -> Values:
        """A label for each variable that changes when it reaches or leaves a bound."""

    @abstractmethod
    def newton_direction(self, beta: Floats, band: float, rhs: Floats) -> tuple[Floats, bool]:
        """Solve with the rounded primal's Hessian where it gives `beta`; say whether exactly."""

    def near_kinks(
        self, residual: Floats, anchor: Floats, band: float, included: Values
    ) -> "tuple[Problem, Indices] | None":
        """A much smaller problem, and its variables: `included`, and those likely to move."""
        return None

    def hurry(
        self, at: Rounding, z: Floats, accuracy: float, tol: float, most_steps: int
    ) -> tuple[float, int, bool]:
        """If the problem is small enough, do what `small.minimise` says."""
        return at.band, 0, False

    @abstractmethod
    def newton_cost(self) -> float:
        """Roughly how many passes over the data Newton's method takes as long as."""

    @abstractmethod
    def descend(
        self, start: Verdict, aim: float, passes: float, effort: Effort
    ) -> tuple[Point, float]:
        """Bring the variables in play within `aim` by coordinate descent, and count the passes."""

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
        effect = max(state.violation, tol * verdict.unit / 100 if tol < math.inf else 0.0)
        mismatch = self.penalty * (z - self.combine(beta))
        if not mismatch @ mismatch < (0.01 * effect / self.strictness) ** 2 * size:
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
