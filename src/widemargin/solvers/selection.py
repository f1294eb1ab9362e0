"""Measuring the violation, and choosing which variables to work on next."""

import itertools
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.arrays import Floats, Indices
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, subroutine
from widemargin.solvers.qp import QP, Iterate

_LOTS = 1024
_BARS = np.array([np.inf, 0.0])
_GRADES = 192  # of keenness


class Wish(NamedTuple):
    """Which variables to choose."""

    most_free: int
    per_side: int  # in each group, so many to rise and as many to fall
    reach: float  # how far short of violating those may be
    jitter: float  # the noise in their order, as a share of the violation
    seed: int


class Choice(NamedTuple):
    """Group g's chosen variables are `members[starts[g] : starts[g + 1]]`, in order."""

    members: Indices
    starts: Indices
    shortlist: Indices
    grades: Indices  # of the shortlist: which of the `tallies` each counts towards
    # For each grade of risers, of fallers, and for the free: how many, and then places left.
    tallies: Indices

    @classmethod
    def of_size(cls, size: int, n_variables: int) -> Self:
        members, tallies = np.empty(size + 1, np.intp), np.empty(2 * _GRADES + 1, np.intp)
        shortlist, grades = np.empty((2, n_variables), np.intp)
        return cls(members, np.zeros(3, np.intp), shortlist, grades, tallies)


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
            top, bottom = max(top, residual - bar(can_rise)), min(bottom, residual + bar(can_fall))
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


@subroutine
def bar(is_allowed: bool) -> float:
    """0 or infinity. Adding this takes the place of a branch, which would be mispredicted."""
    return simd.element(_BARS, is_allowed)


def in_play(qp: QP, point: Iterate, extremes: Floats, margin: float) -> NDArray[np.bool_]:
    """Which variables are free, or within `margin` of being part of a violating pair."""
    residual = qp.target - point.f.take(qp.row_of)
    may_rise, may_fall = point.beta < qp.upper, point.beta > qp.lower
    for (top, bottom), ends in zip(extremes, itertools.pairwise(qp.group_starts), strict=False):
        group = slice(*ends)
        may_rise[group] &= residual[group] >= bottom - margin
        may_fall[group] &= residual[group] <= top + margin
    return may_rise | may_fall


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
    members, starts, shortlist, grades, tallies = choice
    count, lucky, free_room = 0, _LOTS * wish.most_free // max(n_free, 1), wish.most_free
    # No loop over the variables has a branch that could be mispredicted.
    for group in range(len(qp.group_starts) - 1):
        top, bottom, listed = extremes[group, 0], extremes[group, 1], 0
        to_rise, to_fall = bottom - wish.reach, top + wish.reach
        for v in range(qp.group_starts[group], qp.group_starts[group + 1]):
            residual, can_rise, can_fall = state_of(qp, point, v)
            simd.set_element(shortlist, listed, v)
            may_rise, may_fall = residual > to_rise, residual < to_fall
            listed += (can_rise & (can_fall | may_rise)) | (can_fall & may_fall)

        for grade in range(len(tallies)):
            tallies[grade] = 0
        per_unit = 1 / max(abs(top - bottom), 1e-300)
        for place in range(listed):
            v = simd.element(shortlist, place)
            residual, can_rise, can_fall = state_of(qp, point, v)
            lot = _lot(v, wish.seed)
            behind_top = abs(top - residual) + bar(can_rise)
            behind_bottom = abs(residual - bottom) + bar(can_fall)
            noise = wish.jitter / _LOTS * (lot * 389 & (_LOTS - 1))
            grade = _grade(min(behind_top, behind_bottom) * per_unit + noise)
            grade += _GRADES * (behind_bottom < behind_top)
            grade = max(grade, 2 * _GRADES * (can_rise & can_fall & (lot < lucky)))
            simd.set_element(grades, place, grade)
            simd.set_element(tallies, grade, simd.element(tallies, grade) + 1)

        # Turn each tally into the number of places that its grade gets.
        for side in range(2):
            room = wish.per_side
            for grade in range(side * _GRADES, (side + 1) * _GRADES):
                tallies[grade] = min(tallies[grade], room)
                room -= tallies[grade]
        tallies[-1] = min(tallies[-1], free_room)
        free_room -= tallies[-1]

        starts[group] = count
        for place in range(listed):
            grade = simd.element(grades, place)
            simd.set_element(members, count, simd.element(shortlist, place))
            count += simd.element(tallies, grade) > 0
            simd.set_element(tallies, grade, simd.element(tallies, grade) - 1)
        starts[group + 1] = count


@subroutine
def _lot(v: int, seed: int) -> int:
    """A hash. The masks keep its products from overflowing, which compiled code must not do."""
    mixed = ((v + seed * 7919) & 0x7FFFFFFF) * 0x9E3779B1
    return (((mixed ^ (mixed >> 15)) & 0xFFFFFFFF) * -0x7A143595 >> 22) & (_LOTS - 1)


@subroutine
def _grade(lag: float) -> int:
    """Eight grades to each doubling from 2 ** -10, read off a float32's leading bits."""
    bits = np.float32(lag + 2.0**-10).view(np.int32)
    return min(max((bits >> 20) - 8 * (127 - 10), 0), _GRADES - 1)  # type: ignore[return-value]
