"""Carrying on in the direction that SMO has lately been taking.

Where K is ill-conditioned, SMO zigzags along a valley. Two stretches of its steps add up to a
direction d along the valley, and the residuals have changed by K·d, so the best distance to go
costs no kernel value. This is the method of parallel tangents, which converges like conjugate
gradients. A variable that reaches a bound hands its part of d to its nearest free neighbour.
"""

import numpy as np

from widemargin.arrays import Floats, Values
from widemargin.runtime import simd
from widemargin.runtime.jit import inlined, subroutine
from widemargin.runtime.simd import element, set_element
from widemargin.solvers.lanes import SPAN, WorkingSet, set_bars
from widemargin.solvers.qp import QP


@inlined
def end_stretch(
    qp: QP, beta: Floats, ws: WorkingSet, split: int, width: int, unit: float, stretch: int
) -> None:
    """Go on from the point before last through this one, and remember where that ends."""
    past, image = ws.past_beta[stretch & 1], ws.past_residual[stretch & 1]
    if stretch > 2:
        zero = split * 0  # A literal would make Numba compile the callee a second time.
        count = _list_movers(beta, ws, zero, split, zero, past, image)
        count = _list_movers(beta, ws, split, width, count, past, image)
        _follow(qp, beta, ws, split, width, unit, count, past, image)
    for lane in range(width):
        set_element(past, lane, element(beta, max(element(ws.variable, lane), 0)))
        set_element(image, lane, element(ws.residual, lane))


@subroutine
def _list_movers(
    beta: Floats, ws: WorkingSet, start: int, stop: int, count: int, past: Floats, image: Values
) -> int:
    """Turn a group's part of the earlier point into d and K·d. List its movers from `count` on."""
    total, largest, leader = 0.0, 0.0, -1
    for lane in range(start, stop):
        set_element(image, lane, element(image, lane) - element(ws.residual, lane))
        change = element(beta, max(element(ws.variable, lane), 0)) - element(past, lane)
        change = change if element(ws.line, lane) else 0.0
        set_element(past, lane, change)
        set_element(ws.movers, count, lane)
        count += change != 0
        total += change
        if abs(change) > largest:
            largest, leader = abs(change), lane
    if leader >= 0:  # Rounding in the group's sum would grow with every stretch.
        past[leader] -= total
    return count


@subroutine
def _follow(
    qp: QP,
    beta: Floats,
    ws: WorkingSet,
    split: int,
    width: int,
    unit: float,
    count: int,
    direction: Floats,
    image: Values,
) -> None:
    """Move the first `count` movers along `direction`, while that gains. `image` is K·d / unit."""
    movers, block, span = ws.movers, ws.block, simd.lanes(ws.block, SPAN)
    while count > 1:
        slope = curvature = size = total = first_total = 0.0
        length, blocker = np.inf, -1
        for place in range(count):
            lane = element(movers, place)
            v, change = element(ws.variable, lane), element(direction, lane)
            slope += change * element(ws.residual, lane)
            curvature += change * element(image, lane)
            size, total = size + abs(change), total + change
            first_total += change * (lane < split)
            room = (element(qp.upper, v) if change > 0 else element(qp.lower, v)) - element(beta, v)
            if abs(room) < length * abs(change):
                length, blocker = room / change, place
        # Heirs can cancel until only rounding is left, and that would not keep the groups' sums.
        if not (slope > 0 and curvature > 0 and abs(total) + abs(first_total) <= 1e-12 * size):
            return
        if slope < length * curvature:
            length, blocker = slope / curvature, -1

        for place in range(count if length > 0 else 0):
            lane = element(movers, place)
            v = element(ws.variable, lane)
            value = element(beta, v) + length * element(direction, lane)
            set_element(beta, v, min(max(value, element(qp.lower, v)), element(qp.upper, v)))
            set_bars(qp, beta, ws, lane)
        for at in range(0, width if length > 0 else 0, span):
            simd.add_to(ws.residual, at, simd.load(image, at, SPAN) * -length)
        if blocker < 0:
            return

        stopped, count = movers[blocker], count - 1
        movers[blocker], v, line = movers[count], ws.variable[stopped], ws.line[stopped]
        beta[v] = qp.upper[v] if direction[stopped] > 0 else qp.lower[v]
        set_bars(qp, beta, ws, stopped)
        heir, nearest = -1, np.inf
        for place in range(count):
            lane = element(movers, place)
            distance = element(ws.diagonal, lane) - 2 * element(block, line + lane)
            distance += element(ws.rise_bar, lane) + element(ws.fall_bar, lane)
            if (distance < nearest) & ((lane < split) == (stopped < split)):
                heir, nearest = lane, distance
        if heir < 0:
            return
        direction[heir] += direction[stopped]
        for at in range(0, width, span):
            change = simd.load(block, ws.line[heir] + at, SPAN) - simd.load(block, line + at, SPAN)
            simd.add_to(image, at, change * (direction[stopped] / unit))
