"""A built-in kernel's matrix over dense or sparse rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels import shortcuts, sweeps
from widemargin.kernels.gram import BlockGram, Gram, Prepared
from widemargin.kernels.points import DensePoints
from widemargin.runtime import simd
from widemargin.runtime.threads import Team


class Side(NamedTuple):
    """The targets or the sources."""

    points: Any  # DensePoints or SparsePoints
    error_factors: Floats


class _FormulaGram(Gram):
    _cost_per_term: float
    is_symmetric = True

    def __init__(
        self,
        formula: sweeps.Formula,
        metric: int | None,
        dtype: type[np.floating[Any]],
        targets: Side,
        sources: Side,
    ) -> None:
        self.formula, self.metric, self.dtype = formula, metric, dtype
        (self.targets, self.target_factors), (self.sources, self.source_factors) = targets, sources
        terms = self.sources.terms_per_row * (1 if metric is None else 3)
        self.cost = (0.15 + self._cost_per_term * terms) * (1 if dtype is np.float32 else 2)

    def is_exact(self) -> bool:
        return self.dtype is np.float64 and bool(self.source_factors.max() < 1e4)

    def are_far_apart(self, sources: Indices) -> bool:
        kind, gamma, _, _ = self.formula
        typical = float(np.sort(self.sources.norms[sources])[len(sources) // 2])
        return kind == sweeps.EXPONENTIAL and gamma * typical > 4

    def resolves(self, sources: Indices) -> bool:
        kind, gamma, _, _ = self.formula
        norm = self.sources.norms[sources].max(initial=0.0)
        factor = self.source_factors[sources].max(initial=0.0)
        limit = 1e30 if self.dtype is np.float32 else 1e300
        in_range = norm < limit and gamma < limit and factor < math.sqrt(limit)
        if self.dtype is np.float32:  # Nor may the values that matter underflow.
            in_range = in_range and not any(0 < size < 1e-20 for size in (norm, gamma, factor**2))
        # Past this, the exponent's error is no longer small, and the value could be anything.
        return bool(in_range and (kind != sweeps.EXPONENTIAL or self.roundoff * factor < 0.1))


class DenseGram(_FormulaGram):
    _cost_per_term, has_shortcut = 0.01, True

    @classmethod
    def direct(cls, formula: sweeps.Formula, metric: int, targets: Matrix, sources: Matrix) -> Gram:
        """Subtract the rows as given, so that no digit is lost to centring or to cancellation."""
        sides = (Side(DensePoints(X, None), np.ones(len(X))) for X in (targets, sources))
        return cls(formula, metric, np.float64, *sides)

    def bytes_per_target(self, n_sources: int) -> float:
        return self.targets.terms_per_row * np.dtype(self.dtype).itemsize

    def prepare(self, targets: Indices) -> Prepared:
        X, centre, d = self.sources.X, self.sources.centre, self.sources.X.shape[1]
        length = simd.padded(len(targets))
        buffer = simd.aligned_empty(length * (d + 1), self.dtype)
        norms, panels = buffer[:length], buffer[length:]
        sweeps.pack_panels(self.targets.X, centre, self.targets.norms, targets, panels, norms)
        job = sweeps.DenseJob(
            panels, norms, X, centre, self.sources.norms, self.formula, self.metric
        )

        def sweep(sources: Indices, start: int, stop: int, sink: sweeps.Sink, column: int) -> None:
            rows = min(sweeps.CHUNK, len(sources) + sweeps.ROWS_AT_ONCE)
            chunk = np.zeros((rows, d), self.dtype)
            sweeps.dense_sweep(job, sources, start, stop, chunk, sink, column)

        def shortcut(sink: sweeps.Sink) -> shortcuts.Dense:
            return shortcuts.Dense(job, np.zeros((sweeps.CHUNK, d), self.dtype), sink)

        return Prepared(sweep, len(targets), shortcut)


class SparseGram(_FormulaGram):
    _cost_per_term = 0.025

    def prepare(self, targets: Indices) -> Prepared:
        packed = self.targets.packed(targets, self.dtype)

        def sweep(sources: Indices, start: int, stop: int, sink: sweeps.Sink, column: int) -> None:
            part = packed._replace(starts=packed.starts[start:], norms=packed.norms[start:stop])
            self._sweep(self.sources, sources, part, sink, column)

        return Prepared(sweep, len(targets))

    def _summer(self, sources: Indices, sink: sweeps.Sink) -> Callable[[Indices, int], None]:
        packed = self.sources.packed(sources, self.dtype)
        return lambda rows, column: self._sweep(self.targets, rows, packed, sink, column)

    def _sweep(
        self, points: Any, rows: Indices, packed: sweeps.Packed, sink: sweeps.Sink, column: int
    ) -> None:
        lines = 1 + min(packed.n_features, simd.WIDEST * points.longest)
        line_of = np.zeros(packed.n_features + 1, np.uint32)
        panel = simd.aligned_empty(lines * simd.WIDEST, self.dtype)
        formula, metric = self.formula, self.metric
        sweeps.sparse_sweep(
            points.arrays, rows, packed, line_of, panel, formula, metric, sink, column
        )


class DirectSparseGram(BlockGram):
    """Makes a few rows dense at a time. It is slow, and only the most extreme scales need it."""

    _ROWS = 64

    def __init__(
        self, formula: sweeps.Formula, metric: int, targets: Matrix, sources: Matrix
    ) -> None:
        super().__init__(
            targets.shape[0], sources.shape[0], 100 + 5 * sources.nnz / sources.shape[0]
        )
        self.formula, self.metric, self.targets, self.sources = formula, metric, targets, sources

    def block(self, sources: Indices, targets: Indices) -> Floats:
        left, right = (
            [X[rows[start : start + self._ROWS]] for start in range(0, len(rows), self._ROWS)]
            for X, rows in ((self.sources, sources), (self.targets, targets))
        )
        return np.block([[self._small_block(a, b) for b in right] for a in left])

    def _small_block(self, sources: Matrix, targets: Matrix) -> Floats:
        columns = np.union1d(sources.indices, targets.indices)
        dense = []
        for X in targets, sources:
            dense.append(np.zeros((X.shape[0], len(columns) + 1)))
            rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
            dense[-1][rows, np.searchsorted(columns, X.indices)] = X.data
        rows, count = np.arange(sources.shape[0]), targets.shape[0]
        block = np.empty((len(rows), simd.padded(count)))
        gram = DenseGram.direct(self.formula, self.metric, *dense)
        gram.row_writer(np.arange(count), block, rows, Team()).write(rows)
        return block[:, :count]
