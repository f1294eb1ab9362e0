"""Finding the length of a step at which the objective's slope is nearly zero."""

import math

from widemargin.runtime.jit import subroutine

MOST_TRIALS = 100  # after which rounding must be hiding the slope
FLAT = 0.1  # of the slope at the start

Bracket = tuple[float, float, float, float]  # a length too short and its slope; one too long


@subroutine
def next_length(
    trial: int, length: float, slope: float, gain: float, reach: float, bracket: Bracket
) -> tuple[float, Bracket]:
    """`gain` is minus the slope at the start, and `reach` a length that crosses a band."""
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
