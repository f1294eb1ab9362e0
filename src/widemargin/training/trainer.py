"""Solving a fit's problems, which share its data, cache, time and threads."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.formula_grams import DenseGram, SparseGram
from widemargin.kernels.formulas import is_linear
from widemargin.kernels.gram import Gram, Kernel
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
from widemargin.training.starts import Guess, Near

_WORTH_A_THREAD = 50e3  # ns for a problem's whole kernel matrix; smaller ones mostly hold the GIL
_LARGE_WORK = 8e6  # ns, likewise
_FEWEST_TO_SAMPLE, _SAMPLE_STEP = 4000, 8
_GROUP_ROWS = 5000


class Job(NamedTuple):
    place: int  # among the fit's functions
    guess: Guess | None
    effort: Effort


class Fitted(NamedTuple):
    model: KernelModel
    support: Indices
    certificates: list[Certificate | None]  # one for each function; None if nothing was solved
    size_of_values: float = math.inf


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
        for index, (task, near, effort) in enumerate(jobs):
            qp, sums = reduction.state(task)
            if constant := reduction.constant(task):
                found[index] = constant_solution(qp, constant, effort)
                continue
            if self._features:
                start, hint = starts.with_weights(qp, sums, near, self._features)
                solution = linear_kernel.solve(
                    self._features, self.grams, qp, sums, start, effort, hint
                )
            elif near is None and len(task.rows) ** 2 * self.grams[0].cost > _LARGE_WORK:
                solution = self._solve_large(reduction, task, qp, sums, effort)
            else:
                problem = batch.Problem(qp, sums, effort, *starts.start(qp, sums, near))
                if together:
                    waiting[index] = problem
                    continue
                solution = batch.solve_alone(self.grams, problem)
            found[index] = Solved(qp, solution, *reduction.read(solution))
        solutions = batch.solve(self.grams, list(waiting.values())) if waiting else []
        for (index, problem), solution in zip(waiting.items(), solutions, strict=True):
            found[index] = Solved(problem.qp, solution, *reduction.read(solution))
        return [found[index] for index in range(len(jobs))]

    def batch_of(self, solved: list[Solved], effort: Effort) -> batch.Batch | None:
        """A batch that holds these solutions, if one batch would take them all."""
        if self._features or not all(it.solution.checkpoint for it in solved):
            return None
        problems = [
            batch.Problem(it.qp, [0.0], effort.afresh(), it.solution.checkpoint) for it in solved
        ]
        level, *others = set(batch.levels_of(self.grams, problems))
        return None if others or level is None else batch.Batch(self.grams, level, problems)

    def _solve_large(
        self, reduction: Reduction, task: Task, qp: QP, sums: list[float], effort: Effort
    ) -> Solution:
        """Solve from nothing, by way of a smaller problem if one helps."""
        first = self._first_copies if task.weights.all() else None
        if first is not None and (merged := copies.merge(task, first)):
            solved = self.solve(reduction, merged[0], None, effort)
            return copies.spread(solved.solution, solved.qp, qp, merged[1])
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
        """Prepare for the pairs of classes that have these rows."""
        if self._is_plain and not self._features:
            self.cache.share_between_pairs(self.grams[0], members)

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

    def threads_for(self, sizes: Sequence[int], *, together: bool = False) -> int:
        """How many problems of these sizes to solve at once. The cache is divided to suit."""
        quickest = self.grams[0]
        mean_work = quickest.cost * sum(size**2 for size in sizes) / len(sizes)
        is_long = together and self.is_batched(max(sizes)) and sum(sizes) > _GROUP_ROWS
        if len(sizes) == 1 or not quickest.threaded or not (is_long or mean_work > _WORTH_A_THREAD):
            return 1
        return self.cache.divide(self.grams, max(sizes), min(len(sizes), self.team.size))

    def learn_each(
        self,
        learn: Callable[[list[Job]], list[Function]],
        sizes: Sequence[int],
        guesses: Sequence[Guess | None],
        *,
        together: bool = False,
    ) -> list[Function]:
        """Have `learn` find each function i, which has `sizes[i]` rows.

        It is given one job at a time, or if it can take them `together`, several small ones.
        Each gets its share of the time. Time that is left over goes to those that ran out.
        """
        at_once, total = self.threads_for(sizes, together=together), sum(sizes)
        waiting = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        reports = [self.progress.tracker(size / total, self.tol) for size in sizes]
        functions: dict[int, Function] = {}

        def job_for(index: int, deadline: float) -> Job:
            limits = self.tol, self.max_steps, deadline
            effort = Effort(self.team, self.cache, *limits, reports[index])
            if not (earlier := functions.get(index)):
                return Job(index, guesses[index], effort)
            spent = earlier.certificate
            effort.steps, effort.kernel_values = spent.n_steps, spent.n_kernel_values
            guess = Guess(earlier.rows, earlier.coefficients, self.weights([earlier]))
            return Job(index, guess, effort)

        def learn_group(item: tuple[list[int], float]) -> None:
            (group, share), now = item, time.perf_counter()
            deadline = now + (self.deadline - now) * min(1, at_once * share)
            jobs = [job_for(index, deadline) for index in group]
            with self.team.taking_turns(len(jobs) > 1):
                learnt = learn(jobs)
            for (index, _, effort), function in zip(jobs, learnt, strict=True):
                functions[index] = function
                if effort.report and function.certificate.status != "time limit":
                    effort.report(0.0)

        while waiting:
            groups = self._groups(waiting, sizes) if together else [[it] for it in waiting]
            rows = np.array([sum(sizes[index] for index in group) for group in groups])
            shares = rows / rows[::-1].cumsum()[::-1]  # of what is left at each one's turn
            self.team.run(learn_group, zip(groups, shares.tolist(), strict=True), at_once)
            if self.deadline == math.inf or time.perf_counter() > self.deadline:
                break
            waiting = [i for i in waiting if functions[i].certificate.status == "time limit"]
        return [functions[index] for index in range(len(sizes))]

    def _groups(self, indices: list[int], sizes: Sequence[int]) -> list[list[int]]:
        """Runs of small problems, each of a few milliseconds' work."""
        groups: list[list[int]] = []
        room, most_rows = 0.0, _GROUP_ROWS / max(1.0, self.grams[0].cost)
        for index in indices:
            size = sizes[index] if self.is_batched(sizes[index]) else math.inf
            if room < size:
                groups.append([])
                room = most_rows
            groups[-1].append(index)
            room -= size
        return groups

    def is_batched(self, n_rows: int) -> bool:
        return n_rows <= self._most_batched

    @functools.cached_property
    def _most_batched(self) -> int:
        return 0 if self._features else batch.most_variables(self.grams[0], self.cache)
