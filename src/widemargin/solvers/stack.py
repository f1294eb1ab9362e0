"""The compiled loop that solves small problems one after another, and proves what it can."""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.kernels import shortcuts
from widemargin.kernels.gram import rounding_of
from widemargin.kernels.shortcuts import Shortcut
from widemargin.runtime.jit import compiled, inlined, subroutine
from widemargin.solvers import smo
from widemargin.solvers.certificate import (
    Assessment,
    assess,
    can_carry_over,
    is_held_back,
    is_steady,
    keeps_sums,
    magnitude,
    violation_unit,
)
from widemargin.solvers.lanes import WorkingSet
from widemargin.solvers.qp import QP, Iterate, make_feasible

# The columns of `Stack.counts`.
N_COUNTS = 4
STEPS, SINCE_NEWTON, KERNEL_VALUES, PROGRESS = range(N_COUNTS)
# Some of `Stack.states`.
N_SUPPORT, N_BOUNDED = map(Assessment._fields.index, ("n_support", "n_bounded"))
# A problem's progress. One that follows another is left out unless that one is proven.
LEFT_OUT, UNPROVEN, PROVEN = range(3)

_HANDING_OVER = 3000  # steps that take as long as giving a problem to Newton's method does
_STEPS_PER_CALL = 30_000  # so that Ctrl-C is not kept waiting


class Stack(NamedTuple):
    """Problems end to end, with a row for each in the tables."""

    qp: QP  # `group_starts` has each problem's in turn
    ends: Indices  # of its variables and of its rows, after a row of zeros
    n_sets: int  # Problems that are this many apart have the same rows.
    point: Iterate  # what to start from, and then the solution
    sources: Indices  # the problem whose point that is: itself, or a like one solved before it
    growths: Floats  # the factor on that; 0 if it is feasible as it is, and has no f
    offsets: Floats  # the groups' sums, and then their offsets
    start: Floats  # becomes the feasible start
    counts: Indices
    states: Floats  # becomes the `Assessment`, and after that the `magnitude`


class Room(NamedTuple):
    """Where one problem after another is solved."""

    store: smo.Store
    ws: WorkingSet
    shortcut: Shortcut
    largest: int  # working set
    holds: Indices  # the one set of rows for which these are laid out
    f: Floats
    values: Floats
    indices: Indices


class ErrorModel(NamedTuple):
    source_factors: Floats
    target_factors: Floats
    roundoff: float
    drift: float  # for one weight of size 1


@subroutine
def problem_at(stack: Stack, index: int) -> tuple[QP, Iterate, Floats]:
    """One problem, its point and its start, as views."""
    ends, (target, lower, upper, row_of, rows, group_starts) = stack.ends, stack.qp
    mine = slice(ends[index, 0], ends[index + 1, 0])
    my_rows = slice(ends[index, 1], ends[index + 1, 1])
    n_starts = stack.offsets.shape[1] + 1
    starts = group_starts[index * n_starts : (index + 1) * n_starts]
    qp = QP(target[mine], lower[mine], upper[mine], row_of[mine], rows[my_rows], starts)
    return qp, Iterate(stack.point.beta[mine], stack.point.f[my_rows]), stack.start[mine]


@compiled
def solve_some(
    stack: Stack, indices: Indices, room: Room, errors: ErrorModel, tol: float, last_step: int
) -> int:
    """Solve the first few of these problems, and count them."""
    counts, work = room.ws.counts, 0
    for done in range(len(indices)):
        if work > _STEPS_PER_CALL:
            return done
        index = indices[done]
        source, growth = stack.sources[index], stack.growths[index]
        if source != index:
            if stack.counts[source, PROGRESS] != PROVEN:
                continue
            its = stack.states[source]
            if growth > 1 and not is_held_back(its[N_BOUNDED], its[N_SUPPORT]):
                growth = 1.0
        qp, (beta, f), start = problem_at(stack, index)
        offsets, tally, record = stack.offsets[index], stack.counts[index], stack.states[index]
        counts[smo.STEPS] = counts[smo.ROUNDS] = counts[smo.ROWS] = 0
        counts[smo.SINCE_NEWTON] = -_HANDING_OVER
        if room.holds[0] != index % stack.n_sets:
            room.holds[0] = index % stack.n_sets
            shortcuts.aim(room.shortcut, qp.rows)
            smo.empty(room.store, room.ws)

        _start_near(qp, offsets, problem_at(stack, source)[1], growth, start, room)
        for v in range(len(beta)):
            beta[v] = start[v]
        size = magnitude(qp, room.f[: len(f)])
        state, is_proven = _solve(qp, beta, offsets, size, tol, last_step, room, errors)
        is_proven &= keeps_sums(qp, beta, start, state.reach)
        for row in range(len(f)):
            f[row] = room.f[row]

        work += counts[smo.STEPS] + len(beta)
        tally[STEPS], tally[KERNEL_VALUES] = counts[smo.STEPS], counts[smo.ROWS] * len(f)
        tally[SINCE_NEWTON] = counts[smo.SINCE_NEWTON] + _HANDING_OVER
        tally[PROGRESS] = PROVEN if is_proven else UNPROVEN
        record[0], record[1], record[2], record[3], record[4] = state[:5]
        record[5], record[6], record[7], record[8], record[9] = state[5:]
        record[10] = size
    return len(indices)


@inlined
def _start_near(
    qp: QP, sums: Floats, near: Iterate, growth: float, start: Floats, room: Room
) -> None:
    """Set `start` to the feasible point next to `growth` times `near`, and the room's f to suit."""
    store, ws, members = room.store, room.ws, room.ws.choice.members
    for v in range(len(start)):
        start[v] = (growth or 1.0) * near.beta[v]
        room.values[v] = qp.target[v] - near.f[qp.row_of[v]]
    make_feasible(qp, sums, start, room.values, room.indices)
    before = now = 0.0
    for v in range(len(start)):
        before, now = max(before, abs(near.beta[v])), max(now, abs(start[v]))
    growth = growth if can_carry_over(growth * before, now) else 0.0
    for row in range(len(room.f)):
        room.f[row] = growth * near.f[row] if row < len(near.f) else 0.0
    count = 0
    for v in range(len(start)):  # Add the rows of the variables that did not simply grow.
        members[count], ws.before[count] = v, start[v] - growth * near.beta[v]
        count += abs(ws.before[count]) > 1e-15 * abs(start[v])
        if count and (count == room.largest or v == len(start) - 1):
            missing = smo.claim_slots(qp, store, ws, members[:count])
            shortcuts.write(room.shortcut, store.missing_rows[:missing], len(qp.rows))
            for place in range(count):
                members[place] = store.slot_of[qp.row_of[members[place]]]
            smo.add_rows(store.values, members[:count], ws.before, room.f)
            count = 0


@inlined
def _solve(
    qp: QP,
    beta: Floats,
    offsets: Floats,
    size: float,
    tol: float,
    last_step: int,
    room: Room,
    errors: ErrorModel,
) -> tuple[Assessment, bool]:
    """Go on from `beta` and the room's f. Say where that ends, and whether it is proven optimal."""
    store, ws, shortcut, point = room.store, room.ws, room.shortcut, Iterate(beta, room.f)
    largest, aim = room.largest, 0.8 * tol
    while True:
        reason = smo.advance(qp, point, store, ws, largest, aim, last_step, shortcut, len(beta))
        if reason == smo.NEEDS_ROWS:
            shortcuts.write(shortcut, store.missing_rows[: ws.counts[smo.MISSING]], len(qp.rows))
            continue
        worst = _allow_for_rounding(qp, beta, errors, room.indices[: len(beta)], room.values)
        no = len(beta) < 0  # A literal would make Numba compile the callee again.
        state = assess(qp, point, room.values, offsets, no)
        goal = tol * violation_unit(qp, state, offsets, size)
        # Errors usually cancel, but only a proof that does not rely on that is taken here.
        room_left = goal - max(state.bound - state.violation, worst)
        is_proven = state.violation <= room_left
        if is_proven or reason != smo.CONVERGED or not 0.25 * goal < room_left < 1.1 * aim:
            break
        aim = 0.8 * room_left
    drift = errors.drift * np.sqrt(len(qp.rows)) * state.reach
    return state, is_proven and is_steady(drift, goal) and not state.has_dust


@subroutine
def _allow_for_rounding(
    qp: QP, beta: Floats, errors: ErrorModel, sources: Indices, out: Floats
) -> float:
    """`Gram.rounding`, into `out`. Return how much of the violation it could hide at worst."""
    for v in range(len(beta)):
        sources[v] = qp.rows[qp.row_of[v]]
    allowance, worst_ratio = rounding_of(errors.source_factors, sources, beta)
    largest = 0.0
    for row in range(len(qp.rows)):
        out[row] = errors.roundoff * allowance * errors.target_factors[qp.rows[row]]
        largest = max(largest, out[row])
    return 2 * largest * worst_ratio
