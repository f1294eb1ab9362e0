"""Kernels whose values come from the user: as a matrix, or from a function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.gram import Against, BlockGram, Gram
from widemargin.kernels.table import LookupGram


@dataclass(frozen=True)
class PrecomputedKernel:
    """X is the kernel itself: its rows against the training rows."""

    def grams(self, X: Matrix) -> list[Gram]:
        gram = LookupGram(X, np.arange(len(X)), np.arange(len(X)))
        gram.target_factors = gram.source_factors = np.sqrt(np.abs(X.diagonal(), dtype=np.float64))
        return [gram]

    def keep(self, X: Matrix, support: Indices) -> Indices:
        return support

    def against(self, kept: Indices) -> Against:
        return Against(lambda X: [LookupGram(X.T, kept, np.arange(len(X)))])


@dataclass(frozen=True)
class CallableKernel:
    """`function(A, B)` gives the kernel between two collections of rows, of whatever kind."""

    function: Callable[[Any, Any], Any]

    def grams(self, X: Any) -> list[Gram]:
        return [_CallableGram(self, X, X)]

    def keep(self, X: Any, support: Indices) -> Any:
        return take_rows(X, support)

    def against(self, kept: Any) -> Against:
        return Against(lambda X: [_CallableGram(self, X, kept)])


class _CallableGram(BlockGram):
    threaded = False  # The user's function need not be thread-safe.

    def __init__(self, kernel: CallableKernel, targets: Any, sources: Any) -> None:
        super().__init__(count_rows(targets), count_rows(sources), cost=30.0)
        self.kernel, self.targets, self.sources, self._largest = kernel, targets, sources, 0.0

    @property
    def roundoff(self) -> float:
        return super().roundoff * self._largest

    def drift(self, count: int, reach: float) -> float:
        return super().drift(count, reach) * self._largest

    def block(self, sources: Indices, targets: Indices) -> Floats:
        values = self.kernel.function(
            take_rows(self.targets, targets), take_rows(self.sources, sources)
        )
        values = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
        if values.shape != (expected := (len(targets), len(sources))):
            raise ValueError(
                f"The kernel function was given {len(targets)} and {len(sources)} rows, so it must "
                f"return an array of shape {expected}, but the shape is {values.shape}."
            )
        if not math.isfinite(largest := np.abs(values).max()):
            raise ValueError("The kernel function returned NaN or infinity.")
        self._largest = max(self._largest, largest)
        return values.T


def count_rows(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def take_rows(X: Any, rows: Indices | slice) -> Any:
    """Rows of an array, a sparse matrix, a data frame or a list."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return (
        X[rows] if hasattr(X, "shape") or isinstance(rows, slice) else [X[i] for i in rows.tolist()]
    )
