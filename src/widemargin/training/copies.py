"""Solving for all the copies of a row as one, which carries their total weight.

Tables of categories are full of repeated rows, and the work grows with the square of the rows.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.solvers.qp import QP, Iterate
from widemargin.solvers.solution import Solution
from widemargin.training.tasks import Task

_FEWEST_COPIES = 0.03  # of the rows
_MOST_FACTORS = 65_521
_CELLS_AT_ONCE = 1 << 22


def first_copies(X: Matrix) -> Indices | None:
    """For each row, the first that is equal to it; or None if few are repeated."""
    n_rows, width = X.shape
    factors = np.random.default_rng(0).uniform(1, 2, min(width, _MOST_FACTORS))
    if sp.issparse(X):
        terms = X.data * factors[X.indices % len(factors)]
        keys = sp.csr_array((terms, X.indices, X.indptr), X.shape).sum(axis=1)
    else:  # BLAS may round equal rows differently.
        keys = np.einsum("ij,j->i", X[:, : len(factors)], factors)
    in_order = np.sort(keys)
    if np.count_nonzero(in_order[1:] == in_order[:-1]) < _FEWEST_COPIES * n_rows:
        return None
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first = firsts[inverse]
    suspects = (first != np.arange(n_rows)).nonzero()[0]
    for rows in np.array_split(suspects, 1 + len(suspects) * X.size // n_rows // _CELLS_AT_ONCE):
        unequal = rows[(X[rows] != X[first[rows]]).nonzero()[0]]
        first[unequal] = unequal
    return first


def merge(task: Task, first: Indices) -> tuple[Task, Indices] | None:
    """The task without repeats of a row and its target, and the place of each row in that."""
    order = np.lexsort((task.y, first[task.rows]))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(first[task.rows][order]) != 0) | (np.diff(task.y[order]) != 0)
    if is_new.mean() > 1 - _FEWEST_COPIES:
        return None
    leader = np.empty(len(order), np.intp)
    leader[order] = order[is_new][is_new.cumsum() - 1]
    is_kept = leader == np.arange(len(order))
    place = (is_kept.cumsum() - 1)[leader]
    weights = np.bincount(place, task.weights).astype(float, copy=False)
    return Task(task.rows[is_kept], task.y[is_kept], weights), place


def spread(solution: Solution, merged: QP, qp: QP, place: Indices) -> Solution:
    """The solution of the `merged` problem as one of the whole `qp`."""
    # A row has one variable in each run of as many variables as there are rows.
    variable = np.arange(len(qp.target)) // len(qp.rows) * len(merged.rows) + place[qp.row_of]
    beta = _share_out(solution.beta, merged, qp, variable)
    is_bounded = (beta == qp.lower) | (beta == qp.upper)
    counts = np.count_nonzero(beta), np.count_nonzero(beta[is_bounded])
    certificate = replace(solution.certificate, n_support=int(counts[0]), n_bounded=int(counts[1]))
    if checkpoint := solution.checkpoint:
        point = checkpoint.point
        shares = _share_out(point.beta, merged, qp, variable)
        checkpoint = checkpoint._replace(point=Iterate(shares, point.f[place]))
    f = solution.f[place]
    return solution._replace(beta=beta, f=f, certificate=certificate, checkpoint=checkpoint)


def _share_out(totals: Floats, merged: QP, qp: QP, variable: Indices) -> Floats:
    """Fill one copy after another up to its bound, which makes the fewest support vectors."""
    bounds = qp.lower + qp.upper  # One of the two is zero.
    is_full = (totals == merged.lower + merged.upper)[variable]
    beta = np.where(is_full, bounds, 0.0)
    partial = (~is_full & (totals != 0)[variable]).nonzero()[0]
    partial = partial[np.argsort(variable[partial], kind="stable")]
    left, owner = 0.0, -1
    copies = (each.tolist() for each in (partial, variable[partial], bounds[partial]))
    for v, its_owner, bound in zip(*copies, strict=True):
        if its_owner != owner:
            left, owner = totals.item(its_owner), its_owner
        beta[v] = share = min(left, bound, key=abs)
        left -= share
    return beta
