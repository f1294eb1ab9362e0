"""Measuring the violation, and choosing which variables to work on next."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.arrays import Floats, Indices
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, subroutine
from widemargin.solvers.qp import QP, Iterate

_LOTS = 1024
_RUN = 256  # variables


class Wish(NamedTuple):
    """Which variables to choose."""

    most_free: int
    per_side: int  # in each group, so many to rise and as many to fall
    reach: float  # how far short of violating those may be
    jitter: float  # the noise in their order, as a share of the violation
    seed: int


class Choice(NamedTuple):
    """Group g's chosen variables are `members[starts[g] : starts[g + 1]]`."""

    members: Indices
    starts: Indices
    heap_keys: Floats
    heap_items: Indices
    shortlist: Indices

    @classmethod
    def of_size(cls, size: int) -> Self:
        members, items = np.empty((2, size), np.intp)
        return cls(members, np.zeros(3, np.intp), np.empty(size), items, np.empty(_RUN, np.intp))


@compiled
def survey(qp: QP, point: Iterate, extremes: Floats) -> tuple[float, int]:
    """Return the violation and the number of free variables.

    `extremes[g]` becomes group g's highest residual that can rise and lowest that can fall.
    """
    violation, n_free = -np.inf, 0
    for group in range(len(qp.group_starts) - 1):
        top, bottom, total = -np.inf, np.inf, 0.0
        for v in range(qp.group_starts[group], qp.group_starts[group + 1]):
            residual, can_rise, can_fall = state_of(qp, point, v)
            top = max(top, residual if can_rise else -np.inf)
            bottom = min(bottom, residual if can_fall else np.inf)
            n_free += can_rise & can_fall
            total += residual
        if not np.isfinite(total):
            return np.nan, n_free
        extremes[group, 0], extremes[group, 1] = top, bottom
        violation = max(violation, top - bottom)
    return violation, n_free


@subroutine
def state_of(qp: QP, point: Iterate, v: int) -> tuple[float, bool, bool]:
    """A variable's residual, whether it can rise, and whether it can fall."""
    beta = simd.element(point.beta, v)
    residual = simd.element(qp.target, v) - simd.element(point.f, simd.element(qp.row_of, v))
    return residual, beta < simd.element(qp.upper, v), beta > simd.element(qp.lower, v)


def in_play(qp: QP, point: Iterate, extremes: Floats, margin: float) -> NDArray[np.bool_]:
    """Which variables are free, or within `margin` of being part of a violating pair."""
    residual = qp.target - point.f[qp.row_of]
    top, bottom = np.repeat(extremes[: len(qp.group_starts) - 1], np.diff(qp.group_starts), 0).T
    may_rise = (point.beta < qp.upper) & (residual >= bottom - margin)
    return may_rise | ((point.beta > qp.lower) & (residual <= top + margin))


@subroutine
def select_all(qp: QP, choice: Choice) -> None:
    """Choose every variable, in the rows' order. There must be one group, and one for each row."""
    choice.starts[0], choice.starts[1] = 0, len(qp.rows)
    for v in range(len(qp.rows)):
        choice.members[qp.row_of[v]] = v


@compiled
def select(
    qp: QP, point: Iterate, extremes: Floats, n_free: int, wish: Wish, choice: Choice
) -> None:
    """Choose the free variables, and in each group the keenest to rise and to fall.

    The worst violators tend to be neighbours, and fixing only them upsets the rest. So there is
    noise in their order, and if the free variables are too many, they are drawn by lot.
    """
    most_free, per_side, reach, jitter, seed = wish
    count = kept = 0
    lucky = _LOTS * most_free // max(n_free, 1)
    members, starts, keys, heaps, shortlist = choice
    for group in range(len(qp.group_starts) - 1):
        top, bottom = extremes[group, 0], extremes[group, 1]
        middle, noise = (top + bottom) / 2, jitter * max(top - bottom, 0.0) / _LOTS
        starts[group] = count
        for place in range(2 * per_side):
            heaps[place] = -1
            keys[place] = (bottom if place < per_side else -top) - reach
        end = qp.group_starts[group + 1]
        for first in range(qp.group_starts[group], end, _RUN):
            # Few variables matter. Listing them takes no branch that could be mispredicted.
            listed, to_rise, to_fall = 0, keys[0], -keys[per_side]
            for v in range(first, min(first + _RUN, end)):
                residual, can_rise, can_fall = state_of(qp, point, v)
                simd.set_element(shortlist, listed, v)
                wants_to_rise, wants_to_fall = residual > to_rise, residual < to_fall
                listed += (can_rise & (can_fall | wants_to_rise)) | (can_fall & wants_to_fall)
            for v in shortlist[:listed]:
                residual, can_rise, can_fall = state_of(qp, point, v)
                mixed = (v + seed * 7919) * 0x9E3779B1
                lot = ((mixed ^ (mixed >> 15)) * 0x85EBCA6B >> 22) & (_LOTS - 1)
                if can_rise & can_fall & (lot < lucky) & (kept < most_free):
                    simd.set_element(members, count, v)
                    count += 1
                    kept += 1
                    continue
                rises = can_rise & ((not can_fall) | (residual > middle))
                key = (residual if rises else -residual) - noise * (lot * 389 & (_LOTS - 1))
                heap = 0 if rises else per_side
                if key > simd.element(keys, heap):
                    _replace_least(keys, heaps, heap, per_side, key, v)
        for place in range(2 * per_side):
            if heaps[place] >= 0:
                members[count] = heaps[place]
                count += 1
        starts[group + 1] = count


@subroutine
def _replace_least(
    keys: Floats, items: Indices, heap: int, size: int, key: float, item: int
) -> None:
    """Replace the root of the min-heap that starts at `heap`."""
    place = 0
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child = left + (simd.element(keys, heap + right) < simd.element(keys, heap + left))
        if simd.element(keys, heap + child) >= key:
            break
        simd.set_element(keys, heap + place, simd.element(keys, heap + child))
        simd.set_element(items, heap + place, simd.element(items, heap + child))
        place = child
    simd.set_element(keys, heap + place, key)
    simd.set_element(items, heap + place, item)
