"""Solving many small problems in one compiled call.

Pairs of classes, folds and searches make thousands of these, each with less arithmetic than
`precision.solve` spends on Python. This takes the same steps while nothing needs a decision, and
leaves any problem that it cannot prove solved to be finished alone.
"""

import math
from dataclasses import replace

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.kernels.gram import Gram
from widemargin.solvers import precision, stack
from widemargin.solvers.certificate import Assessment
from widemargin.solvers.effort import Cache, Effort, Outcome
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.precision import Checkpoint
from widemargin.solvers.qp import QP, Iterate, scatter
from widemargin.solvers.solution import Solution
from widemargin.solvers.stack import ErrorModel, Room, Stack
from widemargin.solvers.workspace import Workspace


def most_variables(gram: Gram, cache: Cache) -> int:
    """The size up to which problems gain by being solved together."""
    if not (gram.has_shortcut and gram.resolves_all):
        return 0
    return min(math.isqrt(int(precision.SMALL_WORK / gram.cost)), cache.most_stored(gram))


class Batch:
    """Problems at one level of precision. Each starts from nothing, unless it is given a start."""

    def __init__(
        self, grams: list[Gram], level: int, qp: QP, sums: Floats, sizes: Indices, effort: Effort
    ) -> None:
        """`qp` has the problems end to end, and `sums` a row for each.

        They take turns over some sets of rows, which have these `sizes`. Each may spend `effort`.
        """
        self._grams, self._level, self._effort, gram = grams, level, effort, grams[level]
        count, ends = len(sums), np.zeros((len(sums) + 1, 2), np.intp)
        np.cumsum(np.resize(sizes, count), out=ends[1:, 1])
        ends[:, 0] = ends[:, 1] * (len(qp.target) // len(qp.rows))
        self._stack = Stack(
            qp=qp,
            ends=ends,
            n_sets=len(sizes),
            point=Iterate(np.zeros(len(qp.target)), np.zeros(len(qp.rows))),
            sources=np.arange(count),
            growths=np.zeros(count),
            offsets=sums.copy(),
            start=np.empty(len(qp.target)),
            counts=np.zeros((count, stack.N_COUNTS), np.intp),
            states=np.zeros((count, len(Assessment._fields) + 1)),
        )
        # The latest solutions, end to end.
        self.point, self.offsets = self._stack.point, self._stack.offsets
        self.states = Assessment(*self._stack.states.T[:-1])  # of arrays
        self.progress = self._stack.counts[:, stack.PROGRESS]
        self.precision = gram.dtype.__name__
        if sums.any():
            self.point.f[:] = -scatter(qp.rows)
        self._largest_set = int(sizes.argmax())
        self._largest = self.qp(self._largest_set)
        self._errors = ErrorModel(
            gram.source_factors, gram.target_factors, gram.roundoff, gram.drift(1, 1.0)
        )

    def start_at(self, index: int, feasible: Floats) -> None:
        self._point(index).beta[:] = feasible

    def start_near(self, index: int, reached: Checkpoint, growth: float) -> None:
        """Start next to `growth` times the point where a like problem ended."""
        self.keep(index, reached)
        self._stack.growths[index] = growth

    def follow(self, indices: Indices, sources: Indices, growths: Floats) -> None:
        """Start these problems from others' solutions, whose bounds are `growths` times tighter."""
        self._stack.sources[indices], self._stack.growths[indices] = sources, growths

    def keep(self, index: int, reached: Checkpoint | None) -> None:
        """Go on from this point next time if it is of this precision, or else leave it out."""
        if reached and reached.level == self._level:
            beta, f = self._point(index)
            beta[:], f[:] = reached.point
            self.progress[index] = stack.UNPROVEN
        else:
            self.progress[index] = stack.LEFT_OUT

    def widen(self, factor: float, growths: Floats, indices: Indices) -> None:
        """Scale every bound, where the sums are zero, and solve some again from where they are."""
        for bounds in self._stack.qp.lower, self._stack.qp.upper:
            bounds *= factor
        self._stack.sources[:], self._stack.growths[:] = np.arange(len(growths)), growths
        self.offsets[indices] = 0
        self.solve(indices[self.progress[indices] != stack.LEFT_OUT])

    def solve(self, indices: Indices) -> None:
        effort, room = self._effort, self._room()
        limits = effort.tol, effort.last_step()  # A batch that starts in time is seen through.
        while len(indices):
            effort.team.check()
            with effort.team.out_of_turn():
                done = stack.solve_some(self._stack, indices, room, self._errors, *limits)
            indices = indices[done:]

    def qp(self, index: int) -> QP:
        return stack.problem_at(self._stack, index)[0]

    def solution(self, index: int) -> Solution:
        """One solution, finished alone if need be. It holds until the batch is solved again."""
        qp, point, start = stack.problem_at(self._stack, index)
        reached = Checkpoint(self._level, point)
        steps, since_newton, values, progress = self._stack.counts[index].tolist()
        effort = replace(
            self._effort, steps=steps, steps_since_newton=since_newton, kernel_values=values
        )
        *fields, size = self._stack.states[index].tolist()
        if progress != stack.PROVEN:
            return precision.resume(self._grams, qp, start.copy(), effort, reached, size)
        state = Assessment(*fields)
        proof = effort.certificate(state, Outcome.CONVERGED, proven=True, precision=self.precision)
        return Solution(*point, self.offsets[index], state.ceiling, proof, reached)

    def certificates(self, count: int) -> Ledger:
        """Those of the first problems. They hold only for the ones that are proven."""
        figures = Assessment(*self._stack.states[:count, :-1].T).figures(self._effort.tol)
        steps, _, values, _ = self._stack.counts[:count].T
        return Ledger.of_columns(count, "optimal", *figures, steps, values, self.precision)

    def _point(self, index: int) -> Iterate:
        (first, first_row), (stop, stop_row) = self._stack.ends[index : index + 2].tolist()
        return Iterate(self.point.beta[first:stop], self.point.f[first_row:stop_row])

    def _room(self) -> Room:
        gram, largest, effort = self._grams[self._level], self._largest, self._effort
        space, n = Workspace.last_used(gram, largest, effort), len(largest.target)
        if space is None or space.shortcut is None:
            space = Workspace(gram, largest, effort, may_share=False)
        if self._stack.n_sets > 1:
            effort.cache.forget_user()
        assert space.shortcut is not None
        buffers = np.empty(space.store.values.shape[1]), np.empty(n), np.empty(n, np.intp)
        holds = np.array([self._largest_set])
        return Room(space.store, space.ws, space.shortcut, space.largest, holds, *buffers)
