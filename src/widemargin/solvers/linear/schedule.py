"""The order and number of the sweeps of a coordinate descent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import subroutine
from widemargin.solvers.effort import Effort

_WORK_PER_CALL = 2e7  # ns
OVERSTEP = 1.15  # Steps a little too long converge sooner.
_MOST_MOMENTUM = 0.6  # Beyond √(1 - OVERSTEP / 2), rows that are alike would diverge.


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
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF  # Compiled products must not overflow.
        other = state * (place + 1) >> 31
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
