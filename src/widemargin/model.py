"""A fitted kernel model: plain arrays, and its decision function."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.formulas import is_linear
from widemargin.kernels.given import count_rows, take_rows
from widemargin.kernels.gram import Gram, Kernel, Terms, most_exact
from widemargin.runtime.threads import Team

MOST_CLASSES = 1000  # The pairs grow with the square of this.
_BATCH_CELLS = 1 << 22
_WORTH_SCREENING = 300e3  # ns of work


def pair_index(first: Any, second: Any, n_classes: int) -> Any:
    """The place of classes `first < second` in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    return first * (2 * n_classes - first - 3) // 2 + second - 1


class _Prepared(NamedTuple):
    grams_for: Callable[[Matrix], list[Gram]]
    cells_per_row: int
    sources: Indices
    terms: Terms


@dataclass(frozen=True, eq=False)
class KernelModel:
    """One function f(x) = Σ coefficient · K(vector, x) + intercept for each pair of classes.

    The layout is LIBSVM's. Vectors are grouped by class. For the pair i < j, class i's
    coefficients are in row j - 1 and class j's in row i, and a positive value favours i.
    A model without classes has one group, one row and one function.
    """

    kernel: Kernel
    vectors: Any  # what the kernel keeps of the support vectors
    n_support: Indices  # in each class
    coefficients: Floats
    intercepts: Floats
    sigmoids: Floats | None = None  # rows A and B: P(first class) = 1 / (1 + exp(A·f + B))
    primal: Matrix | None = None  # `weights`, where summing the vectors would lose digits

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_kernel(self, kernel: Kernel) -> "KernelModel":
        """This model with its kernel computed elsewhere. The last one is kept, ready for use."""
        twin = self if kernel is self.kernel else vars(self).get("_twin")
        if twin is None or twin.kernel != kernel:
            twin = vars(self)["_twin"] = replace(self, kernel=kernel)
        return twin

    def entries(self) -> tuple[Indices, Indices, Floats]:
        """The vector, the function and the value of each non-zero coefficient."""
        row, vector = self.coefficients.nonzero()
        function = row
        if (n_classes := len(self.n_support)) > 1:
            own = np.repeat(np.arange(n_classes), self.n_support)[vector]
            other = row + (row >= own)
            function = pair_index(np.minimum(own, other), np.maximum(own, other), n_classes)
        return np.ascontiguousarray(vector), function, self.coefficients[row, vector]

    @functools.cached_property
    def weights(self) -> Matrix:
        """For the linear kernel, each function's w. It is sparse if the vectors are."""
        if self.primal is not None:
            return self.primal
        (vector, function, value), is_sparse = self.entries(), sp.issparse(self.vectors)
        form = type(self.vectors) if is_sparse else sp.csr_array
        shape = len(self.intercepts), self.vectors.shape[0]
        weights = form((value, (function, vector)), shape=shape) @ self.vectors
        return weights.sorted_indices() if is_sparse else weights

    @functools.cached_property
    def _prepared(self) -> _Prepared:
        n_functions = len(self.intercepts)
        if is_linear(self.kernel) and (
            self.primal is not None or n_functions < self.n_support.sum()
        ):
            each = np.arange(n_functions)
            vectors, entries = self.weights, (each, each, np.ones(n_functions))
        else:
            vectors, entries = self.vectors, self.entries()
        shape = count_rows(vectors), n_functions
        terms = Terms.of_entries(shape, *entries)
        return _Prepared(*self.kernel.against(vectors), np.arange(shape[0]), terms)

    def decisions(self, X: Matrix, team: Team, *, signs_only: bool = False) -> Iterator[Floats]:
        """Yield the values, as (functions, rows), for one batch of rows after another.

        With `signs_only`, values that are clearly not zero may be only float32-accurate.
        """
        n_rows = count_rows(X)
        length = max(64, _BATCH_CELLS // max(len(self.intercepts), self._prepared.cells_per_row))
        for start in range(0, n_rows, length):
            batch = X if n_rows <= length else take_rows(X, slice(start, start + length))
            values = self._decide(batch, team, signs_only)
            if not np.isfinite(values).all():
                row = start + int(np.isfinite(values).all(axis=0).argmin())
                raise ValueError(
                    f"Row {row} has values so large that the kernel overflows float64."
                )
            yield values

    def _decide(self, X: Matrix, team: Team, signs_only: bool) -> Floats:
        grams_for, _, sources, terms = self._prepared
        rows, intercepts = np.arange(count_rows(X)), self.intercepts[:, None]
        if not len(sources):
            return np.repeat(intercepts, len(rows), axis=1)
        grams = grams_for(X)
        quick, exact = grams[0], most_exact(grams)
        worthwhile = len(rows) * len(sources) * quick.cost > _WORTH_SCREENING
        if not (
            signs_only and worthwhile and quick.dtype is np.float32 and quick.resolves(sources)
        ):
            return exact.sums(rows, sources, terms, team) + intercepts

        with np.errstate(all="ignore"):
            values = quick.sums(rows, sources, terms, team) + intercepts
            margins = np.abs(values) / quick.worst_rounding(sources, terms)[:, None]
            clear = (margins.min(axis=0) > quick.target_factors) & np.isfinite(values.sum(axis=0))
        close = np.flatnonzero(~clear)
        values[:, close] = exact.sums(close, sources, terms, team) + intercepts
        return values
