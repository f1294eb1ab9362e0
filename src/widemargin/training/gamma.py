"""The default width of a kernel."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Matrix, over_chunks
from widemargin.kernels.points import SMALL_CELLS, squared_distances_to
from widemargin.solvers.solution import ScaleError


def scale_gamma(kernel: str, X: Matrix, weights: Floats) -> float:
    """1 / (features * variance of all values), with a row of weight k counting k times.

    Two kernels measure distance in other units, so they have the deviation or variance / mean.
    """
    parts, d = [it for it in over_chunks(_moments, X, weights) if it], X.shape[1]
    with np.errstate(all="ignore"):
        total = sum(it.weight for it in parts)
        mean = sum(it.weight / total * it.mean for it in parts)
        squares = sum(it.weight / total * (it.squares + d * (it.mean - mean) ** 2) for it in parts)
        unit = {"laplacian": np.sqrt(squares * d), "chi2": squares / mean}.get(kernel, squares)
        gamma = float(1 / unit)
    if math.sqrt(squares / d) <= 1e-9 * abs(mean) and _is_constant(X, weights):
        return 1.0  # Any variance is only the rounding error of the mean.
    if not 0 < gamma < math.inf:
        raise ScaleError("The variance of X, which gamma='scale' needs, is beyond float64.")
    return gamma


class _Moments(NamedTuple):
    weight: np.float64
    mean: np.float64  # of all values
    squares: np.float64  # the mean over the rows of their squared distance from that


def _moments(X: Matrix, weights: Floats) -> _Moments | None:
    if sp.issparse(X) and math.prod(X.shape) <= SMALL_CELLS:
        X = X.toarray()  # as training will, so that both forms give the very same model
    if not weights.all():
        X, weights = X[weights.nonzero()[0]], weights[weights > 0]
    if not (total := weights.sum()):
        return None
    shares, d = weights / total, X.shape[1]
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
    return _Moments(total, mean, squares)


def _is_constant(X: Matrix, weights: Floats) -> bool:
    return len(set().union(*over_chunks(_extremes, X, weights))) == 1


def _extremes(X: Matrix, weights: Floats) -> set[float]:
    X = X[weights.nonzero()[0]]
    return {X.min(), X.max()} if X.shape[0] else set()


def _dot(left: Floats, right: Floats) -> np.float64:
    """Without BLAS, whose result depends on its thread count."""
    return np.float64(np.einsum("i,i", left, right))
