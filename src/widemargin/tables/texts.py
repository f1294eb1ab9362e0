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
_BATCH_CELLS = 1 << 18
_DIGITS_TO_ONES = bytes.maketrans(b"23456789", b"11111111")


def trimmed(*columns: Any) -> Any:
    """One Arrow array of these columns' cells without their outer spaces. A null is empty."""
    arrays = (pa.array(pd.array(it, "string[pyarrow]", copy=False)) for it in columns)
    chunks = [chunk for it in arrays for chunk in getattr(it, "chunks", [it])]
    whole = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
    return pc.utf8_trim_whitespace(whole.fill_null(""))


def matches(array: Any, pattern: str) -> Values:
    return pc.match_substring_regex(array, pattern).to_numpy(zero_copy_only=False)


def is_among(array: Any, choices: Collection[str]) -> Values:
    return pc.is_in(array, pa.array(choices, array.type)).to_numpy(zero_copy_only=False)


class _Batch:
    """Columns end to end. Compiling a pattern takes longer than matching a short column."""

    def __init__(self, array: Any) -> None:
        self.array = array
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
    def spellings(self) -> tuple[Indices, Values]:
        encoded = self.array.dictionary_encode()
        return encoded.indices.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False)

    @functools.cached_property
    def numbers(self) -> Floats:
        only_numbers = pc.if_else(self.matches(PLAIN_NUMBER), self.array, None)
        return pc.cast(only_numbers, pa.float64()).to_numpy(zero_copy_only=False)


class Texts(NamedTuple):
    """The cells of one column. What is asked of it is worked out for its whole batch, once."""

    batch: _Batch
    span: slice = slice(None)

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(_Batch(array))

    @property
    def array(self) -> Any:
        return self.batch.array[self.span]

    def matches(self, pattern: str) -> Values:
        """The pattern must treat the digits 1 to 9 alike."""
        return self.batch.matches(pattern)[self.span]

    def spellings(self) -> tuple[Indices, Values]:
        """Each cell's place among the column's distinct texts, and those."""
        codes, spellings = self.batch.spellings
        codes, used = pd.factorize(codes[self.span])
        return codes, spellings[used]

    def plain_numbers(self) -> Floats:
        """NaN where a cell is not a number in plain notation."""
        return self.batch.numbers[self.span].copy()


def texts_by_column(frame: pd.DataFrame) -> Iterator[Texts]:
    n_rows, width = frame.shape
    step = max(1, _BATCH_CELLS // max(1, n_rows))
    for first in range(0, width, step):
        part = frame.iloc[:, first : first + step]
        if holds_objects(part):  # They are one array already.
            batch = _Batch(trimmed(part.to_numpy().ravel("F")))
        else:
            batch = _Batch(trimmed(*(column.array for _, column in part.items())))
        for place in range(part.shape[1]):
            yield Texts(batch, slice(place * n_rows, (place + 1) * n_rows))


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
