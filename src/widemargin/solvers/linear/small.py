"""Newton's method in one compiled call, for problems on which Python would dominate.

It has none of the remedies for rounding. Where it would need one it returns to `newton.py`.
"""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats
from widemargin.runtime import lapack
from widemargin.runtime.jit import compiled_reduction, inlined
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import hessians, loops, losses, rounds
from widemargin.solvers.linear.line_search import Position, Trail, advance
from widemargin.solvers.linear.problem import Problem


class _Work(NamedTuple):
    summed: Floats  # Σ rate · line lineᵀ
    rates: Floats  # that are in that sum
    factor: Floats
    block: Floats
    direction: Floats
    change: Floats  # in each line's value, along the direction
    trail: Trail


def minimise(
    problem: Problem, at: Position, band: float, unit: float, tol: float, effort: Effort
) -> tuple[float, bool]:
    """Move `at`, round after round. Return the last band, and whether it seems within `tol`."""
    n, width, design = len(at.beta), len(at.z), problem.design
    (summed, factor), (rates, change) = np.zeros((2, width, width)), np.zeros((2, n))
    work = _Work(summed, rates, factor, design.new_block(), np.empty(width), change, Trail.empty(n))
    limits = unit, tol, min(effort.last_step(fewest=1) - effort.steps, rounds.MOST_STEPS)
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
    (z, gradient, anchor, residual, beta), (unit, tol, most_steps) = at, limits
    direction, change, falls = work.direction, work.change, work.trail.falls
    first_band, most_gained, is_prediction = band, 0.0, False
    for count in range(1, most_steps + 1):
        for j in range(len(z)):
            direction[j] = 0.0 if is_prediction else -gradient[j]
        if is_prediction:
            rounds.drift(box, at, band, falls)
            loops.add_lines(lines, falls, direction)
        if not _factorise(lines, box, penalty, anchor if is_prediction else beta, band, work):
            return band, count - 1, False
        lapack.solve_factored(work.factor, direction)
        loops.dot_lines(lines, direction, change)
        step = advance(box, penalty, at, band, direction, change, work.trail)
        loops.add_lines(lines, falls, gradient)
        gain, length, n_crossed = step
        if is_prediction or (n_crossed and not rounds.is_over(step, most_gained, band, unit)):
            most_gained = 0.0 if is_prediction else max(most_gained, length * gain)
            is_prediction = False
            continue

        violation, primal, gap, _, _ = losses.measure(box, residual, beta)
        for j in range(len(z)):
            primal += penalty[j] * z[j] * z[j] / 2
        if tol == np.inf or (violation <= tol and gap <= tol * abs(primal)):
            return band, count, True
        if not band > 1e-5 * first_band:
            return band, count, False
        band, is_prediction = band * rounds.NARROWING, True
        for v in range(len(beta)):
            anchor[v] = beta[v]
        losses.respond(box, residual, anchor, band, beta)
        for v in range(len(beta)):
            falls[v] = anchor[v] - beta[v]
        loops.add_lines(lines, falls, gradient)
    return band, most_steps, False


@inlined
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
    loops.add_outer_products(lines, lines.X.columns, weights, work.block, summed)
    scale = 1 / band if band else 1.0
    for j in range(len(penalty)):  # A free intercept needs something to hold it.
        is_held = penalty[j] > 0 or summed[j, j] > 1e-9 * losses.rate(box, 0)
        diagonal[j] = penalty[j] if is_held else scale * losses.rate(box, 0)
    return hessians.factorise(summed, scale, diagonal, work.factor)
