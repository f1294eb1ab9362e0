"""The decisions of a fitted linear model."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, compiled_reduction
from widemargin.runtime.threads import Team
from widemargin.solvers.linear.loops import Layout, layout_of, row_dot

_BLOCK_CELLS = 1 << 15  # that stay in the processor's cache
_WORTH_A_PART = 400_000  # non-zeros, for one function


@dataclass
class Decisions:
    values: Floats  # (rows, functions)
    winners: Indices  # the highest function, or if there is only one, whether it is positive
    are_finite: bool  # If so, X is finite too, since each of its cells shows in the values.


def decide(X: Matrix, coef: Matrix, intercepts: Floats | float, n_jobs: int | None) -> Decisions:
    """X is a float array or a CSR matrix, and `coef` has a row for each function."""
    weights = coef.reshape(-1, coef.shape[-1]).T
    if X.shape[1] != weights.shape[0]:
        raise ValueError(f"X has {X.shape[1]} features, but coef_ has {weights.shape[0]}.")
    values = np.empty((X.shape[0], weights.shape[1]))
    if sp.issparse(weights):
        product = X @ weights
        values[:] = product.toarray() if sp.issparse(product) else product
    elif sp.issparse(X):
        _multiply_sparse(layout_of(X), np.ascontiguousarray(weights, float), values, n_jobs)
    else:  # NumPy would convert all of a float32 X at once.
        step = len(X) if X.dtype == np.float64 else 64 + _BLOCK_CELLS // X.shape[1]
        with np.errstate(invalid="ignore"):
            for start in range(0, len(X), step):
                np.matmul(X[start : start + step], weights, out=values[start : start + step])
    winners, offsets = np.empty(len(values), np.intp), np.full(values.shape[1], intercepts, float)
    return Decisions(values, winners, _finish(values, offsets, winners))


def _multiply_sparse(X: Layout, weights: Floats, out: Floats, n_jobs: int | None) -> None:
    count = 1 + len(X.values) * (3 + weights.shape[1]) // (4 * _WORTH_A_PART)
    ends = [len(out) * part // count for part in range(count + 1)]
    with Team(n_jobs) as team:
        team.run(lambda i: _multiply_rows(X, weights, ends[i], ends[i + 1], out), range(count))


@compiled_reduction
def _multiply_rows(X: Layout, weights: Floats, first: int, last: int, out: Floats) -> None:
    k, lanes, last_entry = out.shape[1], simd.lanes(out, 1), len(X.values) - 1
    for row in range(first, last):
        start, stop = X.starts[row], X.starts[row + 1]
        if k == 1:
            out[row, 0] = row_dot(X, row, weights)
        elif k < lanes:
            for c in range(k):
                total = 0.0
                for entry in range(start, stop):
                    place = k * simd.element(X.columns, entry) + c
                    total += simd.element(X.values, entry) * simd.element(weights, place)
                out[row, c] = total
        else:
            for c in range(0, k, lanes):
                c, sums = min(c, k - lanes), simd.zeros(out, 1)  # The last two may overlap.
                for entry in range(start, stop):
                    in_next_row = simd.element(X.columns, min(entry + stop - start, last_entry))
                    simd.prefetch(weights, k * in_next_row + c)
                    line = simd.load(weights, k * simd.element(X.columns, entry) + c, 1)
                    sums = simd.fma(line, simd.element(X.values, entry), sums)
                simd.store(out, row * k + c, sums)


@compiled
def _finish(values: Floats, intercepts: Floats, winners: Indices) -> bool:
    """Add the intercepts and find the winners. Say whether the first function is finite."""
    are_finite, k = True, len(intercepts)
    for row in range(len(values)):
        values[row, 0] = top = values[row, 0] + intercepts[0]
        are_finite &= abs(top) < np.inf
        winner = int(k == 1 and top > 0)
        for c in range(1, k):
            values[row, c] = value = values[row, c] + intercepts[c]
            winner, top = c if value > top else winner, max(top, value)
        winners[row] = winner
    return are_finite
