"""The compiled loops over rows of features, each written once for dense and sparse rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.kernels.points import read_only
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, compiled_reduction, subroutine


class Layout(NamedTuple):
    """Row i is `values[starts[i] : starts[i + 1]]`. Dense rows have no `columns`."""

    starts: Indices
    columns: Values | None
    values: Values


def layout_of(X: Matrix) -> Layout:
    """The rows of a C-ordered array or a CSR matrix."""
    if sp.issparse(X):
        columns, values = X.indices.astype(np.int32, copy=False), X.data.astype(float, copy=False)
        return Layout(X.indptr.astype(np.intp), read_only(columns), read_only(values))
    return Layout(np.arange(len(X) + 1) * X.shape[1], None, read_only(X.reshape(-1)))


@subroutine
def _dot(values: Values, columns: Values | None, start: int, stop: int, w: Floats) -> float:
    total = 0.0
    for entry in range(start, stop):
        column = entry - start if columns is None else simd.element(columns, entry)
        total += simd.element(values, entry) * simd.element(w, column)
    return total


@subroutine
def _add(
    values: Values, columns: Values | None, start: int, stop: int, weight: float, w: Floats
) -> None:
    for entry in range(start, stop):
        column = entry - start if columns is None else simd.element(columns, entry)
        simd.set_element(w, column, simd.element(w, column) + weight * simd.element(values, entry))


@subroutine
def _add_power(
    values: Values,
    columns: Values | None,
    start: int,
    stop: int,
    weight: float,
    power: int,
    w: Floats,
) -> None:
    for entry in range(start, stop):
        column = entry - start if columns is None else simd.element(columns, entry)
        size = abs(np.float64(simd.element(values, entry)))
        size = size * size if power == 2 else size
        simd.set_element(w, column, simd.element(w, column) + weight * size)


@subroutine
def _prefetch(array: Values | None, start: int, stop: int) -> None:
    if array is not None:
        for entry in range(start, min(stop, start + 128), 64 // array.itemsize):
            simd.prefetch(array, entry)


@subroutine
def prefetch_row(X: Layout, row: int) -> None:
    start, stop = simd.element(X.starts, row), simd.element(X.starts, row + 1)
    _prefetch(X.values, start, stop)
    _prefetch(X.columns, start, stop)


@subroutine
def row_dot(X: Layout, row: int, w: Floats) -> float:
    return _dot(
        X.values, X.columns, simd.element(X.starts, row), simd.element(X.starts, row + 1), w
    )


@subroutine
def add_row(X: Layout, row: int, weight: float, w: Floats) -> None:
    start, stop = simd.element(X.starts, row), simd.element(X.starts, row + 1)
    _add(X.values, X.columns, start, stop, weight, w)


@compiled_reduction
def dot_rows(X: Layout, rows: Indices, w: Floats, out: Floats) -> None:
    """out = X[rows] @ w."""
    for i in range(len(rows)):
        out[i] = row_dot(X, rows[i], w)


@compiled_reduction
def add_rows(X: Layout, rows: Indices, weights: Floats, power: int, out: Floats) -> None:
    """out += weights @ X[rows], or with a `power` of 1 or 2, weights @ |X[rows]| ** power."""
    for i in range(len(rows)):
        if weights[i] != 0 and power == 0:
            add_row(X, rows[i], weights[i], out)
        elif weights[i] != 0:
            start, stop = X.starts[rows[i]], X.starts[rows[i] + 1]
            _add_power(X.values, X.columns, start, stop, weights[i], power, out)


@compiled_reduction
def spread_rows(X: Layout, rows: Indices, weights: Floats, out: Floats) -> None:
    """out[i] = weights[i] * X[rows[i]], followed by zeros."""
    for i in range(len(rows)):
        line = out[i]
        for column in range(len(line)):
            line[column] = 0.0
        add_row(X, rows[i], weights[i], line)


@compiled
def add_outer_products(
    starts: Indices, columns: Values, values: Values, rows: Indices, weights: Floats, out: Floats
) -> None:
    """The lower triangle of out += Σ weight · x xᵀ, for sparse rows with sorted columns."""
    for i in range(len(rows)):
        start, stop = starts[rows[i]], starts[rows[i] + 1]
        for entry in range(start, stop):
            weight = weights[i] * simd.element(values, entry)
            _add(values, columns, start, entry + 1, weight, out[simd.element(columns, entry)])


@compiled
def mirror_lower_triangle(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[j, i] = matrix[i, j]
