"""Cells as Arrow texts, and patterns matched against many of them at once."""

import functools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.arrays import Floats, Indices, Values

PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
TEXT = pd.StringDtype("pyarrow")
_BATCH_CELLS = 1 << 18
_DIGITS_TO_ONES = bytes.maketrans(b"23456789", b"11111111")


def trimmed(*columns: Any) -> Any:
    """One Arrow array of these columns' cells without their outer spaces. A null is empty."""
    arrays = (pa.array(pd.array(it, TEXT, copy=False)) for it in columns)
    chunks = [chunk for it in arrays for chunk in getattr(it, "chunks", [it])]
    whole = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
    return pc.utf8_trim_whitespace(whole.fill_null(""))


def matches(array: Any, pattern: str) -> Values:
    return pc.match_substring_regex(array, pattern).to_numpy(zero_copy_only=False)


def is_among(array: Any, choices: Collection[str]) -> Values:
    return pc.is_in(array, pa.array(choices, array.type)).to_numpy(zero_copy_only=False)


class Batch:
    """Columns end to end. Compiling a pattern takes longer than matching a short column."""

    def __init__(self, array: Any, width: int = 1) -> None:
        self.array, self.n_rows, self.width = array, len(array) // width, width
        self._matched: dict[str, Values] = {}

    @functools.cached_property
    def _shapes(self) -> Any:
        """With ones for their other digits but zero, a million numbers have a few spellings."""
        _, offsets, data = self.array.buffers()
        ones = pa.py_buffer(data.to_pybytes().translate(_DIGITS_TO_ONES))
        layout = self.array.type, len(self.array), [None, offsets, ones]
        return pa.Array.from_buffers(*layout, offset=self.array.offset).dictionary_encode()

    def matches(self, pattern: str) -> Values:
        if pattern not in self._matched:
            found = matches(self._shapes.dictionary, pattern)
            self._matched[pattern] = found[self._shapes.indices.to_numpy()]
        return self._matched[pattern]

    @functools.cached_property
    def spellings(self) -> tuple[Indices, Values, Indices]:
        """Each column's distinct texts in turn, each cell's place there, and where each starts."""
        encoded = self.array.dictionary_encode()
        texts, count = encoded.dictionary.to_numpy(zero_copy_only=False), len(encoded.dictionary)
        own = encoded.indices.to_numpy().reshape(self.width, self.n_rows)
        codes, used = pd.factorize((own + count * np.arange(self.width)[:, None]).ravel())
        columns, places = np.divmod(used, count)
        return codes, texts[places], np.searchsorted(columns, np.arange(self.width + 1))

    @functools.cached_property
    def numbers(self) -> Floats:
        only_numbers = pc.if_else(self.matches(PLAIN_NUMBER), self.array, None)
        return pc.cast(only_numbers, pa.float64()).to_numpy(zero_copy_only=False)


class Texts(NamedTuple):
    """The cells of one column. What is asked of it is worked out for its whole batch, once."""

    batch: Batch
    place: int = 0

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(Batch(array))

    @property
    def span(self) -> slice:
        return slice(self.place * self.batch.n_rows, (self.place + 1) * self.batch.n_rows)

    @property
    def array(self) -> Any:
        return self.batch.array[self.span]

    def matches(self, pattern: str) -> Values:
        """The pattern must treat the digits 1 to 9 alike."""
        return self.batch.matches(pattern)[self.span]

    def spellings(self) -> tuple[Indices, Values]:
        """Each cell's place among the column's distinct texts, and those."""
        codes, spellings, starts = self.batch.spellings
        start, stop = starts[self.place], starts[self.place + 1]
        return codes[self.span] - start, spellings[start:stop]

    def plain_numbers(self) -> Floats:
        """NaN where a cell is not a number in plain notation."""
        return self.batch.numbers[self.span].copy()


def texts_by_column(frame: pd.DataFrame) -> Iterator[Texts]:
    return (Texts(batch, place) for batch in batches(frame) for place in range(batch.width))


def batches(frame: pd.DataFrame) -> Iterator[Batch]:
    n_rows, width = frame.shape
    step = max(1, _BATCH_CELLS // max(1, n_rows))
    for first in range(0, width, step):
        part = frame.iloc[:, first : first + step]
        if holds_objects(part):  # They are one array already.
            arrays = [part.to_numpy().ravel("F")]
        else:
            arrays = [column.array for _, column in part.items()]
        yield Batch(trimmed(*arrays), part.shape[1])


def holds_objects(frame: pd.DataFrame) -> bool:
    return all(dtype == np.dtype(object) for dtype in frame.dtypes)


def as_one_block(frame: pd.DataFrame) -> pd.DataFrame:
    """The cells as Python texts in one array, of which rows are quick to take however wide."""
    if holds_objects(frame):
        return frame
    block = np.empty(frame.shape, object, order="F")
    for place, texts in enumerate(texts_by_column(frame)):
        codes, spellings = texts.spellings()
        block[:, place] = spellings[codes]  # Equal cells are then one object.
    return pd.DataFrame(block, frame.index, frame.columns, dtype=object, copy=False)
