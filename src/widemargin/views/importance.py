"""Which of the user's columns a model depends on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices
from widemargin.kernels.given import take_rows
from widemargin.views.columns import Columns, dense
from widemargin.views.subject import Subject

MOST_COLUMNS = 1000
N_SHUFFLES = 3


def shuffled_drops(subject: Subject, score: Callable[[Any, Any], float]) -> tuple[Floats, Indices]:
    """How far the score falls, for each column and each shuffle of it; and the rows used.

    It shuffles X and not the SVM's features, so all the categories of a column count as one.
    """
    count, rng = subject.columns.count, np.random.default_rng(0)
    rows = subject.sample(int(np.clip(5 * subject.affordable(1, 10**6) / count, 200, 2000)))
    copies = take_rows(subject.X, np.tile(rows, N_SHUFFLES))
    sample = Columns(dense(copies) if sp.issparse(copies) else copies)
    intact = subject.predict(subject.take(rows))
    truth = intact if subject.y is None else subject.y[rows]
    drops = np.full((count, N_SHUFFLES), score(truth, intact))
    for index in range(count):
        order = np.concatenate([rng.permutation(len(rows)) for _ in range(N_SHUFFLES)])
        table = sample.replaced(index, sample.values(index)[order])
        predicted = subject.predict(subject.prepare(table))
        drops[index] -= [score(truth, one) for one in np.split(predicted, N_SHUFFLES)]
    return drops, rows
