"""The matrix of a linear problem, as sums over chunks.

A worker reads one chunk at a time and keeps nothing else, so Dask may spill the rest to disk.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.cluster.chunks import Chunks
from widemargin.cluster.host import Site
from widemargin.solvers.linear.design import Design, Features

_MOST_CELLS = 1 << 26  # in the answers of one exchange


class ClusterFeatures(Features):
    """All that `Features` says of the data, without the data."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks, self.n_original = chunks, chunks.shape[1]
        norms, lengths, forms, kept = zip(*chunks.ask(_describe), strict=True)
        if any(it is None for it in kept):
            self.original_columns = np.arange(self.n_original)
        else:
            self.original_columns = np.unique(np.concatenate(kept))
        self.norms, self.width = np.concatenate(norms), len(self.original_columns)
        self.mean_length, self.is_dense = float(np.mean(lengths)), all(forms)


class _Outline(NamedTuple):
    """What a chunk must know of the whole design."""

    bias: float
    original_columns: Indices

    def part(self, site: Site, rows: Indices) -> tuple[Design, Indices, Indices]:
        """The design of a chunk's rows, and its columns' places in the whole and in itself."""
        features = site.chunk.laid_out(Features)
        design = Design(features, rows, np.array([0, len(rows)]), self.bias, site.team)
        whole = np.searchsorted(self.original_columns, features.original_columns)
        return design, np.append(whole, -1), np.append(np.arange(len(whole)), -1)

    def square(self, matrix: Floats, whole: Indices, own: Indices) -> Floats:
        """A matrix with a row and a column for each of a chunk's columns, for all of them."""
        square = np.zeros((len(self.original_columns) + 1,) * 2)
        square[np.ix_(whole, whole)] = matrix[np.ix_(own, own)]
        return square


class ClusterDesign(Design):
    """It has one group."""

    features: ClusterFeatures

    @property
    def _outline(self) -> _Outline:
        return _Outline(self.bias, self.features.original_columns)

    def times(self, z: Floats) -> Floats:
        if not z.any():
            return np.zeros(len(self.rows))
        return self.features.chunks.for_each_row(_times, self.rows, self._outline, z)

    def combine(self, weights: Floats, power: int = 0) -> Floats:
        total, chunks = np.zeros(self.width), self.features.chunks
        for _, (columns, part) in chunks.scatter(
            _combine, *self._used(weights), self._outline, power
        ):
            total[columns] += part
        return total

    def gram(self, weights: Floats) -> Floats:
        return sum(self._squares(_gram, weights), np.zeros((self.width, self.width)))

    def blocks(self, scales: Floats) -> Iterator[Floats]:
        """In place of each chunk's lines, their triangular factor, which has the same squares."""
        return self._squares(_factor, scales)

    def _squares(self, function: Callable[..., Floats], weights: Floats) -> Iterator[Floats]:
        """A square matrix from each chunk, asking no more chunks at once than memory allows."""
        chunks, (rows, (weights,)) = self.features.chunks, self._used(weights)
        places, at_once = list(chunks.split(rows).values()), max(1, _MOST_CELLS // self.width**2)
        for start in range(0, len(places), at_once):
            some = np.concatenate(places[start : start + at_once])
            for _, square in chunks.scatter(function, rows[some], [weights[some]], self._outline):
                yield square

    def _used(self, weights: Floats) -> tuple[Indices, list[Floats]]:
        used = weights.nonzero()[0]
        return self.rows[used], [weights[used]]


def _describe(site: Site) -> tuple[Floats, float, bool, Indices | None]:
    features = site.chunk.laid_out(Features)
    has_all = len(features.original_columns) == features.n_original
    kept = None if has_all else features.original_columns
    return features.norms, features.mean_length, features.is_dense, kept


def _times(site: Site, outline: _Outline, z: Floats, rows: Indices) -> Floats:
    design, whole, own = outline.part(site, rows)
    own_z = np.zeros(design.width)
    own_z[own] = z[whole]
    return design.times(own_z)


def _combine(
    site: Site, outline: _Outline, power: int, rows: Indices, weights: Floats
) -> tuple[Indices, Floats]:
    design, whole, own = outline.part(site, rows)
    total = design.combine(weights, power)[own]
    return whole[total != 0], total[total != 0]


def _gram(site: Site, outline: _Outline, rows: Indices, weights: Floats) -> Floats:
    design, whole, own = outline.part(site, rows)
    return outline.square(design.gram(weights), whole, own)


def _factor(site: Site, outline: _Outline, rows: Indices, scales: Floats) -> Floats:
    design, whole, own = outline.part(site, rows)
    upper = np.zeros((len(own), len(own)))
    for block in design.blocks(scales):
        upper = np.asarray(np.linalg.qr(np.vstack([block[:, own], upper]), mode="r"))
    return outline.square(upper, whole, np.arange(len(own)))
