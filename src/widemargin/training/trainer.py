"""Solving a fit's problems, which share its data, cache and threads."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.gram import Kernel
from widemargin.model import KernelModel
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Cache, Effort
from widemargin.solvers.precision import solve
from widemargin.solvers.qp import QP
from widemargin.training.progress import Progress

_WORTH_A_THREAD = 50e3  # ns for a problem's whole kernel matrix; smaller ones mostly hold the GIL


class Expansion(NamedTuple):
    """A solved problem: f(x) = Σ coefficients · K(rows, x) + offset."""

    rows: Indices
    coefficients: Floats
    offsets: Floats  # one for each group of the QP
    certificate: Certificate


class Fitted(NamedTuple):
    model: KernelModel
    support: Indices
    certificates: list[Certificate | None]  # one for each function; None if nothing was solved


@dataclass
class Trainer:
    X: Matrix
    kernel: Kernel
    tol: float
    max_steps: int | None  # for each problem
    cache_megabytes: float
    team: Team
    progress: Progress

    def solve_each(
        self, state: Callable[[int], tuple[QP, Floats]], sizes: Sequence[int]
    ) -> list[Expansion]:
        """For each i, solve the problem in `sizes[i]` variables that `state(i)` starts."""
        grams, cache = self.kernel.grams(self.X), Cache(self.cache_megabytes)
        total, at_once = sum(sizes), 1
        mean_work = grams[0].cost * sum(size**2 for size in sizes) / len(sizes)
        if len(sizes) > 1 and grams[0].threaded and mean_work > _WORTH_A_THREAD:
            at_once = cache.divide(grams, max(sizes), min(len(sizes), self.team.size))
        max_steps = sys.maxsize if self.max_steps is None else min(int(self.max_steps), sys.maxsize)
        results: dict[int, Expansion] = {}

        def solve_one(index: int) -> None:
            qp, start = state(index)
            report = self.progress.tracker(sizes[index] / total, self.tol)
            effort = Effort(self.team, cache, max_steps, report)
            beta, offsets, certificate = solve(grams, qp, start, float(self.tol), effort)
            results[index] = Expansion(*qp.by_row(beta), offsets, certificate)
            if report:
                report(0.0)

        largest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        self.team.run(solve_one, largest_first, at_once)
        return [results[index] for index in range(len(sizes))]
