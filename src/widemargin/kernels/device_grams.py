"""A built-in kernel's matrix on a GPU, a bounded tile at a time.

Unlike on the CPU, a value's last digits depend on the shape of its tile: the library that
multiplies the rows chooses the order of its sums.
"""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.kernels import device_formulas, sweeps
from widemargin.kernels.formula_grams import _FormulaGram
from widemargin.kernels.gram import Prepared, RowWriter, Terms
from widemargin.kernels.points import DensePoints
from widemargin.runtime.gpu import DeviceArray, Gpu
from widemargin.runtime.threads import Team

_TILE = 1 << 26  # numbers. With the steps between, each takes up to 16 bytes.
_TILE_SOURCES = 8192  # Each tile's sums cross the bus, so it should have many sources.
_DOWNLOAD = 1 << 22  # values at a time
_WHOLE_BLOCK = 768  # rows. Up to here, all their values cross sooner than a few more trips would.


class DevicePoints(DensePoints):
    """Dense rows with a copy on the GPU. It is made on first use, and serves every precision."""

    def __init__(self, X: Values, centre: Floats, gpu: Gpu) -> None:
        super().__init__(X, centre)
        self.gpu, self._lock = gpu, threading.Lock()

    @functools.cached_property
    def _uploaded(self) -> list[DeviceArray]:
        return [self.gpu.upload(array) for array in (self.X, self.centre, self.norms)]

    def on_device(self) -> list[DeviceArray]:
        """X, the centre and the norms."""
        with self._lock:
            return self._uploaded


class _Rows(NamedTuple):
    """Some rows on the device, in a gram's precision."""

    X: DeviceArray
    norms: DeviceArray


class DeviceGram(_FormulaGram):
    """With a metric, distances are summed directly; in float64, from the rows as given."""

    _cost_per_term = 0.0

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        metric, dtype = self.metric, self.dtype
        self.gpu: Gpu = self.sources.gpu
        self._n_features = self.sources.X.shape[1]
        self._depth = 1 if metric is None else self._n_features  # numbers behind each value
        self._is_direct = metric is not None and dtype is np.float64
        self._ones: dict[type, DeviceArray] = {}
        # Solvers ask what a stored value costs, and that is mostly its trip across the bus.
        self.cost = (1 + 0.005 * self._depth) * (1 if dtype is np.float32 else 2)

    def resolves(self, sources: Indices) -> bool:
        return self._is_direct or super().resolves(sources)

    def drift(self, count: int, reach: float) -> float:
        # A weight that comes back through another tile does not take its error back with it.
        return super().drift(count, reach) * float(np.finfo(self.dtype).eps / np.finfo(float).eps)

    def prepare(self, targets: Indices) -> Prepared:
        raise TypeError("A GPU's values come from `sums` and `row_writer`, not from sweeps.")

    def sums(self, targets: Indices, sources: Indices, terms: Terms, team: Team) -> Floats:
        sums, gpu = np.zeros((terms.n_outputs, len(targets))), self.gpu
        most = min(_TILE_SOURCES, _TILE // max(terms.n_outputs, 4 * self._n_features))
        step = max(1, most // sweeps.CHUNK) * sweeps.CHUNK
        for first in range(0, len(sources), step):
            some = sources[first : first + step]
            outputs, weights = _weights(terms, first, len(some))
            if not len(outputs):
                continue
            width = self._width(len(some), len(outputs))
            left = None
            for start in range(0, len(targets), width):
                team.check()
                part = slice(start, start + width)
                with gpu.active():
                    if left is None:
                        left, weights = self._take(self.sources, some), gpu.upload(weights)
                    right = self._take(self.targets, targets[part])
                    partial = gpu.download(weights @ self._block(left, right, np.float64))
                with np.errstate(all="ignore"):
                    sums[outputs, part] += partial
        return sums

    def row_writer(self, targets: Indices, store: Values, slots: Indices, team: Team) -> RowWriter:
        gpu, n, width = self.gpu, len(targets), self._width(64)
        parts = [slice(start, min(start + width, n)) for start in range(0, n, width)]
        height = max(1, min(_DOWNLOAD // n, self._width(min(n, width))))
        kept: list[_Rows] = []  # the targets, if they make one tile

        def fill(out: Values, lines: Indices, sources: Indices) -> None:
            for first in range(0, len(sources), height):
                some = slice(first, first + height)
                for part in parts:
                    team.check()
                    with gpu.active():
                        if not kept or len(parts) > 1:
                            kept[:] = [self._take(self.targets, targets[part])]
                        left = self._take(self.sources, sources[some])
                        values = gpu.download(self._block(left, kept[0], self.dtype))
                    out[lines[some], part] = values

        @functools.cache
        def whole_block() -> tuple[Values, Indices]:
            block = np.empty((n, n), self.dtype)
            fill(block, np.arange(n), targets)
            return block, np.argsort(targets)

        def write(sources: Indices) -> None:
            lines = slots[: len(sources)]
            store[lines, n:] = 0
            if n <= _WHOLE_BLOCK and self.sources is self.targets:
                block, order = whole_block()
                places = order[np.searchsorted(targets, sources, sorter=order) % n]
                if (targets[places] == sources).all():
                    store[lines, :n] = block[places]
                    return
            fill(store, lines, sources)

        return RowWriter(write, None, 0)

    def _width(self, height: int, n_outputs: int = 0) -> int:
        """How many rows make a tile with `height` others."""
        return max(1, _TILE // max(height * self._depth, 4 * self._n_features, 16 * n_outputs))

    def _take(self, points: DevicePoints, rows: Indices) -> _Rows:
        xp, (X, centre, norms), rows = self.gpu.xp, points.on_device(), self.gpu.upload(rows)
        X, dtype = xp.take(X, rows, axis=0), getattr(xp, self.dtype.__name__)
        if not self._is_direct:
            X = X - centre
        return _Rows(xp.astype(X, dtype, copy=False), xp.astype(xp.take(norms, rows), dtype))

    def _block(self, sources: _Rows, targets: _Rows, dtype: type) -> DeviceArray:
        """K[sources, targets], computed in this gram's precision and given as `dtype`."""
        (kind, gamma, coef0, degree), fused = self.formula, self.gpu.fused
        if dtype not in self._ones:
            self._ones[dtype] = self.gpu.upload(np.ones((1, 1), dtype))
        one = self._ones[dtype]
        if self.metric is not None:
            measure = fused(device_formulas.DISTANCES[self.metric])
            distances = measure(sources.X[:, None, :], targets.X[None, :, :])
            return fused(device_formulas.of_distances)(distances, gamma, one)
        products = sources.X @ targets.X.T
        if kind == sweeps.POLYNOMIAL:
            return fused(device_formulas.polynomial)(products, gamma, coef0, float(degree), one)
        if kind == sweeps.SIGMOID:
            return fused(device_formulas.sigmoid)(products, gamma, coef0, one)
        norms = sources.norms[:, None], targets.norms[None, :]
        return fused(device_formulas.gaussian)(products, *norms, gamma, one)


def _weights(terms: Terms, first: int, count: int) -> tuple[Indices, Floats]:
    """The outputs that `count` sources from `first` reach, and their (outputs, sources) weights."""
    chunks = [first // sweeps.CHUNK, -(-(first + count) // sweeps.CHUNK)]
    own = slice(*terms.chunk_starts[chunks])
    outputs, lines = np.unique(terms.outputs[own], return_inverse=True)
    weights = np.zeros((len(outputs), count))
    np.add.at(weights, (lines, terms.positions[own] - first), terms.weights[own])
    return outputs, weights
