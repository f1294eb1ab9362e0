"""The compiled loops over rows of features, each written once for dense and sparse rows."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba.cpython.unsafe.numbers import trailing_zeros

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.kernels.points import read_only
from widemargin.runtime import lapack, simd
from widemargin.runtime.jit import compiled, compiled_reduction, subroutine


class Layout(NamedTuple):
    """Row i is `values[starts[i] : starts[i + 1]]`. Dense rows have no `columns`."""

    starts: Indices
    columns: Values | None
    values: Values

    def matrix(self, width: int) -> Matrix:
        if self.columns is None:
            return self.values.reshape(len(self.starts) - 1, width)
        return sp.csr_array(self[::-1], (len(self.starts) - 1, width))


class Lines(NamedTuple):
    """Line v is row `rows[v]` of X, then `bias` in column `width`, or from `split` on, the next."""

    X: Layout
    rows: Indices
    width: int
    bias: float
    split: int

    def part(self, some: slice) -> "Lines":
        return Lines(self.X, self.rows[some], self.width, self.bias, self.split - some.start)


def layout_of(X: Matrix) -> Layout:
    """The rows of a C-ordered array or a CSR matrix."""
    if sp.issparse(X):
        columns, values = X.indices.astype(np.int32, copy=False), X.data.astype(float, copy=False)
        return Layout(X.indptr.astype(np.intp), read_only(columns), read_only(values))
    return Layout(np.arange(len(X) + 1) * X.shape[1], None, read_only(X.reshape(-1)))


@compiled  # on its own, so that the sum keeps its order: vectorised, it would be half as fast
def _sparse_dot(values: Values, columns: Values, start: int, stop: int, w: Floats) -> float:
    total = other = 0.0
    for entry in range(start, stop):
        term = simd.element(values, entry) * simd.element(w, simd.element(columns, entry))
        total, other = other + term, total  # Two sums do not wait for each other.
    return total + other


@subroutine
def _dot(values: Values, columns: Values | None, start: int, stop: int, w: Floats) -> float:
    if columns is not None:
        return _sparse_dot(values, columns, start, stop, w)
    total = 0.0
    for entry in range(start, stop):
        total += simd.element(values, entry) * simd.element(w, entry - start)
    return total


@subroutine
def _add(
    values: Values, columns: Values | None, start: int, stop: int, weight: float, w: Floats
) -> None:
    for entry in range(start, stop):
        column = _column(columns, entry, start)
        simd.set_element(w, column, simd.element(w, column) + weight * simd.element(values, entry))


@subroutine
def _column(columns: Values | None, entry: int, start: int) -> int:
    return entry - start if columns is None else simd.element(columns, entry)


@subroutine
def _prefetch(array: Values | None, start: int) -> None:
    """The processor fetches the rest itself, and a fixed count is a branch that it can foresee."""
    if array is not None:
        for line in range(4):
            simd.prefetch(array, start + line * (64 // array.itemsize))


@subroutine
def prefetch_row(X: Layout, row: int) -> None:
    _prefetch(X.values, simd.element(X.starts, row))
    _prefetch(X.columns, simd.element(X.starts, row))


@subroutine
def row_dot(X: Layout, row: int, w: Floats) -> float:
    start, stop = simd.element(X.starts, row), simd.element(X.starts, row + 1)
    return _dot(X.values, X.columns, start, stop, w)


@subroutine
def add_row(X: Layout, row: int, weight: float, w: Floats) -> None:
    start, stop = simd.element(X.starts, row), simd.element(X.starts, row + 1)
    _add(X.values, X.columns, start, stop, weight, w)


@subroutine
def entry(X: Layout, row: int, column: int) -> float:
    return _entry(X.values, X.columns, X.starts[row], X.starts[row + 1], column)


@subroutine
def _entry(values: Values, columns: Values | None, start: int, stop: int, column: int) -> float:
    if columns is None:
        return values[start + column]
    while stop - start > 1:
        middle = (start + stop) >> 1
        start, stop = (start, middle) if column < simd.element(columns, middle) else (middle, stop)
    return values[start] if start < stop and columns[start] == column else 0.0


@compiled_reduction
def dot_lines(lines: Lines, z: Floats, out: Floats) -> None:
    """out = lines @ z."""
    X, rows, width, bias, split = lines
    for v in range(len(rows)):
        out[v] = row_dot(X, rows[v], z) + bias * simd.element(z, width + (v >= split))


@subroutine
def _within(weights: Floats, first: int, sign: float) -> int:
    """A bit for each of the next 32 weights that has this sign, or for a sign of 0, any.

    A branch for each weight would be guessed wrongly so often as to cost more than a short row.
    """
    bits = 0
    for place in range(min(32, len(weights) - first)):
        weight = simd.element(weights, first + place)
        bits |= int((weight != 0) & (sign * weight >= 0)) << place
    return bits


@compiled_reduction
def add_lines(lines: Lines, weights: Floats, out: Floats) -> None:
    """out += weights @ lines."""
    X, rows, width, bias, split = lines
    for first in range(0, len(rows), 32):
        bits = _within(weights, first, 0.0)
        while bits:
            v, bits = first + trailing_zeros(bits), bits & (bits - 1)
            add_row(X, rows[v], weights[v], out)
            out[width + (v >= split)] += bias * weights[v]


@compiled_reduction
def add_powers(power: int, lines: Lines, weights: Floats, out: Floats) -> None:
    """out += weights @ |lines| ** power, for a power of 1 or 2."""
    X, rows, width, bias, split = lines
    for v in range(len(rows)):
        if weights[v] != 0:
            start = X.starts[rows[v]]
            for entry in range(start, X.starts[rows[v] + 1]):
                size = abs(np.float64(simd.element(X.values, entry)))
                size = size * size if power == 2 else size
                out[_column(X.columns, entry, start)] += weights[v] * size
            out[width + (v >= split)] += (bias * bias if power == 2 else bias) * weights[v]


@compiled_reduction
def add_outer_products(
    lines: Lines, columns: Values | None, weights: Floats, block: Floats, out: Floats
) -> None:
    """The lower triangle of out += Σ weight · line lineᵀ. Dense lines pass through `block`.

    `columns` are the lines' own. Numba compiles only the branch that an argument's type allows.
    """
    X, rows, width, bias, split = lines
    if columns is None:
        for sign in (1.0, -1.0):
            count = 0
            for first in range(0, len(rows), 32):
                bits = _within(weights, first, sign)
                while bits:
                    v, bits = first + trailing_zeros(bits), bits & (bits - 1)
                    line, start = block[count], X.starts[rows[v]]
                    scale = math.sqrt(sign * weights[v])
                    for column in range(width):
                        line[column] = scale * simd.element(X.values, start + column)
                    line[len(line) - 1] = line[width] = 0.0
                    line[width + (v >= split)] = scale * bias
                    count += 1
                if count > len(block) - 32 or (count and first + 32 >= len(rows)):
                    lapack.add_gram(block, count, sign, out)
                    count = 0
    if columns is not None:
        for v in range(len(rows)):
            if weights[v] != 0:
                start, stop, last = X.starts[rows[v]], X.starts[rows[v] + 1], width + (v >= split)
                for entry in range(start, stop):
                    weight = weights[v] * simd.element(X.values, entry)
                    line = out[simd.element(columns, entry)]
                    _add(X.values, columns, start, entry + 1, weight, line)
                add_row(X, rows[v], weights[v] * bias, out[last])
                out[last, last] += weights[v] * bias * bias


@compiled
def copy_scaled(
    X: Layout, rows: Indices, factors: Floats, scales: Floats, out: Layout, squares: Floats
) -> None:
    """out = factors · X[rows] · scales, less the columns whose scale is zero."""
    count = 0
    for i in range(len(rows)):
        start, factor, total = X.starts[rows[i]], factors[i], 0.0
        for entry in range(start, X.starts[rows[i] + 1]):
            column = _column(X.columns, entry, start)
            _note(out.columns, count, column)
            scale = simd.element(scales, column)
            value = factor * scale * simd.element(X.values, entry)
            simd.set_element(out.values, count, value)
            count, total = count + (scale != 0), total + value * value
        out.starts[i + 1], squares[i] = count, total


@subroutine
def _note(columns: Values | None, place: int, column: int) -> None:
    if columns is not None:
        simd.set_element(columns, place, column)


@compiled
def mirror_lower_triangle(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[j, i] = matrix[i, j]
