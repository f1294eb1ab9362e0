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
from widemargin.training.schedule import gather, threads_for
from widemargin.training.tasks import Tasks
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
        tasks = Pairs(y.astype(np.intp), 2, everything).tasks([0])
    else:
        centre = float(np.median(y))
        targets = np.subtract(y, centre, dtype=float)
        tasks = Tasks(np.arange(len(y)), targets, everything[None], np.array([0, len(y)]))
    place, size = np.argsort(tasks.rows), reductions[0].size_of_values(tasks.y)

    def read(folds: Crowd, seconds: float) -> Iterator[HeldOut]:
        shortfalls = folds.shortfalls
        for fold, split in enumerate(splits):
            values, rest = folds.values[fold, place[split.test]], (shortfalls.get(fold), seconds)
            if n_classes:
                yield HeldOut(-values, voting.winners(values[None], 2), *rest, size)
            else:
                yield HeldOut(values + centre, None, *rest, size)

    with trainer.team.taking_turns(trainer.is_batched(len(y))):
        path = _path(trainer, reductions, _under_each(splits, tasks), done)
        return [list(read(*step)) for step in path]


def _under_each(splits: Sequence[Split], tasks: Tasks) -> Tasks:
    return tasks._replace(weights=np.array([it.weights[tasks.rows] for it in splits], float))


def _path(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    tasks: Tasks,
    done: Callable[[float], None],
) -> Iterator[tuple[Crowd, float]]:
    """The folds at each reduction that there is time for, and the seconds that each fold took."""
    effort = Effort(trainer.team, trainer.cache, trainer.tol, trainer.max_steps, trainer.deadline)
    in_turn = np.arange(tasks.n_tasks).reshape(-1, tasks.n_sets).T.ravel()
    folds = Crowd(trainer, tasks, effort)
    for reduction in reductions:
        started = time.perf_counter()
        folds.solve(reduction, in_turn)
        if any(it.status == "time limit" for it in folds.shortfalls.values()):
            return
        yield folds, (time.perf_counter() - started) / len(tasks.weights)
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
    groups = gather(trainer, pairs.sizes, only_tiny=True)
    seconds, n_done = np.zeros((len(groups), len(reductions))), [0] * len(groups)
    shortfalls: list[tuple[int, int, Certificate]] = []

    def learn(group: int) -> None:
        members = groups[group]
        tasks, part = _under_each(splits, pairs.tasks(members)), len(members) / n_pairs
        path = _path(trainer, reductions, tasks, lambda share: done(share * part))
        with trainer.team.taking_turns(trainer.is_batched(pairs.sizes[members[0]])):
            for step, (folds, each) in enumerate(path):
                ballots.add(np.array(members), step, tasks, folds)
                shortfalls.extend(
                    (step, at // len(members), it) for at, it in folds.shortfalls.items()
                )
                seconds[group, step], n_done[group] = each, step + 1

    trainer.team.run(learn, range(len(groups)), threads_for(trainer, pairs.sizes, together=True))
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
