"""The built-in kernels: what they compute, and how far each precision can be trusted with it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels import sweeps
from widemargin.kernels.gram import Against, BlockGram, Gram, Sweep
from widemargin.kernels.points import DensePoints, Points, SparsePoints, as_points
from widemargin.runtime import simd

_KINDS = {
    "rbf": sweeps.RBF,
    "linear": sweeps.POLYNOMIAL,
    "poly": sweeps.POLYNOMIAL,
    "sigmoid": sweeps.SIGMOID,
}


@dataclass(frozen=True)
class FormulaKernel:
    """exp(-γ‖x - z‖²), x·z, (γ x·z + coef0) ** degree, or tanh(γ x·z + coef0)."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def formula(self) -> sweeps.Formula:
        if self.name == "linear":
            return sweeps.POLYNOMIAL, 1.0, 0.0, 1
        return _KINDS[self.name], float(self.gamma), float(self.coef0), int(self.degree)

    def grams(self, X: Matrix) -> list[Gram]:
        points = as_points(X, centred=self.name == "rbf")
        return self._ladder(points, points)

    def keep(self, X: Matrix, support: Indices) -> Matrix:
        return X[support].astype(np.float64, copy=False)

    def against(self, kept: Matrix) -> Against:
        sources = as_points(kept, centred=self.name == "rbf")
        factors = self._error_factors(sources)
        return Against(
            lambda X: self._ladder(sources.like(X), sources, factors),
            math.ceil(sources.terms_per_row),
        )

    def _ladder(
        self, targets: Points, sources: Points, factors: Floats | None = None
    ) -> list[Gram]:
        source_factors = self._error_factors(sources) if factors is None else factors
        if self.name == "rbf":
            # A value matters only if its two rows are close, and then either's factor will do.
            target_factors = np.ones(len(targets.norms))
        else:
            target_factors = source_factors if targets is sources else self._error_factors(targets)
        form = _SparseGram if isinstance(sources, SparsePoints) else _DenseGram
        ladder: list[Gram] = [
            form(self, targets, sources, dtype, target_factors, source_factors)
            for dtype in (np.float32, np.float64)
        ]
        if self.name == "rbf" and isinstance(sources, SparsePoints):
            ladder.append(_DirectSparseGram(self.gamma, targets, sources))
        elif self.name == "rbf":
            exact = np.ones(len(sources.norms))
            ladder.append(
                _DirectDenseGram(self, targets, sources, np.float64, target_factors, exact)
            )
        return ladder

    def _error_factors(self, points: Points) -> Floats:
        kind, gamma, coef0, degree = self.formula
        # An inner product of t terms is off by about sqrt(t) / 4 roundoffs of its rows' norms.
        terms = points.lengths if isinstance(points, SparsePoints) else points.X.shape[1]
        growth = np.maximum(1, np.sqrt(terms) / (4 if isinstance(points, SparsePoints) else 8))
        with np.errstate(over="ignore", invalid="ignore"):
            reach = gamma * points.norms
            if kind == sweeps.RBF:
                factors = 1 + growth * reach
            elif kind == sweeps.SIGMOID:
                factors = np.sqrt(1 + abs(coef0) + growth * reach)
            else:
                factors = np.sqrt(max(degree, 1) * growth) * (reach + abs(coef0)) ** (degree / 2)
        return np.asarray(factors)


class _FormulaGram(Gram):
    def __init__(
        self,
        kernel: FormulaKernel,
        targets: Any,
        sources: Any,
        dtype: type[np.floating[Any]],
        target_factors: Floats,
        source_factors: Floats,
    ) -> None:
        self.formula, self.targets, self.sources, self.dtype = (
            kernel.formula,
            targets,
            sources,
            dtype,
        )
        self.target_factors, self.source_factors = target_factors, source_factors
        per_term = 0.02 if isinstance(sources, SparsePoints) else 0.01
        self.cost = (0.15 + per_term * sources.terms_per_row) * (1 if dtype is np.float32 else 2)

    @property
    def is_exact(self) -> bool:  # type: ignore[override]
        return self.dtype is np.float64 and bool(self.source_factors.max() < 1e4)

    def resolves(self, sources: Indices) -> bool:
        kind, gamma, _, _ = self.formula
        norm = self.sources.norms[sources].max(initial=0.0)
        factor = self.source_factors[sources].max(initial=0.0)
        limit = 1e30 if self.dtype is np.float32 else 1e300
        in_range = norm < limit and gamma < limit and factor < math.sqrt(limit)
        if self.dtype is np.float32:  # Nor may the values that matter underflow.
            in_range = in_range and not 0 < min(norm, gamma, factor**2) < 1e-20
        # Past this, the exponent's error is no longer small, and the value could be anything.
        return bool(in_range and (kind != sweeps.RBF or self.roundoff * factor < 0.1))


class _DenseGram(_FormulaGram):
    targets: DensePoints
    sources: DensePoints
    direct: bool | None = None

    def bytes_per_target(self, n_sources: int) -> float:
        return self.targets.terms_per_row * np.dtype(self.dtype).itemsize

    def _origin(self) -> tuple[Floats, Floats, Floats]:
        """The centre, and the targets' and sources' squared distances from it."""
        return self.sources.centre, self.targets.norms, self.sources.norms

    def prepare(self, targets: Indices) -> Sweep:
        X, d, length = self.sources.X, self.sources.X.shape[1], simd.padded(len(targets))
        centre, target_norms, source_norms = self._origin()
        buffer = simd.aligned_empty(length * (d + 1), self.dtype)
        norms, panels = buffer[:length], buffer[length:]
        sweeps.pack_panels(self.targets.X, centre, target_norms, targets, panels, norms)

        def sweep(sources: Indices, start: int, stop: int, sink: sweeps.Sink, column: int) -> None:
            rows = min(sweeps.CHUNK, len(sources) + sweeps.ROWS_AT_ONCE)
            sweeps.dense_sweep(
                panels[start * d :],
                norms[start:stop],
                X,
                centre,
                source_norms,
                sources,
                np.zeros((rows, d), self.dtype),
                self.direct,
                self.formula,
                sink,
                column,
            )

        return sweep


class _DirectDenseGram(_DenseGram):
    """Subtracts the rows as given, so that no digit is lost to centring or to cancellation."""

    direct = True

    def resolves(self, sources: Indices) -> bool:
        return True

    def _origin(self) -> tuple[Floats, Floats, Floats]:
        zeros = np.zeros(max(len(self.targets.X), len(self.sources.X)))
        return np.zeros_like(self.sources.centre), zeros, zeros


class _SparseGram(_FormulaGram):
    targets: SparsePoints
    sources: SparsePoints

    def prepare(self, targets: Indices) -> Sweep:
        def sweep(sources: Indices, start: int, stop: int, sink: sweeps.Sink, column: int) -> None:
            sides = [(self.targets, targets[start:stop]), (self.sources, sources)]
            (across, across_rows), (along, along_rows) = sides[::-1] if len(sink.slots) else sides
            lines = 1 + min(across.n_columns, simd.WIDEST * across.longest, across.n_values)
            sweeps.sparse_sweep(
                across.arrays(self.dtype),
                across_rows,
                along.arrays(self.dtype),
                along_rows,
                np.zeros(across.n_columns, np.uint32),
                simd.aligned_empty(lines * simd.WIDEST, self.dtype),
                self.formula,
                sink,
                column,
            )

        return sweep


class _DirectSparseGram(BlockGram):
    """Merges each pair of rows. It is slow, and needed only for the most extreme scales."""

    def __init__(self, gamma: float, targets: Any, sources: Any) -> None:
        super().__init__(len(targets.norms), len(sources.norms), 10 + 4 * sources.terms_per_row)
        self.gamma, self.targets, self.sources = gamma, targets, sources

    def block(self, sources: Indices, targets: Indices) -> Floats:
        left, right = (
            (rows.indptr, rows.indices, rows.data.astype(np.float64))
            for rows in (self.sources.X[sources], self.targets.X[targets])
        )
        distances = np.empty((len(sources), len(targets)))
        sweeps.sparse_squared_distances(left, right, distances)
        with np.errstate(over="ignore"):
            return np.exp(distances * -self.gamma)
