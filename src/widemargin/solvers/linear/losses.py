"""The losses, in the dual form that `problem.py` describes."""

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
    run: int | None = None  # If given, each run of so many variables sums to zero.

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
def crosses(box: Box, v: int, before: float, after: float) -> bool:
    """Whether this move takes a variable to or from a bound, or through its tube."""
    stays_free = is_free(box, v, before) & is_free(box, v, after) & (box.tube * before * after >= 0)
    return (before != after) & (not stays_free)


@compiled
def respond(box: Box, residual: Floats, anchor: Floats, band: float, out: Floats) -> None:
    """The best feasible β for these residuals, if straying from `anchor` has a cost.

    That rounds off each kink of the loss, over a `band` of residuals. A smooth loss has no band.
    """
    _respond(box, box.run, residual, anchor, band, out)


@subroutine
def _respond(
    box: Box, run: int | None, residual: Floats, anchor: Floats, band: float, out: Floats
) -> None:
    """Numba compiles only the branch that the type of `run` allows."""
    if run is None:
        for v in range(len(out)):
            speed = rate(box, v) * (1 / band if band else 1.0)
            unbounded, pull = (band > 0) * anchor[v] + speed * residual[v], speed * box.tube
            out[v] = _clip(unbounded - _clip(unbounded, -pull, pull), box.lower[v], box.upper[v])
    if run is not None:
        for start in range(0, len(out), run):
            values, speed = out[start : start + run], rate(box, start) / band
            residuals, anchors, least = residual[start:], anchor[start:], np.inf
            for c in range(run):
                least = residuals[c] if residuals[c] < least else least
            for c in range(run):
                values[c] = anchors[c] + speed * (residuals[c] - least)
            project(values, box.upper[start:], 0.0)


@subroutine
def project(values: Floats, upper: Floats, total: float) -> None:
    """Move `values` to the nearest point within `upper` that has this sum."""
    room, deepest, last = -total, np.inf, 0
    for c in range(len(values)):
        room += upper[c]
        if values[c] - upper[c] < deepest:
            deepest, last = values[c] - upper[c], c
    shift, n_free = deepest + room, len(values) + 1  # as if only the deepest left its bound
    while True:
        excess, count = -total, 0
        for c in range(len(values)):
            is_below = values[c] - shift < upper[c]
            excess, count = excess + (values[c] if is_below else upper[c]), count + is_below
        if not 1 < count < n_free:
            break
        shift, n_free = excess / count, count
    rest = total
    for c in range(len(values)):
        values[c] = min(values[c] - shift, upper[c])
        rest -= values[c] if c != last else 0.0
    if count <= 1:  # Make it exact, since it is most often on its lower bound.
        values[last] = min(rest, upper[last])


@compiled_reduction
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
    for v in range(len(beta)):  # What the dual gains as a variable rises, and as it falls.
        slope = residual[v] - box.softness[v] * beta[v]
        rising = slope - (box.tube if beta[v] >= 0 else -box.tube)
        falling = (box.tube if beta[v] > 0 else -box.tube) - slope
        top = max(top, rising if beta[v] < box.upper[v] else 0.0)
        bottom = max(bottom, falling if beta[v] > box.lower[v] else 0.0)
    return top + bottom, loss, gap, n_support, n_bounded
