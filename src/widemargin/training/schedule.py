"""Sharing a fit's threads and time between its problems."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from widemargin.solvers.effort import Effort
from widemargin.training.solved import Function
from widemargin.training.starts import Guess
from widemargin.training.trainer import Trainer

_WORTH_A_THREAD = 50e3  # ns for a problem's whole kernel matrix; smaller ones mostly hold the GIL
_GROUP_ROWS = 5000


class Job(NamedTuple):
    place: int  # among the fit's functions
    guess: Guess | None
    effort: Effort


def threads_for(trainer: Trainer, sizes: Sequence[int], *, together: bool = False) -> int:
    """How many problems of these sizes to solve at once. The cache is divided to suit."""
    quickest = trainer.grams[0]
    mean_work = quickest.cost * sum(size**2 for size in sizes) / len(sizes)
    is_long = together and trainer.is_batched(max(sizes)) and sum(sizes) > _GROUP_ROWS
    if len(sizes) == 1 or not quickest.threaded or not (is_long or mean_work > _WORTH_A_THREAD):
        return 1
    return trainer.cache.divide(trainer.grams, max(sizes), min(len(sizes), trainer.team.size))


def learn_each(
    trainer: Trainer,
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
    at_once, total = threads_for(trainer, sizes, together=together), sum(sizes)
    waiting = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    reports = [trainer.progress.tracker(size / total, trainer.tol) for size in sizes]
    functions: dict[int, Function] = {}

    def job_for(index: int, deadline: float) -> Job:
        limits = trainer.tol, trainer.max_steps, deadline
        effort = Effort(trainer.team, trainer.cache, *limits, reports[index])
        if not (earlier := functions.get(index)):
            return Job(index, guesses[index], effort)
        spent = earlier.certificate
        effort.steps, effort.kernel_values = spent.n_steps, spent.n_kernel_values
        guess = Guess(earlier.rows, earlier.coefficients, trainer.weights([earlier]))
        return Job(index, guess, effort)

    def learn_group(item: tuple[list[int], float]) -> None:
        (group, share), now = item, time.perf_counter()
        deadline = now + (trainer.deadline - now) * min(1, at_once * share)
        jobs = [job_for(index, deadline) for index in group]
        with trainer.team.taking_turns(trainer.is_batched(sizes[group[0]])):
            learnt = learn(jobs)
        for (index, _, effort), function in zip(jobs, learnt, strict=True):
            functions[index] = function
            if effort.report and function.certificate.status != "time limit":
                effort.report(0.0)

    while waiting:
        groups = _groups(trainer, waiting, sizes) if together else [[it] for it in waiting]
        rows = np.array([sum(sizes[index] for index in group) for group in groups])
        shares = rows / rows[::-1].cumsum()[::-1]  # of what is left at each one's turn
        trainer.team.run(learn_group, zip(groups, shares.tolist(), strict=True), at_once)
        if trainer.deadline == math.inf or time.perf_counter() > trainer.deadline:
            break
        waiting = [i for i in waiting if functions[i].certificate.status == "time limit"]
    return [functions[index] for index in range(len(sizes))]


def _groups(trainer: Trainer, indices: list[int], sizes: Sequence[int]) -> list[list[int]]:
    """Runs of small problems, each of a few milliseconds' work."""
    groups: list[list[int]] = []
    room, most_rows = 0.0, _GROUP_ROWS / max(1.0, trainer.grams[0].cost)
    for index in indices:
        size = sizes[index] if trainer.is_batched(sizes[index]) else math.inf
        if room < size:
            groups.append([])
            room = most_rows
        groups[-1].append(index)
        room -= size
    return groups
