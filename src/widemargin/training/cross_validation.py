"""Predictions on held-out rows, for several splits and several values of C at once."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from widemargin import voting
from widemargin.arrays import Floats, Indices
from widemargin.kernels.gram import Terms, most_exact
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Effort
from widemargin.training import folds
from widemargin.training.classification import Pairs
from widemargin.training.reductions import Reduction, Task
from widemargin.training.schedule import threads_for
from widemargin.training.solved import Function, Solved
from widemargin.training.trainer import Trainer

_BATCH_CELLS = 1 << 22

Result = TypeVar("Result")


class Split(NamedTuple):
    weights: Floats  # for every row of the data: 0 unless it is trained on
    test: Indices


class HeldOut(NamedTuple):
    """What one reduction, trained on one split, says of that split's test rows."""

    values: Floats  # as scikit-learn's `decision_function`, or for a regression its `predict`
    winners: Indices | None  # the class with the most votes
    certificate: Certificate  # the worst of its functions'
    seconds: float
    size_of_values: float

    @property
    def is_noise(self) -> bool:
        return (
            self.certificate.status == "stalled"
            and not self.certificate.bound < self.size_of_values
        )


Grid = list[list[HeldOut]]  # by reduction, then by split; it ends early if time runs out


def hold_out(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    splits: Sequence[Split],
    y: Floats | Indices,
    n_classes: int = 0,
    done: Callable[[float], None] = lambda share: None,
) -> Grid:
    """Train every reduction on every split. Like ones should be neighbours, with C rising.

    `y` holds the targets, or with `n_classes` each row's class. `done` is told of each share of
    the work that is finished.
    """
    if n_classes > 2:
        return _many_classes(trainer, reductions, splits, y.astype(np.intp), n_classes, done)
    # With one function, the test rows' values fall out of the gradient.
    centre, everything = 0.0, np.ones(len(y))
    if n_classes:
        task = Pairs(y.astype(np.intp), 2, everything).task(0)
    else:
        centre = float(np.median(y))
        task = Task(np.arange(len(y)), np.subtract(y, centre, dtype=float), everything)
    place = np.argsort(task.rows)

    size = reductions[0].size_of_values(task.y)

    def read(split: Split, solved: Solved, seconds: float) -> HeldOut:
        values, proof = solved.values()[place[split.test]], solved.certificate
        if not n_classes:
            return HeldOut(values + centre, None, proof, seconds, size)
        return HeldOut(-values, voting.winners(values[None], 2), proof, seconds, size)

    return _paths(trainer, reductions, splits, task, read, done)


def _paths(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    splits: Sequence[Split],
    task: Task,
    read: Callable[[Split, Solved, float], Result],
    done: Callable[[float], None],
) -> list[list[Result]]:
    effort = Effort(trainer.team, trainer.cache, trainer.tol, trainer.max_steps, trainer.deadline)
    weightings = [split.weights[task.rows] for split in splits]
    results = []
    with trainer.team.taking_turns(trainer.is_batched(len(task.rows))):
        for row in folds.solve_paths(trainer, reductions, task, weightings, effort):
            if any(solved.certificate.status == "time limit" for solved, _ in row):
                break
            results.append([read(split, *each) for split, each in zip(splits, row, strict=True)])
            done(1 / len(reductions))
    return results


def _many_classes(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    splits: Sequence[Split],
    labels: Indices,
    n_classes: int,
    done: Callable[[float], None],
) -> Grid:
    pairs = Pairs(labels, n_classes, np.ones(len(labels)))
    assert len(pairs.classes) == n_classes * (n_classes - 1) // 2, "every class must have rows"
    found: list[list[list[tuple[Function, float]]]] = [[] for _ in pairs.classes]

    def learn(index: int) -> None:
        latest: dict[int, tuple[Solved, Function]] = {}

        def read(split: Split, solved: Solved, seconds: float) -> tuple[Function, float]:
            if id(split) not in latest or latest[id(split)][0] is not solved:
                latest[id(split)] = solved, solved.function()
            return latest[id(split)][1], seconds

        task = pairs.task(index)
        found[index] = _paths(
            trainer, reductions, splits, task, read, lambda it: done(it / len(found))
        )

    trainer.team.run(learn, range(len(found)), threads_for(trainer, pairs.sizes, together=True))
    n_steps, size = min(map(len, found)), reductions[0].size_of_values(pairs.task(0).y)
    by_split: list[list[HeldOut]] = [[] for _ in splits]

    def judge(place: int) -> None:
        models = [[path[step][place] for path in found] for step in range(n_steps)]
        functions = [function for model in models for function, _ in model]
        scores, winners = _vote(trainer, functions, splits[place].test, n_classes)
        for step, model in enumerate(models):
            worst = max((function.certificate for function, _ in model), key=Certificate.rank)
            seconds = sum(seconds for _, seconds in model)
            by_split[place].append(HeldOut(scores[step], winners[step], worst, seconds, size))

    trainer.team.run(
        judge, range(len(splits) if n_steps else 0), None if trainer.grams[0].threaded else 1
    )
    return [list(row) for row in zip(*by_split, strict=True)]


def _summer(
    trainer: Trainer, functions: list[Function], test: Indices
) -> Callable[[Indices], Floats]:
    """From some of the test rows to each function's values there, without its intercept."""
    if (primal := trainer.weights(functions)) is not None:
        return lambda rows: sp.coo_array(primal @ trainer.X[rows].T).toarray()
    rows = np.concatenate([it.rows for it in functions])
    is_used = np.bincount(rows) > 0
    sources, positions = is_used.nonzero()[0], (is_used.cumsum() - 1)[rows]
    outputs = np.repeat(np.arange(len(functions)), [len(it.rows) for it in functions])
    weights = np.concatenate([it.coefficients for it in functions])
    terms = Terms.of_entries((len(sources), len(functions)), positions, outputs, weights)
    gram = trainer.grams[0]
    rounding = gram.worst_rounding(sources, terms).max() * gram.target_factors[test].max()
    if not (gram.resolves(sources) and rounding < trainer.tol):
        gram = most_exact(trainer.grams)
    return lambda rows: gram.sums(rows, sources, terms, trainer.team)


def _vote(
    trainer: Trainer, functions: list[Function], test: Indices, n_classes: int
) -> tuple[Floats, Indices]:
    """The scores and winners of several models, which share each kernel value."""
    n_pairs = n_classes * (n_classes - 1) // 2
    distinct = {id(it): it for it in functions}  # Many values of C change nothing.
    place_of = {key: place for place, key in enumerate(distinct)}
    places = [place_of[id(it)] for it in functions]
    sum_for = _summer(trainer, list(distinct.values()), test)
    intercepts = np.array([it.intercept for it in functions])[:, None]
    scores = np.empty((len(functions) // n_pairs, len(test), n_classes))
    winners = np.empty(scores.shape[:2], np.intp)
    ends = [*range(0, len(test), max(64, _BATCH_CELLS // len(functions))), len(test)]
    for part in itertools.starmap(slice, itertools.pairwise(ends)):
        values = sum_for(test[part])[places] + intercepts
        for step, each in enumerate(np.split(values, len(scores))):
            scores[step, part] = voting.class_scores(each, n_classes)
            winners[step, part] = voting.winners(each, n_classes)
    return scores, winners
