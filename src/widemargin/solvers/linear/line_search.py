"""One step of Newton's method: going along a direction to where the slope is nearly zero."""

import math
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Values
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers.linear import losses

_MOST_TRIALS = 100  # after which rounding must be hiding the slope
_FLAT = 0.1  # of the slope at the start
Step = tuple[float, float, int]  # minus the first slope, the length, and how many variables crossed
_Bracket = tuple[float, float, float, float]  # a length too short and its slope; one too long


class Position(NamedTuple):
    """A point of the primal whose kinks are rounded off about `anchor`; see `losses.respond`.

    The residuals and the gradient are updated, not recomputed. Fresh rounding errors in
    them would be magnified by a narrow band and by large features.
    """

    z: Floats
    gradient: Floats
    anchor: Floats
    residual: Floats
    beta: Floats


class Trail(NamedTuple):
    """What a step leaves behind for each variable."""

    residual: Floats  # at the last length that was tried
    falls: Floats  # of β. Their sum of lines must still be added to the gradient.
    crossed: Values  # whether the whole direction takes it to or from a bound

    @classmethod
    def empty(cls, n: int) -> Self:
        return cls(np.empty(n), np.empty(n), np.zeros(n, bool))


@compiled_reduction
def advance(
    box: losses.Box,
    penalty: Floats,
    at: Position,
    band: float,
    direction: Floats,
    change: Floats,
    trail: Trail,
) -> Step:
    """Move `at`, where `change` is what `direction` does to each line's value."""
    (z, gradient, anchor, residual, beta), (tried, response, crossed) = at, trail
    gain = stiffness = furthest = 0.0
    for j in range(len(z)):
        gain -= gradient[j] * direction[j]
        stiffness += penalty[j] * direction[j] * direction[j]
    length, n_crossed, bracket = 1.0, 0, (0.0, -gain, np.inf, np.inf)
    for trial in range(_MOST_TRIALS if gain > 0 else 0):
        for v in range(len(beta)):
            tried[v] = residual[v] - length * change[v]
        losses.respond(box, tried, anchor, band, response)
        for v in range(len(beta) if trial == 0 else 0):
            crossed[v] = is_crossed = losses.crosses(box, v, beta[v], response[v])
            n_crossed += is_crossed
        slope = length * stiffness - gain
        for v in range(len(beta)):
            slope -= (response[v] - beta[v]) * change[v]
        if abs(slope) <= _FLAT * gain:
            break
        for v in range(len(beta) if trial == 1 else 0):
            furthest = max(furthest, abs(change[v]))
        reach = (band or 1.0) / furthest
        length, bracket = _next_length(trial, length, slope, gain, reach, bracket)
    else:
        for v in range(len(beta)):
            response[v] = 0.0
        return gain, 0.0, 0
    for j in range(len(z)):
        z[j] += length * direction[j]
        gradient[j] += length * penalty[j] * direction[j]
    for v in range(len(beta)):
        residual[v], beta[v], response[v] = tried[v], response[v], beta[v] - response[v]
    return gain, length, n_crossed


@subroutine
def _next_length(
    trial: int, length: float, slope: float, gain: float, reach: float, bracket: _Bracket
) -> tuple[float, _Bracket]:
    """`reach` is a length that crosses one band; even trials do not use it."""
    low, low_slope, high, high_slope = bracket
    if slope < 0:
        low, low_slope = length, slope
    else:
        high, high_slope = length, slope
    if high == math.inf:
        length *= min(10.0, gain / max(gain + slope, 1e-300))
    elif trial % 2 == 0:
        length = low + (high - low) * (low_slope / (low_slope - high_slope))
    else:  # Lengths can differ by many orders of magnitude.
        length = math.sqrt(low or min(high / 100, 1e-3 * reach)) * math.sqrt(high)
    return length, (low, low_slope, high, high_slope)
