"""Rows of features, centred and measured, in whichever form is faster: dense or sparse."""

from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.kernels import sweeps

_SAMPLE_ROWS = 63
_SPARSE_BELOW = 0.2  # the share of non-zeros under which the sparse sweep is faster
SMALL_CELLS = 20_000  # so few that the dense form is faster whatever they hold
_CHUNK_CELLS = 1 << 22


def read_only(array: Values) -> Values:
    """A read-only view, so that users' writable and read-only arrays share one compilation."""
    view = array.view()
    view.flags.writeable = False
    return view


def squared_distances_to(X: Values, centre: Floats) -> Floats:
    distances = np.empty(len(X))
    sweeps.squared_distances_to(read_only(X), centre, distances)
    return distances


class DensePoints:
    """The rows of `X - centre`. They are subtracted when read, so X is not copied.

    `norms` are their squared lengths, or zeros if there is no centre.
    """

    def __init__(self, X: Values, centre: Floats | None) -> None:
        self.X, self.centre = read_only(X), np.zeros(X.shape[1]) if centre is None else centre
        self.norms = np.zeros(len(X)) if centre is None else squared_distances_to(X, centre)
        self.terms_per_row = float(X.shape[1])

    def like(self, X: Matrix) -> Self:
        """Other rows in the same form and with the same centre."""
        return type(self)(X.toarray() if sp.issparse(X) else X, self.centre)


class SparsePoints:
    """The rows of `X - centre`, where `centre` is one sparse row. `norms` is Σ|x| ** power.

    If `columns` is given, only those are told apart, so that memory follows the values and not
    the width. Its last entry stands for all other features, which no source row may have.
    """

    def __init__(self, X: Matrix, centre: Matrix, power: int, columns: Values | None) -> None:
        self.X, self.centre, self.power = X, centre, power
        if centre.nnz:
            X = X - centre[np.zeros(X.shape[0], np.intp)]
        self.columns, self.n_columns, features = columns, X.shape[1], X.indices
        if columns is not None:
            self.n_columns, found = len(columns), np.searchsorted(columns, features)
            features = np.where(columns[found] == features, found, len(columns) - 1)
        starts, data = X.indptr.astype(np.intp), X.data.astype(np.float64, copy=False)
        self.lengths = np.diff(starts)
        self.longest = int(self.lengths.max(initial=0))
        self.terms_per_row = X.nnz / max(1, X.shape[0])
        self.norms = np.zeros(X.shape[0])
        filled = np.flatnonzero(self.lengths)
        with np.errstate(over="ignore"):
            sizes = (np.square if power == 2 else np.abs)(data)
            self.norms[filled] = np.add.reduceat(sizes, starts[filled])
        features = read_only(features.astype(np.int32, copy=False))
        self.arrays: sweeps.Csr = starts, features, read_only(data), self.norms
        self._all_packed: dict[type, sweeps.Packed] = {}

    def like(self, X: Matrix) -> Self:
        """Other rows in the same form and with the same centre."""
        return type(self)(
            X if sp.issparse(X) else _to_csr(X), self.centre, self.power, self.columns
        )

    def packed(self, rows: Indices, dtype: type[np.floating[Any]]) -> sweeps.Packed:
        """These rows side by side. A model asks for all of its own every time, so that is kept."""
        is_all = len(rows) == len(self.norms) and bool((rows[1:] > rows[:-1]).all())
        if is_all and dtype in self._all_packed:
            return self._all_packed[dtype]
        starts = np.zeros(len(rows) + 1, np.intp)
        np.cumsum(self.lengths[rows], out=starts[1:])
        features, data = np.empty(starts[-1], np.uint32), np.empty(starts[-1], dtype)
        number_of = np.zeros(self.n_columns, np.uint32)
        count = sweeps.pack_rows(self.arrays, rows, features, data, number_of)
        packed = sweeps.Packed(starts, features, data, self.norms[rows], number_of, count)
        if is_all:
            self._all_packed[dtype] = packed
        return packed


Points: TypeAlias = DensePoints | SparsePoints


def as_points(X: Matrix, *, centred: bool, power: int = 2) -> Points:
    """Choose the form for X, a C-ordered float array or a canonical CSR matrix.

    The centre is the median of a sample, which no outlier can drag away. It is zero in every
    column that is mostly zeros, so sparse data stays sparse.
    """
    n, d = X.shape
    if sp.issparse(X):
        # The dense form must not cost much more memory than the sparse one.
        dense_from = 1.5 * _SPARSE_BELOW if n * d < 4 * _CHUNK_CELLS else 2 / 3
        if n * d > SMALL_CELLS and X.nnz < dense_from * n * d:
            X = sp.csr_array(X)
            median = _sparse_median(X[_sample(n)]) if centred else sp.csr_array((1, d))
            columns = np.append(np.unique(X.indices), d) if d > max(4 * X.nnz, 1 << 20) else None
            return SparsePoints(X, median, power, columns)
        X = X.toarray()
    centre = median_row(X) if centred and n else np.zeros(d)
    if n * d > 50 * SMALL_CELLS and np.mean(X[_sample(n)] != 0) < _SPARSE_BELOW:
        return SparsePoints(_to_csr(X), _to_csr(centre[None]), power, None)
    return DensePoints(X, centre)


def median_row(X: Values) -> Floats:
    """Each column's median in a sample of the rows."""
    sample = X[_sample(len(X))]
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def _sample(n: int) -> Indices:
    count = min(n, _SAMPLE_ROWS)
    return np.arange(count) * n // max(count, 1)


def _sparse_median(sample: Matrix) -> Matrix:
    columns, counts = np.unique(sample.indices, return_counts=True)
    common = columns[2 * counts > sample.shape[0]]
    entries = sample.tocoo()
    kept = np.isin(entries.col, common)
    values = np.zeros((sample.shape[0], len(common)))
    values[entries.row[kept], np.searchsorted(common, entries.col[kept])] = entries.data[kept]
    median = np.sort(values, axis=0)[len(values) // 2]
    return sp.csr_array((median, common, [0, len(common)]), shape=(1, sample.shape[1]))


def _to_csr(X: Values) -> Matrix:
    """What `csr_array(X)` returns, several times sooner."""
    cells = np.flatnonzero(X != 0)
    starts = np.searchsorted(cells, np.arange(len(X) + 1) * X.shape[1])
    return sp.csr_array((X.ravel()[cells], cells % X.shape[1], starts), shape=X.shape)
