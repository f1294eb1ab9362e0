"""The steps of `newton.py` in one compiled call, for problems on which Python would dominate.

It has none of the remedies for rounding. Where it would need one it returns, and they take over.
"""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats
from widemargin.runtime import lapack
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import hessians, loops, losses
from widemargin.solvers.linear.line_search import Position, Trail, advance
from widemargin.solvers.linear.problem import Problem

NARROWING = 0.2  # of the band, in each round
MOST_STEPS = 200  # in one call


class _Work(NamedTuple):
    summed: Floats  # Σ rate · line lineᵀ
    rates: Floats  # that are in that sum
    factor: Floats
    block: Floats
    direction: Floats
    change: Floats  # in each line's value, along the direction
    trail: Trail


def minimise(
    problem: Problem, at: Position, band: float, accuracy: float, tol: float, effort: Effort
) -> tuple[float, bool]:
    """Move `at`, round after round. Return the last band, and whether it seems within `tol`."""
    n, width, design = len(at.beta), len(at.z), problem.design
    (summed, factor), (rates, change) = np.zeros((2, width, width)), np.zeros((2, n))
    work = _Work(summed, rates, factor, design.new_block(), np.empty(width), change, Trail.empty(n))
    limits = accuracy, tol, min(effort.last_step(fewest=1) - effort.steps, MOST_STEPS)
    terms = design.lines, problem.box, problem.penalty
    band, steps, is_done = _rounds(*terms, at, band, work, limits)
    effort.steps += steps
    return band, is_done


@compiled_reduction
def _rounds(
    lines: loops.Lines,
    box: losses.Box,
    penalty: Floats,
    at: Position,
    band: float,
    work: _Work,
    limits: tuple[float, float, int],
) -> tuple[float, int, bool]:
    (z, gradient, anchor, residual, beta), (accuracy, tol, most_steps) = at, limits
    direction, change, weights = work.direction, work.change, work.trail.falls
    first_band, first_gain, is_new_round = band, 0.0, False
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
        loops.dot_lines(lines, direction, change)
        gain, length, n_crossed = advance(box, penalty, at, band, direction, change, work.trail)
        if length:
            loops.add_lines(lines, weights, gradient)
        first_gain = 0.0 if is_new_round else max(first_gain, length * gain)
        if is_new_round or (n_crossed and not has_levelled(gain, length, accuracy * first_gain)):
            is_new_round = False
            continue

        violation, primal, gap, _, _ = losses.measure(box, residual, beta)
        for j in range(len(z)):
            primal += penalty[j] * z[j] * z[j] / 2
        if tol == np.inf or (violation <= tol and gap <= tol * abs(primal)):
            return band, step, True
        if not band > 1e-5 * first_band:
            return band, step, False
        band, is_new_round = band * NARROWING, True
        accuracy = accuracy if band > 0.01 * first_band else 1e-12
        for v in range(len(beta)):
            anchor[v] = beta[v]
        losses.respond(box, residual, anchor, band, beta)
        for v in range(len(beta)):
            weights[v] = anchor[v] - beta[v]
        loops.add_lines(lines, weights, gradient)
    return band, most_steps, False


@subroutine
def has_levelled(gain: float, length: float, enough: float) -> bool:
    """A short step says little about what is left to gain."""
    return length > 0.3 and gain < enough


@subroutine
def _factorise(
    lines: loops.Lines, box: losses.Box, penalty: Floats, beta: Floats, band: float, work: _Work
) -> bool:
    """Factorise the Hessian in which the free variables are those of `beta`."""
    summed, rates, weights, diagonal = work.summed, work.rates, work.change, work.block[0]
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
