"""Sharing a fit's threads and time between its problems."""

import bisect
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from widemargin.solvers.effort import Effort
from widemargin.training.functions import Functions
from widemargin.training.starts import Guess
from widemargin.training.trainer import Trainer

_WORTH_A_THREAD = 50e3  # ns for a problem's whole kernel matrix; smaller ones mostly hold the GIL
_GROUP_ROWS = 5000
_TINY_MATRIX = 200e3  # ns for a whole kernel matrix: about the Python that its problem takes


class Job(NamedTuple):
    """One of a fit's functions, or several small ones."""

    places: list[int]
    guesses: list[Guess | None]
    effort: Effort
    is_crowd: bool  # whether to solve them together


def threads_for(trainer: Trainer, sizes: Sequence[int], *, together: bool = False) -> int:
    """How many problems of these sizes to solve at once. The cache is divided to suit."""
    quickest = trainer.grams[0]
    mean_work = quickest.cost * math.hypot(*sizes) ** 2 / len(sizes)
    is_long = together and trainer.is_batched(max(sizes)) and sum(sizes) > _GROUP_ROWS
    if len(sizes) == 1 or not quickest.threaded or not (is_long or mean_work > _WORTH_A_THREAD):
        return 1
    return trainer.cache.divide(trainer.grams, max(sizes), min(len(sizes), trainer.team.size))


def learn_each(
    trainer: Trainer,
    learn: Callable[[Job], Functions],
    sizes: Sequence[int],
    guesses: Sequence[Guess | None],
    *,
    together: bool = False,
) -> list[tuple[list[int], Functions]]:
    """Have `learn` find each function i, which has `sizes[i]` rows; small ones may go `together`.

    Each job gets its share of the time. Time that is left over goes to those that ran out.
    The result is in parts, each with the places of its functions.
    """
    at_once, total = threads_for(trainer, sizes, together=together), sum(sizes)
    found: dict[int, tuple[list[int], Functions]] = {}  # by the first place
    reports: dict[int, Callable[[float], None] | None] = {}

    def learn_group(item: tuple[list[int], int, int]) -> None:
        (group, rows, rows_left), now = item, time.perf_counter()
        deadline = now + (trainer.deadline - now) * min(1, at_once * rows / rows_left)
        if not (earlier := found.get(group[0])):
            reports[group[0]] = trainer.progress.tracker(rows / total, trainer.tol)
        limits = trainer.tol, trainer.max_steps, deadline
        effort = Effort(trainer.team, trainer.cache, *limits, reports.get(group[0]))
        if earlier:
            (spent,) = (function.certificate for function in earlier[1])
            effort.steps, effort.kernel_values = spent.n_steps, spent.n_kernel_values
            learnt = learn(Job(group, [trainer.guess(earlier[1])], effort, is_crowd=False))
        else:
            is_crowd = together and trainer.is_batched(sizes[group[0]])
            with trainer.team.taking_turns() if is_crowd else contextlib.nullcontext():
                learnt = learn(Job(group, [guesses[it] for it in group], effort, is_crowd))
        found[group[0]] = group, learnt
        if effort.report and not learnt.ran_out_of_time():
            effort.report(0.0)

    groups = gather(trainer, sizes, only_tiny=not together) if len(sizes) > 1 else [[0]]
    while groups:
        rows = [sum(map(sizes.__getitem__, group)) for group in groups]
        left = list(itertools.accumulate(reversed(rows)))[::-1]
        trainer.team.run(learn_group, zip(groups, rows, left, strict=True), at_once)
        if trainer.deadline == math.inf or time.perf_counter() > trainer.deadline:
            break
        for group, learnt in [part for part in found.values() if part[1].ran_out_of_time()]:
            found |= {at: ([at], it) for at, it in zip(group, learnt.one_by_one(), strict=True)}
        late = [group for group, learnt in found.values() if learnt.ran_out_of_time()]
        groups = sorted(late, key=lambda group: -sizes[group[0]])
    return [found[first] for first in sorted(found)]


def gather(trainer: Trainer, sizes: Sequence[int], *, only_tiny: bool) -> list[list[int]]:
    """The large problems one by one, then groups of small ones, each a few milliseconds' work.

    A group keeps no kernel rows between two turns at a problem. `only_tiny` ones can spare them.
    """
    most = math.sqrt(_TINY_MATRIX / trainer.grams[0].cost) if only_tiny else math.inf
    indices = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    n_large = bisect.bisect(
        indices, False, key=lambda it: sizes[it] <= most and trainer.is_batched(sizes[it])
    )
    groups, room = [[index] for index in indices[:n_large]], 0.0
    most_rows = min(max(sum(sizes) / 16, _GROUP_ROWS), 4 * _GROUP_ROWS)
    for index in indices[n_large:]:
        if room < sizes[index]:
            groups.append([])
            room = most_rows / max(1.0, trainer.grams[0].cost)
        groups[-1].append(index)
        room -= sizes[index]
    return groups
