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
from widemargin.kernels.formulas import is_linear
from widemargin.kernels.gram import Gram, Kernel
from widemargin.model import KernelModel
from widemargin.runtime.threads import Team
from widemargin.solvers import nearby, precision
from widemargin.solvers.certificate import Assessment, Certificate
from widemargin.solvers.effort import Cache, Effort, Outcome
from widemargin.solvers.linear import linear_kernel
from widemargin.solvers.linear.design import Features
from widemargin.solvers.qp import QP, feasible
from widemargin.solvers.solution import Solution
from widemargin.training import starts
from widemargin.training.progress import Progress
from widemargin.training.reductions import Reduction, Task

_WORTH_A_THREAD = 50e3  # ns for a problem's whole kernel matrix; smaller ones mostly hold the GIL


class Function(NamedTuple):
    """f(x) = Σ coefficients · K(rows, x) + intercept."""

    rows: Indices
    coefficients: Floats
    intercept: float
    certificate: Certificate
    sigmoid: tuple[float, float] | None = None
    weights: Floats | None = None  # w, if the kernel is linear and it was found directly


class Solved(NamedTuple):
    qp: QP
    solution: Solution
    scale: float
    intercept: float
    certificate: Certificate

    def values(self) -> Floats:
        """The decision value of each of the task's rows."""
        return self.scale * self.solution.f + self.intercept

    def function(self) -> Function:
        rows, beta = self.qp.by_row(self.solution.beta)
        weights = None if self.solution.weights is None else self.scale * self.solution.weights
        certificate = self.certificate
        if certificate.n_support != len(
            rows
        ):  # A tube of no width may use both of a row's variables.
            certificate = replace(
                certificate, n_support=len(rows), n_bounded=min(certificate.n_bounded, len(rows))
            )
        return Function(rows, self.scale * beta, self.intercept, certificate, None, weights)


def _constant(qp: QP, value: float, effort: Effort) -> Solved:
    nothing = np.zeros(len(qp.target))
    state = Assessment.exact(0.0, 0.0, 0.0, nothing != 0, nothing != 0)
    certificate = effort.certificate(state, Outcome.CONVERGED, proven=True)
    solution = Solution(nothing, nothing[: len(qp.rows)], np.zeros(1), 0.0, certificate, None)
    return Solved(qp, solution, 1.0, value, certificate)


class Fitted(NamedTuple):
    model: KernelModel
    support: Indices
    certificates: list[Certificate | None]  # one for each function; None if nothing was solved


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

    def solve(
        self, reduction: Reduction, task: Task, near: Solved | starts.Guess | None, effort: Effort
    ) -> Solved:
        """Solve a task, starting from a like problem on the same rows, a guess, or nothing."""
        qp, sums = reduction.state(task)
        if constant := reduction.constant(task):
            return _constant(qp, constant, effort)
        if isinstance(near, Solved):
            growth, checkpoint = (
                starts.growth_from(qp, near.qp, near.solution),
                near.solution.checkpoint,
            )
            if checkpoint and not self._features:
                solution = nearby.solve(self.grams, qp, sums, growth, effort, checkpoint)
                return Solved(qp, solution, *reduction.read(solution))
            residual = qp.target - near.solution.f[qp.row_of]
            start = feasible(qp, sums, growth * near.solution.beta, residual)
            hint = near.solution.weights
        elif near is None:
            start, hint = starts.cold(qp, sums), None
        else:
            start, hint = starts.from_guess(qp, sums, near), None
            if (
                self._features
                and near.weights is not None
                and near.weights.shape[1] == self.X.shape[1]
            ):
                hint = sp.csr_array(near.weights)[:, self._features.original_columns].toarray()[0]
        if self._features:
            solution = linear_kernel.solve(
                self._features, self.grams, qp, sums, start, effort, hint
            )
        else:
            solution = precision.solve(self.grams, qp, start, effort)
        return Solved(qp, solution, *reduction.read(solution))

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

    def threads_for(self, sizes: Sequence[int]) -> int:
        """How many problems of these sizes to solve at once. The cache is divided to suit."""
        quickest = self.grams[0]
        mean_work = quickest.cost * sum(size**2 for size in sizes) / len(sizes)
        if len(sizes) == 1 or not quickest.threaded or mean_work < _WORTH_A_THREAD:
            return 1
        return self.cache.divide(self.grams, max(sizes), min(len(sizes), self.team.size))

    def learn_each(
        self,
        learn: Callable[[int, starts.Guess | None, Effort], Function],
        sizes: Sequence[int],
        guesses: Sequence[starts.Guess | None],
    ) -> list[Function]:
        """Call `learn(i, guesses[i], effort)` for each function i, which has `sizes[i]` rows.

        Each gets its share of the time. Time that is left over goes to those that ran out.
        """
        at_once, total, guesses = self.threads_for(sizes), sum(sizes), list(guesses)
        waiting = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        reports = [self.progress.tracker(size / total, self.tol) for size in sizes]
        functions: dict[int, Function] = {}

        def learn_one(job: tuple[int, float]) -> None:
            (index, share), now = job, time.perf_counter()
            deadline, report = now + (self.deadline - now) * min(1, at_once * share), reports[index]
            effort = Effort(self.team, self.cache, self.tol, self.max_steps, deadline, report)
            if earlier := functions.get(index):
                spent = earlier.certificate
                effort = replace(effort, steps=spent.n_steps, kernel_values=spent.n_kernel_values)
                guesses[index] = starts.Guess(
                    earlier.rows, earlier.coefficients, self.weights([earlier])
                )
            functions[index] = learn(index, guesses[index], effort)
            if report and functions[index].certificate.status != "time limit":
                report(0.0)

        while waiting:
            left, jobs = 0, []
            for index in reversed(waiting):
                left += sizes[index]
                jobs.append((index, sizes[index] / left))
            self.team.run(learn_one, reversed(jobs), at_once)
            if self.deadline == math.inf or time.perf_counter() > self.deadline:
                break
            waiting = [i for i in waiting if functions[i].certificate.status == "time limit"]
        return [functions[index] for index in range(len(sizes))]
