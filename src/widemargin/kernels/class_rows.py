"""Kernel rows for pairs of classes, with each value computed for as few pairs as it can be.

Half of a pair's row is within its own class, and is the same in all that class's pairs. The other
half is the transpose of what the other class's rows need.
"""

import threading

import numpy as np

from widemargin.arrays import Indices, Values
from widemargin.kernels.gram import Gram, Prepared
from widemargin.runtime import simd
from widemargin.runtime.threads import Team

_MOSTLY_USED = 0.35  # the share of support vectors from which a pair's whole block is cheaper


class ClassRows:
    """Keeps the rows within each class. Two threads may both compute one, and get the same."""

    def __init__(self, gram: Gram, members: list[Indices]) -> None:
        self.gram, self.members = gram, members
        self.class_of, self.place_of = np.full((2, len(gram.source_factors)), -1)
        for label, rows in enumerate(members):
            self.class_of[rows], self.place_of[rows] = label, np.arange(len(rows))
        self._padded = [np.empty((len(it), simd.padded(len(it))), gram.dtype) for it in members]
        self.within = [block[:, : len(block)] for block in self._padded]
        self._is_known = np.zeros(len(self.class_of), bool)
        self._prepared: dict[int, Prepared] = {}
        self._lock = threading.Lock()
        self.rows_offered = self.rows_used = 0

    @staticmethod
    def n_bytes(gram: Gram, sizes: Indices) -> int:
        return int(sizes @ (sizes + simd.WIDEST)) * np.dtype(gram.dtype).itemsize

    def pair(self, gram: Gram, rows: Indices, team: Team) -> "PairRows | None":
        """The writer for these rows, if they are one whole class and then another."""
        classes = self.class_of[rows[[0, -1]]].tolist()
        if gram is self.gram and np.array_equal(
            rows, np.hstack([self.members[c] for c in classes])
        ):
            return PairRows(self, classes, team)
        return None

    def compute(self, sources: Indices, label: int, out: Values, lines: Indices, team: Team) -> int:
        """Set `out[lines]` to the sources' rows against one class, and count the values."""
        targets = self.members[label]
        with self._lock:
            if label not in self._prepared:
                self._prepared[label] = self.gram.prepare(targets)
        self.gram.write(self._prepared[label], sources, out, lines, team)
        return len(sources) * len(targets)

    def complete(self, sources: Indices, label: int, team: Team) -> int:
        """See that `within` has these rows of a class, and count the values that that took."""
        new = sources[~self._is_known[sources]]
        count = self.compute(new, label, self._padded[label], self.place_of[new], team)
        self._is_known[new] = True
        return count

    def note_use(self, rows_used: int, rows_offered: int) -> None:
        self.rows_used += rows_used
        self.rows_offered += rows_offered


class PairRows:
    """Writes one pair's rows. Each method returns how many values had to be computed."""

    def __init__(self, shared: ClassRows, classes: list[int], team: Team) -> None:
        self._shared, self._classes, self._team = shared, classes, team
        split, rest = (len(shared.members[label]) for label in classes)
        self._halves, self._size = (slice(0, split), slice(split, split + rest)), split + rest
        self.is_mostly_used = shared.rows_used > _MOSTLY_USED * shared.rows_offered

    def write(self, sources: Indices, store: Values, slots: Indices) -> int:
        """Put the sources' rows in these slots."""
        shared, count = self._shared, 0
        for side, label in enumerate(self._classes):
            is_own = shared.class_of[sources] == label
            rows, lines = sources[is_own], slots[is_own]
            # A sweep runs past its last target, so the half that comes later is written later.
            count += self._across(rows, side, store, lines)
            count += shared.complete(rows, label, self._team)
            store[lines, self._halves[side]] = shared.within[label][shared.place_of[rows]]
        store[slots, self._size :] = 0
        return count

    def write_all(self, store: Values) -> int:
        """Put every row in the slot of its own place."""
        shared, (first, second) = self._shared, self._halves
        rows = shared.members[self._classes[1]]
        count = self._across(rows, 1, store, np.arange(second.start, second.stop))
        store[first, second] = store[second, first].T
        for half, label in zip(self._halves, self._classes, strict=True):
            count += shared.complete(shared.members[label], label, self._team)
            store[half, half] = shared.within[label]
        store[:, self._size :] = 0
        return count

    def _across(self, rows: Indices, side: int, store: Values, lines: Indices) -> int:
        """Write the half of one side's rows that is against the other side."""
        label, half = self._classes[1 - side], self._halves[1 - side]
        if side:
            return self._shared.compute(rows, label, store, lines, self._team)
        out = np.empty((len(rows), simd.padded(half.stop - half.start)), store.dtype)
        count = self._shared.compute(rows, label, out, np.arange(len(rows)), self._team)
        store[lines, half] = out[:, : half.stop - half.start]
        return count
