"""Solving many small problems in one compiled call.

Pairs of classes, folds and searches make thousands of these, each with less arithmetic than
`precision.solve` spends on Python. This takes the same steps while nothing needs a decision, and
hands over any problem that it cannot prove solved.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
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


class Problem(NamedTuple):
    qp: QP
    sums: list[float]
    effort: Effort
    # A feasible point, or where a like problem on these rows ended, or its place in this batch.
    start: Floats | Checkpoint | int
    growth: float = 1.0  # the factor by which that one's coefficients are likely to change


def most_variables(gram: Gram, cache: Cache) -> int:
    """The size up to which problems gain by being solved together."""
    if not (isinstance(gram, DenseGram) and gram.resolves_all):
        return 0
    return min(math.isqrt(int(precision.SMALL_WORK / gram.cost)), cache.most_stored(gram))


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


def solve(
    grams: list[Gram], problems: Sequence[Problem], *, together: bool = True
) -> list[Solution]:
    """Solve problems of one kind. If `together`, those that are small go in a batch."""
    if not (together and problems):
        return [_solve_alone(grams, problem) for problem in problems]
    by_level: dict[int | None, list[int]] = {}
    for index, level in enumerate(levels_of(grams, problems)):
        by_level.setdefault(level, []).append(index)
    solutions = {index: _solve_alone(grams, problems[index]) for index in by_level.get(None, ())}
    for level, indices in by_level.items():
        if level is not None:
            batch = Batch(grams, level, [problems[index] for index in indices])
            batch.solve(np.arange(len(indices)))
            solutions |= {index: batch.solution(place) for place, index in enumerate(indices)}
    return [solutions[index] for index in range(len(problems))]


def _solve_alone(grams: list[Gram], problem: Problem) -> Solution:
    qp, sums, effort, start, growth = problem
    assert not isinstance(start, int)
    with effort.team.out_of_turn():
        if not isinstance(start, Checkpoint):
            return precision.solve(grams, qp, start, effort)
        beta = feasible_near(qp, sums, growth, *start.point)
        return precision.solve(grams, qp, beta, effort, start)


class Batch:
    """Problems that are solved together, at one level of precision."""

    def __init__(self, grams: list[Gram], level: int, problems: Sequence[Problem]) -> None:
        self._grams, self._level, self._problems = grams, level, problems
        self._stack, gram = _stacked(problems), grams[level]
        self._largest = max((it.qp for it in problems), key=lambda qp: len(qp.target))
        self._has_rows = all(it.qp.rows is self._largest.rows for it in problems)
        self._errors = ErrorModel(
            gram.source_factors, gram.target_factors, gram.roundoff, gram.drift(1, 1.0)
        )
        # The latest solutions, end to end, but for those that the batch has handed over.
        self.point, self.offsets = self._stack.point, self._stack.offsets
        self.states = Assessment(*self._stack.states.T[:-1])  # of arrays
        self.handed_over: dict[int, Solution] = {}

    @property
    def is_intact(self) -> bool:
        """Whether it can go on from every solution: none needed another precision."""
        return all(it.checkpoint.level == self._level for it in self.handed_over.values())

    def solve(self, indices: Indices) -> None:
        effort, waiting = self._problems[0].effort, indices
        room = self._room(self._grams[self._level], effort)
        while len(waiting):
            effort.team.check()
            with effort.team.out_of_turn():
                done = stack.solve_some(self._stack, waiting, room, self._errors, effort.tol)
            waiting = waiting[done:]
        for index in indices.tolist():
            self.handed_over.pop(index, None)
            if not self._stack.counts[index, stack.IS_PROVEN]:
                self.handed_over[index] = self._hand_over(index)

    def widen(self, factor: float, growths: Floats, indices: Indices) -> None:
        """Scale every bound, where the sums are zero, and solve some again from where they are."""
        qp, counts = self._stack.qp, self._stack.counts
        for bounds in qp.lower, qp.upper:
            bounds *= factor
        self._stack.sources[:], self._stack.growths[:] = np.arange(len(counts)), growths
        self.offsets[indices] = 0
        counts[:, stack.LAST_STEP], counts[:, stack.STEPS] = self._problems[0].effort.last_step(), 0
        self.solve(indices)

    def qp(self, index: int) -> QP:
        (first, _), (stop, _) = self._stack.ends[index : index + 2].tolist()
        lower, upper = self._stack.qp.lower[first:stop], self._stack.qp.upper[first:stop]
        return self._problems[index].qp._replace(lower=lower, upper=upper)

    def solution(self, index: int) -> Solution:
        """One solution, which holds until the batch is solved again."""
        if index in self.handed_over:
            return self.handed_over[index]
        reached, effort = self._reached(index)
        state = Assessment(*self._stack.states[index, :-1].tolist())
        dtype = self._grams[self._level].dtype.__name__
        proof = effort.certificate(state, Outcome.CONVERGED, proven=True, precision=dtype)
        return Solution(*reached.point, self.offsets[index], state.ceiling, proof, reached)

    def _reached(self, index: int) -> tuple[Checkpoint, Effort]:
        """Where a problem stands, and its effort with what it took to get there."""
        (first, first_row), (stop, stop_row) = self._stack.ends[index : index + 2].tolist()
        effort, counts = self._problems[index].effort, self._stack.counts[index].tolist()
        effort.steps, effort.steps_since_newton = counts[stack.STEPS], counts[stack.SINCE_NEWTON]
        effort.kernel_values += counts[stack.ROWS] * (stop_row - first_row)
        point = Iterate(self.point.beta[first:stop], self.point.f[first_row:stop_row])
        return Checkpoint(self._level, point), effort

    def _hand_over(self, index: int) -> Solution:
        (reached, effort), size = self._reached(index), self._stack.states[index, -1]
        start = self._stack.start[slice(*self._stack.ends[index : index + 2, 0])].copy()
        with effort.team.out_of_turn():
            solution = precision.resume(self._grams, self.qp(index), start, effort, reached, size)
        if solution.checkpoint.level == self._level:  # It is the better one to go on from.
            reached.point.beta[:], reached.point.f[:] = solution.checkpoint.point
        return solution

    def _room(self, gram: Gram, effort: Effort) -> Room:
        space, n = Workspace.last_used(gram, self._largest, effort), len(self._largest.target)
        if space is None or space.shortcut is None:
            space = Workspace(gram, self._largest, effort, may_share=False)
        if not self._has_rows:
            effort.cache.forget_user()
        assert space.shortcut is not None
        buffers = np.empty(space.store.values.shape[1]), np.empty(n), np.empty(n, np.intp)
        return Room(space.store, space.ws, space.shortcut, self._has_rows, *buffers)


def _stacked(problems: Sequence[Problem]) -> Stack:
    qps, sums, efforts, starts, growths = zip(*problems, strict=True)
    ends = np.array([(0, 0), *((len(qp.target), len(qp.rows)) for qp in qps)]).cumsum(axis=0)
    counts = [
        (it.cache.working_set(len(qp.target)), it.last_step(), it.steps, 0, 0, 0)
        for it, qp in zip(efforts, qps, strict=True)
    ]
    stacked = Stack(
        QP(*map(np.concatenate, zip(*qps, strict=True))),
        ends,
        Iterate(*map(np.zeros, ends[-1])),
        np.arange(len(qps)),
        np.array(growths, float),
        np.array(sums, float),
        np.empty(ends[-1, 0]),
        np.array(counts, np.intp),
        np.zeros((len(qps), len(Assessment._fields) + 1)),
    )
    beta, f = stacked.point
    bounds = itertools.pairwise(ends.tolist())
    for index, (start, (first, stop)) in enumerate(zip(starts, bounds, strict=True)):
        if isinstance(start, int):
            stacked.sources[index] = start
        elif isinstance(start, Checkpoint):
            beta[first[0] : stop[0]], f[first[1] : stop[1]] = start.point
        else:
            beta[first[0] : stop[0]], stacked.growths[index] = start, 0.0
    return stacked
