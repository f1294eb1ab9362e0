"""The default width of a kernel."""

import math

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Matrix
from widemargin.kernels.points import SMALL_CELLS, squared_distances_to
from widemargin.solvers.solution import ScaleError


def scale_gamma(kernel: str, X: Matrix, weights: Floats) -> float:
    """1 / (features * variance of all values), with a row of weight k counting k times.

    Two kernels measure distance in other units, so they have the deviation or variance / mean.
    """
    if sp.issparse(X) and math.prod(X.shape) <= SMALL_CELLS:
        X = X.toarray()  # as training will, so that both forms give the very same model
    if not weights.all():
        X, weights = X[weights.nonzero()[0]], weights[weights > 0]
    shares, d = weights / weights.sum(), X.shape[1]
    with np.errstate(all="ignore"):
        if sp.issparse(X):
            lengths = np.diff(X.indptr)
            entry_shares = np.repeat(shares, lengths)
            mean = _dot(entry_shares, X.data) / d
            squares = _dot(entry_shares, np.square(X.data - mean))
            squares += _dot(shares, d - lengths) * mean**2
        else:
            mean = _dot(shares, np.einsum("ij->i", X, dtype=np.float64)) / d
            squares = _dot(shares, squared_distances_to(X, np.full(d, mean)))
        unit = {"laplacian": np.sqrt(squares * d), "chi2": squares / mean}.get(kernel, squares)
        gamma = float(1 / unit)
        if math.sqrt(squares / d) <= 1e-9 * abs(mean) and X.min() == X.max():
            return 1.0  # Any variance is only the rounding error of the mean.
    if not 0 < gamma < math.inf:
        raise ScaleError("The variance of X, which gamma='scale' needs, is beyond float64.")
    return gamma


def _dot(left: Floats, right: Floats) -> np.float64:
    """Without BLAS, whose result depends on its thread count."""
    return np.float64(np.einsum("i,i", left, right))
