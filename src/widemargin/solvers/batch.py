"""Solving many small problems in one compiled call.

Pairs of classes, folds and searches make thousands of these, each with less arithmetic than
`precision.solve` spends on Python. This takes the same steps while nothing needs a decision, and
hands over any problem that it cannot prove solved.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.arrays import Floats
from widemargin.kernels.formula_grams import DenseGram
from widemargin.kernels.gram import Gram
from widemargin.solvers import precision, stack
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Cache, Effort, Outcome
from widemargin.solvers.precision import Checkpoint
from widemargin.solvers.qp import QP, Iterate, feasible_near
from widemargin.solvers.solution import Solution
from widemargin.solvers.stack import ErrorModel, Room, Stack
from widemargin.solvers.workspace import Workspace

_MOST_WORK = 4e6  # ns for a problem's whole kernel matrix. Past this, Python's share is small.


class Problem(NamedTuple):
    qp: QP
    sums: list[float]
    effort: Effort
    start: Floats | Checkpoint  # a feasible point, or where a like problem on these rows ended
    growth: float = 1.0  # the factor by which that one's coefficients are likely to change


def most_variables(gram: Gram, cache: Cache) -> int:
    """The size up to which problems gain by being solved together."""
    if not (isinstance(gram, DenseGram) and gram.resolves_all):
        return 0
    return min(math.isqrt(int(_MOST_WORK / gram.cost)), cache.most_stored(gram))


def levels_of(grams: list[Gram], problems: Sequence[Problem]) -> list[int | None]:
    """The precision in which a batch would take each problem, if one would."""
    levels = [
        start.level if isinstance(start, Checkpoint) else precision.first_level(grams, qp, effort)
        for qp, _, effort, start, _ in problems
    ]
    most = {level: most_variables(grams[level], problems[0].effort.cache) for level in set(levels)}
    sizes = (len(problem.qp.target) for problem in problems)
    return [
        level if size <= most[level] else None for level, size in zip(levels, sizes, strict=True)
    ]


def solve(grams: list[Gram], problems: Sequence[Problem]) -> list[Solution]:
    """Solve problems of one kind, together as far as they are small."""
    by_level: dict[int | None, list[int]] = {}
    for index, level in enumerate(levels_of(grams, problems)):
        by_level.setdefault(level, []).append(index)
    solutions = {index: solve_alone(grams, problems[index]) for index in by_level.get(None, ())}
    for level, indices in by_level.items():
        if level is not None:
            batch = Batch(grams, level, [problems[index] for index in indices])
            solutions.update(zip(indices, batch.solve(range(len(indices))), strict=True))
    return [solutions[index] for index in range(len(problems))]


def solve_alone(grams: list[Gram], problem: Problem) -> Solution:
    qp, sums, effort, start, growth = problem
    with effort.team.out_of_turn():
        if not isinstance(start, Checkpoint):
            return precision.solve(grams, qp, start, effort)
        beta = feasible_near(qp, sums, growth, *start.point)
        return precision.solve(grams, qp, beta, effort, start)


class Batch:
    """Problems that are solved together, at one level of precision."""

    def __init__(self, grams: list[Gram], level: int, problems: Sequence[Problem]) -> None:
        self._grams, self._level, self._problems = grams, level, problems
        self._stack = _stacked(problems)
        self._largest = max((it.qp for it in problems), key=lambda qp: len(qp.target))
        self._has_rows = all(it.qp.rows is self._largest.rows for it in problems)
        self.qps = [it.qp for it in problems]
        self.is_intact = True  # It holds every solution that it has given.

    def solve(self, indices: Sequence[int]) -> list[Solution]:
        gram, effort = self._grams[self._level], self._problems[0].effort
        errors = gram.source_factors, gram.target_factors, gram.roundoff, gram.drift(1, 1.0)
        waiting, room = np.array(indices, np.intp), self._room(gram, effort)
        while len(waiting):
            effort.team.check()
            with effort.team.out_of_turn():
                done = stack.solve_some(self._stack, waiting, room, ErrorModel(*errors), effort.tol)
            waiting = waiting[done:]
        ends, counts, states = (
            it.tolist() for it in (self._stack.ends, self._stack.counts, self._stack.states)
        )
        return [self._solution(i, ends[i : i + 2], counts[i], states[i]) for i in indices]

    def widen(self, factor: float, indices: Sequence[int]) -> list[Solution]:
        """Solve some of the problems again, with `factor` times their bounds and sums of zero."""
        old = self._stack
        qp = old.qp._replace(lower=factor * old.qp.lower, upper=factor * old.qp.upper)
        point = Iterate(old.point.beta.copy(), old.point.f.copy())
        self._stack = old._replace(qp=qp, point=point, offsets=np.zeros(old.offsets.shape))
        old.growths.fill(factor)
        old.counts[:, stack.LAST_STEP] = self._problems[0].effort.last_step()
        old.counts[:, stack.STEPS] = 0
        for index in indices:
            (first, _), (stop, _) = old.ends[index : index + 2].tolist()
            target, _, _, *rest = self.qps[index]
            self.qps[index] = QP(target, qp.lower[first:stop], qp.upper[first:stop], *rest)
            self._problems[index].effort.kernel_values = 0
        return self.solve(indices)

    def _room(self, gram: Gram, effort: Effort) -> Room:
        space, n = Workspace.last_used(gram, self._largest, effort), len(self._largest.target)
        if space is None or space.shortcut is None:
            space = Workspace(gram, self._largest, effort, may_share=False)
        if not self._has_rows:
            effort.cache.forget_user()
        assert space.shortcut is not None
        buffers = np.empty(space.store.values.shape[1]), np.empty(n), np.empty(n, np.intp)
        return Room(space.store, space.ws, space.shortcut, self._has_rows, *buffers)

    def _solution(
        self, index: int, ends: list[list[int]], counts: list[int], record: list[Any]
    ) -> Solution:
        (first, first_row), (stop, stop_row) = ends
        qp, effort, (beta, f) = self.qps[index], self._problems[index].effort, self._stack.point
        reached = Checkpoint(self._level, Iterate(beta[first:stop], f[first_row:stop_row]))
        effort.steps, effort.steps_since_newton = counts[stack.STEPS], counts[stack.SINCE_NEWTON]
        effort.kernel_values += counts[stack.ROWS] * len(qp.rows)
        size, state = record.pop(), Assessment(*record)
        if not counts[stack.IS_PROVEN]:
            self.is_intact, start = False, self._stack.start[first:stop]
            with effort.team.out_of_turn():
                return precision.resume(self._grams, qp, start, effort, reached, size)
        dtype = self._grams[self._level].dtype.__name__
        proof = effort.certificate(state, Outcome.CONVERGED, proven=True, precision=dtype)
        return Solution(*reached.point, self._stack.offsets[index], state.ceiling, proof, reached)


def _stacked(problems: Sequence[Problem]) -> Stack:
    qps, sums, efforts, starts, growths = zip(*problems, strict=True)
    points = [
        it.point if isinstance(it, Checkpoint) else (it, np.zeros(len(qp.rows)))
        for it, qp in zip(starts, qps, strict=True)
    ]
    point = Iterate(*map(np.concatenate, zip(*points, strict=True)))
    counts = [
        (it.cache.working_set(len(qp.target)), it.last_step(), it.steps, 0, 0, 0)
        for it, qp in zip(efforts, qps, strict=True)
    ]
    return Stack(
        QP(*map(np.concatenate, zip(*qps, strict=True))),
        np.array([(0, 0), *((len(qp.target), len(qp.rows)) for qp in qps)]).cumsum(axis=0),
        point,
        np.array([isinstance(it, Checkpoint) for it in starts]) * np.array(growths),
        np.array(sums, float),
        np.empty(len(point.beta)),
        np.array(counts, np.intp),
        np.zeros((len(qps), len(Assessment._fields) + 1)),
    )
