"""The data of a fit as one matrix, of which the client holds only the rows that it has needed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Chunked, Floats, Indices, Matrix
from widemargin.cluster.host import Site
from widemargin.cluster.link import Link

_MOST_BLOCKS = 32
_SAMPLE_ROWS = 256


class Chunks(Chunked):
    def __init__(self, link: Link, n_chunks: int) -> None:
        self.link = link
        self.filled = list(range(n_chunks))
        lengths, widths, sizes = np.array(self.ask(_describe)).T
        self.starts = np.append(0, lengths.cumsum())
        self.filled = lengths.nonzero()[0].tolist()
        if not self.filled:
            raise ValueError("X has no rows; a minimum of 1 is required.")
        if len(distinct := np.unique(widths[self.filled])) > 1:
            raise ValueError(f"The chunks of X differ in their number of features: {distinct}.")
        self.shape = int(self.starts[-1]), int(distinct[0])
        self.row_bytes = float(sizes.sum() / self.shape[0])
        self.generation = 0  # how often the held rows have been dropped
        self._blocks: list[Matrix] = []
        self._n_held, self._place_of = 0, np.full(self.shape[0], -1)

    def ask(self, function: Callable[..., Any], *shared: Any) -> list[Any]:
        """`function(site, *shared)` for each chunk that has rows."""
        return list(self.link.exchange(function, dict.fromkeys(self.filled, ()), *shared).values())

    def map(self, function: Callable[..., Any], *columns: Floats) -> list[Any]:
        parts = {i: slice(*self.starts[i : i + 2]) for i in self.filled}
        own = {i: tuple(column[part] for column in columns) for i, part in parts.items()}
        return list(self.link.exchange(_apply, own, function).values())

    def sample(self) -> Matrix:
        """A few rows from all over."""
        count = min(self.shape[0], _SAMPLE_ROWS)
        return self[np.arange(count) * self.shape[0] // count]

    def split(self, rows: Indices) -> dict[int, Indices]:
        """For each chunk that has some of these rows, where in `rows` they are."""
        return _groups(rows, self.starts)

    def scatter(
        self, function: Callable[..., Any], rows: Indices, columns: list[Floats], *shared: Any
    ) -> list[tuple[Indices, Any]]:
        """Call `function(site, *shared, its rows, *their columns)` on the chunks of these rows.

        Returns where in `rows` each chunk's are, and its answer.
        """
        places = self.split(rows)
        own = {
            i: (rows[place] - self.starts[i], *(column[place] for column in columns))
            for i, place in places.items()
        }
        answers = self.link.exchange(function, own, *shared) if own else {}
        return [(places[i], answer) for i, answer in answers.items()]

    def for_each_row(self, function: Callable[..., Floats], rows: Indices, *shared: Any) -> Floats:
        """Like `scatter`, for a function that returns a number for each of its rows."""
        values = np.zeros(len(rows))
        for place, answer in self.scatter(function, rows, [], *shared):
            values[place] = answer
        return values

    def holds(self, rows: Indices) -> bool:
        return bool((self._place_of[rows] >= 0).all())

    def hold(self, pieces: list[tuple[Indices, Matrix]]) -> None:
        """Keep these rows' features."""
        if not pieces:
            return
        rows = np.concatenate([rows for rows, _ in pieces])
        self._place_of[rows] = self._n_held + np.arange(len(rows))
        self._blocks.append(_stack([features for _, features in pieces]))
        self._n_held += len(rows)
        if len(self._blocks) > _MOST_BLOCKS:
            self._blocks = [_stack(self._blocks)]

    def trim(self, n_bytes: float) -> None:
        """Drop the held rows if they take more memory than this."""
        if self._n_held * self.row_bytes > n_bytes:
            self._blocks, self._n_held, self.generation = [], 0, self.generation + 1
            self._place_of[:] = -1

    def __getitem__(self, rows: Indices) -> Matrix:
        """The features of these rows. Those that the client lacks are fetched, and then held."""
        if not len(rows):
            return self[np.zeros(1, np.intp)][:0]
        missing = rows[self._place_of[rows] < 0]
        self.hold([(missing[place], it) for place, it in self.scatter(_fetch, missing, [])])
        starts, held = np.cumsum([0] + [it.shape[0] for it in self._blocks]), self._place_of[rows]
        groups = _groups(held, starts)
        taken = _stack([self._blocks[i][held[place] - starts[i]] for i, place in groups.items()])
        return taken[np.argsort(np.concatenate(list(groups.values())))]


def _groups(items: Indices, starts: Indices) -> dict[int, Indices]:
    """For each range between two `starts` that has some of the items, where in `items` they are."""
    ranges = np.searchsorted(starts, items, side="right") - 1
    ends = np.bincount(ranges, minlength=1).cumsum()
    places = np.split(np.argsort(ranges, kind="stable"), ends[:-1])
    return {i: place for i, place in enumerate(places) if len(place)}


def _stack(blocks: list[Matrix]) -> Matrix:
    if form := next((type(it) for it in blocks if sp.issparse(it)), None):
        return sp.vstack([form(it) for it in blocks], "csr")
    return np.concatenate(blocks)


def _describe(site: Site) -> tuple[int, int, int]:
    n_rows, n_features = site.chunk.X.shape
    return n_rows, n_features, site.chunk.nbytes


def _apply(site: Site, function: Callable[..., Any], *columns: Floats) -> Any:
    return function(site.chunk.X, *columns)


def _fetch(site: Site, rows: Indices) -> Matrix:
    return site.chunk.X[rows]
