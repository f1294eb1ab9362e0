"""Which of the user's columns a model depends on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import validation
from widemargin.kernels.given import take_rows
from widemargin.views.columns import Columns, dense
from widemargin.views.functions import all_values
from widemargin.views.subject import Subject

MOST_COLUMNS = 1000
N_SHUFFLES = 3
N_SHORTLISTED = 40  # columns, of a table with over twice as many
_PROBE_ROWS, _PROBED_AT_ONCE = 24, 100


class Drops(NamedTuple):
    columns: Indices
    values: Floats  # how far the score falls, for each of those columns and each shuffle of it
    n_rows: int


def shuffled_drops(subject: Subject, score: Callable[[Any, Any], float]) -> Drops:
    """It shuffles X and not the SVM's features, so all the categories of a column count as one."""
    chosen, rng = _shortlist(subject), np.random.default_rng(0)
    rows = subject.sample(int(np.clip(5 * subject.affordable(1, 10**6) / len(chosen), 200, 2000)))
    intact, own = subject.predict(subject.take(rows)), np.tile(rows, N_SHUFFLES)
    truth = intact if subject.y is None else subject.y[rows]
    drops = np.full((len(chosen), N_SHUFFLES), score(truth, intact))
    for place, index in enumerate(chosen.tolist()):
        other = np.concatenate([rng.permutation(rows) for _ in range(N_SHUFFLES)])
        predicted = subject.predict(_mixed(subject, own, np.full(len(own), index), other))
        drops[place] -= [score(truth, one) for one in np.split(predicted, N_SHUFFLES)]
    return Drops(chosen, drops, len(rows))


def _shortlist(subject: Subject) -> Indices:
    """The columns that move the decision values most. Those tell on far fewer rows than a score."""
    if (count := subject.columns.count) <= 2 * N_SHORTLISTED:
        return np.arange(count)
    rng, rows = np.random.default_rng(0), subject.sample(1000)
    intact, moves = all_values(subject, subject.take(rows)), np.zeros(count)
    for first in range(0, count, _PROBED_AT_ONCE):
        changed = np.arange(first, min(first + _PROBED_AT_ONCE, count)).repeat(_PROBE_ROWS)
        own, other = rng.integers(len(rows), size=(2, len(changed)))
        found = all_values(subject, _mixed(subject, rows[own], changed, rows[other]))
        moves += np.bincount(changed, abs(found - intact[own]).sum(axis=1), count)
    return np.sort(np.argsort(-moves, kind="stable")[:N_SHORTLISTED])


def _mixed(subject: Subject, own: Indices, changed: Indices, other: Indices) -> Matrix:
    """The rows `own` as the SVM sees them, each with its `changed` column from the row `other`."""
    if (features := subject.features_by_column) is not None:  # No cell need be read again.
        Z = subject.take(own)
        return validation.canonical(Z + features[changed].multiply(subject.take(other) - Z))
    kept, given = _columns_of(subject, own), _columns_of(subject, other)
    cells = {
        index: np.where(changed == index, given.values(index), kept.values(index))
        for index in np.unique(changed).tolist()
    }
    return subject.prepare(kept.replaced(cells))


def _columns_of(subject: Subject, rows: Indices) -> Columns:
    X = take_rows(subject.X, rows)
    return Columns(dense(X) if sp.issparse(X) else X)
