"""The memory in which a problem is solved from stored rows, and how those rows get there."""

from collections.abc import Callable

import numpy as np

from widemargin.kernels.class_rows import ClassRows
from widemargin.kernels.gram import DEAR_VALUE, Gram
from widemargin.kernels.shortcuts import Shortcut
from widemargin.solvers import selection, smo
from widemargin.solvers.certificate import assess
from widemargin.solvers.effort import Effort, row_length
from widemargin.solvers.lanes import WorkingSet
from widemargin.solvers.qp import QP, Iterate

_A_FEW_CALLS = 250e3  # ns that it takes to come back to Python for the rows of each round
_FEW_ROWS = 256  # Most get used, and a kernel then takes the same steps in any of its forms.
_MOSTLY_WANTED = 0.8  # of the rows: from this share, their whole block is cheaper by symmetry


class Workspace:
    """A thread's share of the cache, laid out for one set of rows. Like problems can reuse it."""

    def __init__(self, gram: Gram, qp: QP, effort: Effort, *, may_share: bool = True) -> None:
        cache, n_rows, n_variables = effort.cache, len(qp.rows), len(qp.target)
        self._key = gram, qp.rows, n_variables
        self.largest = cache.working_set(n_variables)
        length, block_bytes = row_length(n_rows), cache.block_bytes(n_variables)
        row_bytes = length * np.dtype(gram.dtype).itemsize
        capacity = min(n_rows, (cache.share - block_bytes) // row_bytes)
        assert capacity >= min(n_rows, self.largest), "the cache must have room for a working set"
        end = block_bytes + capacity * row_bytes
        last, memory = getattr(cache.local, "user", None), cache.buffer(end)
        values = memory[block_bytes:end].view(gram.dtype).reshape(capacity, length)

        block = memory[:end].view(gram.dtype)
        if last and last.largest == self.largest and last.ws.suits(n_variables, block):
            last.ws.counts[:] = 0
            self.ws, (missing_rows, missing_slots) = last.ws._replace(block=block), last.store[2:4]
        else:
            self.ws = WorkingSet.of_size(self.largest, n_variables, block)
            missing_rows, missing_slots = np.empty((2, self.largest), np.intp)
        is_cheap = cache.revisited or gram.cost < DEAR_VALUE or n_rows <= _FEW_ROWS
        slot_of = np.full(n_rows, -1, np.intp)
        self.store = smo.Store(values, slot_of, missing_rows, missing_slots, is_cheap)
        self._find_writer(gram, qp, effort, cache.class_rows if may_share else None)
        cache.local.user = self

    def _find_writer(self, gram: Gram, qp: QP, effort: Effort, shared: ClassRows | None) -> None:
        """Settle how rows are computed, and compute them all now if that is sure to be sooner."""
        values, n_rows = self.store.values, len(qp.rows)
        has_room = len(values) == n_rows
        self.shortcut: Shortcut | None = None
        self.shortcut_limit = 0
        self._write_all: Callable[[], int] | None = None
        self._pair = shared and shared.pair(gram, qp.rows, effort.team)
        if self._pair:
            if self._pair.is_mostly_used and has_room:
                self._note_all_written(self._pair.write_all(values), effort)
            return
        writer = gram.row_writer(qp.rows, values, self.store.missing_slots, effort.team)
        self._write, self.shortcut, self.shortcut_limit, write_all = writer
        self._write_all = write_all if has_room else None
        is_tiny = len(qp.target) <= self.largest and n_rows**2 * gram.cost < _A_FEW_CALLS
        if is_tiny and not self.shortcut:
            self.write(smo.claim_slots(qp, self.store, self.ws, np.arange(len(qp.target))), effort)
            effort.kernel_values += n_rows**2

    def write(self, count: int, effort: Effort) -> None:
        """Compute the rows that `smo.advance` needs."""
        values, slot_of, rows, slots, _ = self.store
        if self._pair:
            computed = self._pair.write(rows[:count], values, slots[:count])
            effort.kernel_values -= count * len(slot_of) - computed  # `account` adds the former.
        else:
            self._write(rows[:count])

    def write_all_if_wanted(self, qp: QP, point: Iterate, effort: Effort) -> bool:
        """Once a fifth of the rows have had their turn, see whether most others want one."""
        n_rows, counts = len(qp.rows), self.ws.counts
        if not self._write_all or counts[smo.SLOTS_USED] < n_rows / 5:
            return False
        write_all, self._write_all = self._write_all, None
        offsets = np.empty(len(qp.group_starts) - 1)
        assess(qp, point, np.zeros(n_rows), offsets, False)
        wanted = selection.in_play(qp, point, np.column_stack([offsets, offsets]), 0.0)
        if np.count_nonzero(wanted) < _MOSTLY_WANTED * n_rows:
            return False
        counts[smo.ROWS] -= counts[smo.MISSING]
        self._note_all_written(write_all(), effort)
        return True

    def _note_all_written(self, n_computed: int, effort: Effort) -> None:
        n_rows = len(self.store.slot_of)
        self.store.slot_of[:], self.ws.counts[smo.SLOTS_USED] = np.arange(n_rows), n_rows
        effort.kernel_values += n_computed

    def account(self, effort: Effort) -> None:
        counts = self.ws.counts.tolist()
        effort.steps, effort.steps_since_newton = counts[smo.STEPS], counts[smo.SINCE_NEWTON]
        effort.kernel_values += counts[smo.ROWS] * len(self.store.slot_of)

    @staticmethod
    def last_used(gram: Gram, qp: QP, effort: Effort) -> "Workspace | None":
        space: Workspace | None = getattr(effort.cache.local, "user", None)
        if space is None:
            return None
        its_gram, rows, n_variables = space._key
        is_alike = its_gram is gram and n_variables == len(qp.target)
        return space if is_alike and (rows is qp.rows or np.array_equal(rows, qp.rows)) else None
