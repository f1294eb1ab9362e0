"""Solving a fit's problems, which share its data, cache, time and threads."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.formula_grams import DenseGram, SparseGram
from widemargin.kernels.formulas import is_linear
from widemargin.kernels.gram import DEAR_VALUE, Gram, Kernel
from widemargin.kernels.table import Table
from widemargin.model import KernelModel
from widemargin.runtime.threads import Team
from widemargin.solvers import batch, precision
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Cache, Effort
from widemargin.solvers.linear import linear_kernel
from widemargin.solvers.linear.design import Features
from widemargin.solvers.qp import QP
from widemargin.solvers.solution import Solution
from widemargin.training import copies, starts
from widemargin.training.progress import Progress
from widemargin.training.reductions import Reduction, Task
from widemargin.training.solved import Function, Solved, constant_solution
from widemargin.training.starts import Near

_LARGE_WORK = 8e6  # ns for a problem's whole kernel matrix
_SMALL_CLASS = 200  # rows; most of them are needed by one pair or another
_FEWEST_TO_SAMPLE, _SAMPLE_STEP = 4000, 8


class Fitted(NamedTuple):
    model: KernelModel
    support: Indices
    certificates: list[Certificate | None]  # one for each function; None if nothing was solved
    size_of_values: float = math.inf
    epsilon: float = 0.0  # as in `Function`


@dataclass
class Trainer:
    X: Matrix
    kernel: Kernel
    tol: float
    max_steps: int  # for each problem
    deadline: float
    cache: Cache
    team: Team
    progress: Progress

    @functools.cached_property
    def grams(self) -> list[Gram]:
        return self.kernel.grams(self.X)

    @functools.cached_property
    def _features(self) -> Features | None:
        return Features(self.X) if is_linear(self.kernel) else None

    @property
    def finds_weights(self) -> bool:
        """Whether the kernel is linear, and solved for w."""
        return self._features is not None

    def solve(self, reduction: Reduction, task: Task, near: Near, effort: Effort) -> Solved:
        """Solve a task, starting from a like problem on the same rows, a guess, or nothing."""
        return self.solve_all(reduction, [(task, near, effort)], together=False)[0]

    def solve_all(
        self,
        reduction: Reduction,
        jobs: Sequence[tuple[Task, Near, Effort]],
        *,
        together: bool = True,
    ) -> list[Solved]:
        """`solve` for each job. Small ones are much quicker `together`."""
        found: dict[int, Solved] = {}
        waiting: dict[int, batch.Problem] = {}
        features, hints = self._features, []
        for index, (task, near, effort) in enumerate(jobs):
            qp, sums = reduction.state(task)
            if constant := reduction.constant(task):
                found[index] = constant_solution(qp, constant, effort)
            elif features:
                start, hint = starts.with_weights(qp, sums, near, features)
                waiting[index] = batch.Problem(qp, sums, effort, start)
                hints.append(hint)
            elif near is None and len(task.rows) ** 2 * self.grams[0].cost > _LARGE_WORK:
                solution = self._solve_large(reduction, task, qp, sums, effort)
                found[index] = Solved(qp, solution, *reduction.read(solution))
            else:
                waiting[index] = batch.Problem(qp, sums, effort, *starts.start(qp, sums, near))
        problems = list(waiting.values())
        if features and problems:
            solutions = linear_kernel.solve_all(
                features, self.grams, problems, hints, together=together
            )
        else:
            solutions = batch.solve(self.grams, problems, together=together)
        for index, problem, solution in zip(waiting, problems, solutions, strict=True):
            found[index] = Solved(problem.qp, solution, *reduction.read(solution))
        return [found[index] for index in range(len(jobs))]

    def _solve_large(
        self, reduction: Reduction, task: Task, qp: QP, sums: list[float], effort: Effort
    ) -> Solution:
        """Solve from nothing, by way of a smaller problem if one helps."""
        first = self._first_copies if task.weights.all() else None
        if first is not None and (merged := copies.merge(task, first)):
            distinct, place = merged
            smaller = reduction.state(distinct)
            solution = self._solve_distinct(reduction, distinct, *smaller, effort)
            return copies.spread(solution, smaller[0], qp, place)
        return self._solve_distinct(reduction, task, qp, sums, effort)

    def _solve_distinct(
        self, reduction: Reduction, task: Task, qp: QP, sums: list[float], effort: Effort
    ) -> Solution:
        if starts.are_isolated(self.grams, task.rows, effort):
            return precision.confirm(self.grams, qp, starts.isolated(qp, sums), effort)
        f = None
        if any(sums) and len(task.rows) > _FEWEST_TO_SAMPLE:
            # A ν type starts with all its weight placed, and a sample's model shows roughly where.
            sample = Task._make(each[::_SAMPLE_STEP].copy() for each in task)
            rough = replace(effort, tol=max(effort.tol, 0.1), report=None)
            solved = self.solve(reduction, sample, None, rough)
            effort.kernel_values = rough.kernel_values
            with np.errstate(all="ignore"):
                f = effort.product(self.grams[0], qp.rows, *solved.qp.by_row(solved.solution.beta))
        return precision.solve(self.grams, qp, starts.cold(qp, sums, f), effort)

    @functools.cached_property
    def _first_copies(self) -> Indices | None:
        return copies.first_copies(self.X) if self._is_plain else None

    @property
    def _is_plain(self) -> bool:
        """Whether the rows are features in this machine's memory, for its own processor."""
        return isinstance(self.grams[0], DenseGram | SparseGram)

    def expect_pairs(self, members: list[Indices]) -> None:
        """Prepare for the pairs of classes that have these rows, to share the values they can."""
        sizes, gram = [len(rows) for rows in members if len(rows)], self.grams[0]
        if len(sizes) <= 3 or not self._is_plain:
            return
        are_small = np.average(sizes, weights=sizes) <= _SMALL_CLASS
        is_scattered = are_small and isinstance(gram, SparseGram)
        if is_scattered and self.cache.reserve(8 * sum(sizes) ** 2):
            self.grams[:2] = [Table(self.grams[1], np.concatenate(members), self.team)]
        elif gram.cost > DEAR_VALUE and not self._features:
            self.cache.share_between_pairs(gram, members)

    def model(
        self, support: Indices, n_support: Indices, coefficients: Floats, functions: list[Function]
    ) -> KernelModel:
        sigmoids = [function.sigmoid for function in functions if function.sigmoid]
        return KernelModel(
            self.kernel,
            self.kernel.keep(self.X, support),
            n_support,
            coefficients,
            np.array([function.intercept for function in functions]),
            np.array(sigmoids).T.copy() if sigmoids else None,
            self.weights(functions),
        )

    def weights(self, functions: list[Function]) -> Matrix | None:
        """Every function's w, unless all of them can be summed from their coefficients."""
        if not self._features or all(function.weights is None for function in functions):
            return None
        rows, columns = [], self._features.original_columns
        for function in functions:
            if function.weights is None:
                rows.append(
                    sp.csr_array(sp.csr_array(function.coefficients[None]) @ self.X[function.rows])
                )
            else:
                used = function.weights[: len(columns)].nonzero()[0]
                entries = function.weights[used], columns[used], [0, len(used)]
                rows.append(sp.csr_array(entries, shape=(1, self.X.shape[1])))
        weights = sp.vstack(rows, "csr").sorted_indices()
        return type(self.X)(weights) if sp.issparse(self.X) else weights.toarray()

    def is_batched(self, n_rows: int) -> bool:
        return n_rows <= self._most_batched

    @functools.cached_property
    def _most_batched(self) -> int:
        return batch.most_variables(self.grams[0], self.cache)
