"""The matrix of a linear problem, as sums over chunks.

A worker reads one chunk at a time and keeps nothing else, so Dask may spill the rest to disk.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.cluster.chunks import Chunks
from widemargin.cluster.host import Site
from widemargin.solvers.linear.design import Design, Features

_MOST_CELLS = 1 << 26  # in the answers of one exchange


class ClusterFeatures(Features):
    """All that `Features` says of the data, without the data."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks, self.n_original, self.width = chunks, chunks.shape[1], chunks.shape[1]
        norms, lengths, forms = zip(*chunks.ask(_describe), strict=True)
        self.norms, self.original_columns = np.concatenate(norms), np.arange(self.width)
        self.mean_length, self.is_dense = float(np.mean(lengths)), all(forms)


class ClusterDesign(Design):
    """It has one group."""

    features: ClusterFeatures

    def times(self, z: Floats) -> Floats:
        if not z.any():
            return np.zeros(len(self.rows))
        return self.features.chunks.for_each_row(_times, self.rows, self.bias, z)

    def combine(self, weights: Floats, power: int = 0) -> Floats:
        total, chunks = np.zeros(self.width), self.features.chunks
        for _, (columns, part) in chunks.scatter(_combine, *self._used(weights), self.bias, power):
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
        places, at_once = list(chunks.split(rows).values()), _MOST_CELLS // self.width**2
        for start in range(0, len(places), at_once):
            some = np.concatenate(places[start : start + at_once])
            for _, square in chunks.scatter(function, rows[some], [weights[some]], self.bias):
                yield square

    def _used(self, weights: Floats) -> tuple[Indices, list[Floats]]:
        used = weights.nonzero()[0]
        return self.rows[used], [weights[used]]


def _design(site: Site, bias: float, rows: Indices) -> Design:
    features = site.chunk.laid_out(Features)
    return Design(features, rows, np.array([0, len(rows)]), bias, site.team)


def _columns(design: Design) -> tuple[Indices, Indices]:
    """The columns that a chunk has weights for: in the whole design, and in its own."""
    kept = design.features.original_columns
    return np.append(kept, -1), np.append(np.arange(len(kept)), -1)


def _describe(site: Site) -> tuple[Floats, float, bool]:
    features = site.chunk.laid_out(Features)
    return features.norms, features.mean_length, features.is_dense


def _times(site: Site, bias: float, z: Floats, rows: Indices) -> Floats:
    whole, own = _columns(design := _design(site, bias, rows))
    own_z = np.zeros(design.width)
    own_z[own] = z[whole]
    return design.times(own_z)


def _combine(
    site: Site, bias: float, power: int, rows: Indices, weights: Floats
) -> tuple[Indices, Floats]:
    whole, own = _columns(design := _design(site, bias, rows))
    total = design.combine(weights, power)[own]
    return whole[total != 0], total[total != 0]


def _gram(site: Site, bias: float, rows: Indices, weights: Floats) -> Floats:
    return _design(site, bias, rows).gram(weights)


def _factor(site: Site, bias: float, rows: Indices, scales: Floats) -> Floats:
    design = _design(site, bias, rows)
    return functools.reduce(
        lambda upper, block: np.asarray(np.linalg.qr(np.vstack([block, upper]), mode="r")),
        design.blocks(scales),
        np.empty((0, design.width)),
    )
