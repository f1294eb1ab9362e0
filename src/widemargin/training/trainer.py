"""Solving a fit's problems, which share its data, cache, time and threads."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.formula_grams import DenseGram, SparseGram
from widemargin.kernels.formulas import is_linear
from widemargin.kernels.gram import DEAR_VALUE, BlockGram, Gram, Kernel
from widemargin.kernels.table import Table
from widemargin.model import KernelModel
from widemargin.runtime.threads import Team
from widemargin.solvers import batch, precision
from widemargin.solvers.effort import Cache, Effort
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.linear import linear_kernel
from widemargin.solvers.linear.design import Features
from widemargin.solvers.qp import QP
from widemargin.solvers.solution import Solution
from widemargin.training import copies, starts
from widemargin.training.functions import Functions
from widemargin.training.progress import Progress
from widemargin.training.reductions import Reduction
from widemargin.training.solved import Solved, constant_solution
from widemargin.training.starts import Guess, Near
from widemargin.training.tasks import Task

_LARGE_WORK = 8e6  # ns for a problem's whole kernel matrix
_SMALL_CLASS = 200  # rows; most of them are needed by one pair or another
_TINY_CLASS = 24  # rows; a pair of them leaves a dense sweep mostly padding and packing
_FEWEST_TO_SAMPLE, _SAMPLE_STEP = 4000, 8


class Fitted(NamedTuple):
    model: KernelModel
    support: Indices
    certificates: Ledger  # one for each function; None if nothing was solved
    size_of_values: float = math.inf
    epsilon: float = 0.0  # half the width of the tube that ν-SVR found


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
    def features(self) -> Features | None:
        """X for the solvers that find w, if the kernel is linear."""
        return Features(self.X) if is_linear(self.kernel) else None

    def solve(
        self, reduction: Reduction, task: Task, near: Near, effort: Effort, *, may_try: bool = True
    ) -> Solved:
        """Solve a task, starting from a like problem on the same rows, a guess, or nothing.

        `may_try` is False if the kernel solver has had its turn at a linear kernel.
        """
        (qp, sums), grams = reduction.state(task), self.grams
        if constant := reduction.constant(task):
            return constant_solution(qp, constant, effort)
        if features := self.features:
            start, hint = starts.point(qp, sums, near), starts.weights(near, features)
            solution = linear_kernel.solve(
                features, grams, qp, sums, start, hint, effort, may_try=may_try
            )
        elif near is None and len(task.rows) ** 2 * grams[0].cost > _LARGE_WORK:
            solution = self._solve_large(reduction, task, qp, sums, effort)
        else:
            reached = near.solution.checkpoint if isinstance(near, Solved) else None
            solution = precision.solve(grams, qp, starts.point(qp, sums, near), effort, reached)
        return Solved.of(reduction, qp, solution)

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

    def for_pairs(self, members: list[Indices]) -> Self:
        """A trainer for the pairs of classes with these rows, which shares what values it can."""
        sizes, gram = [len(rows) for rows in members if len(rows)], self.grams[0]
        if len(sizes) <= 3:
            return self
        typical = sum(size**2 for size in sizes) / sum(sizes)  # rows in a row's class
        if isinstance(gram, DenseGram):
            is_wasteful = gram.cost > DEAR_VALUE and typical <= _TINY_CLASS and gram.resolves_all
        else:
            is_wasteful = isinstance(gram, SparseGram | BlockGram) and typical <= _SMALL_CLASS
        if is_wasteful and self.cache.reserve(8 * sum(sizes) ** 2):
            exact, *finer = (it for it in self.grams if it.dtype is np.float64)
            tabulated = replace(self)
            tabulated.grams = [Table(exact, np.concatenate(members), self.team), *finer]
            return tabulated
        if self._is_plain and gram.cost > DEAR_VALUE and not self.features:
            self.cache.share_between_pairs(gram, members)
        return self

    def model(
        self, support: Indices, n_support: Indices, coefficients: Floats, functions: Functions
    ) -> KernelModel:
        return KernelModel(
            self.kernel,
            self.kernel.keep(self.X, support),
            n_support,
            coefficients,
            functions.intercepts,
            None if functions.sigmoids is None else functions.sigmoids.T.copy(),
            self.weights(functions),
        )

    def weights(self, functions: Functions) -> Matrix | None:
        """Every function's w, unless all of them can be summed from their coefficients."""
        if not (functions.weights and self.features):
            return None
        count, columns = len(functions.intercepts), self.features.original_columns
        is_summed = np.isin(functions.owners, list(functions.weights), invert=True)
        owners, rows = functions.owners[is_summed], functions.rows[is_summed]
        terms = sp.csr_array(
            (functions.coefficients[is_summed], (owners, rows)), (count, self.X.shape[0])
        )
        if not sp.issparse(self.X):
            weights = terms @ self.X
            for index, w in functions.weights.items():
                weights[index, columns] = w[: len(columns)]
            return weights
        used = {index: w[: len(columns)].nonzero()[0] for index, w in functions.weights.items()}
        entries = (
            (functions.weights[index][own], np.full(len(own), index), columns[own])
            for index, own in used.items()
        )
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        direct = sp.csr_array((values, tuple(places)), (count, self.X.shape[1]))
        return type(self.X)(terms @ self.X + direct).sorted_indices()

    def guess(self, one: Functions) -> Guess:
        return Guess(one.rows, one.coefficients, self.weights(one))

    def is_batched(self, n_rows: int) -> bool:
        return n_rows <= self._most_batched

    @functools.cached_property
    def _most_batched(self) -> int:
        return batch.most_variables(self.grams[0], self.cache)
