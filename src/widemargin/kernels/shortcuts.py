"""Kernel rows that compiled code can store by itself, without coming back to Python."""

from typing import Any, NamedTuple

from widemargin.arrays import Indices, Values
from widemargin.kernels import sweeps
from widemargin.runtime import simd
from widemargin.runtime.jit import by_kind


class Dense(NamedTuple):
    job: sweeps.DenseJob
    chunk: Values
    sink: sweeps.Sink


class Lookup(NamedTuple):
    """K(source j, target i) is `values[lines[j], columns[i]]`."""

    values: Values
    lines: Indices
    columns: Indices
    targets: Indices  # as columns
    store: Values
    slots: Indices


Shortcut = Dense | Lookup


def _aim_dense(shortcut: Any, targets: Indices) -> None:
    job = shortcut.job
    sweeps.pack_panels(job.X, job.centre, job.source_norms, targets, job.panels, job.target_norms)


def _aim_lookup(shortcut: Any, targets: Indices) -> None:
    for i in range(len(targets)):
        shortcut.targets[i] = shortcut.columns[targets[i]]


def _write_dense(shortcut: Any, sources: Indices, n_targets: int) -> int:
    job, zero = shortcut.job, n_targets * 0  # A literal would make Numba compile the sweep again.
    sweeps.dense_sweep(job, sources, zero, n_targets, shortcut.chunk, shortcut.sink, zero)
    return len(sources) * n_targets * (4 + job.X.shape[1] // 16)


def _write_lookup(shortcut: Any, sources: Indices, n_targets: int) -> int:
    for j in range(len(sources)):
        line = shortcut.lines[sources[j]] * shortcut.values.shape[1]
        slot = shortcut.slots[j] * shortcut.store.shape[1]
        for i in range(n_targets):
            value = simd.element(shortcut.values, line + simd.element(shortcut.targets, i))
            simd.set_element(shortcut.store, slot + i, value)
    return len(sources) * n_targets * 16


# `aim(shortcut, targets)` changes the targets, to no more than there were at first.
aim = by_kind({Dense: _aim_dense, Lookup: _aim_lookup})
# `write(shortcut, sources, n_targets)` stores these rows in the slots, and returns the work.
write = by_kind({Dense: _write_dense, Lookup: _write_lookup})
