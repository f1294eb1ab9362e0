"""What a solver may spend, what it has spent, and when it should give up."""

import enum
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.kernels.class_rows import ClassRows
from widemargin.kernels.gram import Gram
from widemargin.runtime import simd
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Assessment, Certificate, Status
from widemargin.solvers.qp import QP, Iterate
from widemargin.solvers.smo import LEAST_CURVATURE
from widemargin.solvers.solution import ScaleError

_MEGABYTE = 1 << 20
_DEAR_ROW = 2200.0  # ns within one class; a cheaper one does not repay the Python that shares it
_FEWEST_STEPS = 100
_SMALLEST_CACHE = 0.125  # MB: room for a working set of 32


class Outcome(enum.Enum):
    CONVERGED = enum.auto()
    ITERATION_LIMIT = enum.auto()
    TIME_LIMIT = enum.auto()
    IMPRECISE = enum.auto()  # Rounding now hides the violation.
    UNBOUNDED = enum.auto()
    STALLED = enum.auto()

    @property
    def is_limit(self) -> bool:
        return self in (Outcome.ITERATION_LIMIT, Outcome.TIME_LIMIT)


_STATUS_OF: dict[Outcome, Status] = {
    Outcome.ITERATION_LIMIT: "iteration limit",
    Outcome.TIME_LIMIT: "time limit",
}


class Cache:
    """The memory for kernel values of one fit, divided between the problems solved at once.

    Sizes that steer the solver depend on the total alone, so the result does not depend on how
    many threads share it. A thread's share only decides how often rows are computed again.
    """

    def __init__(self, megabytes: float, *, revisited: bool = False) -> None:
        """`revisited` says that many problems on the same rows will follow one another."""
        self.revisited, self._fewest_stored = revisited, 8192 if revisited else 2048
        self.total = self.share = int(min(max(megabytes, _SMALLEST_CACHE), 2**30) * _MEGABYTE)
        self._widest = math.isqrt(self.total // 64) // 32 * 32
        self._is_divided = False
        self.class_rows: ClassRows | None = None
        self.local = threading.local()  # each thread's `memory`, and its latest `user`

    def reserve(self, n_bytes: int) -> bool:
        """Set some memory aside, if it can be spared."""
        if is_spare := n_bytes < self.total / 4:
            self.total = self.share = self.total - n_bytes
        return is_spare

    def share_between_pairs(self, gram: Gram, members: list[Indices]) -> None:
        """Keep the rows within each class, if that is worth it."""
        sizes = np.array([len(rows) for rows in members])
        has_dear_rows = gram.cost * np.median(sizes) > _DEAR_ROW
        if has_dear_rows and self.reserve(ClassRows.n_bytes(gram, sizes)):
            self.class_rows = ClassRows(gram, members)

    def working_set(self, n_variables: int) -> int:
        """The most variables in a round of SMO."""
        return min(self._widest, 2048, simd.padded(2 * n_variables))

    def stored_limit(self, gram: Gram) -> int:
        """The size of subproblem to solve from stored rows. The dearer a value, the larger."""
        worthwhile = min(max(4096 * gram.cost, self._fewest_stored), 32768)
        fitting = self.total * 0.7 / (8 * min(self._widest, 2048)) - 2 * simd.WIDEST
        return int(min(worthwhile, fitting / 1.5))

    def most_stored(self, gram: Gram) -> int:
        """The most variables that are solved from stored rows, and not a subset at a time."""
        return int(1.5 * self.stored_limit(gram))

    def should_store(self, gram: Gram, qp: QP, n_free: int) -> bool:
        """Whether a larger problem has so many free variables that its rows repay storing.

        Those move in every round, and subsets would compute their rows again each time.
        """
        fits = len(qp.rows) ** 2 * np.dtype(gram.dtype).itemsize < self.total / 2
        return fits and not self._is_divided and len(qp.target) < min(20 * gram.cost, 7) * n_free

    def block_bytes(self, n_variables: int) -> int:
        width = self.working_set(n_variables)
        return 8 * (width + 1) * (width + simd.WIDEST)

    def divide(self, grams: list[Gram], n_variables: int, wanted: int) -> int:
        """Share out the memory between up to `wanted` problems of this size; return how many.

        A share has no room for `should_store`, which from now on says no, even to one thread.
        """
        n = min(n_variables, max(map(self.most_stored, grams)))
        rows = min(n, max(self.working_set(n), n // 8))
        need = self.block_bytes(n) + 8 * rows * row_length(n)
        count = max(1, min(wanted, self.total // need))
        self.share, self._is_divided = self.total // count, True
        return count

    def release(self) -> None:
        self.local = threading.local()

    def forget_user(self) -> None:
        self.local.user = None

    def buffer(self, n_bytes: int) -> Values:
        """This thread's memory, reused because the first touch of fresh memory is slow."""
        self.forget_user()
        if len(getattr(self.local, "memory", ())) < n_bytes:
            self.local.memory = None
            spare = min(n_bytes + n_bytes // 2, self.share)
            self.local.memory = simd.aligned_empty(spare // 8 + 1, np.float64).view(np.uint8)
        return self.local.memory


def row_length(n_rows: int) -> int:
    """A stored row's padded length: never a power of two, which would crowd one cache set."""
    return simd.padded(n_rows) | simd.WIDEST


@dataclass
class Effort:
    """The limits and running counts of one problem."""

    team: Team
    cache: Cache
    tol: float
    max_steps: int
    deadline: float = math.inf  # on the clock of `time.perf_counter`
    report: Callable[[float], None] | None = None  # is told the violation now and then
    steps: int = 0
    steps_since_newton: int = 0
    kernel_values: int = 0

    def afresh(self) -> "Effort":
        """The same limits, for another problem."""
        return Effort(self.team, self.cache, self.tol, self.max_steps, self.deadline)

    def last_step(self, fewest: int = _FEWEST_STEPS) -> int:
        """However late it is, a model needs a few steps to be of any use."""
        late = time.perf_counter() > self.deadline
        return min(self.max_steps, fewest) if late else self.max_steps

    def limit_reached(self, fewest: int = _FEWEST_STEPS) -> Outcome | None:
        if self.steps >= self.max_steps:
            return Outcome.ITERATION_LIMIT
        return Outcome.TIME_LIMIT if self.steps >= self.last_step(fewest) else None

    def certificate(
        self, state: Assessment, outcome: Outcome, *, proven: bool, precision: str = "float64"
    ) -> Certificate:
        if not math.isfinite(state.dual + state.bound) and outcome is not Outcome.UNBOUNDED:
            raise ScaleError("The problem's values overflow float64.")
        status = "optimal" if proven else _STATUS_OF.get(outcome, "stalled")
        *sizes, n_support, n_bounded = state.figures(self.tol)
        counts = int(n_support), int(n_bounded), self.steps, self.kernel_values
        fields: tuple[Any, ...] = *map(float, sizes), *counts, precision
        return Certificate(status, *fields)

    def product(self, gram: Gram, targets: Indices, sources: Indices, weights: Floats) -> Floats:
        self.kernel_values += len(targets) * len(sources)
        return gram.product(targets, sources, weights, self.team)


class Watch:
    """Decides, whenever a solver pauses, whether going on is of any use."""

    _PATIENCE = 30  # pauses without a better objective or violation

    def __init__(self, gram: Gram, qp: QP, point: Iterate, effort: Effort) -> None:
        self._gram, self._qp, self._point, self._effort = gram, qp, point, effort
        self.start = Iterate(point.beta.copy(), point.f.copy())
        self._best_gain, self._best_violation, self._idle = 0.0, math.inf, 0
        self.rounding = 0.0

    def verdict(self, violation: float, gain: float | None = None) -> Outcome | None:
        """The `gain` since the start must be given if the point's f is not up to date."""
        qp, point, effort = self._qp, self._point, self._effort
        if limit := effort.limit_reached():
            return limit
        rows, weights = qp.by_row(point.beta)
        self.rounding = self._gram.rounding(rows, rows, weights)[0].max(initial=0.0)
        # Without bounds, β grows for ever unless the classes can be separated.
        # Rows of zeros have no rounding to show for it, but one step takes theirs far out.
        is_vast = self.rounding > 0.05 or np.abs(weights).max(initial=0.0) > 1e-10 / LEAST_CURVATURE
        if is_vast and qp.is_unbounded():
            return Outcome.UNBOUNDED
        if not violation > self.rounding / 8:
            return Outcome.IMPRECISE

        improved = violation < 0.99 * self._best_violation
        if not improved:
            gain = qp.gain(self.start, point) if gain is None else gain
            improved = gain > self._best_gain * (1 + 1e-13)
            self._best_gain = max(gain, self._best_gain)
        self._best_violation = min(violation, self._best_violation)
        self._idle = 0 if improved else self._idle + 1
        return Outcome.STALLED if self._idle > self._PATIENCE else None
