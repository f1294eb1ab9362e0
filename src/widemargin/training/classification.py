"""Classification: one function for each pair of classes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.model import pair_index
from widemargin.training import folds
from widemargin.training.platt import fit_sigmoid
from widemargin.training.reductions import Reduction, Task
from widemargin.training.schedule import Job, learn_each
from widemargin.training.solved import Function, Solved
from widemargin.training.starts import Guess
from widemargin.training.trainer import Fitted, Trainer

N_FOLDS = 3
_MANY_PAIRS = 6  # Fewer gain too little from being solved together to be worth compiling that.
_FEWEST_TO_FOLD = 5  # rows in a class. Folds of fewer learn too little to stand for the model.
_ENOUGH_HELD_OUT = 400  # support vectors of each class, for the sigmoid's two parameters
_CERTAIN = 50.0  # a logit


class Calibration(NamedTuple):
    """What probabilities need."""

    weights: Floats  # without the classes' own, which are costs and not frequencies
    rng: np.random.Generator


class Pairs:
    """The rows that have a weight, grouped by class, and the task of each pair of classes."""

    def __init__(self, labels: Indices, n_classes: int, weights: Floats) -> None:
        self.labels, self.weights = labels, weights
        counted = np.flatnonzero(weights)
        self.by_class = counted[np.argsort(labels[counted].astype(np.int16), kind="stable")]
        self.counts = np.bincount(labels[counted], minlength=n_classes)
        ends = itertools.pairwise([0, *self.counts.cumsum().tolist()])
        self.members = [self.by_class[start:stop] for start, stop in ends]
        self.classes = list(itertools.combinations(self.counts.nonzero()[0].tolist(), 2))
        self.places = [pair_index(i, j, n_classes) for i, j in self.classes]
        self.sizes = [len(self.members[i]) + len(self.members[j]) for i, j in self.classes]

    def task(self, index: int) -> Task:
        first, second = (self.members[label] for label in self.classes[index])
        rows, signs = np.concatenate([first, second]), np.ones(self.sizes[index])
        signs[len(first) :] = -1
        return Task(rows, signs, self.weights[rows])


def train_classifier(
    trainer: Trainer,
    reduction: Reduction,
    pairs: Pairs,
    calibration: Calibration | None = None,
    guesses: Sequence[Guess] | None = None,
) -> Fitted:
    trainer.expect_pairs(pairs.members)
    if calibration:
        fold_of = folds.deal(pairs.by_class, pairs.labels, N_FOLDS, calibration.rng)

    is_many = len(pairs.classes) >= _MANY_PAIRS

    def learn(jobs: list[Job]) -> list[Function]:
        tasks = [(pairs.task(job.place), job.guess, job.effort) for job in jobs]
        found = trainer.solve_all(reduction, tasks, together=is_many)
        if not calibration:
            return [solved.function() for solved in found]
        return [
            calibrate(job, task, solved, calibration)
            for job, (task, _, _), solved in zip(jobs, tasks, found, strict=True)
        ]

    def calibrate(job: Job, task: Task, solved: Solved, calibration: Calibration) -> Function:
        (index, _, effort), function = job, solved.function()
        values, certificate = solved.values(), function.certificate
        rarer = min(pairs.counts[label] for label in pairs.classes[index])
        if rarer >= _FEWEST_TO_FOLD:
            evidence = max(1, min(rarer, certificate.n_support // 2))
            n_folds = min(N_FOLDS, math.ceil(N_FOLDS * _ENOUGH_HELD_OUT / evidence))
            values, others = folds.held_out_values(
                trainer, reduction, task, fold_of[task.rows], n_folds, solved, effort
            )
            for other in others:
                if certificate.status == "optimal" and other.status != "no margin":
                    certificate = replace(certificate, status=other.status, in_folds=True)
        known = ~np.isnan(values)
        sigmoid = fit_sigmoid(values[known], task.y[known], calibration.weights[task.rows[known]])
        return function._replace(certificate=certificate, sigmoid=sigmoid)

    if len(guesses or ()) != math.comb(len(pairs.counts), 2):
        guesses = None  # They are of other classes.
    starts = [guesses[place] if guesses else None for place in pairs.places]
    # A pair's folds must come straight after it, while its rows are stored.
    together = is_many and not calibration
    functions = learn_each(trainer, learn, pairs.sizes, starts, together=together)
    size = reduction.size_of_values(np.array([1.0, -1.0]))
    return _assemble(trainer, pairs, functions)._replace(size_of_values=size)


def _assemble(trainer: Trainer, pairs: Pairs, solved: list[Function]) -> Fitted:
    """Put the pairs' functions in one model, in which they share their support vectors."""
    labels, n_classes = pairs.labels, len(pairs.counts)
    rows = np.concatenate([pair.rows for pair in solved])
    is_support = np.zeros(len(labels), bool)
    is_support[rows] = True
    support = pairs.by_class[is_support[pairs.by_class]]
    place = np.empty(len(labels), np.intp)
    place[support] = np.arange(len(support))

    own = labels[rows]
    other = np.repeat([i + j for i, j in pairs.classes], [len(pair.rows) for pair in solved]) - own
    coefficients = np.zeros((n_classes - 1, len(support)))
    coefficients[other - (other > own), place[rows]] = np.concatenate(
        [pair.coefficients for pair in solved]
    )

    # A class without rows loses to every class that has some.
    found, present = dict(zip(pairs.places, solved, strict=True)), (pairs.counts > 0).tolist()
    functions = [
        found.get(index) or _constant(float(i - j), like=solved[0])
        for index, (i, j) in enumerate(itertools.combinations(present, 2))
    ]
    n_support = np.bincount(labels[support], minlength=n_classes)
    return Fitted(
        trainer.model(support, n_support, coefficients, functions),
        support,
        [found[index].certificate if index in found else None for index in range(len(functions))],
    )


def _constant(value: float, like: Function) -> Function:
    sigmoid = like.sigmoid and (-_CERTAIN, 0.0)
    return Function(like.rows[:0], like.coefficients[:0], value, like.certificate, sigmoid)
