"""Identical rows, which flatter a score when one is trained on and its twin is held out.

A table of a few categories repeats rows by chance, and new rows will repeat them too. So repeats
count as copies only if there are over twice as many as when each column is shuffled by itself.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pandas.util import hash_array

from widemargin.arrays import Indices, Values
from widemargin.tables import cells
from widemargin.tables.cells import TableError


def identities(X: Any, y: Values) -> tuple[Indices, bool]:
    """A number that identical rows share, and whether the repeats are copies."""
    actual, shuffled = _fingerprints([X], [y])
    codes, distinct = pd.factorize(actual)
    return codes, len(y) - len(distinct) > 2 * (len(y) - len(pd.unique(shuffled)))


def overlap(X: Any, y: Values, test_X: Any, test_y: Values) -> tuple[Values, bool]:
    """Which test rows are also training rows, and whether those are copies."""
    actual, shuffled = _fingerprints([X, test_X], [y, test_y])
    seen, by_chance = (np.isin(it[len(y) :], it[: len(y)]) for it in (actual, shuffled))
    are_copies = bool(seen.sum() > 2 * by_chance.sum())
    is_same = np.array_equal(np.sort(actual[: len(y)]), np.sort(actual[len(y) :]))
    if is_same or (are_copies and seen.all()):
        raise TableError("every test row is also a training row, so none is held out")
    return seen, are_copies


def _fingerprints(tables: Sequence[Any], targets: Sequence[Values]) -> tuple[Values, Values]:
    """A hash of each row of the stacked tables, as they are and with each column shuffled."""
    labels = pd.factorize(np.concatenate([y.astype(object) for y in targets]))[0]
    actual, rng, n_rows = hash_array(labels), np.random.default_rng(0), len(labels)
    shuffled = actual.copy()
    if sp.issparse(tables[0]):
        entries = [sp.coo_array(X) for X in tables]
        starts = np.cumsum([0, *map(len, targets)])
        rows = np.concatenate([it.row + at for it, at in zip(entries, starts, strict=False)])
        values = np.concatenate([it.data for it in entries]).astype(float)
        salts = hash_array(np.concatenate([it.col for it in entries]).astype(np.int64) + 1)
        hashes = hash_array(hash_array(values) ^ salts) * (values != 0)
        np.add.at(actual, rows, hashes)
        turns = (salts % np.uint64(n_rows)).astype(np.intp)
        np.add.at(shuffled, (rng.permutation(n_rows)[rows] + turns) % n_rows, hashes)
        return actual, shuffled
    hashes = np.concatenate([_cell_hashes(X) for X in tables], axis=1)
    hashes ^= hash_array(np.arange(1, len(hashes) + 1))[:, None]
    hashes = hash_array(hashes.ravel()).reshape(hashes.shape)
    return actual + hashes.sum(axis=0), shuffled + rng.permuted(hashes, axis=1).sum(axis=0)


def _cell_hashes(taken: pd.DataFrame) -> Values:
    """A row of hashes for each column."""
    numbers = taken.select_dtypes(float).to_numpy(float, na_value=np.inf).T + 0.0
    hashes = [hash_array(numbers.ravel()).reshape(numbers.shape)]
    for levels in cells.levels_by_column(taken.select_dtypes(exclude=float)):
        # A category that is a number must hash alike however a program has respelt it.
        keys = [
            key if (value := cells.value_of(key)) is None else str(value) for key in levels.keys
        ]
        hashes.append(hash_array(np.array(keys, object), categorize=False)[None, levels.codes])
    return np.concatenate(hashes)
