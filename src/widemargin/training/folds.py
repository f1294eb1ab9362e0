"""Dealing rows into folds."""

import numpy as np

from widemargin.arrays import Indices


def deal(by_class: Indices, labels: Indices, n_folds: int, rng: np.random.Generator) -> Indices:
    """A fold for each of the rows `by_class`, which spreads every class evenly over the folds."""
    shuffled = rng.permutation(by_class)
    fold_of = np.zeros(len(labels), np.intp)
    fold_of[shuffled[np.argsort(labels[shuffled], kind="stable")]] = (
        np.arange(len(shuffled)) % n_folds
    )
    return fold_of
