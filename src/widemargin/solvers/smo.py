"""Second-order SMO on a working set, with kernel values from stored rows.

A round chooses a working set, has its rows of K stored, moves pairs of its variables until its
violation is a fraction of what it was, and updates f for the variables that moved. Where much of
a small problem is free, the working set is all of it, and the rows are used as they lie.
"""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.kernels import shortcuts
from widemargin.kernels.shortcuts import Shortcut
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, subroutine
from widemargin.solvers import momentum, selection
from widemargin.solvers.lanes import BARRED, N_COUNTS, SPAN, WorkingSet, set_bars
from widemargin.solvers.qp import QP, Iterate

# Why `advance` returned.
CONVERGED, NEEDS_ROWS, PAUSED, CRAWLING = range(4)
# The entries of `WorkingSet.counts`.
STEPS, ROUNDS, ROWS, SINCE_NEWTON, SLOTS_USED, WORK, MISSING = range(N_COUNTS)

NEWTON_LIMIT = 2048  # free variables in one Newton step
_WORK_PER_CALL = 100_000_000  # lanes visited: some tens of milliseconds
_FAR = 1e15  # a residual that no step in this round will bring into play
LEAST_CURVATURE = 1e-280  # in float64, where the diagonal is zero
_FLAT = 1e-12  # the least curvature, relative to the diagonal
_SNAP = 1e-14  # a coefficient this close to its bound, relatively, is on it


class Store(NamedTuple):
    """Rows of K, each over all of the problem's rows."""

    values: Values
    slot_of: Indices  # for each of the problem's rows, or -1
    missing_rows: Indices  # what the caller must compute, as rows of the data
    missing_slots: Indices  # and where it goes
    is_cheap: bool = False  # Spare rows cost little, or later problems will use them.


@subroutine
def _padded(count: int, like: Values) -> int:
    span = simd.lanes(like, SPAN)
    return (count + span - 1) // span * span


@subroutine
def _fill_lanes(
    qp: QP, point: Iterate, store: Store, ws: WorkingSet, unit: float, takes_all: bool
) -> tuple[int, int]:
    """Lay the chosen variables out in lanes; return where the first group ends, and the last."""
    split = lane = 0
    store_start = len(ws.block) - store.values.size
    for group in range(len(qp.group_starts) - 1):
        members = ws.choice.members[ws.choice.starts[group] : ws.choice.starts[group + 1]]
        offset = (ws.extremes[group, 0] + ws.extremes[group, 1]) / 2
        for place in range(_padded(len(members), ws.block)):
            ws.variable[lane], ws.column[lane], ws.line[lane] = -1, 0, 0
            ws.residual[lane] = ws.diagonal[lane] = ws.block[lane] = 0
            ws.rise_bar[lane] = ws.fall_bar[lane] = BARRED
            if place < len(members):
                v = members[place]
                column = qp.row_of[v]
                ws.variable[lane], ws.column[lane], ws.before[lane] = v, column, point.beta[v]
                residual = (qp.target[v] - point.f[column] - offset) / unit
                ws.residual[lane] = min(max(residual, -_FAR), _FAR)
                row = store.slot_of[column] * store.values.shape[1]
                ws.diagonal[lane] = simd.element(store.values, row + column)
                ws.line[lane] = store_start + row if takes_all else 0
                set_bars(qp, point.beta, ws, lane)
            lane += 1
        split = lane if group == 0 else split
    return split, lane


@subroutine
def _gather(store: Store, ws: WorkingSet, lane: int, width: int, line: int) -> None:
    """Copy a lane's row of the working set's block out of the store."""
    row = store.slot_of[ws.column[lane]] * store.values.shape[1]
    for other in range(width):
        value = simd.element(store.values, row + simd.element(ws.column, other))
        simd.set_element(ws.block, line + other, value)
    ws.line[lane] = line


@subroutine
def _move_pair(qp: QP, beta: Floats, riser: int, faller: int, step: float) -> float:
    """Move `step` from one variable to another, or as much as their bounds allow."""
    up, down = simd.element(beta, riser), simd.element(beta, faller)
    ceiling, floor = simd.element(qp.upper, riser), simd.element(qp.lower, faller)
    step = min(step, ceiling - up, down - floor)
    dust = _SNAP * step
    simd.set_element(beta, riser, ceiling if ceiling - up - step <= dust else up + step)
    simd.set_element(beta, faller, floor if down - floor - step <= dust else down - step)
    return step


@subroutine
def _optimise(
    qp: QP,
    beta: Floats,
    store: Store,
    ws: WorkingSet,
    split: int,
    width: int,
    unit: float,
    goal: float,
    most: int,
) -> int:
    """Take SMO steps until the violation is within `goal` units, or `most` of them; count them."""
    span, block = simd.lanes(ws.block, SPAN), ws.block
    far = simd.zeros(block, SPAN) + BARRED
    step, i_line, j_line, next_line = 0.0, 0, 0, width  # Line 0 is zeros.
    per_unit, stretch = 1 / unit, max(32, width // 6)
    next_stretch = stretch
    for steps in range(most):
        # Apply the last step, and find the variable i that most wants to rise.
        violation, i, first, last, start = goal, -1, 0, 0, 0
        while start < width:
            stop = split if start < split else width
            top, bottom = 0.0 - far, far
            for at in range(start, stop, span):
                change = simd.load(block, j_line + at, SPAN) - simd.load(block, i_line + at, SPAN)
                residual = simd.fma(change, step, simd.load(ws.residual, at, SPAN))
                simd.store(ws.residual, at, residual)
                rising = residual - simd.load(ws.rise_bar, at, SPAN)
                top = simd.maximum(simd.tag(rising, at), top)
                bottom = simd.minimum(residual + simd.load(ws.fall_bar, at, SPAN), bottom)
            best = simd.largest(top)
            gap = best + simd.largest(0.0 - bottom)
            if gap > violation:
                violation, i, first, last = gap, simd.tag_of(best), start, stop
            start = stop
        # If residuals overflow, a tag can be anything and a bar can fail.
        if not (first <= i < last and simd.element(ws.rise_bar, i) == 0):
            return steps
        if steps == next_stretch:
            momentum.end_stretch(qp, beta, ws, split, width, unit, steps // stretch)
            step, next_stretch = 0.0, steps + stretch
            continue
        if simd.element(ws.line, i) == 0:
            _gather(store, ws, i, width, next_line)
            next_line += width
        i_line = simd.element(ws.line, i)

        # Find the partner j that gains the most: slope² / curvature.
        i_residual, i_diagonal = simd.element(ws.residual, i), simd.element(ws.diagonal, i)
        flat = _FLAT * abs(i_diagonal) + (1e-30 if block.itemsize == 4 else LEAST_CURVATURE)
        gain = simd.zeros(block, SPAN)
        for at in range(first, last, span):
            slope = i_residual - simd.load(ws.residual, at, SPAN) - simd.load(ws.fall_bar, at, SPAN)
            both = simd.load(ws.diagonal, at, SPAN) + i_diagonal
            curvature = simd.maximum(
                simd.fma(simd.load(block, i_line + at, SPAN), -2.0, both), flat
            )
            gain = simd.maximum(simd.tag(slope / curvature * simd.absolute(slope), at), gain)
        j = simd.tag_of(simd.largest(gain))
        j = j if first <= j < last else i
        j_slope = np.float64(i_residual) - simd.element(ws.residual, j)
        if not (j_slope > 0 and simd.element(ws.fall_bar, j) == 0):
            return steps  # Every gain underflowed or overflowed.
        if simd.element(ws.line, j) == 0:
            _gather(store, ws, j, width, next_line)
            next_line += width
        j_line = simd.element(ws.line, j)

        j_curvature = np.float64(i_diagonal) + simd.element(ws.diagonal, j)
        j_curvature = max(j_curvature - 2.0 * simd.element(block, i_line + j), flat)
        riser, faller = simd.element(ws.variable, i), simd.element(ws.variable, j)
        step = _move_pair(qp, beta, riser, faller, j_slope * unit / j_curvature) * per_unit
        set_bars(qp, beta, ws, i)
        set_bars(qp, beta, ws, j)
    return most


@compiled
def add_rows(values: Values, slots: Indices, weights: Floats, f: Floats) -> None:
    """f += weights @ values[slots], in float64. `f` is as long as a padded row."""
    span, length = simd.lanes(values, SPAN), values.shape[1]
    for first in range(0, len(slots), 8):  # A few rows at a time, for the prefetcher's sake.
        for at in range(0, length, span):
            total = simd.widen(simd.zeros(values, SPAN))
            for j in range(first, min(first + 8, len(slots))):
                row = simd.load(values, simd.element(slots, j) * length + at, SPAN)
                total = simd.fma(simd.widen(row), simd.element(weights, j), total)
            simd.add_to(f, at, total)


@subroutine
def _update_f(point: Iterate, store: Store, ws: WorkingSet, width: int) -> int:
    """Account for the variables that moved, and count them."""
    moved = 0
    for lane in range(width):
        change = point.beta[ws.variable[lane]] - ws.before[lane] if ws.line[lane] else 0.0
        if change != 0:
            ws.before[moved], ws.column[moved] = change, store.slot_of[ws.column[lane]]
            moved += 1
    add_rows(store.values, ws.column[:moved], ws.before, point.f)
    return moved


@subroutine
def empty(store: Store, ws: WorkingSet) -> None:
    for position in range(len(store.slot_of)):
        store.slot_of[position] = -1
    ws.counts[SLOTS_USED] = 0


@compiled
def claim_slots(qp: QP, store: Store, ws: WorkingSet, members: Indices) -> int:
    """Give a slot to each of these variables' rows that has none; list and count those rows."""
    slot_of, capacity = store.slot_of, len(store.values)
    wanted = 0
    for v in members:
        wanted += slot_of[qp.row_of[v]] < 0
    if capacity < len(qp.rows) and ws.counts[SLOTS_USED] + wanted > capacity:
        empty(store, ws)
    missing = 0
    for v in members:
        position = qp.row_of[v]
        if slot_of[position] < 0:
            slot_of[position] = store.missing_slots[missing] = ws.counts[SLOTS_USED]
            store.missing_rows[missing] = qp.rows[position]
            for column in range(len(qp.rows), _padded(len(qp.rows), store.values)):  # SMO reads it.
                store.values[slot_of[position], column] = 0
            ws.counts[SLOTS_USED] += 1
            missing += 1
    ws.counts[ROWS] += missing
    return missing


@subroutine
def _patience(width: int, n_free: int) -> int:
    """The SMO steps that take about as long as a Newton step on the free variables would."""
    size = min(n_free, width, NEWTON_LIMIT)
    return 20 * width + size * size * size // (width + 256)


@compiled
def advance(
    qp: QP,
    point: Iterate,
    store: Store,
    ws: WorkingSet,
    largest: int,
    tol: float,
    last_step: int,
    shortcut: Shortcut | None,
    shortcut_limit: int,
) -> int:
    """Run rounds on at most `largest` variables until the caller is needed; say why.

    Up to `shortcut_limit` missing rows are computed here, so that the many small problems of a
    multiclass fit do not queue for the GIL. Which rows are missing depends on the thread count,
    so they have no say in when this pauses.
    """
    counts, n_groups = ws.counts, len(qp.group_starts) - 1
    may_take_all = store.is_cheap and n_groups == 1 and len(qp.target) == len(qp.rows) <= largest
    row_work = 0
    if counts[MISSING] == 0:  # Otherwise this carries on after `NEEDS_ROWS`.
        counts[WORK] = 0
    while True:
        # Survey again even if a working set awaits: it is cheap, and saves keeping the result.
        violation, n_free = selection.survey(qp, point, ws.extremes)
        if violation <= tol:
            return CONVERGED
        if not violation < np.inf or counts[STEPS] >= last_step or counts[WORK] > _WORK_PER_CALL:
            return PAUSED

        # Few newcomers at first: a poor model's violators seldom prove to be support vectors.
        newcomers = max(int(32 * 1.25 ** min(counts[ROUNDS], 16)), n_free // 2)
        newcomers = min(newcomers, largest // 4)
        takes_all = may_take_all and len(qp.rows) < 2.5 * n_free + 128
        if counts[MISSING] == 0:
            if takes_all:
                selection.select_all(qp, ws.choice)
            else:
                most_free, per_side = largest - newcomers, max(1, newcomers // (2 * n_groups))
                wish = selection.Wish(most_free, per_side, -0.3 * violation, 0.1, counts[ROUNDS])
                selection.select(qp, point, ws.extremes, n_free, wish, ws.choice)
            members = ws.choice.members[: ws.choice.starts[n_groups]]
            counts[MISSING] = missing = claim_slots(qp, store, ws, members)
            if missing > (shortcut_limit if row_work < _WORK_PER_CALL else 0):
                return NEEDS_ROWS
            if shortcut is not None and missing:
                row_work += shortcuts.write(shortcut, store.missing_rows[:missing], len(qp.rows))
        counts[MISSING] = 0

        unit = 2.0 ** np.rint(np.log2(violation))  # Dividing by it loses no digit.
        split, width = _fill_lanes(qp, point, store, ws, unit, takes_all)
        # Without all the free variables, much of a round's gain is soon undone.
        reduction = 0.002 if takes_all else 0.1 if n_free + newcomers <= largest else 0.3
        goal = max(reduction * violation, (0.9 if takes_all else 0.7) * tol) / unit
        patience = max(_patience(width, n_free) - counts[SINCE_NEWTON], width)
        most = min(patience, last_step - counts[STEPS])
        steps = _optimise(qp, point.beta, store, ws, split, width, unit, goal, most)
        moved = _update_f(point, store, ws, width)
        counts[STEPS] += steps
        counts[SINCE_NEWTON] += steps
        counts[ROUNDS] += 1
        counts[WORK] += steps * (width + 256) + (moved + 64) * len(qp.rows)
        if steps == patience:
            return CRAWLING
        if moved == 0:
            return PAUSED
