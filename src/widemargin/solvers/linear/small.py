"""The steps of `newton.py` in one compiled call, for problems on which Python would dominate.

It has none of the remedies for rounding. Where it would need one it returns, and they take over.
"""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats
from widemargin.runtime import lapack
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers.linear import hessians, line_search, loops, losses
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.problem import NARROWING, Rounding

_MOST_STEPS = 200


class _Work(NamedTuple):
    summed: Floats  # Σ rate · line lineᵀ
    rates: Floats  # that are in that sum
    factor: Floats
    block: Floats
    direction: Floats
    change: Floats  # in each line's value, along the direction
    weights: Floats


def minimise(
    design: Design,
    box: losses.Box,
    penalty: Floats,
    at: Rounding,
    z: Floats,
    accuracy: float,
    tol: float,
    most_steps: int,
) -> tuple[float, int, bool]:
    """Move `at` and `z` in place, round after round, until they seem to be within `tol`.

    Return the last band, the number of steps, and whether it got there.
    """
    (summed, factor), lines = np.zeros((2, len(z), len(z))), design.lines()
    rates, change, weights = np.zeros((3, len(at.beta)))
    work = _Work(summed, rates, factor, design.new_block(), np.empty(len(z)), change, weights)
    return _rounds(lines, box, penalty, at, z, work, accuracy, tol, min(most_steps, _MOST_STEPS))


@compiled_reduction
def _rounds(
    lines: loops.Lines,
    box: losses.Box,
    penalty: Floats,
    at: Rounding,
    z: Floats,
    work: _Work,
    accuracy: float,
    tol: float,
    most_steps: int,
) -> tuple[float, int, bool]:
    anchor, band, residual, beta, gradient = at
    direction, weights, first_gain, is_new_round = work.direction, work.weights, 0.0, False
    for step in range(1, most_steps + 1):
        for j in range(len(z)):
            direction[j] = 0.0 if is_new_round else -gradient[j]
        if is_new_round:  # See `predict` in newton.py.
            losses.respond(box, residual, anchor, 1e4 * band, weights)
            for v in range(len(beta)):
                weights[v] = 1e4 * (weights[v] - anchor[v])
            loops.add_lines(lines, weights, direction)
        if not _factorise(lines, box, penalty, anchor if is_new_round else beta, band, work):
            return band, step - 1, False
        lapack.solve_factored(work.factor, direction)
        gain, length = _search(lines, box, penalty, at, band, work)
        for j in range(len(z) if length else 0):
            z[j] += length * direction[j]
            gradient[j] += length * penalty[j] * direction[j]
        crossed = length > 0 and (_move(lines, box, at, band, length, work) or length != 1)
        first_gain = 0.0 if is_new_round else max(first_gain, length * gain)
        is_done = not crossed or (length > 0.3 and gain < accuracy * first_gain)
        if is_new_round or not is_done:
            is_new_round = False
            continue

        violation, primal, gap, _, _ = losses.measure(box, residual, beta)
        for j in range(len(z)):
            primal += penalty[j] * z[j] * z[j] / 2
        if tol == np.inf or (violation <= tol and gap <= tol * abs(primal)):
            return band, step, True
        if not band > 1e-5 * at.band:
            return band, step, False
        band, is_new_round = band * NARROWING, True
        accuracy = accuracy if band > 0.01 * at.band else 1e-12
        for v in range(len(beta)):
            anchor[v] = beta[v]
        _move(lines, box, at, band, 0.0, work)
    return band, most_steps, False


@subroutine
def _factorise(
    lines: loops.Lines, box: losses.Box, penalty: Floats, beta: Floats, band: float, work: _Work
) -> bool:
    """Factorise the Hessian in which the free variables are those of `beta`."""
    summed, rates, weights, diagonal = work.summed, work.rates, work.weights, work.block[0]
    losses.curvature(box, beta, 1.0, weights)
    surplus = 0
    for v in range(len(beta)):
        surplus += (weights[v] != rates[v]) - (weights[v] != 0)
    kept = 1.0 if surplus < 0 else 0.0  # Update the sum if that takes fewer lines.
    for v in range(len(beta)):
        rates[v], weights[v] = weights[v], weights[v] - kept * rates[v]
    for i in range(0 if kept else len(summed)):
        for j in range(i + 1):
            summed[i, j] = 0.0
    loops.add_outer_products(lines, weights, work.block, summed)
    scale = 1 / band if band else 1.0
    for j in range(len(penalty)):  # A free intercept needs something to hold it.
        is_held = penalty[j] > 0 or summed[j, j] > 1e-9 * losses.rate(box, 0)
        diagonal[j] = penalty[j] if is_held else scale * losses.rate(box, 0)
    return hessians.factorise(summed, scale, diagonal, work.factor)


@subroutine
def _search(
    lines: loops.Lines, box: losses.Box, penalty: Floats, at: Rounding, band: float, work: _Work
) -> tuple[float, float]:
    """How steeply the objective falls along the direction, and how far to go."""
    direction, change, gain, stiffness = work.direction, work.change, 0.0, 0.0
    for j in range(len(direction)):
        gain -= at.gradient[j] * direction[j]
        stiffness += penalty[j] * direction[j] * direction[j]
    if not gain > 0:
        return 0.0, 0.0
    loops.dot_lines(lines, direction, change)
    size = 0.0
    for v in range(len(change)):
        size += change[v] * change[v]
    length, reach, bracket = 1.0, (band or 1.0) / np.sqrt(size), (0.0, -gain, np.inf, np.inf)
    for trial in range(line_search.MOST_TRIALS):
        slope = length * stiffness - gain
        for v in range(len(change)):
            moved = at.residual[v] - length * change[v]
            slope -= (losses.response(box, v, moved, at.anchor[v], band) - at.beta[v]) * change[v]
        if abs(slope) <= line_search.FLAT * gain:
            return gain, length
        length, bracket = line_search.next_length(trial, length, slope, gain, reach, bracket)
    return gain, 0.0


@subroutine
def _move(
    lines: loops.Lines, box: losses.Box, at: Rounding, band: float, length: float, work: _Work
) -> bool:
    """Bring the rest of `at` into step. Say whether any variable reached or left a bound."""
    (anchor, _, residual, beta, gradient), weights, n_crossed = at, work.weights, 0
    for v in range(len(beta)):
        residual[v] -= length * work.change[v]
    losses.respond(box, residual, anchor, band, weights)
    for v in range(len(beta)):
        before, after = beta[v], weights[v]
        is_kept = losses.is_free(box, v, before) & losses.is_free(box, v, after)
        n_crossed += (before != after) & (not is_kept or box.tube * before * after < 0)
        beta[v], weights[v] = after, before - after
    loops.add_lines(lines, weights, gradient)
    return n_crossed > 0
