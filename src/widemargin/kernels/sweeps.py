"""The loops that compute kernel values: every target row against every source row.

Targets lie across the lanes of a vector, a *panel* at a time, and sources are read one number
at a time, a *chunk* of rows at a time. A panel and a chunk make a *tile* of inner products,
which becomes kernel values and is stored or summed while it is still in the L1 cache.

A value depends on its two rows alone, and is the same with the two swapped. So no result
depends on the batch, the tiling or the thread count, and stored blocks are exactly symmetric.
"""

import math
from typing import Any, NamedTuple

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled, compiled_reduction, subroutine

# Kinds of formula. The first takes the distance `target norm + source norm - 2 * inner product`.
EXPONENTIAL, POLYNOMIAL, SIGMOID = range(3)
# Distances between two numbers. A metric of None, for a plain product, compiles apart.
SQUARED, ABSOLUTE, CHI_SQUARED = range(3)

PANEL = 4  # registers
CHUNK = 48  # source rows
ROWS_AT_ONCE = 6  # source rows whose sums stay in registers
_STRIP = simd.REGISTER_COUNT // 8  # the registers of a panel that fit beside those sums
_DEPTH = 128  # features at a time: keeps a panel in L1, and rounding errors from piling up
_TILE = CHUNK * PANEL
_LOG2_E = 1 / math.log(2)
_UNDERFLOW = -100.0  # 2 ** this stands for zero, and keeps clear of slow denormal numbers

Formula = tuple[int, float, float, int]  # kind, gamma, coef0, degree


class Sink(NamedTuple):
    """Where a sweep's values go. If `slots` is empty they are summed, otherwise stored."""

    store: Values  # store[slots[j], target] = K(source j, target)
    slots: Indices
    sums: Floats  # sums[outputs[e], target] += weights[e] * K(source positions[e], target)
    chunk_starts: Indices  # the terms e, grouped by their source's chunk
    positions: Indices
    outputs: Indices
    weights: Floats


class DenseJob(NamedTuple):
    """Packed targets, and the rows `X - centre` from which sources are drawn."""

    panels: Values
    target_norms: Values
    X: Values
    centre: Floats
    source_norms: Floats
    formula: Formula
    metric: int | None  # With a metric, distances are summed directly and the norms are not used.


@subroutine
def _apply_formula(tile: Values, count: int, formula: Formula, norms: Values) -> None:
    """Turn inner products into kernel values; `norms` has the targets', then the sources'."""
    kind, gamma, coef0, degree = formula
    width = simd.lanes(tile, PANEL)
    if kind == EXPONENTIAL:  # In two short loops, whose turns the processor can overlap.
        target_norms = simd.load(norms, 0, PANEL)
        for j in range(count):
            both_norms = target_norms + simd.element(norms, width + j)
            distance = simd.absolute(simd.fma(simd.load(tile, j * width, PANEL), -2.0, both_norms))
            simd.store(tile, j * width, simd.maximum(distance * (-gamma * _LOG2_E), _UNDERFLOW))
        for at in range(0, count * width, width):
            simd.store(tile, at, simd.exp2(simd.load(tile, at, PANEL)))
        return
    for at in range(0, count * width, simd.lanes(tile, _STRIP)):
        base = simd.fma(simd.load(tile, at, _STRIP), gamma, coef0)
        if kind == SIGMOID:
            exponent = simd.minimum(simd.maximum(base * (2 * _LOG2_E), -64.0), 64.0)
            # The last term is zero, or NaN if the inner product overflowed.
            value = 1.0 - 2.0 / (simd.exp2(exponent) + 1.0) + (base - base)
        else:
            value = simd.zeros(tile, _STRIP) + 1.0
            power = degree
            while power:
                if power & 1:
                    value = value * base
                base = base * base
                power >>= 1
        simd.store(tile, at, value)


@subroutine
def _deliver(tile: Values, first: int, count: int, sink: Sink, column: int) -> None:
    """Store or sum the tile of the sources from `first` and the targets from `column`."""
    width = simd.lanes(tile, PANEL)
    if len(sink.slots):
        for j in range(count):
            at = simd.element(sink.slots, first + j) * sink.store.shape[1] + column
            simd.store(sink.store, at, simd.load(tile, j * width, PANEL))
        return
    term, end = sink.chunk_starts[first // CHUNK], sink.chunk_starts[first // CHUNK + 1]
    while term < end:
        output = simd.element(sink.outputs, term)
        total = simd.widen(simd.zeros(tile, PANEL))
        while term < end and simd.element(sink.outputs, term) == output:
            values = simd.load(tile, (simd.element(sink.positions, term) - first) * width, PANEL)
            total = simd.fma(simd.widen(values), simd.element(sink.weights, term), total)
            term += 1
        simd.add_to(sink.sums, output * sink.sums.shape[1] + column, total)


@subroutine
def _distance(left: Any, right: Any, metric: int) -> Any:
    difference = left - right
    if metric == SQUARED:
        return difference * difference
    if metric == ABSOLUTE:
        return simd.absolute(difference)
    return difference * simd.maximum(difference / (left + right), -1.0)  # 0 / 0 becomes -1.


@subroutine
def _add_dense(targets: Any, source: float, total: Any, metric: int | None) -> Any:
    if metric is None:
        return simd.fma(targets, source, total)
    return simd.fma(_distance(targets, source, metric), -0.5, total)


@subroutine
def _add_sparse(targets: Any, source: float, total: Any, metric: int | None) -> Any:
    if metric is None:
        return simd.fma(targets, source, total)
    # The metric's counterpart of a product: it too is zero unless both numbers are non-zero.
    apart = simd.absolute(targets) + abs(source)  # chi-squared's too, for positive numbers
    return simd.fma(apart - _distance(targets, source, metric), 0.5, total)


@subroutine
def _dense_tile(
    panel: Values, lanes: int, chunk: Values, count: int, metric: int | None, tile: Values
) -> None:
    """Inner products of `count` rows with a panel's first `lanes` targets."""
    width, d = simd.lanes(tile, PANEL), chunk.shape[1]
    for j in range(count):
        simd.store(tile, j * width, simd.zeros(tile, PANEL))
    for start in range(0, d, _DEPTH):
        for j in range(0, count, ROWS_AT_ONCE):
            for lane in range(0, lanes, simd.lanes(tile, _STRIP)):
                s0 = s1 = s2 = s3 = s4 = s5 = simd.zeros(tile, _STRIP)
                for k in range(start, min(start + _DEPTH, d)):
                    at = k * width + lane
                    targets = simd.load(panel, at, _STRIP)
                    simd.prefetch(panel, at + _DEPTH * width)  # for when sources are few
                    at = j * d + k
                    s0 = _add_dense(targets, simd.element(chunk, at), s0, metric)
                    s1 = _add_dense(targets, simd.element(chunk, at + d), s1, metric)
                    s2 = _add_dense(targets, simd.element(chunk, at + 2 * d), s2, metric)
                    s3 = _add_dense(targets, simd.element(chunk, at + 3 * d), s3, metric)
                    s4 = _add_dense(targets, simd.element(chunk, at + 4 * d), s4, metric)
                    s5 = _add_dense(targets, simd.element(chunk, at + 5 * d), s5, metric)
                at = j * width + lane
                simd.add_to(tile, at, s0)
                simd.add_to(tile, at + width, s1)
                simd.add_to(tile, at + 2 * width, s2)
                simd.add_to(tile, at + 3 * width, s3)
                simd.add_to(tile, at + 4 * width, s4)
                simd.add_to(tile, at + 5 * width, s5)


@compiled
def pack_panels(
    X: Values, centre: Floats, norms: Floats, rows: Indices, panels: Values, packed_norms: Values
) -> None:
    """Transpose `X[rows] - centre` a panel at a time, repeating the last row to fill up."""
    width, d = simd.lanes(panels, PANEL), X.shape[1]
    for lane in range(len(packed_norms)):
        packed_norms[lane] = norms[rows[min(lane, len(rows) - 1)]]
    for first in range(0, len(rows), width):
        for start in range(0, d, _DEPTH):
            part = panels[first * d + start * width :]
            for lane in range(width):
                row = rows[min(first + lane, len(rows) - 1)] * d + start
                later = rows[min(first + lane + 8, len(rows) - 1)] * d + start
                for k in range(0, min(_DEPTH, d - start) + 7, 8):
                    simd.prefetch(X, later + k)
                for k in range(min(_DEPTH, d - start)):
                    value = simd.element(X, row + k) - simd.element(centre, start + k)
                    simd.set_element(part, k * width + lane, value)


@compiled
def dense_sweep(
    job: DenseJob, sources: Indices, start: int, stop: int, chunk: Values, sink: Sink, column: int
) -> None:
    """Sweep the job's targets from `start` to `stop` against sources; `chunk` is a buffer."""
    X, centre, d = job.X, job.centre, job.X.shape[1]
    tile, norms = simd.scratch(chunk, _TILE), simd.scratch(chunk, _TILE)
    width, norm_weight = simd.lanes(tile, PANEL), 1.0 if job.metric is None else 0.0
    for first in range(0, len(sources), CHUNK):
        count = min(CHUNK, len(sources) - first)
        for j in range(count):
            row = sources[first + j]
            norms[width + j] = job.source_norms[row] * norm_weight
            for k in range(d):
                simd.set_element(chunk, j * d + k, simd.element(X, row * d + k) - centre[k])
        for target in range(start, stop, width):
            simd.store(norms, 0, simd.load(job.target_norms, target, PANEL) * norm_weight)
            lanes = min(width, stop - target)
            _dense_tile(job.panels[target * d :], lanes, chunk, count, job.metric, tile)
            _apply_formula(tile, count, job.formula, norms)
            _deliver(tile, first, count, sink, column + target - start)


Csr = tuple[Indices, Values, Values, Floats]  # indptr, indices, data, norms


class Packed(NamedTuple):
    """Sparse rows that are read many times, in a form that stays in the processor's caches.

    Their features are numbered from 1 as they first appear, which brings common ones together.
    """

    starts: Indices
    features: Values
    data: Values
    norms: Floats
    number_of: Values  # for each feature of the data; 0 if these rows lack it
    n_features: int


@compiled
def pack_rows(X: Csr, rows: Indices, features: Values, data: Values, number_of: Values) -> int:
    """Fill in the arrays of `Packed`, and count the features."""
    starts, all_features, all_data, _ = X
    at = count = 0
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            feature = simd.element(all_features, entry)
            known = simd.element(number_of, feature)
            count += known == 0
            simd.set_element(number_of, feature, known or count)
            simd.set_element(features, at, known or count)
            simd.set_element(data, at, simd.element(all_data, entry))
            at += 1
    return count


@compiled
def sparse_sweep(
    target_rows: Csr,
    targets: Indices,
    sources: Packed,
    line_of: Values,
    panel: Values,
    formula: Formula,
    metric: int | None,
    sink: Sink,
    column: int,
) -> None:
    """Sweep sparse targets against sparse sources.

    `panel` gets a line for each feature that its targets share with the sources,
    found through `line_of`.
    Line 0 is all zeros, and `line_of` is all zeros before and after. Filling a panel pays only
    against many sources, so this sweep stores the transpose: a slot holds a *target's* values.
    """
    width = simd.lanes(panel, PANEL)
    tile, norms = simd.scratch(panel, _TILE), simd.scratch(panel, _TILE)
    target_starts, target_features, target_data, target_norms = target_rows
    starts, features, data, source_norms, number_of, _ = sources
    simd.store(panel, 0, simd.zeros(panel, PANEL))
    for target in range(0, len(targets), width):
        members = targets[target : target + width]
        simd.store(norms, 0, simd.zeros(norms, PANEL))
        used = width
        for lane in range(len(members)):
            row = members[lane]
            norms[lane] = target_norms[row]
            for entry in range(target_starts[row], target_starts[row + 1]):
                feature = simd.element(number_of, simd.element(target_features, entry))
                if feature == 0:
                    continue
                line = simd.element(line_of, feature)
                if line == 0:
                    line = used
                    simd.set_element(line_of, feature, line)
                    simd.store(panel, line, simd.zeros(panel, PANEL))
                    used += width
                simd.set_element(panel, line + lane, simd.element(target_data, entry))

        for first in range(0, len(source_norms), CHUNK):
            count = min(CHUNK, len(source_norms) - first)
            for j in range(count):
                row = first + j
                simd.set_element(norms, width + j, simd.element(source_norms, row))
                total = simd.zeros(panel, PANEL)
                for entry in range(simd.element(starts, row), simd.element(starts, row + 1)):
                    line = simd.element(line_of, simd.element(features, entry))
                    values = simd.load(panel, line, PANEL)
                    total = _add_sparse(values, simd.element(data, entry), total, metric)
                simd.store(tile, j * width, total)
            _apply_formula(tile, count, formula, norms)
            if len(sink.slots) == 0:
                _deliver(tile, first, count, sink, column + target)
                continue
            for lane in range(len(members)):
                at = sink.slots[target + lane] * sink.store.shape[1] + column + first
                for j in range(count):
                    simd.set_element(sink.store, at + j, simd.element(tile, j * width + lane))

        for row in members:
            for entry in range(target_starts[row], target_starts[row + 1]):
                feature = simd.element(number_of, simd.element(target_features, entry))
                simd.set_element(line_of, feature, 0)


@compiled_reduction
def squared_distances_to(X: Values, centre: Floats, out: Floats) -> None:
    """Each row's squared distance from one point."""
    for row in range(X.shape[0]):
        total = 0.0
        for k in range(X.shape[1]):
            difference = X[row, k] - centre[k]
            total += difference * difference
        out[row] = total


@compiled
def lookup_sweep(
    values: Values, sources: Indices, targets: Indices, sink: Sink, column: int
) -> None:
    """Sweep kernel values that exist already, as `values[source, target]`."""
    for j in range(len(sources) if len(sink.slots) else 0):
        row, out = values[sources[j]], sink.store[sink.slots[j], column:]
        for i in range(len(targets)):
            simd.set_element(out, i, row[simd.element(targets, i)])
    # Keep to the order in which the values lie, since fetching them is all the work.
    width = 16 if values.strides[0] < values.strides[1] else max(len(targets), 1)
    for first in range(0, len(targets), width):
        for term in range(len(sink.weights)):
            row, weight = values[sources[sink.positions[term]]], sink.weights[term]
            sums = sink.sums[sink.outputs[term], column:]
            for i in range(first, min(first + width, len(targets))):
                simd.set_element(sums, i, simd.element(sums, i) + weight * row[targets[i]])
