"""The L1 solver's step by an active-set method, which follows each column and row in or out.

With few rows or a large C the problem is nearly a linear program, and a quadratic model of it
holds only as far as the next row. So this updates the Cholesky factor of the Hessian, for the
columns in use and the rows with a loss, and goes along each Newton direction as far as pays.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled_reduction, inlined, subroutine
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear.loops import Layout, add_row, entry, row_dot
from widemargin.solvers.linear.margins import Margins

_RIDGE = 1e-11  # The Hessian is singular while there are more columns than rows.
_WORK_PER_CALL = 5e7  # multiplications
_PATIENCE = 5  # moves in which no column or row comes or goes; only rounding needs more


class _Basis(NamedTuple):
    """Rows are scaled so that the loss is ½ Σ max(0, residual)²."""

    columns: Layout
    ridges: Floats
    members: Indices  # the columns in use, in the factor's order
    counts: Indices  # how many those are, and how many of them are in the factor so far
    signs: Floats  # of the members' weights, and zero for other columns
    pulls: Floats  # of the loss, on each weight
    by_column: Floats  # scratch
    residual: Floats
    beta: Floats  # The factor has the rows where this is not zero.
    by_row: Floats  # scratch
    factor: Floats  # upper


class Pivots:
    def __init__(self, problem: Margins) -> None:
        design, width = problem.design, problem.design.width
        self._scales = problem.target / np.sqrt(problem.box.softness)
        columns, squares, n = design.columns(np.arange(width), self._scales)
        self._places = slice(n) if columns.columns is None else design.rows
        members, counts = np.empty(width, np.intp), np.zeros(2, np.intp)
        (signs, pulls, by_column), (residual, beta, by_row) = np.zeros((3, width)), np.zeros((3, n))
        vectors = signs, pulls, by_column, residual, beta, by_row
        self._basis = _Basis(columns, _RIDGE * squares, members, counts, *vectors, np.empty((0, 0)))

    def step(
        self, z: Floats, residual: Floats, chosen: Indices, penalty: float, effort: Effort
    ) -> None:
        """Move z and its `residual` to the optimum on the `chosen` columns."""
        basis = self._basis
        if (basis.signs != np.sign(z)).any():
            used = z.nonzero()[0]
            basis.members[: len(used)], basis.counts[:] = used, (len(used), 0)
            basis.signs[:] = np.sign(z)
        size = max(min(len(chosen), len(residual) + 2), basis.counts[0] + 1)
        if size > len(old := basis.factor):
            basis = self._basis = basis._replace(factor=np.empty((size, size)))
            basis.factor[: len(old), : len(old)] = old
        basis.residual[self._places] = self._scales * residual
        change_cost, in_all = size * (size + basis.columns.starts[-1] / len(z)), 100 + 20 * size
        most = min(1 + int(_WORK_PER_CALL / change_cost), in_all)
        for _ in range(0, in_all, most):
            effort.team.check()
            if _pivot(basis, z, chosen, penalty, penalty * effort.tol / 4, most):
                break
        residual[:] = basis.residual[self._places] / self._scales


@compiled_reduction
def _pivot(
    basis: _Basis, z: Floats, chosen: Indices, penalty: float, aim: float, most: int
) -> bool:
    """Make about `most` changes. Say if the violation is within `aim`, or can fall no more."""
    columns, _, members, counts, signs, pulls, direction, residual, beta, change, _ = basis
    has_moved, may_admit, enough, n_idle = True, counts[1] == counts[0], 0.0, 0
    while most > 0 or not (has_moved or counts[1] < counts[0]):
        most -= 1
        if has_moved:
            n_idle = 0 if _follow_rows(basis) else n_idle + 1
            violation = 0.0
            for i in range(counts[0]):
                j = members[i]
                pulls[j] = row_dot(columns, j, beta)
                violation = max(violation, abs(pulls[j] - penalty * signs[j]))
            is_settled = violation <= aim or n_idle > _PATIENCE
            if may_admit and (is_settled or violation < enough):
                enough = 0.3 * _admit(basis, chosen, penalty, aim)
                if is_settled and not enough:
                    return True
                n_idle = 0 if enough else n_idle
            has_moved, may_admit = False, True
        if counts[1] < counts[0]:
            _extend(basis)
            continue

        gain, longest, blocker = _find_direction(basis, penalty), np.inf, 0
        for i in range(counts[0]):
            if direction[i] * signs[members[i]] < 0 and -z[members[i]] / direction[i] < longest:
                longest, blocker = -z[members[i]] / direction[i], i
        length = 0.0
        if longest > 0:
            for v in range(len(change)):
                change[v] = 0.0
            for i in range(counts[0]):
                add_row(columns, members[i], direction[i], change)
            length, has_moved = _search(residual, change, gain, longest), True
            for i in range(counts[0]):
                z[members[i]] += length * direction[i]
            for v in range(len(change)):
                residual[v] -= length * change[v]
        if length >= longest:
            z[members[blocker]], n_idle = 0.0, 0
            _drop(basis, blocker)
    return False


@inlined
def _find_direction(basis: _Basis, penalty: float) -> float:
    """Put the Newton direction in `by_column`, and return minus the slope along it."""
    factor, direction, k, gain = basis.factor, basis.by_column, basis.counts[0], 0.0
    for i in range(k):
        direction[i] = basis.pulls[basis.members[i]] - penalty * basis.signs[basis.members[i]]
    _solve_transposed(factor, direction, k)
    for i in range(k - 1, -1, -1):
        row, rest, total = factor[i, i + 1 : k], direction[i + 1 : k], direction[i]
        for j in range(len(row)):
            total -= row[j] * rest[j]
        gain, direction[i] = gain + direction[i] * direction[i], total / factor[i, i]
    return gain


@subroutine
def _search(residual: Floats, change: Floats, gain: float, longest: float) -> float:
    """The best length up to `longest`, where `gain` is minus the slope at the start."""
    low, high, length = 0.0, np.inf, min(1.0, longest)
    for _ in range(60):
        slope, bend = -gain, 0.0
        for v in range(len(change)):
            after = residual[v] - length * change[v]
            slope -= (max(after, 0.0) - max(residual[v], 0.0)) * change[v]
            bend += change[v] * change[v] if after > 0 else 0.0
        if not abs(slope) > 1e-3 * gain or (slope < 0 and length == longest):
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        length = min(length - slope / bend, longest)
        length = length if low < length < high else (low + min(high, 3 * low + 1)) / 2
    return low


@inlined
def _admit(basis: _Basis, chosen: Indices, penalty: float, aim: float) -> float:
    """Let in the keenest columns, more of them if rows are to spare. Return their violation."""
    counts, pulls, excess = basis.counts, basis.pulls, basis.by_column
    n_spare, violation = -0.8 * counts[0], 0.0
    for v in range(len(basis.beta)):
        n_spare += basis.beta[v] > 0
    for place in range(len(chosen)):
        j, excess[place] = chosen[place], 0.0
        if basis.signs[j] == 0:
            pulls[j] = row_dot(basis.columns, j, basis.beta)
            excess[place] = abs(pulls[j]) - penalty
    for _ in range(min(1 + int(0.15 * max(n_spare, 0.0)), len(basis.factor) - counts[0])):
        best, top = -1, aim
        for place in range(len(chosen)):
            if excess[place] > top:
                best, top = place, excess[place]
        if best < 0:
            break
        j, excess[best] = chosen[best], 0.0
        basis.members[counts[0]], basis.signs[j] = j, 1.0 if pulls[j] > 0 else -1.0
        counts[0], violation = counts[0] + 1, max(violation, top)
    return violation


@inlined
def _extend(basis: _Basis) -> None:
    """Take the next member into the factor."""
    k, column, products = basis.counts[1], basis.by_row, basis.by_column
    for v in range(len(column)):
        column[v] = 0.0
    add_row(basis.columns, basis.members[k], 1.0, column)
    for v in range(len(column)):
        column[v] *= basis.beta[v] > 0
    for i in range(k + 1):
        products[i] = row_dot(basis.columns, basis.members[i], column)
    _solve_transposed(basis.factor, products, k)
    square = products[k]
    for i in range(k):
        basis.factor[i, k], square = products[i], square - products[i] * products[i]
    basis.factor[k, k] = math.sqrt(max(square, 0.0) + basis.ridges[basis.members[k]])
    basis.counts[1] = k + 1


@inlined
def _drop(basis: _Basis, place: int) -> None:
    factor, members, k = basis.factor, basis.members, basis.counts[0]
    basis.signs[members[place]] = 0.0
    _update(basis, factor[place], place + 1, 1.0)
    for i in range(k - 1):
        source, first = i + (i >= place), max(i, place)
        members[i], old, new = members[source], factor[source, first + 1 : k], factor[i, first:]
        for j in range(len(old)):
            new[j] = old[j]
    basis.counts[0] = basis.counts[1] = k - 1


@inlined
def _follow_rows(basis: _Basis) -> int:
    """Bring β and the factor up to date with the residuals. Count the rows that came or went."""
    residual, beta, counts, row = basis.residual, basis.beta, basis.counts, basis.by_column
    n_changed, column_length = 0, basis.columns.starts[-1] / len(basis.signs)
    for v in range(len(beta)):
        n_changed += (residual[v] > 0) != (beta[v] > 0)
    if n_changed > 4 + counts[1] / 6 + column_length / 12:  # Then it is sooner to start again.
        counts[1] = 0
    for sign in (1.0, -1.0):
        for v in range(len(beta) if n_changed and counts[1] else 0):
            if (residual[v] > 0) - (beta[v] > 0) == sign:
                for i in range(counts[1]):
                    row[i] = entry(basis.columns, basis.members[i], v)
                _update(basis, row, 0 * v, sign)  # A literal 0 would be compiled apart.
    for v in range(len(beta)):
        beta[v] = max(residual[v], 0.0)
    return n_changed


@subroutine
def _update(basis: _Basis, line: Floats, first: int, sign: float) -> None:
    """Add sign · line lineᵀ to the Hessian. The factor ends where rounding would spoil it."""
    factor, k = basis.factor, basis.counts[1]
    for i in range(first, k):
        if line[i] != 0:
            square = factor[i, i] * factor[i, i] + sign * line[i] * line[i]
            if sign < 0 and not square > basis.ridges[basis.members[i]] / 2:
                basis.counts[1] = i
                return
            growth, slope = math.sqrt(square) / factor[i, i], line[i] / factor[i, i]
            row, rest, shrink = factor[i, i:k], line[i:k], 1 / growth
            for j in range(len(row)):
                row[j] = value = (row[j] + sign * slope * rest[j]) * shrink
                rest[j] = growth * rest[j] - slope * value


@subroutine
def _solve_transposed(upper: Floats, x: Floats, k: int) -> None:
    for i in range(k):
        x[i] = value = x[i] / upper[i, i]
        row, rest = upper[i, i + 1 : k], x[i + 1 : k]
        for j in range(len(row) if value else 0):
            rest[j] -= value * row[j]
