"""Classification: one function for each pair of classes."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.model import pair_index
from widemargin.training.calibration import N_FOLDS, Calibration, calibrated
from widemargin.training.crowd import Crowd
from widemargin.training.folds import deal
from widemargin.training.functions import Functions
from widemargin.training.reductions import Reduction
from widemargin.training.schedule import Job, learn_each
from widemargin.training.solved import Solved
from widemargin.training.starts import Guess
from widemargin.training.tasks import Tasks
from widemargin.training.trainer import Fitted, Trainer

_MANY_PAIRS = 6  # Fewer gain too little from being solved together to be worth compiling that.
_CERTAIN = 50.0  # a logit


class Pairs:
    """The rows that have a weight, grouped by class, and the task of each pair of classes."""

    def __init__(self, labels: Indices, n_classes: int, weights: Floats) -> None:
        self.labels, self.weights = labels, weights
        counted = weights.nonzero()[0]
        self.by_class = counted[np.argsort(labels[counted].astype(np.int16), kind="stable")]
        self.counts = np.bincount(labels[counted], minlength=n_classes)
        ends = itertools.pairwise([0, *self.counts.cumsum().tolist()])
        self.members = [self.by_class[start:stop] for start, stop in ends]
        self.classes = list(itertools.combinations(self.counts.nonzero()[0].tolist(), 2))
        counts = self.counts.tolist()
        self.sizes = [counts[i] + counts[j] for i, j in self.classes]

    def tasks(self, indices: Sequence[int]) -> Tasks:
        parts = [self.members[label] for index in indices for label in self.classes[index]]
        rows, sizes = np.concatenate(parts), list(map(len, parts))
        signs = np.array([1.0, -1.0] * len(indices)).repeat(sizes)
        starts = np.array([0, *itertools.accumulate(sizes)][::2])
        return Tasks(rows, signs, self.weights[rows][None], starts)

    def calibration(self, weights: Floats, rng: np.random.Generator) -> Calibration:
        """For probabilities, by which the rows count as much as these `weights` say."""
        return Calibration(weights, deal(self.by_class, self.labels, N_FOLDS, rng))


def train_classifier(
    trainer: Trainer,
    reduction: Reduction,
    pairs: Pairs,
    calibration: Calibration | None = None,
    guesses: Sequence[Guess] | None = None,
) -> Fitted:
    trainer = trainer.for_pairs(pairs.members)

    def learn(job: Job) -> Functions:
        tasks = pairs.tasks(job.places)
        wholes = [] if job.is_crowd else solve_each(job, tasks)
        if wholes and not calibration:
            return Functions.of([solved.function() for solved in wholes])
        if calibration:
            return calibrated(trainer, reduction, tasks, calibration, job, wholes)
        crowd = Crowd(trainer, tasks, job.effort, job.guesses)
        crowd.solve(reduction, np.arange(tasks.n_sets))
        return crowd.functions()

    def solve_each(job: Job, tasks: Tasks) -> list[Solved]:
        efforts = [job.effort.afresh() for _ in job.guesses] if tasks.n_sets > 1 else [job.effort]
        return [
            trainer.solve(reduction, tasks.at(index), guess, efforts[index])
            for index, guess in enumerate(job.guesses)
        ]

    n_classes, starts = len(pairs.counts), list[Guess | None]([None] * len(pairs.classes))
    if guesses and len(guesses) == math.comb(n_classes, 2):  # Or they are of other classes.
        starts = [guesses[pair_index(i, j, n_classes)] for i, j in pairs.classes]
    together = len(pairs.classes) >= _MANY_PAIRS
    parts = learn_each(trainer, learn, pairs.sizes, starts, together=together)
    size = reduction.size_of_values(np.array([1.0, -1.0]))
    return _assemble(trainer, pairs, parts)._replace(size_of_values=size)


def _assemble(trainer: Trainer, pairs: Pairs, parts: list[tuple[list[int], Functions]]) -> Fitted:
    """Put the pairs' functions in one model, in which they share their support vectors."""
    labels, n_classes = pairs.labels, len(pairs.counts)
    first, second = np.less.outer(*[np.arange(n_classes)] * 2).nonzero()
    has_rows = np.sign(pairs.counts)
    places = (has_rows[first] & has_rows[second]).nonzero()[0]
    functions = Functions.joined(len(first), [(places[own], part) for own, part in parts])
    if len(places) < len(first):  # A class without rows loses to every class that has some.
        functions.intercepts += has_rows[first] - has_rows[second]
        if functions.sigmoids is not None:
            functions.sigmoids[np.delete(np.arange(len(first)), places), 0] = -_CERTAIN

    is_support = np.zeros(len(labels), bool)
    is_support[functions.rows] = True
    support = pairs.by_class[is_support[pairs.by_class]]
    column = np.empty(len(labels), np.intp)
    column[support] = np.arange(len(support))
    own = labels[functions.rows]
    other = (first + second)[functions.owners] - own
    coefficients = np.zeros((n_classes - 1, len(support)))
    coefficients[other - (other > own), column[functions.rows]] = functions.coefficients
    n_support = np.bincount(labels[support], minlength=n_classes)
    model = trainer.model(support, n_support, coefficients, functions)
    return Fitted(model, support, functions.certificates)
