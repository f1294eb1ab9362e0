"""Newton's method on the primal. It does not mind how the features are scaled.

A squared loss is smooth enough as it is. The kinks of the others are rounded off by tying β to
its last value, which is the augmented Lagrangian method: as β settles, the rounding stops
mattering, and the limit is the exact optimum.
"""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.linear import line_search
from widemargin.solvers.linear.problem import NARROWING, Point, Problem, Rounding, Verdict

_MOST_STEPS = 200  # in one minimisation
_PATIENCE = 8  # rounds without a better point


def minimise(
    problem: Problem, verdict: Verdict, unit: float, error: float, effort: Effort
) -> tuple[Outcome, Verdict]:
    """Improve on a point until its shortfall is within `tol`.

    `unit` is a typical residual, and `error` how far off the residuals may be.
    """
    z, beta = verdict.point.z.copy(), verdict.point.beta
    band = float(min(unit, max(error, 1e-3 * unit))) * (not problem.is_smooth)
    if not (z.any() or problem.target.any()):  # Everything is zero, the violation included.
        band = unit
    best, idle = None, 0
    while True:
        residual, steps_before = problem.target - problem.times(z), effort.steps
        anchor, beta = beta.copy(), problem.respond(residual, beta, band)
        gradient = problem.penalty * z + problem.sums - problem.combine(beta)
        rounded = _Rounded(problem, anchor, band, residual, beta, gradient)
        if best is not None and band:
            z += rounded.predict()
        accuracy = 0.05 if band > 0.01 * unit else 1e-12
        if best is not None or not rounded.hurry(z, accuracy, effort.tol * min(1.0, unit), effort):
            z += rounded.minimise(accuracy, effort)
        residual, beta, band = rounded.residual, rounded.beta, rounded.band
        verdict = problem.judge(Point(z.copy(), beta), effort.tol)
        if effort.report:
            effort.report(verdict.shortfall)
        if verdict.shortfall <= effort.tol:
            return Outcome.CONVERGED, verdict
        if limit := effort.limit_reached(fewest=1):
            return limit, verdict
        ending = rounded.finish(z, effort.tol * min(1.0, unit), effort) if band else None
        if ending and (final := problem.judge(ending, effort.tol)).shortfall <= effort.tol:
            return Outcome.CONVERGED, final
        # Only the narrowness of the band keeps w from Xᵀβ: it hampers steps and magnifies rounding.
        is_too_narrow = not verdict.is_rough or effort.steps >= steps_before + _MOST_STEPS
        standing = verdict.is_rough, verdict.shortfall / 0.9  # A rough shortfall may flatter.
        if best is None or standing < (best.is_rough, best.shortfall):
            best, idle = verdict, 0
        elif (is_too_narrow or band <= 1e-9 * unit) and (idle := idle + 1) == _PATIENCE:
            return Outcome.STALLED, best
        if not problem.target.any():  # Then the residuals have no size but their own.
            unit = max(min(unit, np.abs(residual).mean()), 1e-4 * verdict.unit)
        if is_too_narrow:
            band = min(band / NARROWING**2, 1e4 * unit)
        else:
            band = max(band * NARROWING, min(band, 1e-12 * unit))


@dataclass
class _Rounded:
    """The primal with its kinks rounded off, at a point that moves towards its minimum.

    The residuals and the gradient are updated, not recomputed. Fresh rounding errors in
    them would be magnified by the narrow band and by large features.
    """

    problem: Problem
    anchor: Floats
    band: float
    residual: Floats
    beta: Floats
    gradient: Floats

    def predict(self) -> Floats:
        """Step as if the anchor's free variables will stay free; return the change in z.

        A narrower band throws many of them out, and Newton steps would bring them back one by one.
        """
        drift = self.problem.respond(self.residual, self.anchor, 1e4 * self.band) - self.anchor
        pull = self.problem.combine(1e4 * drift)
        direction, _ = self.problem.newton_direction(self.anchor, self.band, pull)
        if not (gain := -float(self.gradient @ direction)) > 0:
            return np.zeros(len(direction))
        return direction * self._advance(direction, self.problem.times(direction), gain)[0]

    def hurry(self, z: Floats, accuracy: float, tol: float, effort: Effort) -> bool:
        """Take what steps can be taken in compiled code, adding them to z. Say if that is all."""
        at = Rounding(self.anchor, self.band, self.residual, self.beta, self.gradient)
        most = effort.last_step(fewest=1) - effort.steps
        self.band, steps, is_done = self.problem.hurry(at, z, accuracy, tol, most)
        effort.steps += steps
        return is_done

    def minimise(self, accuracy: float, effort: Effort) -> Floats:
        """Move until a step gains `accuracy` times what the first did; return the change in z."""
        problem, total, first_gain = self.problem, np.zeros(len(self.gradient)), 0.0
        included = np.zeros(len(self.beta), bool)
        for _ in range(_MOST_STEPS):
            effort.team.check()
            if effort.limit_reached(fewest=1):
                break
            # Variables far from a kink will keep their β, so most steps can do without them.
            if part := problem.near_kinks(self.residual, self.anchor, self.band, included):
                included[part[1]] = True
                direction, is_exact = self._restrict(*part)._settle(accuracy, effort.afresh()), True
            else:
                included[:] = False
                direction, is_exact = problem.newton_direction(self.beta, self.band, -self.gradient)
            effort.steps += 1
            if not (gain := -float(self.gradient @ direction)) > 0:
                break
            change, places = problem.times(direction), problem.places(self.beta)
            length, furthest = self._advance(direction, change, gain)
            total += length * direction
            crossed = (problem.places(furthest) != places) & ~included
            included |= crossed & bool(part)
            first_gain = max(first_gain, length * gain)
            if (
                (is_exact and not crossed.any())
                or (length > 0.3 and gain < accuracy * first_gain)
                or not length
            ):
                break
        return total

    def finish(self, z: Floats, tol: float, effort: Effort) -> Point | None:
        """The optimum, if only variables that are now near a kink have yet to move."""
        nothing = np.zeros(len(self.beta), bool)
        if not (part := self.problem.near_kinks(self.residual, self.anchor, self.band, nothing)):
            return None
        rounded, z, beta = self._restrict(*part), z.copy(), self.beta.copy()
        if ending := rounded.finish(z, tol, effort):
            z, rounded.beta = ending
        elif not rounded.hurry(z, 1e-12, tol, effort.afresh()):
            return None
        beta[part[1]] = rounded.beta
        return Point(z, beta)

    def _restrict(self, part: Problem, variables: Indices) -> "_Rounded":
        anchor, residual, beta = (it[variables] for it in (self.anchor, self.residual, self.beta))
        return _Rounded(part, anchor, self.band, residual, beta, self.gradient.copy())

    def _settle(self, accuracy: float, effort: Effort) -> Floats:
        """Like `minimise`, but in compiled code as far as that goes."""
        z = np.zeros(len(self.gradient))
        is_done = self.hurry(z, accuracy, math.inf, effort)
        return z if is_done else z + self.minimise(accuracy, effort)

    def _advance(self, direction: Floats, change: Floats, gain: float) -> tuple[float, Floats]:
        """Go to where the slope is nearly zero. Return how far, and the β of a whole step."""
        problem, stiffness = self.problem, (self.problem.penalty * direction) @ direction
        length, reach, bracket = 1.0, 0.0, (0.0, -gain, math.inf, math.inf)
        for trial in range(line_search.MOST_TRIALS):
            residual = self.residual - length * change
            beta = problem.respond(residual, self.anchor, self.band)
            if trial == 0:
                furthest = beta
            moves = beta - self.beta
            slope = float(length * stiffness - gain - moves @ change)
            if abs(slope) <= line_search.FLAT * gain:
                break
            reach = reach or (self.band or 1) / np.abs(change).max()
            length, bracket = line_search.next_length(trial, length, slope, gain, reach, bracket)
        else:
            return 0.0, furthest
        self.residual, self.beta = residual, beta
        self.gradient = (
            self.gradient + length * problem.penalty * direction - problem.combine(moves)
        )
        return length, furthest
