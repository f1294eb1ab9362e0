"""Newton's method on the primal. It does not mind how the features are scaled.

A squared loss is smooth enough as it is. The kinks of the others are rounded off by tying β to
its last value, which is the augmented Lagrangian method: as β settles, the rounding stops
mattering, and the limit is the exact optimum.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import rounds, small
from widemargin.solvers.linear.line_search import Position, Step, Trail, advance
from widemargin.solvers.linear.problem import Point, Problem, Verdict
from widemargin.solvers.linear.rounds import MOST_STEPS, NARROWING

_PATIENCE = 8  # rounds without a better point


def minimise(
    problem: Problem, start: Point, unit: float, error: float, effort: Effort
) -> tuple[Outcome, Verdict]:
    """Improve on a point until its shortfall is within `tol`.

    `unit` is a typical residual, and `error` how far off the residuals may be.
    """
    (z, beta), tol = start, effort.tol * min(1.0, unit)
    band = float(min(unit, max(error, 1e-3 * unit))) * (not problem.is_smooth)
    if not (problem.target.any() or z.any()):  # Everything is zero, the violation included.
        band = unit
    best, idle = None, 0
    while True:
        rounded, steps_before = _Rounded.about(problem, z, beta, band), effort.steps
        if best is not None and band:
            rounded.predict()
        if best is not None or not rounded.hurry(unit, tol, effort):
            rounded.minimise(unit, effort)
        z, beta, band = rounded.at.z, rounded.at.beta, rounded.band
        verdict = problem.judge(Point(z, beta), effort.tol)
        if effort.report:
            effort.report(verdict.shortfall)
        if verdict.shortfall <= effort.tol:
            return Outcome.CONVERGED, verdict
        if limit := effort.limit_reached(fewest=1):
            return limit, verdict
        if band and (ending := rounded.finish(tol, effort)):
            if (final := problem.judge(ending, effort.tol)).shortfall <= effort.tol:
                return Outcome.CONVERGED, final
            if final.primal < verdict.primal:
                z, beta = ending
        # Only the narrowness of the band keeps w from Xᵀβ: it hampers steps and magnifies rounding.
        is_too_narrow = not verdict.is_rough or effort.steps >= steps_before + MOST_STEPS
        standing = verdict.is_rough, verdict.shortfall / 0.9  # A rough shortfall may flatter.
        if best is None or standing < (best.is_rough, best.shortfall):
            best, idle = verdict, 0
        elif (is_too_narrow or band <= 1e-9 * unit) and (idle := idle + 1) == _PATIENCE:
            return Outcome.STALLED, best
        if not problem.target.any():  # Then the residuals have no size but their own.
            unit = max(min(unit, np.abs(rounded.at.residual).mean()), 1e-4 * verdict.unit)
        if is_too_narrow:
            band = min(band / NARROWING**2, 1e4 * unit)
        else:
            band = max(band * NARROWING, min(band, 1e-12 * unit))


@dataclass
class _Rounded:
    """The primal with its kinks rounded off, at a point that moves towards its minimum."""

    problem: Problem
    at: Position
    band: float

    @classmethod
    def about(cls, problem: Problem, z: Floats, anchor: Floats, band: float) -> Self:
        residual = problem.target - problem.times(z)
        beta = problem.respond(residual, anchor, band)
        gradient = problem.penalty * z + problem.sums - problem.combine(beta)
        return cls(problem, Position(z.copy(), gradient, anchor.copy(), residual, beta), band)

    def predict(self) -> None:
        """Take the first step of a round."""
        problem, at, trail = self.problem, self.at, Trail.empty(len(self.at.beta))
        rounds.drift(problem.box, at, self.band, trail.falls)
        direction, _ = problem.newton_direction(at.anchor, self.band, problem.combine(trail.falls))
        self._advance(direction, trail)

    def hurry(self, unit: float, tol: float, effort: Effort) -> bool:
        """Take what steps can be taken in compiled code. Say if that is all."""
        if not self.problem.is_small:
            return False
        self.band, is_done = small.minimise(self.problem, self.at, self.band, unit, tol, effort)
        return is_done

    def minimise(self, unit: float, effort: Effort) -> None:
        """Take the other steps of a round."""
        problem, at, most_gained = self.problem, self.at, 0.0
        included, trail = np.zeros(len(at.beta), bool), Trail.empty(len(at.beta))
        for _ in range(MOST_STEPS):
            effort.team.check()
            if effort.limit_reached(fewest=1):
                return
            # Variables far from a kink will keep their β, so most steps can do without them.
            if near := problem.near_kinks(at, self.band, included):
                part, included[near[1]] = self._restrict(*near), True
                if not part.hurry(unit, math.inf, inner := effort.afresh()):
                    part.minimise(unit, inner)
                direction, is_exact = part.at.z, True
            else:
                included[:] = False
                direction, is_exact = problem.newton_direction(at.beta, self.band, -at.gradient)
            effort.steps += 1
            gain, length, _ = step = self._advance(direction, trail)
            is_foreseen = is_exact and not (trail.crossed & ~included).any()
            if is_foreseen or rounds.is_over(step, most_gained, self.band, unit):
                return
            most_gained = max(most_gained, length * gain)
            included |= trail.crossed & bool(near)

    def finish(self, tol: float, effort: Effort) -> Point | None:
        """The optimum, if only variables that are now near a kink have yet to move."""
        beta = self.at.beta.copy()
        if not (near := self.problem.near_kinks(self.at, self.band, np.zeros(len(beta), bool))):
            return None
        part = self._restrict(*near)
        part.at.z[:] = self.at.z
        if not (ending := part.finish(tol, effort)):
            if not part.hurry(math.inf, tol, effort.afresh()):
                return None
            ending = Point(part.at.z, part.at.beta)
        beta[near[1]] = ending.beta
        return Point(ending.z, beta)

    def _restrict(self, part: Problem, variables: Indices) -> "_Rounded":
        """The same point with only these variables. Its z counts from here."""
        z, gradient, *each = self.at
        at = Position(np.zeros(len(z)), gradient.copy(), *(it[variables] for it in each))
        return _Rounded(part, at, self.band)

    def _advance(self, direction: Floats, trail: Trail) -> Step:
        problem, at, change = self.problem, self.at, self.problem.times(direction)
        step = advance(problem.box, problem.penalty, at, self.band, direction, change, trail)
        at.gradient[:] += problem.combine(trail.falls)
        return step
