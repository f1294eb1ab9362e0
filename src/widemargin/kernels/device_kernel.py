"""A built-in kernel whose rows and values are on a GPU."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Matrix, Values
from widemargin.kernels import sweeps
from widemargin.kernels.device_grams import DeviceGram, DevicePoints
from widemargin.kernels.formula_grams import Side
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Against, Gram
from widemargin.kernels.points import Points, median_row
from widemargin.runtime.gpu import Gpu

_MOST_ZEROS = 1 << 28  # that making sparse rows dense may add, unless a tenth are not zero


@dataclass(frozen=True)
class DeviceKernel(FormulaKernel):
    """It has the precisions and the error model of the CPU's dense rows."""

    gpu: Gpu = field(kw_only=True)

    def against(self, kept: Matrix) -> Against:
        sources = self._sources(kept)

        def grams_for(X: Matrix) -> list[Gram]:
            points = DevicePoints(_dense(self._checked(X)), sources.points.centre, self.gpu)
            return self._ladder(points, sources)

        return Against(grams_for, kept.shape[1])

    def _sources(self, X: Matrix) -> Side:
        X = _dense(self._checked(X))
        is_centred = len(X) and self.metric in (sweeps.SQUARED, sweeps.ABSOLUTE)
        points = DevicePoints(X, median_row(X) if is_centred else np.zeros(X.shape[1]), self.gpu)
        return Side(points, self._error_factors(points))

    def _ladder(self, points: Points, sources: Side) -> list[Gram]:
        formula, metric, targets = self.formula, self.metric, self._targets(points, sources)
        dtypes: list[type[np.floating[Any]]] = [np.float32, np.float64]
        ladder: list[Gram]
        if metric in (None, sweeps.SQUARED):
            ladder = [DeviceGram(formula, None, dtype, targets, sources) for dtype in dtypes]
        else:
            ladder = [DeviceGram(formula, metric, np.float32, targets, sources)]
        if metric is not None:
            sides = (Side(it, np.ones(len(it.norms))) for it in (points, sources.points))
            ladder.append(DeviceGram(formula, metric, np.float64, *sides))
        return ladder

    def _growth(self, points: Points) -> float:
        return max(1, math.sqrt(points.X.shape[1]) / 4)  # A GPU may sum in one run, not in blocks.


def _dense(X: Matrix) -> Values:
    if not sp.issparse(X):
        return X
    if (cells := math.prod(X.shape)) > max(10 * X.nnz, X.nnz + _MOST_ZEROS):
        raise ValueError(
            f"A GPU needs dense rows, and these {X.shape[0]:,} sparse rows of {X.shape[1]:,} "
            f"features would take {cells * X.dtype.itemsize / 1e9:,.1f} GB. Use device='cpu', "
            "which works on the non-zeros alone."
        )
    return X.toarray()
