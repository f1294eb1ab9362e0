"""Dual coordinate descent: the best β for one variable at a time, in a random order.

A step costs one row's non-zeros, so this is the method for wide, sparse, well-scaled data.
Variables that are content at a bound are put to sleep. So are calm ones, if a slow descent comes
down to a few rows that are alike.

An intercept ties all the variables together, which would shorten every step. So it only gets a
weak `pull` from each, and is corrected after every sweep, as a Lagrange multiplier is.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled_reduction, subroutine
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear.loops import Lines, add_row, prefetch_row, row_dot
from widemargin.solvers.linear.losses import Box, project
from widemargin.solvers.linear.problem import Point, Problem, Verdict
from widemargin.solvers.linear.schedule import (
    OVERSTEP,
    Schedule,
    end_sweep,
    momentum,
    run_sweeps,
    shuffle,
)

_UNEVEN = 25  # times the mean violation
_PULL = 0.05  # of a typical row's squared length


class _Intercepts(NamedTuple):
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
def _correct(intercepts: _Intercepts) -> float:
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
    intercepts = _Intercepts.of(norms + stiffness, bias, values, surplus)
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
    intercepts: _Intercepts,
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
        if not end_sweep(schedule, kept, max(top - bottom, _correct(intercepts))) or visits >= most:
            return visits


class _Runs(NamedTuple):
    """What coordinate descent needs of each row's run."""

    labels: Indices
    costs: Floats
    steps: Floats
    beta: Floats
    moves: Floats
    classes: Indices  # starts with those that are awake
    n_awake: Indices


def descend_by_runs(
    problem: Problem, start: Verdict, aim: float, passes: float, effort: Effort
) -> tuple[Point, float]:
    """`Problem.descend`, where each line has a run of variables, one for each class."""
    design, box, (z, beta) = problem.design, problem.box, map(np.copy, start.point)
    k = len(beta) // len(design.rows)
    functions, by_row = z.reshape(k, -1), beta.reshape(-1, k)
    residual, can_rise = start.residual.reshape(-1, k), (beta < box.upper).reshape(-1, k)
    level = np.where(can_rise, residual, -np.inf).max(axis=1, keepdims=True)
    is_awake = can_rise | (residual < level + 0.1 * start.state.violation)
    classes, n_awake = np.argsort(~is_awake, kind="stable"), np.count_nonzero(is_awake, axis=1)
    values, norms = design.bias * functions[:, -1], design.features.norms[design.rows]
    intercepts = _Intercepts.of(norms, design.bias, values, by_row.sum(axis=0))
    steps = OVERSTEP / np.maximum(norms + intercepts.pull, 1e-100)
    own = box.target.nonzero()[0]
    rows = _Runs(own % k, box.upper[own], steps, by_row, 0 * by_row, classes, n_awake)
    scratch = np.empty((2, k))

    def sweep(schedule: Schedule, most: int) -> int:
        return _sweep_runs(design.lines, rows, functions, intercepts, scratch, schedule, most)

    cost, most = 2 * design.features.pass_cost, math.ceil(passes * len(beta))
    visits = run_sweeps(sweep, (n_awake > 1).nonzero()[0], cost, aim, most, effort)
    functions[:, -1] = values / (design.bias or 1)
    return Point(z, beta), visits / len(beta)


@compiled_reduction
def _sweep_runs(
    lines: Lines,
    rows: _Runs,
    z: Floats,
    intercepts: _Intercepts,
    scratch: Floats,
    schedule: Schedule,
    most: int,
) -> int:
    """Give one row after another the best values for its awake variables; count those."""
    values, bounds = scratch[0], scratch[1]
    visits = 0
    while True:
        awake, kept, violation = schedule.order[: shuffle(schedule)], 0, 0.0
        share = momentum(schedule)
        for place in range(len(awake)):
            i, later = awake[place], awake[min(place + 2, len(awake) - 1)]
            prefetch_row(lines.X, lines.rows[later])
            simd.prefetch(rows.classes, later * len(z))
            row, beta, classes = lines.rows[i], rows.beta[i], rows.classes[i]
            count, total, top, bottom = rows.n_awake[i], 0.0, -np.inf, np.inf
            for j in range(count):
                c = classes[j]
                is_own = c == rows.labels[i]
                values[j] = is_own - row_dot(lines.X, row, z[c]) - intercepts.values[c]
                bounds[j], total = is_own * rows.costs[i], total + beta[c]
                bottom = min(bottom, values[j])
                top = max(top, values[j] if beta[c] < bounds[j] else -np.inf)
            visits, violation = visits + count, max(violation, top - bottom)
            level, n_awake = top + schedule.violations[0] / 8, 0
            for j in range(count):
                c, residual, bound = classes[j], values[j], bounds[j]
                classes[n_awake], bounds[n_awake] = c, bound
                values[n_awake] = (
                    beta[c] + (residual - bottom) * rows.steps[i] + share * rows.moves[i, c]
                )
                is_asleep = (residual > level) & (beta[c] == bound)
                n_awake, total = n_awake + (not is_asleep), total - is_asleep * bound
            awake[kept], rows.n_awake[i] = i, n_awake
            kept += n_awake > 1
            if not top > bottom:
                continue
            project(values[:n_awake], bounds, total)
            for j in range(n_awake):
                c = classes[j]
                move, beta[c] = values[j] - beta[c], values[j]
                rows.moves[i, c] = move
                if move != 0:
                    add_row(lines.X, row, move, z[c])
                    intercepts.values[c] += intercepts.pull * move
                    intercepts.surplus[c] += move
        visits, violation = visits + 1, max(violation, _correct(intercepts))
        if not end_sweep(schedule, kept, violation) or visits >= most:
            return visits
