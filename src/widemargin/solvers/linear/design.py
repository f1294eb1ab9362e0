"""The matrix of a linear problem: a line of features for each variable, and an intercept."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.points import DensePoints, as_points
from widemargin.runtime.threads import Team
from widemargin.solvers.linear import loops
from widemargin.solvers.solution import ScaleError

_VALUES_PER_PART = 1 << 19  # worth a thread
_BLOCK_CELLS = 1 << 19
_FLOPS_PER_NS = 25.0  # of BLAS on one core, against about one for a sparse loop


class Features:
    """A data set, laid out once for all the problems on it."""

    def __init__(self, X: Matrix) -> None:
        points = as_points(X, centred=False)
        self.n_original, self.norms = X.shape[1], points.norms
        self.mean_length = points.terms_per_row
        if not self.norms.max(initial=0.0) < 1e280:
            raise ScaleError("The squares of the features overflow float64.")
        self.width, kept = X.shape[1], None
        if isinstance(points, DensePoints):
            self.layout = loops.layout_of(points.X)
        else:
            self.width, kept = points.n_columns, points.columns
            self.layout = loops.Layout(*points.arrays(np.float64)[:3])
        # Where most of the data's columns are empty, only the others have a weight.
        self.original_columns = np.arange(self.width) if kept is None else kept[:-1]
        self.is_dense = self.layout.columns is None

    @property
    def pass_cost(self) -> float:
        """Rough ns to multiply one row by a vector."""
        return 5 + self.mean_length * (0.3 if self.is_dense else 0.8)

    @property
    def outer_cost(self) -> float:
        """Rough ns to add one row's outer product to a matrix."""
        return self.mean_length**2 / (_FLOPS_PER_NS if self.is_dense else 1.0)

    @functools.cached_property
    def transposed(self) -> Any:
        """A sparse matrix with a row for each column, and then a row of ones."""
        (starts, columns, values), shape = self.layout, (len(self.norms), self.width)
        X = sp.csr_array(
            values.reshape(shape) if columns is None else (values, columns, starts), shape
        )
        return sp.vstack([X.T.tocsr(), sp.csr_array(np.ones((1, shape[0])))], "csr", float)


class Design:
    """The matrix whose line v is the features of `rows[v]`, then `bias` in its group's column.

    Work is split in ways that depend on its size alone, so results do not depend on the threads.
    """

    def __init__(
        self, features: Features, rows: Indices, group_starts: Indices, bias: float, team: Team
    ) -> None:
        self.features, self.rows, self.group_starts = features, rows, group_starts
        self.bias, self.team = bias, team
        self.groups = [slice(*ends) for ends in itertools.pairwise(group_starts)]
        self.width = features.width + len(self.groups)

    def restrict(self, variables: Indices) -> Self:
        """The lines of these (sorted) variables."""
        starts = np.searchsorted(variables, self.group_starts)
        return type(self)(self.features, self.rows[variables], starts, self.bias, self.team)

    def norms(self) -> Floats:
        """Each line's squared length."""
        return self.features.norms[self.rows] + self.bias**2

    def _parts(self, cost_per_line: float, most: int) -> list[slice]:
        count = max(1, min(most, int(len(self.rows) * cost_per_line / _VALUES_PER_PART)))
        ends = [len(self.rows) * part // count for part in range(count + 1)]
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    def times(self, z: Floats) -> Floats:
        """The product with a vector of weights and intercepts."""
        out, X = np.zeros(len(self.rows)), self.features.layout
        if not z.any():
            return out
        self.team.run(
            lambda part: loops.dot_rows(X, self.rows[part], z, out[part]),
            self._parts(self.features.pass_cost, 64),
        )
        for group, intercept in zip(self.groups, z[self.features.width :].tolist(), strict=True):
            out[group] += self.bias * intercept
        return out

    def combine(self, weights: Floats, power: int = 0) -> Floats:
        """The weighted sum of the lines, or with a `power` of 1 or 2, of |line| ** power."""
        X, share = self.features.layout, np.count_nonzero(weights != 0) / max(1, len(weights))
        most = min(16, int(share * len(weights) * self.features.mean_length / (8 * self.width)))
        parts = self._parts(share * self.features.pass_cost, most)
        sums = np.zeros((len(parts), self.width))
        self.team.run(
            lambda i: loops.add_rows(X, self.rows[parts[i]], weights[parts[i]], power, sums[i]),
            range(len(parts)),
        )
        total = sums.sum(axis=0) if len(parts) > 1 else sums[0]
        bias = self.bias ** max(power, 1)
        total[self.features.width :] = [bias * weights[group].sum() for group in self.groups]
        return total

    def columns(self, chosen: Indices, scales: Floats) -> Any:
        """Some columns as sparse rows, with each line scaled. No two lines may share a row."""
        by_row = np.zeros(len(self.features.norms))
        by_row[self.rows] = scales
        columns = self.features.transposed[chosen]
        columns.data *= by_row[columns.indices]
        if chosen[-1] == self.features.width:
            columns.data[columns.indptr[-2] :] *= self.bias
        columns.eliminate_zeros()
        return columns

    def blocks(self, scales: Floats, part: slice | None = None) -> Iterator[Floats]:
        """The lines times their scales, as dense blocks that share one buffer."""
        first, last, _ = (part or slice(None)).indices(len(self.rows))
        length = max(min(2 * self.width, 512), _BLOCK_CELLS // self.width)
        buffer = np.empty((min(length, last - first), self.width))
        for start in range(first, last, length):
            self.team.check()
            stop = min(start + length, last)
            block = buffer[: stop - start]
            loops.spread_rows(
                self.features.layout, self.rows[start:stop], scales[start:stop], block
            )
            for column, group in enumerate(self.groups, self.features.width):
                low, high = max(group.start, start), max(min(group.stop, stop), start)
                block[low - start : high - start, column] = self.bias * scales[low:high]
            yield block

    def gram(self, weights: Floats) -> Floats:
        """Σ weight · line lineᵀ. No weight is negative."""
        features, memory = self.features, max(1, (1 << 23) // self.width**2)
        parts = self._parts(features.outer_cost / 4, min(8, memory, 1 + len(weights) // self.width))
        sums = np.zeros((len(parts), self.width, self.width))

        def add_part(i: int) -> None:
            if features.is_dense:
                for block in self.blocks(np.sqrt(weights), parts[i]):
                    sums[i] += block.T @ block
                return
            step = math.ceil(3e7 / (1 + features.outer_cost))  # for Ctrl-C's sake
            for start in range(parts[i].start, parts[i].stop, step):
                self.team.check()
                some = slice(start, min(start + step, parts[i].stop))
                starts, columns, values = features.layout
                assert columns is not None
                loops.add_outer_products(
                    starts, columns, values, self.rows[some], weights[some], sums[i]
                )

        self.team.run(add_part, range(len(parts)))
        total = sums.sum(axis=0) if len(parts) > 1 else sums[0]
        if not features.is_dense:
            for line, group in enumerate(self.groups, features.width):
                own = np.zeros(len(weights))
                own[group] = weights[group]
                total[line] = self.bias * self.combine(own)
            loops.mirror_lower_triangle(total)
        return total
