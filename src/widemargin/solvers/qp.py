"""The one quadratic program to which every kind of kernel SVM reduces.

    minimise    ½ βᵀKβ - targetᵀβ
    subject to  lower ≤ β ≤ upper, and the sum of β over each group stays what it starts as

The coefficients are signed (β = yα), so K carries no labels. With f = Kβ, a variable's
*residual* is target - f: minus the gradient. β is optimal if each group has an offset b such
that every variable that can rise has residual ≤ b and every one that can fall has residual ≥ b.
The *violation* is by how much the highest of the former exceeds the lowest of the latter,
and `tol` bounds it, as in LIBSVM.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled, subroutine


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
        positions, row_of = self.row_of[variables], np.arange(len(variables))
        if len(self.target) > len(self.rows):
            positions, row_of = np.unique(positions, return_inverse=True)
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

    def gain(self, start: "Iterate", point: "Iterate") -> float:
        """How much lower the objective is at `point` than at `start`."""
        mean_residual = self.target - (point.f + start.f)[self.row_of] / 2
        return float(np.einsum("i,i", point.beta - start.beta, mean_residual))

    def by_row(self, beta: Floats) -> tuple[Indices, Floats]:
        """The data rows with a coefficient, and those coefficients."""
        if len(beta) != len(self.rows):
            beta = np.bincount(self.row_of, beta, len(self.rows))  # type: ignore[assignment]
            used = beta.nonzero()[0]
            return self.rows[used], beta[used]
        used = (beta != 0).nonzero()[0]
        return self.rows[self.row_of[used]], beta[used]


def feasible(qp: QP, sums: Sequence[float], guess: Floats, residual: Floats) -> Floats:
    """A point near `guess` that is within the bounds, and whose groups have these sums.

    As few variables as possible make up a sum: those that most want to, judging by `residual`.
    """
    beta = np.array(guess)
    make_feasible(qp, np.array(sums, float), beta, residual, np.empty(len(beta), np.intp))
    return beta


def feasible_near(qp: QP, sums: Sequence[float], growth: float, beta: Floats, f: Floats) -> Floats:
    """The feasible point next to `growth` times a like problem's solution, `beta` with its `f`."""
    return feasible(qp, sums, growth * beta, qp.target - f[qp.row_of])


def scatter(numbers: Indices) -> Floats:
    """A tie-breaker for residuals, so that rows are picked from all over a sorted data set."""
    return 1e-9 * (numbers * 0.6180339887498949 % 1)


@compiled
def make_feasible(qp: QP, sums: Floats, beta: Floats, residual: Floats, heap: Indices) -> None:
    """`feasible`, in place."""
    for group in range(len(sums)):
        start, stop = qp.group_starts[group], qp.group_starts[group + 1]
        deficit, lost, size = sums[group], 0.0, abs(sums[group])
        for v in range(start, stop):
            nudged = beta[v] * (1 + 1e-13)  # A scaled point must not miss its bounds by rounding.
            if nudged >= qp.upper[v] or nudged <= qp.lower[v]:
                beta[v] = qp.upper[v] if nudged >= qp.upper[v] else qp.lower[v]
            deficit, lost = _subtract_exactly(deficit, lost, beta[v])
            size += abs(beta[v])
        dust, sign = 1e-15 * size, np.sign(deficit + lost)
        bounds, count = qp.upper if sign > 0 else qp.lower, 0
        for v in range(start, stop if abs(deficit + lost) > dust else start):
            heap[count] = v
            count += beta[v] != bounds[v]
        for place in range(count // 2 - 1, -1, -1):
            _sift_down(heap, place, count, residual, sign)
        while count and sign * (deficit + lost) > dust:
            v, before = heap[0], beta[heap[0]]
            fits = abs(bounds[v] - before) <= abs(deficit + lost) + dust
            beta[v] = bounds[v] if fits else before + (deficit + lost)
            deficit, lost = _subtract_exactly(deficit, lost, beta[v] - before)
            count -= 1
            heap[0] = heap[count]
            _sift_down(heap, 0, count, residual, sign)


@subroutine
def _subtract_exactly(total: float, lost: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: the rounding error of total - term is added to `lost`."""
    rounded = total - term
    taken = total - rounded
    return rounded, lost + (total - (rounded + taken)) + (taken - term)


@subroutine
def _sift_down(heap: Indices, place: int, count: int, keys: Floats, sign: float) -> None:
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += child + 1 < count and sign * keys[heap[child + 1]] > sign * keys[heap[child]]
        if not sign * keys[heap[child]] > sign * keys[heap[place]]:
            break
        heap[place], heap[child] = heap[child], heap[place]
        place = child


class Iterate(NamedTuple):
    """A feasible point, which solvers change in place."""

    beta: Floats  # for each variable
    f: Floats  # Kβ, for each of the problem's rows
