"""Losses of one residual each, in the dual form that `problem.py` describes."""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled, compiled_reduction, subroutine


class Box(NamedTuple):
    """The dual's terms for each variable."""

    target: Floats
    lower: Floats
    upper: Floats
    softness: Floats
    tube: float = 0.0  # Residuals up to this size cost nothing.

    def restrict(self, variables: Indices) -> "Box":
        target, lower, upper, softness = (each[variables] for each in self[:4])
        return Box(target, lower, upper, softness, self.tube)


@subroutine
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@subroutine
def rate(box: Box, v: int) -> float:
    """How fast a free β follows its residual, times the band if the loss has a kink."""
    softness, room = box.softness[v], box.upper[v] - box.lower[v]
    return 1 / softness if softness > 0 else room


@subroutine
def is_free(box: Box, v: int, beta: float) -> bool:
    return (box.lower[v] < beta) & (beta < box.upper[v]) & ((beta != 0) | (box.tube == 0))


@subroutine
def response(box: Box, v: int, residual: float, anchor: float, band: float) -> float:
    """See `Problem.respond`. A smooth loss has a band of 0."""
    speed = rate(box, v) * (1 / band if band else 1.0)
    unbounded, pull = (band > 0) * anchor + speed * residual, speed * box.tube
    return _clip(unbounded - _clip(unbounded, -pull, pull), box.lower[v], box.upper[v])


@compiled
def respond(box: Box, residual: Floats, anchor: Floats, band: float, out: Floats) -> None:
    for v in range(len(out)):
        out[v] = response(box, v, residual[v], anchor[v], band)


@compiled
def curvature(box: Box, beta: Floats, scale: float, out: Floats) -> None:
    for v in range(len(out)):
        out[v] = scale * rate(box, v) * is_free(box, v, beta[v])


@compiled
def distances(box: Box, residual: Floats, anchor: Floats, band: float, out: Floats) -> None:
    """How far each residual is from those at which its variable is free."""
    for v in range(len(out)):
        give = 1 / rate(box, v)
        centred, slack = residual[v] + anchor[v] * band * give, (band or 1.0) * give
        beyond = centred - _clip(centred, -box.tube, box.tube)
        distance = max(box.lower[v] * slack - beyond, beyond - box.upper[v] * slack)
        distance = max(distance, box.tube - abs(centred)) if box.tube else distance
        out[v] = distance if give < np.inf else np.inf


@subroutine
def _urges(box: Box, v: int, residual: float, beta: float) -> tuple[float, float]:
    """What the dual gains as a variable rises, and as it falls; -inf if it cannot."""
    slope = residual - box.softness[v] * beta
    rising = slope - (box.tube if beta >= 0 else -box.tube)
    falling = (box.tube if beta > 0 else -box.tube) - slope
    return rising if beta < box.upper[v] else -np.inf, falling if beta > box.lower[v] else -np.inf


@compiled
def urges(box: Box, residual: Floats, beta: Floats, out: Floats) -> None:
    """What the dual gains as each variable moves in its better direction."""
    for v in range(len(out)):
        out[v] = max(_urges(box, v, residual[v], beta[v]))


@compiled_reduction
def measure(box: Box, residual: Floats, beta: Floats) -> tuple[float, float, float, int, int]:
    """The violation, loss and duality gap, and how many β are not zero, and of those, not free."""
    top = bottom = loss = gap = 0.0
    n_support = n_bounded = 0
    for v in range(len(beta)):
        softness, beyond = box.softness[v], residual[v] - _clip(residual[v], -box.tube, box.tube)
        best = _clip(beyond / softness, box.lower[v], box.upper[v])
        best = best if beyond != 0 else 0.0
        loss += best * (beyond - softness * best / 2)
        gap += (best - beta[v]) * (residual[v] - softness * (best + beta[v]) / 2)
        gap += box.tube * (abs(beta[v]) - abs(best))
        n_support += beta[v] != 0
        n_bounded += (beta[v] != 0) & (not is_free(box, v, beta[v]))
    for v in range(len(beta)):
        rising, falling = _urges(box, v, residual[v], beta[v])
        top, bottom = max(top, rising), max(bottom, falling)
    return top + bottom, loss, gap, n_support, n_bounded
