"""From one-against-one decision values to a class, or to a score or probability for each."""

import numpy as np
from scipy.special import expit

from widemargin.arrays import Floats, Indices
from widemargin.runtime.blas import single_threaded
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


def class_probabilities(decisions: Floats, sigmoids: Floats, n_classes: int) -> Floats:
    """The distribution, as (rows, classes), that agrees best with each pair's probability.

    It minimises Σ (r[j, i]·p[i] - r[i, j]·p[j])², where r[i, j] = P(i | i or j): the second
    method of Wu, Lin and Weng. That is pᵀQp, and its minimum on Σp = 1 solves (Q + 1) p ∝ 1.
    """
    logits = sigmoids[0] * decisions.T + sigmoids[1]
    wins, losses = expit(-logits), expit(logits)
    if n_classes == 2:
        return np.hstack([wins, losses])
    first, second = np.triu_indices(n_classes, 1)
    system = np.zeros((len(logits), n_classes, n_classes))
    system[:, first, second], system[:, second, first] = wins, losses
    diagonal = np.einsum("nji,nji->ni", system, system)
    system *= -system.transpose(0, 2, 1)
    np.einsum("nii->ni", system)[:] = diagonal
    with single_threaded():  # From 100 classes, BLAS's threads would meet once for every row.
        shares = np.linalg.solve(system + 1, np.ones(n_classes))
    shares = np.maximum(shares, 1e-15)  # Anything smaller is rounding.
    return shares / shares.sum(axis=1, keepdims=True)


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
