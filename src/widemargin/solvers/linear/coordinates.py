"""Dual coordinate descent: the best β for one variable at a time, in a random order.

A step costs one row's non-zeros, so this is the method for wide, sparse, well-scaled data.
Variables that are content at a bound are put to sleep.

An intercept ties all the variables together, which would shorten every step. So it only gets a
weak `pull` from each, and is corrected after every sweep, as a Lagrange multiplier is.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.loops import Lines, add_row, prefetch_row, row_dot
from widemargin.solvers.linear.losses import Box

_WORK_PER_CALL = 2e7  # ns
OVERSTEP = 1.15  # Steps a little too long converge sooner.
_PULL = 0.05  # of a typical row's squared length


class Schedule(NamedTuple):
    order: Indices  # starts with the items that are awake
    counts: Indices  # how many those are, and the state of the shuffle
    violation: Floats  # in the last sweep


def run_sweeps(
    sweep: Callable[[Schedule, int], int],
    awake: Indices,
    item_cost: float,
    aim: float,
    most_visits: int,
    effort: Effort,
) -> int:
    """Call `sweep(schedule, most visits)` until the awake items are within `aim`; count visits."""
    schedule = Schedule(awake, np.array([len(awake), effort.steps], np.intp), np.full(1, np.inf))
    visits = 0
    while visits < most_visits and schedule.violation[0] > aim:
        effort.team.check()
        visits += sweep(schedule, int(min(_WORK_PER_CALL / item_cost, most_visits - visits)))
        if effort.limit_reached(fewest=0):
            break
    return visits


@subroutine
def shuffle(schedule: Schedule) -> None:
    """Put the awake items in a new order."""
    order, state = schedule.order[: schedule.counts[0]], schedule.counts[1]
    for place in range(1, len(order)):
        state = (state * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
        other = (state >> 32) * (place + 1) >> 31
        order[place], order[other] = order[other], order[place]
    schedule.counts[1] = state


class Intercepts(NamedTuple):
    """At the optimum, each group's Σβ is `sums + give * value`."""

    values: Floats
    surplus: Floats  # Σβ - sums
    give: float
    pull: float

    @classmethod
    def of(cls, norms: Floats, bias: float | None, values: Floats, surplus: Floats) -> Self:
        """`norms` are the variables' curvatures. Without a `bias`, the intercepts are free."""
        sample = np.sort(norms[:: 1 + len(norms) // 100])
        pull = _PULL * float(sample[len(sample) // 2] or 1.0)
        if bias is None:
            return cls(values, surplus, 0.0, pull)
        return cls(values, surplus, 1 / (bias**2 or 1), min(pull, bias**2))


@subroutine
def correct(intercepts: Intercepts) -> float:
    """Move the intercepts after a sweep, and return the violation that this counts as."""
    values, surplus, give, pull = intercepts
    violation = 0.0
    for group in range(len(values)):
        correction = pull * (surplus[group] - give * values[group]) / (1 + pull * give)
        values[group] += correction
        violation = max(violation, 50 * abs(correction))
    return violation


def descend(
    design: Design,
    box: Box,
    sums: Floats | None,
    z: Floats,
    beta: Floats,
    awake: Indices,
    aim: float,
    most_visits: int,
    effort: Effort,
) -> int:
    """Improve `beta` and `z`, and count the visits. With `sums`, the intercepts are free."""
    features, bias = design.features, design.bias
    surplus = np.array([beta[group].sum() for group in design.groups])
    surplus -= 0.0 if sums is None else sums
    values, lines = bias * z[features.width :], design.lines()
    norms = features.norms[design.rows] + box.softness
    intercepts = Intercepts.of(norms, bias if sums is None else None, values, surplus)
    steps = OVERSTEP / np.maximum(norms + intercepts.pull, 1e-300)

    def sweep(schedule: Schedule, most: int) -> int:
        return _sweep(lines, box, steps, z, intercepts, beta, schedule, aim, most)

    visits = run_sweeps(sweep, awake, 2 * features.pass_cost, aim, most_visits, effort)
    z[features.width :] = values / (bias or 1)
    return visits


@compiled_reduction
def _sweep(
    lines: Lines,
    box: Box,
    steps: Floats,
    w: Floats,
    intercepts: Intercepts,
    beta: Floats,
    schedule: Schedule,
    aim: float,
    most: int,
) -> int:
    """Sweep the awake variables until they are within `aim`, or `most` visits; count those."""
    X, rows, _, _, split = lines
    values, surplus, _, pull = intercepts
    visits = 0
    while True:
        shuffle(schedule)
        awake, kept, top, bottom = schedule.order[: schedule.counts[0]], 0, 0.0, 0.0
        for place in range(len(awake)):
            v, last = awake[place], len(awake) - 1
            # The order is random, so the processor cannot guess what to load next.
            later = awake[min(place + 6, last)]
            for array in (box.target, box.lower, box.upper, box.softness, steps, beta):
                simd.prefetch(array, later)
            simd.prefetch(rows, later)
            simd.prefetch(X.starts, simd.element(rows, awake[min(place + 4, last)]))
            prefetch_row(X, simd.element(rows, awake[min(place + 2, last)]))
            group, row, before = int(v >= split), simd.element(rows, v), simd.element(beta, v)
            residual = simd.element(box.target, v) - simd.element(box.softness, v) * before
            residual -= row_dot(X, row, w) + values[group]
            lower, upper = simd.element(box.lower, v), simd.element(box.upper, v)
            # A step stops at zero, where a tube makes a kink.
            if box.tube and (before or residual) > 0:
                residual, lower = residual - box.tube, 0.0
            elif box.tube:
                residual, upper = residual + box.tube, 0.0
            visits += 1
            if before < upper if residual > 0 else before > lower:
                top, bottom = max(top, residual), min(bottom, residual)
                after = min(max(before + residual * simd.element(steps, v), lower), upper)
                simd.set_element(beta, v, after)
                add_row(X, row, after - before, w)
                values[group] += pull * (after - before)
                surplus[group] += after - before
            elif abs(residual) > schedule.violation[0] / 8:
                continue
            awake[kept] = v
            kept += 1
        schedule.counts[0], violation = kept, max(top - bottom, correct(intercepts))
        schedule.violation[0] = violation
        visits += 1
        if not violation > aim or visits >= most:
            return visits
