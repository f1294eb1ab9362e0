"""Predictions on held-out rows, for several splits and several values of C at once."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from widemargin import voting
from widemargin.arrays import Floats, Indices
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Effort
from widemargin.training.ballots import Ballots
from widemargin.training.classification import Pairs
from widemargin.training.crowd import Crowd
from widemargin.training.reductions import Reduction
from widemargin.training.schedule import threads_for
from widemargin.training.tasks import Task, Tasks
from widemargin.training.trainer import Trainer


class Split(NamedTuple):
    weights: Floats  # for every row of the data: 0 unless it is trained on
    test: Indices


class HeldOut(NamedTuple):
    """What one reduction, trained on one split, says of that split's test rows."""

    values: Floats | None  # scikit-learn's `decision_function`, or for a regression its `predict`
    winners: Indices | None  # the class with the most votes
    shortfall: Certificate | None  # of its worst function, unless all are optimal
    seconds: float
    size_of_values: float

    @property
    def is_noise(self) -> bool:
        it = self.shortfall
        return it is not None and it.status == "stalled" and not it.bound < self.size_of_values


Grid = list[list[HeldOut]]  # by reduction, then by split; it ends early if time runs out


def hold_out(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    splits: Sequence[Split],
    y: Floats | Indices,
    n_classes: int = 0,
    done: Callable[[float], None] = lambda share: None,
    *,
    wants_values: bool = False,
) -> Grid:
    """Train every reduction on every split. Like ones should be neighbours, with C rising.

    `y` holds the targets, or with `n_classes` each row's class. `done` is told of each share of
    the work that is finished. More than two classes get `values` only on request.
    """
    if n_classes > 2:
        pairs = Pairs(y.astype(np.intp), n_classes, np.ones(len(y)))
        return _many_classes(trainer, reductions, splits, pairs, done, wants_values)
    # With one function, the test rows' values fall out of the gradient.
    centre, everything = 0.0, np.ones(len(y))
    if n_classes:
        task = Pairs(y.astype(np.intp), 2, everything).tasks([0]).at(0)
    else:
        centre = float(np.median(y))
        task = Task(np.arange(len(y)), np.subtract(y, centre, dtype=float), everything)
    place, size = np.argsort(task.rows), reductions[0].size_of_values(task.y)

    def read(folds: Crowd, seconds: float) -> Iterator[HeldOut]:
        shortfalls = folds.shortfalls
        for fold, split in enumerate(splits):
            values, rest = folds.values[fold, place[split.test]], (shortfalls.get(fold), seconds)
            if n_classes:
                yield HeldOut(-values, voting.winners(values[None], 2), *rest, size)
            else:
                yield HeldOut(values + centre, None, *rest, size)

    with trainer.team.taking_turns(trainer.is_batched(len(y))):
        return [list(read(*step)) for step in _path(trainer, reductions, splits, task, done)]


def _path(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    splits: Sequence[Split],
    task: Task,
    done: Callable[[float], None],
) -> Iterator[tuple[Crowd, float]]:
    """The folds at each reduction that there is time for, and the seconds that each fold took."""
    effort = Effort(trainer.team, trainer.cache, trainer.tol, trainer.max_steps, trainer.deadline)
    weights = np.array([split.weights[task.rows] for split in splits], float)
    folds, everyone = (
        Crowd(trainer, Tasks.of_one_set(task, weights), effort),
        np.arange(len(splits)),
    )
    for reduction in reductions:
        started = time.perf_counter()
        folds.solve(reduction, everyone)
        if any(it.status == "time limit" for it in folds.shortfalls.values()):
            return
        yield folds, (time.perf_counter() - started) / len(splits)
        done(1 / len(reductions))


def _many_classes(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    splits: Sequence[Split],
    pairs: Pairs,
    done: Callable[[float], None],
    wants_values: bool,
) -> Grid:
    assert pairs.counts.all(), "every class must have rows"
    n_pairs, size = len(pairs.classes), reductions[0].size_of_values(pairs.tasks([0]).y)
    ballots = Ballots(trainer, pairs, len(reductions), len(splits))
    seconds, n_done = np.zeros((n_pairs, len(reductions))), [0] * n_pairs
    shortfalls: list[tuple[int, int, Certificate]] = []

    def learn(pair: int) -> None:
        task = pairs.tasks([pair]).at(0)
        path = _path(trainer, reductions, splits, task, lambda share: done(share / n_pairs))
        with trainer.team.taking_turns(trainer.is_batched(len(task.rows))):
            for step, (folds, each) in enumerate(path):
                ballots.add(pair, step, task, folds)
                shortfalls.extend((step, *it) for it in folds.shortfalls.items())
                seconds[pair, step], n_done[pair] = each, step + 1

    trainer.team.run(learn, range(n_pairs), threads_for(trainer, pairs.sizes, together=True))
    shortfalls.sort(key=lambda it: it[2].rank())
    worst = {(step, fold): certificate for step, fold, certificate in shortfalls}
    by_split: list[list[HeldOut]] = [[] for _ in splits]

    def judge(fold: int) -> None:
        results = ballots.count(fold, min(n_done), splits[fold].test, wants_values=wants_values)
        by_split[fold] = [
            HeldOut(*result, worst.get((step, fold)), seconds[:, step].sum(), size)
            for step, result in enumerate(results)
        ]

    most = None if trainer.grams[0].threaded else 1
    trainer.team.run(judge, range(len(splits) if min(n_done) else 0), most)
    return [list(row) for row in zip(*by_split, strict=True)]
