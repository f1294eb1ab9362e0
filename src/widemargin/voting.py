"""From one-against-one decision values to a class, or to a score for each class."""

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled


def winners(decisions: Floats, n_classes: int) -> Indices:
    """The class with the most votes, for each row; a tie goes to the earlier class."""
    if n_classes == 2:
        return (decisions[0] <= 0).astype(np.intp)
    return _count(decisions, n_classes)[0].argmax(axis=0)


def class_scores(decisions: Floats, n_classes: int) -> Floats:
    """Votes as (rows, classes), with ties broken by the summed decision values."""
    votes, totals = _count(decisions, n_classes)
    return (votes + totals / (3 * (np.abs(totals) + 1))).T


def _count(decisions: Floats, n_classes: int) -> tuple[Floats, Floats]:
    votes, totals = np.zeros((2, n_classes, decisions.shape[1]))
    _tally(np.ascontiguousarray(decisions), votes, totals)
    return votes, totals


@compiled
def _tally(decisions: Floats, votes: Floats, totals: Floats) -> None:
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for row in range(decisions.shape[1]):
                value = decisions[pair, row]
                votes[first, row] += value > 0
                votes[second, row] += value <= 0
                totals[first, row] += value
                totals[second, row] -= value
            pair += 1
