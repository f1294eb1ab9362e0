"""The one quadratic program to which every kind of kernel SVM reduces.

    minimise    ½ βᵀKβ - targetᵀβ
    subject to  lower ≤ β ≤ upper, and the sum of β over each group stays what it starts as

The coefficients are signed (β = yα), so K carries no labels. With f = Kβ, a variable's
*residual* is target - f: minus the gradient. β is optimal if each group has an offset b such
that every variable that can rise has residual ≤ b and every one that can fall has residual ≥ b.
The *violation* is by how much the highest of the former exceeds the lowest of the latter,
and `tol` bounds it, as in LIBSVM.
"""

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

    def by_row(self, beta: Floats) -> tuple[Indices, Floats]:
        """The data rows with a coefficient, and those coefficients."""
        if len(beta) != len(self.rows):
            beta = np.bincount(self.row_of, beta, len(self.rows))  # type: ignore[assignment]
            used = beta.nonzero()[0]
            return self.rows[used], beta[used]
        used = beta.nonzero()[0]
        return self.rows[self.row_of[used]], beta[used]


class Iterate(NamedTuple):
    """A feasible point, which solvers change in place."""

    beta: Floats  # for each variable
    f: Floats  # Kβ, for each of the problem's rows
