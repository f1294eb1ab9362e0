"""Dual coordinate descent: the best β for one variable at a time, in a random order.

A step costs one row's non-zeros, so this is the method for wide, sparse, well-scaled data.
Variables that are content at a bound are put to sleep. So are calm ones, if a slow descent comes
down to a few rows that are alike.

An intercept ties all the variables together, which would shorten every step. So it only gets a
weak `pull` from each, and is corrected after every sweep, as a Lagrange multiplier is.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear.loops import Lines, add_row, prefetch_row, row_dot
from widemargin.solvers.linear.losses import Box
from widemargin.solvers.linear.problem import Point, Problem, Verdict

_WORK_PER_CALL = 2e7  # ns
OVERSTEP = 1.15  # Steps a little too long converge sooner.
_MOST_MOMENTUM = 0.6  # Beyond √(1 - OVERSTEP / 2), rows that are alike would diverge.
_UNEVEN = 25  # times the mean violation
_PULL = 0.05  # of a typical row's squared length


class Schedule(NamedTuple):
    order: Indices  # starts with the items that are awake
    counts: Indices  # how many those are, the state of the shuffle, and roughly the sweeps so far
    violations: Floats  # in the last sweep, and the one expected in the next
    aim: float


def run_sweeps(
    sweep: Callable[[Schedule, int], int],
    awake: Indices,
    item_cost: float,
    aim: float,
    most_visits: int,
    effort: Effort,
) -> int:
    """Call `sweep(schedule, most visits)` until the awake items are within `aim`; count visits."""
    counts = np.array([len(awake), effort.steps, 5 * effort.steps], np.intp)
    schedule, visits = Schedule(awake, counts, np.full(2, np.inf), aim), 0
    while visits < most_visits and schedule.violations[1] > aim:
        effort.team.check()
        visits += sweep(schedule, int(min(_WORK_PER_CALL / item_cost, most_visits - visits)))
        if effort.limit_reached(fewest=0):
            break
    return visits


@subroutine
def shuffle(schedule: Schedule) -> int:
    """Put the awake items in a new order, and count them."""
    order, state = schedule.order[: schedule.counts[0]], schedule.counts[1]
    for place in range(1, len(order)):
        state = (state * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
        other = (state >> 32) * (place + 1) >> 31
        order[place], order[other] = order[other], order[place]
    schedule.counts[1] = state
    return len(order)


@subroutine
def momentum(schedule: Schedule) -> float:
    """The share of its last move that a variable repeats. It would slow a descent that is fast."""
    age = schedule.counts[2]
    return _MOST_MOMENTUM * max(age - 5, 0) / (age + 10)


@subroutine
def end_sweep(schedule: Schedule, n_awake: int, violation: float) -> bool:
    """Say whether another sweep is needed. The `violation` is what this one found, and reduced."""
    counts, violations, before = schedule.counts, schedule.violations, schedule.violations[0]
    counts[0], counts[2], violations[0] = n_awake, counts[2] + 1, violation
    violations[1] = violation * (violation / before if violation < before < np.inf else 1.0)
    return bool(violations[1] > schedule.aim)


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
        terms = (0.0, pull) if bias is None else (1 / (bias**2 or 1), min(pull, bias**2))
        return cls(values, surplus, *terms)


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
    problem: Problem, start: Verdict, aim: float, passes: float, effort: Effort
) -> tuple[Point, float]:
    """`Problem.descend`, where each variable has a line of its own."""
    design, box, (z, beta) = problem.design, problem.box, map(np.copy, start.point)
    features, width, moves = design.features, design.features.width, np.zeros(len(beta))
    norms, values = features.norms[design.rows], design.bias * z[width:]
    surplus = np.array([beta[group].sum() for group in design.groups]) - problem.sums[width:]
    bias = design.bias if problem.penalty[width] else None
    # Narrow bounds shorten steps anyway, so the pull may be stronger.
    stiffness = box.softness + np.minimum(0.3 / (box.upper - box.lower), 15 * norms)
    intercepts = Intercepts.of(norms + stiffness, bias, values, surplus)
    steps = 1 / np.maximum((norms + intercepts.pull) / OVERSTEP + box.softness, 1e-300)

    def sweep(schedule: Schedule, most: int) -> int:
        return _sweep(design.lines, box, steps, z, intercepts, beta, moves, schedule, most)

    # A variable is awake if a slightly different residual would move it.
    low, high = (start.residual + sign * start.state.violation / 10 for sign in (-1, 1))
    band = float(not problem.is_smooth)
    awake = (problem.respond(low, beta, band) != beta) | (problem.respond(high, beta, band) != beta)
    most = math.ceil(passes * len(beta))
    visits = run_sweeps(sweep, awake.nonzero()[0], 2 * features.pass_cost, aim, most, effort)
    z[width:] = values / (design.bias or 1)
    return Point(z, beta), visits / len(beta)


@compiled_reduction
def _sweep(
    lines: Lines,
    box: Box,
    steps: Floats,
    w: Floats,
    intercepts: Intercepts,
    beta: Floats,
    moves: Floats,
    schedule: Schedule,
    most: int,
) -> int:
    """Sweep the awake variables until they are within the aim, or `most` visits; count those."""
    X, rows, _, _, split = lines
    values, surplus, _, pull = intercepts
    visits, calm = 0, 0.0
    while True:
        awake, kept, top, bottom = schedule.order[: shuffle(schedule)], 0, 0.0, 0.0
        share, total, n_moved = momentum(schedule), 0.0, 0
        for place in range(len(awake)):
            v, last = awake[place], len(awake) - 1
            # The order is random, so the processor cannot guess what to load next.
            later = awake[min(place + 6, last)]
            for array in (box.target, box.lower, box.upper, box.softness, steps, beta, moves):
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
                move = residual * simd.element(steps, v) + share * simd.element(moves, v)
                after = min(max(before + move, lower), upper)
                simd.set_element(beta, v, after)
                simd.set_element(moves, v, after - before)
                add_row(X, row, after - before, w)
                values[group] += pull * (after - before)
                surplus[group] += after - before
                total, n_moved = total + abs(residual), n_moved + 1
                if abs(residual) < calm:
                    continue
            elif abs(residual) > schedule.violations[0] / 8:
                continue
            awake[kept] = v
            kept += 1
        is_uneven = schedule.counts[2] > 10 and top - bottom > _UNEVEN * total / n_moved
        visits, calm = visits + 1, 0.5 * total / n_moved if is_uneven else 0.0
        if not end_sweep(schedule, kept, max(top - bottom, correct(intercepts))) or visits >= most:
            return visits
