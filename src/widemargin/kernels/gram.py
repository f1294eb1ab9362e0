"""The kernel matrix as solvers and models see it: sums over it, rows of it, and its rounding."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.kernels.points import read_only
from widemargin.kernels.shortcuts import Shortcut
from widemargin.kernels.sweeps import CHUNK, Sink, lookup_sweep
from widemargin.runtime import simd
from widemargin.runtime.jit import compiled
from widemargin.runtime.threads import Team

_WORTH_A_THREAD = 150e3  # ns of work
_LONGEST_TASK = 30e6  # ns, so that Ctrl-C is answered promptly
DEAR_VALUE = 2.5  # ns; a cheaper one is computed about as quickly as it is copied
_TERM_COST = 0.1  # ns to add a value to one more output
_TILE_BYTES = 1 << 21
_NO_INDICES = np.empty(0, np.intp)
_NO_TERMS = (np.empty((0, 0)), _NO_INDICES, _NO_INDICES, _NO_INDICES, np.empty(0))

# Rounding errors are many, small and of either sign, so they add up like a random walk.
# This many units of roundoff for each is several times the most that tests have shown.
_SAFETY = 16
_WORST = 3  # units of roundoff, as the mean of errors that all have one sign


class Terms(NamedTuple):
    """The non-zeros of a (sources, outputs) matrix of weights, in the order sweeps need."""

    n_outputs: int
    chunk_starts: Indices
    positions: Indices
    outputs: Indices
    weights: Floats

    @classmethod
    def of_vector(cls, weights: Floats) -> Self:
        count = len(weights)
        starts = np.minimum(np.arange(0, count + CHUNK, CHUNK), count)
        return cls(1, starts, np.arange(count), np.zeros(count, np.intp), weights)

    @classmethod
    def of_entries(
        cls, shape: tuple[int, int], positions: Indices, outputs: Indices, weights: Floats
    ) -> Self:
        chunks = positions // CHUNK
        small = np.min_scalar_type(max(shape))  # NumPy sorts 16 bits in linear time.
        order = np.lexsort((outputs.astype(small), chunks.astype(small)))
        starts = np.searchsorted(chunks[order], np.arange(-(-shape[0] // CHUNK) + 1))
        return cls(shape[1], starts, positions[order], outputs[order], weights[order])


class Prepared(NamedTuple):
    """Targets that are ready for any number of sweeps."""

    sweep: Callable[[Indices, int, int, Sink, int], None]  # sources, start, stop, sink, its column
    n_targets: int
    # What lets compiled code store their rows in a sink.
    shortcut: Callable[[Sink], Shortcut] | None = None


class RowWriter(NamedTuple):
    """Two ways to set `store[slots[j], i]` to K(sources[j], targets[i])."""

    write: Callable[[Indices], None]  # takes the sources
    shortcut: Shortcut | None
    shortcut_limit: int  # the most sources for which the shortcut is as quick
    write_all: Callable[[], int] | None = None  # slot i gets target i's row; counts the values


class Gram(ABC):
    """K(source row, target row) for two sets of rows, at one precision.

    Each value is off by about `roundoff * target_factors[i] * source_factors[j]`.
    """

    dtype: type[np.floating[Any]]
    cost: float  # rough ns for one value
    target_factors: Floats
    source_factors: Floats
    threaded = True
    has_shortcut = False  # in what it prepares
    is_symmetric = False  # to the last bit, if the targets are the sources

    @abstractmethod
    def prepare(self, targets: Indices) -> Prepared:
        """Lay out these targets as the sweeps want them."""

    def bytes_per_target(self, n_sources: int) -> float:
        """The memory that a sweep needs for each of its targets."""
        return 8

    def is_exact(self) -> bool:
        """Whether nothing finer would give better decision values."""
        return True

    def resolves(self, sources: Indices) -> bool:
        """Whether these rows are tame enough for the error model to hold at this precision."""
        return True

    def are_far_apart(self, sources: Indices) -> bool:
        """Whether it is plain that most values between these rows are near zero."""
        return False

    @functools.cached_property
    def resolves_all(self) -> bool:
        return self.resolves(np.arange(len(self.source_factors)))

    @property
    def roundoff(self) -> float:
        return _SAFETY * (2.0**-24 if self.dtype is np.float32 else 2.0**-53)

    def rounding(self, targets: Indices, sources: Indices, weights: Floats) -> tuple[Floats, float]:
        """An allowance for each error of `product`, and its multiple if no errors cancelled."""
        allowance, worst_ratio = rounding_of(self.source_factors, sources, weights)
        return self.target_factors[targets] * (self.roundoff * allowance), worst_ratio

    def drift(self, count: int, reach: float) -> float:
        """What float64 can lose from a running sum while `count` weights go out to `reach`."""
        return _SAFETY * 2.0**-53 * math.sqrt(count) * reach * self._largest_factors

    @functools.cached_property
    def _largest_factors(self) -> float:
        return float(self.source_factors.max()) * float(self.target_factors.max())

    def worst_rounding(self, sources: Indices, terms: Terms) -> Floats:
        """For each output of `sums`, its allowance if no errors cancel, per unit target factor."""
        sizes = np.abs(terms.weights) * self.source_factors[sources][terms.positions]
        total, squares = (np.bincount(terms.outputs, v, terms.n_outputs) for v in (sizes, sizes**2))
        return self.roundoff * np.maximum(np.sqrt(squares), total * (_WORST / _SAFETY))

    def product(self, targets: Indices, sources: Indices, weights: Floats, team: Team) -> Floats:
        """K[targets, sources] @ weights, summed in float64."""
        return self.sums(targets, sources, Terms.of_vector(weights), team)[0]

    def sums(self, targets: Indices, sources: Indices, terms: Terms, team: Team) -> Floats:
        """Several products at once, as (outputs, targets). Each value is computed once."""
        sums = np.zeros((terms.n_outputs, simd.padded(len(targets))))
        sink = Sink(np.empty((0, 0), self.dtype), _NO_INDICES, sums, *terms[1:])

        sweep = self._summer(sources, sink)
        load = len(sources) + _TERM_COST / self.cost * (len(terms.weights) - len(sources))
        longest = _TILE_BYTES / self.bytes_per_target(len(sources))
        self._in_parts(
            lambda start, stop: sweep(targets[start:stop], start),
            len(targets),
            load,
            longest,
            team,
        )
        return sums[:, : len(targets)]

    def _summer(self, sources: Indices, sink: Sink) -> Callable[[Indices, int], None]:
        """What sweeps some targets against these sources, into the sink from some column on."""
        return lambda rows, column: self.prepare(rows).sweep(sources, 0, len(rows), sink, column)

    def write(
        self, targets: Prepared, sources: Indices, store: Values, slots: Indices, team: Team
    ) -> None:
        """Set `store[slots[j], i]` to K(sources[j], target i)."""
        sink = Sink(store, slots, *_NO_TERMS)

        def sweep_part(start: int, stop: int) -> None:
            targets.sweep(sources, start, stop, sink, start)

        self._in_parts(sweep_part, targets.n_targets, len(sources), math.inf, team)

    def row_writer(self, targets: Indices, store: Values, slots: Indices, team: Team) -> RowWriter:
        prepared, sink = self.prepare(targets), Sink(store, slots, *_NO_TERMS)
        write = functools.partial(self.write, prepared, store=store, slots=slots, team=team)
        write_all = None
        if self.is_symmetric and self.cost > DEAR_VALUE:
            write_all = functools.partial(self.write_square, prepared, targets, store, team)
        if prepared.shortcut is None:
            return RowWriter(write, None, 0, write_all)
        row_cost, alone = len(targets) * self.cost, 2 * _WORTH_A_THREAD
        if row_cost * min(len(targets), 256) > alone and team.available() == 1:
            alone = _LONGEST_TASK / 10
        return RowWriter(write, prepared.shortcut(sink), int(alone / row_cost), write_all)

    def write_square(self, prepared: Prepared, rows: Indices, store: Values, team: Team) -> int:
        """Store the rows' whole block, nearly half of it by symmetry. Count the values computed."""
        height, count = simd.padded(len(rows) // 12 + 1), 0
        for start in range(0, len(rows), height):
            stop = min(start + height, len(rows))
            slots = np.arange(start, stop)
            self.write(prepared._replace(n_targets=stop), rows[slots], store, slots, team)
            store[:start, start:stop] = store[start:stop, :start].T
            count += len(slots) * stop
        store[:, len(rows) :] = 0
        return count

    def _in_parts(
        self,
        task: Callable[[int, int], None],
        n_targets: int,
        n_sources: float,
        longest: float,
        team: Team,
    ) -> None:
        """Call `task(start, stop)` on ranges that cover the targets, on threads if that pays."""
        work = n_targets * n_sources * self.cost
        if not work:
            return
        threads = 1
        if self.threaded and work > 2 * _WORTH_A_THREAD:
            threads = min(team.available(), int(work / _WORTH_A_THREAD))
        parts = math.ceil(max(work / _LONGEST_TASK, n_targets / longest))
        if parts == threads == 1:
            return task(0, n_targets)
        if threads > 1:  # Several parts a thread even out their speeds, where there is enough work.
            parts = max(parts, min(8 * threads, int(work / _WORTH_A_THREAD / 8)))
        length = simd.padded(math.ceil(n_targets / (threads * math.ceil(parts / threads))))
        starts = range(0, n_targets, length)
        team.run(lambda start: task(start, min(start + length, n_targets)), starts, threads)


@compiled
def rounding_of(factors: Floats, sources: Indices, weights: Floats) -> tuple[float, float]:
    """The length of the vector weights · factors, and its multiple if no errors cancelled."""
    total = squares = 0.0
    for j in range(len(sources)):
        total += abs(weights[j]) * factors[sources[j]] if weights[j] else 0.0
    if total == 0:
        return 0.0, 1.0
    for j in range(len(sources)):  # Shares of the total cannot overflow when squared.
        squares += (weights[j] * factors[sources[j]] / total) ** 2 if weights[j] else 0.0
    return total * math.sqrt(squares), max(1.0, _WORST / _SAFETY / math.sqrt(squares))


def most_exact(grams: list[Gram]) -> Gram:
    """The first of a kernel's grams that no later one improves on."""
    return next((gram for gram in grams if gram.is_exact()), grams[-1])


class BlockGram(Gram):
    """Values that Python code computes, a bounded block at a time."""

    dtype = np.float64

    def __init__(self, n_targets: int, n_sources: int, cost: float) -> None:
        self.target_factors, self.source_factors = np.ones(n_targets), np.ones(n_sources)
        self.cost = cost

    @abstractmethod
    def block(self, sources: Indices, targets: Indices) -> Floats:
        """K[sources, targets]."""

    def bytes_per_target(self, n_sources: int) -> float:
        return 8.0 * max(1, n_sources)

    def prepare(self, targets: Indices) -> Prepared:
        def sweep(sources: Indices, start: int, stop: int, sink: Sink, column: int) -> None:
            values = np.ascontiguousarray(self.block(sources, targets[start:stop]))
            rows, columns = map(np.arange, values.shape)
            lookup_sweep(read_only(values), rows, columns, sink, column)

        return Prepared(sweep, len(targets))


class Against(NamedTuple):
    grams_for: Callable[[Matrix], list[Gram]]  # from new rows, which become the targets
    cells_per_row: int = 1  # how many numbers each of those may be expanded to


class Kernel(Protocol):
    """A kernel function. Each list of `Gram`s runs from the fastest to the most precise."""

    def grams(self, X: Matrix) -> list[Gram]:
        """The training rows against themselves."""

    def keep(self, X: Matrix, support: Indices) -> Any:
        """What a model must hold of these training rows."""

    def against(self, kept: Any) -> Against:
        """Prepare the kept rows to be the sources for any number of new rows."""
