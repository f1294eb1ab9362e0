"""The one quadratic program to which every kind of kernel SVM reduces.

    minimise    ½ βᵀKβ - targetᵀβ
    subject to  lower ≤ β ≤ upper, and the sum of β over each group stays what it starts as

The coefficients are signed (β = yα), so K carries no labels. With f = Kβ, a variable's
*residual* is target - f: minus the gradient. β is optimal if each group has an offset b such
that every variable that can rise has residual ≤ b and every one that can fall has residual ≥ b.
The *violation* is by how much the highest of the former exceeds the lowest of the latter,
and `tol` bounds it, as in LIBSVM.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices


class QP(NamedTuple):
    """The problem. Several variables may share a row of K, as they do in regression."""

    target: Floats
    lower: Floats
    upper: Floats
    row_of: Indices  # each variable's position in `rows`
    rows: Indices  # distinct rows of the data
    group_starts: Indices  # one or two groups, each from its start to the next

    @classmethod
    def one_per_row(cls, rows: Indices, target: Floats, lower: Floats, upper: Floats) -> Self:
        """A problem with one variable for each row, and one group."""
        return cls(
            target, lower, upper, np.arange(len(rows)), rows, np.array([0, len(rows)], np.intp)
        )

    def restrict(self, variables: Indices) -> tuple[Self, Indices]:
        """The problem in these (sorted) variables, and the positions of its rows in `rows`."""
        positions, row_of = np.unique(self.row_of[variables], return_inverse=True)
        part = type(self)(
            self.target[variables],
            self.lower[variables],
            self.upper[variables],
            row_of,
            self.rows[positions],
            np.searchsorted(variables, self.group_starts),
        )
        return part, positions

    def is_unbounded(self) -> bool:
        return bool(self.upper.max() == np.inf or self.lower.min() == -np.inf)

    def by_row(self, beta: Floats) -> tuple[Indices, Floats]:
        """The data rows with a coefficient, and those coefficients."""
        if len(beta) != len(self.rows):
            beta = np.bincount(self.row_of, beta, len(self.rows))  # type: ignore[assignment]
            used = beta.nonzero()[0]
            return self.rows[used], beta[used]
        used = beta.nonzero()[0]
        return self.rows[self.row_of[used]], beta[used]


def feasible(qp: QP, sums: Sequence[float], guess: Floats, residual: Floats) -> Floats:
    """A point near `guess` that is within the bounds, and whose groups have these sums.

    As few variables as possible make up a sum: those that most want to, judging by `residual`.
    """
    nudged = guess * (1 + 1e-13)  # A scaled point must not miss its scaled bounds by rounding.
    point = np.where(nudged >= qp.upper, qp.upper, np.where(nudged <= qp.lower, qp.lower, guess))
    for total, (start, stop) in zip(sums, itertools.pairwise(qp.group_starts), strict=True):
        beta = point[start:stop]
        deficit, dust = total - beta.sum(), 1e-14 * (np.abs(beta).sum() + abs(total))
        if abs(deficit) <= dust:
            continue
        bound = (qp.upper if deficit > 0 else qp.lower)[start:stop]
        order = (beta != bound).nonzero()[0]
        order = order[np.argsort(-np.sign(deficit) * residual[start:stop][order])]
        count = np.searchsorted(np.abs(bound - beta)[order].cumsum(), abs(deficit) + dust)
        beta[order[:count]] = bound[order[:count]]
        if count < len(order) and abs(rest := total - beta.sum()) > dust:
            v = order[count]
            beta[v] = min(max(beta[v] + rest, qp.lower[start + v]), qp.upper[start + v])
    return point


class Iterate(NamedTuple):
    """A feasible point, which solvers change in place."""

    beta: Floats  # for each variable
    f: Floats  # Kβ, for each of the problem's rows
