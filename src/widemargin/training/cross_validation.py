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
from widemargin.training.trainer import Function, Solved, Trainer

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

    def read(split: Split, solved: Solved, seconds: float) -> HeldOut:
        values = solved.values()[place[split.test]]
        if not n_classes:
            return HeldOut(values + centre, None, solved.certificate, seconds)
        return HeldOut(-values, voting.winners(values[None], 2), solved.certificate, seconds)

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
        found[index] = _paths(
            trainer,
            reductions,
            splits,
            pairs.task(index),
            lambda _, solved, seconds: (solved.function(), seconds),
            lambda share: done(share / len(found)),
        )

    trainer.team.run(learn, range(len(found)), trainer.threads_for(pairs.sizes))
    grid: Grid = [[] for _ in range(min(map(len, found)))]
    for place, split in enumerate(splits if grid else ()):
        models = [[path[step][place] for path in found] for step in range(len(grid))]
        functions = [function for model in models for function, _ in model]
        scores, winners = _vote(trainer, functions, split.test, n_classes)
        for step, model in enumerate(models):
            worst = max((function.certificate for function, _ in model), key=Certificate.rank)
            seconds = sum(seconds for _, seconds in model)
            grid[step].append(HeldOut(scores[step], winners[step], worst, seconds))
    return grid


def _summer(
    trainer: Trainer, functions: list[Function], test: Indices
) -> Callable[[Indices], Floats]:
    """From some of the test rows to each function's values there, without its intercept."""
    if (primal := trainer.weights(functions)) is not None:
        return lambda rows: sp.coo_array(primal @ trainer.X[rows].T).toarray()
    sources, positions = np.unique(
        np.concatenate([it.rows for it in functions]), return_inverse=True
    )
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
    sum_for = _summer(trainer, functions, test)
    intercepts = np.array([it.intercept for it in functions])[:, None]
    scores = np.empty((len(functions) // n_pairs, len(test), n_classes))
    winners = np.empty(scores.shape[:2], np.intp)
    ends = [*range(0, len(test), max(64, _BATCH_CELLS // len(functions))), len(test)]
    for part in itertools.starmap(slice, itertools.pairwise(ends)):
        values = sum_for(test[part]) + intercepts
        for step, each in enumerate(np.split(values, len(scores))):
            scores[step, part] = voting.class_scores(each, n_classes)
            winners[step, part] = voting.winners(each, n_classes)
    return scores, winners
