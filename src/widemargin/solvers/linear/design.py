"""The matrix of a linear problem: a line of features for each variable, and an intercept."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.points import DensePoints, as_points
from widemargin.runtime.threads import Team
from widemargin.solvers.linear import loops
from widemargin.solvers.solution import ScaleError

_WORTH_A_PART = 500e3  # ns
_BLOCK_CELLS = 1 << 19
FLOPS_PER_NS = 25.0  # of BLAS on one core, against about one for a sparse loop
_Adder = Callable[[loops.Lines, Floats, Floats], None]


class Features:
    """A data set, laid out once for all the problems on it."""

    has_few_rows = False  # so few that `span` takes a second at most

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
            self.layout = loops.Layout(*points.arrays[:3])
        # Where most of the data's columns are empty, only the others have a weight.
        self.original_columns = np.arange(self.width) if kept is None else kept[:-1]
        self.is_dense = self.layout.columns is None
        self.has_few_rows = self.is_dense and len(self.norms) < min(
            self.width, 1e5 / self.width**0.5
        )

    @functools.cached_property
    def pass_cost(self) -> float:
        """Rough ns to multiply one row by a vector."""
        return 5 + self.mean_length * (0.3 if self.is_dense else 0.8)

    @property
    def outer_cost(self) -> float:
        """Rough ns to add one row's outer product to a matrix."""
        return 3 * self.pass_cost + self.mean_length**2 / (FLOPS_PER_NS if self.is_dense else 2)

    @functools.cached_property
    def span(self) -> tuple[Floats, "Features"]:
        """An orthonormal basis of dense rows, and the rows in terms of it."""
        basis, upper = np.linalg.qr(self.layout.matrix(self.width).T.astype(float))
        return basis, Features(upper.T.copy())

    @functools.cached_property
    def transposed(self) -> loops.Layout:
        """A row for each column, and then a row of ones."""
        X = self.layout.matrix(self.width)
        ones = np.ones((1, X.shape[0]), X.dtype)
        if self.is_dense:
            rows = np.empty((self.width + 1, len(X)), X.dtype)
            return loops.layout_of(np.concatenate([X.T, ones], out=rows))
        return loops.layout_of(sp.vstack([X.T.tocsr(), sp.csr_array(ones)], "csr"))


class Design:
    """The matrix whose line v is the features of `rows[v]`, then `bias` in its group's column.

    Work is split in ways that depend on its size alone, so results do not depend on the threads.
    """

    def __init__(
        self, features: Features, rows: Indices, group_starts: Indices, bias: float, team: Team
    ) -> None:
        self.features, self.rows, self.group_starts = features, rows, group_starts
        self.bias, self.team = bias, team
        self.groups = list(itertools.starmap(slice, itertools.pairwise(group_starts.tolist())))
        self.width = features.width + len(self.groups)
        self._n_parts = len(rows) * features.pass_cost / _WORTH_A_PART  # of a whole pass

    def restrict(self, variables: Indices) -> Self:
        """The lines of these (sorted) variables."""
        starts = np.searchsorted(variables, self.group_starts)
        return type(self)(self.features, self.rows[variables], starts, self.bias, self.team)

    def norms(self) -> Floats:
        """Each line's squared length."""
        return self.features.norms[self.rows] + self.bias**2

    @functools.cached_property
    def lines(self) -> loops.Lines:
        """The lines, for compiled code."""
        features, split = self.features, int(self.group_starts[1])
        return loops.Lines(features.layout, self.rows, features.width, self.bias, split)

    def _parts(self, count: int) -> list[slice]:
        ends = [len(self.rows) * part // count for part in range(count + 1)]
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    def _sum(self, add: _Adder, weights: Floats, n_parts: float, *shape: int) -> Floats:
        """What `add(lines, weights, out)` adds to zeros."""
        if n_parts < 2:
            add(self.lines, weights, total := np.zeros(shape))
            return total
        parts, sums = self._parts(int(n_parts)), np.zeros((int(n_parts), *shape))
        tasks = zip(map(self.lines.part, parts), (weights[it] for it in parts), sums, strict=True)
        self.team.run(lambda task: add(*task), tasks)
        return sums.sum(axis=0)

    def times(self, z: Floats) -> Floats:
        """The product with a vector of weights and intercepts."""
        out = np.zeros(len(self.rows))
        if self._n_parts < 2:
            loops.dot_lines(self.lines, z, out)
        elif z.any():
            parts = self._parts(min(64, int(self._n_parts)))
            self.team.run(lambda part: loops.dot_lines(self.lines.part(part), z, out[part]), parts)
        return out

    def combine(self, weights: Floats, power: int = 0) -> Floats:
        """The weighted sum of the lines, or with a `power` of 1 or 2, of |line| ** power."""
        if (n_parts := self._n_parts) >= 2:
            used = np.count_nonzero(weights != 0)
            most = min(16, used * self.features.mean_length / (8 * self.width))
            n_parts = min(most, n_parts * used / len(weights))
        add = functools.partial(loops.add_powers, power) if power else loops.add_lines
        return self._sum(add, weights, n_parts, self.width)

    def columns(self, chosen: Indices, scales: Floats) -> tuple[loops.Layout, Floats, int]:
        """Some columns as rows, their sums of squares, and their length.

        Each line is scaled, and left out if that is by zero. No two lines may share a row.
        """
        features, source = self.features, self.features.transposed
        by_row, squares = np.zeros(len(features.norms)), np.empty(len(chosen))
        by_row[self.rows] = scales
        room = (source.starts[chosen + 1] - source.starts[chosen]).sum()
        places = None if features.is_dense else np.empty(room, np.int32)
        out = loops.Layout(np.zeros(len(chosen) + 1, np.intp), places, np.empty(room))
        factors = np.where(chosen == features.width, self.bias, 1.0)
        loops.copy_scaled(source, chosen, factors, by_row, out, squares)
        out = out._replace(values=out.values[: out.starts[-1]])
        if places is None:
            return out, squares, int(out.starts[1])
        return out._replace(columns=places[: out.starts[-1]]), squares, len(by_row)

    def blocks(self, scales: Floats) -> Iterator[Floats]:
        """The lines times their scales, as dense blocks."""
        length = max(min(2 * self.width, 512), _BLOCK_CELLS // self.width)
        X = self.features.layout.matrix(self.features.width)
        intercepts = self.bias * np.eye(len(self.groups)).repeat(np.diff(self.group_starts), axis=0)
        for start in range(0, len(scales), length):
            self.team.check()
            rows = X[self.rows[part := slice(start, start + length)]]
            block = np.c_[rows.toarray() if sp.issparse(rows) else rows, intercepts[part]]
            yield scales[part, None] * block

    def new_block(self) -> Floats:
        """Room for `loops.add_outer_products`."""
        return np.empty((256 if self.features.is_dense else 1, self.width))

    def gram(self, weights: Floats) -> Floats:
        """Σ weight · line lineᵀ."""
        cost, used = self.features.outer_cost, np.count_nonzero(weights != 0)
        most = min(8, (1 << 23) // self.width**2, 1 + used // self.width)
        step = math.ceil(1e8 / cost)  # for Ctrl-C's sake

        def add(lines: loops.Lines, weights: Floats, out: Floats) -> None:
            block = self.new_block()
            for start in range(0, len(weights), step):
                self.team.check()
                some = slice(start, start + step)
                loops.add_outer_products(
                    lines.part(some), lines.X.columns, weights[some], block, out
                )

        n_parts = min(most, used * cost / (2 * _WORTH_A_PART))
        total = self._sum(add, weights, n_parts, self.width, self.width)
        loops.mirror_lower_triangle(total)
        return total
