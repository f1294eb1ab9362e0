"""Probabilities: a sigmoid for each pair of classes, from its values on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.certificate import MOST_TIGHTENING
from widemargin.training.crowd import Crowd
from widemargin.training.functions import Functions
from widemargin.training.platt import fit_sigmoids
from widemargin.training.reductions import Reduction
from widemargin.training.schedule import Job
from widemargin.training.solved import Solved
from widemargin.training.tasks import Tasks
from widemargin.training.trainer import Trainer

N_FOLDS = 3
_FEWEST_TO_FOLD = 5  # rows in a class. Folds of fewer learn too little to stand for the model.
_ENOUGH_HELD_OUT = 400  # support vectors of each class, for the sigmoid's two parameters


class Calibration(NamedTuple):
    """What probabilities need."""

    weights: Floats  # without the classes' own, which are costs and not frequencies
    fold_of: Indices


def calibrated(
    trainer: Trainer,
    reduction: Reduction,
    pairs: Tasks,
    calibration: Calibration,
    job: Job,
    wholes: Sequence[Solved],
) -> Functions:
    """The pairs' functions with their sigmoids. Without `wholes`, those are solved too."""
    sizes, fold_of = np.diff(pairs.starts), calibration.fold_of[pairs.rows]
    n_first = pairs.n_first()
    rarer = np.minimum(n_first, sizes - n_first)
    n_folds = np.where(rarer >= _FEWEST_TO_FOLD, N_FOLDS, 0)
    for pair, whole in enumerate(wholes):
        evidence = max(1, min(rarer[pair], whole.certificate.n_support // 2))
        n_folds[pair] = min(n_folds[pair], math.ceil(N_FOLDS * _ENOUGH_HELD_OUT / evidence))

    # A row is held out of weighting 1 + its fold, if its pair has that one. Weighting 0 is whole.
    most = n_folds.repeat(sizes)
    held_in = np.where(fold_of < most, 1 + fold_of, 0)
    crowd = Crowd(trainer, _with_folds(pairs, held_in), job.effort, job.guesses)
    is_wanted = np.arange(1 + N_FOLDS) <= n_folds[:, None]
    for pair, whole in enumerate(wholes):
        crowd.record(pair, whole)
        is_wanted[pair, 0] = False
    sets, weightings = is_wanted.nonzero()
    crowd.solve(reduction, weightings * len(sizes) + sets)

    functions = crowd.functions()
    for index, fold in sorted(crowd.shortfalls.items()):
        own = functions.certificates[index % len(sizes)]
        if own and own.status == "optimal" and fold.status != "no margin":
            functions.certificates[index % len(sizes)] = replace(
                own, status=fold.status, in_folds=True
            )
    known = ((held_in > 0) | (most == 0)).nonzero()[0]
    functions.sigmoids = fit_sigmoids(
        crowd.values[held_in[known], known],
        pairs.y[known],
        calibration.weights[pairs.rows[known]],
        known.searchsorted(pairs.starts),
        np.minimum(crowd.errors.reshape(-1, len(sizes)).max(axis=0), MOST_TIGHTENING * trainer.tol),
    )
    return functions


def _with_folds(pairs: Tasks, held_in: Indices) -> Tasks:
    is_held = held_in == np.arange(1 + N_FOLDS)[:, None]
    is_held[0] = False
    weights = np.where(is_held, 0.0, pairs.weights)
    # With the same total weight, a fold's values are as large as the whole model's at any C.
    totals = pairs.totals(weights)
    weights *= (totals[0] / totals).repeat(np.diff(pairs.starts), axis=1)
    return pairs._replace(weights=weights)
