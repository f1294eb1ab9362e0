"""What the cells of a column mean, whether they came as text or with a type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from widemargin.arrays import Floats, Indices, Values
from widemargin.formats.text import quoted
from widemargin.tables.texts import (
    PLAIN_NUMBER,
    Batch,
    Texts,
    batches,
    is_among,
    texts_by_column,
    trimmed,
)

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NULL", "null")
# Among numbers these mean "missing" too, but among words they are words.
NONE_WORDS = "none", "-", "--", "–", "—"
_NO_NUMBER = "na", "n.a.", "n/a", "nan", "null", ".", *NONE_WORDS
_EXACT_DIGITS = 15
# With exactly three digits after it, a mark may be a thousands separator.
_WHOLE = re.compile(r"\+?(-?[0-9]+)(\.(?!000$)0*)?")
_DECIMAL_COMMA = re.compile(r",(?![0-9]{3}$)")


@dataclass(frozen=True)
class Missing:
    """The texts, besides an empty one, that stand for a missing value."""

    texts: tuple[str, ...] = MISSING
    among_numbers: tuple[str, ...] = _NO_NUMBER  # in lower case

    @classmethod
    def of(cls, texts: Any, but: Any) -> Self:
        """Each is one text or number, or several."""
        texts, but = (list(map(str, [it] if np.isscalar(it) else it)) for it in (texts, but))
        lower = {text.lower() for text in but}
        return cls(
            tuple(text for text in texts if text not in but),
            tuple(text for text in _NO_NUMBER if text not in lower),
        )


USUAL, ONLY_EMPTY = Missing(), Missing((), ())


class TableError(ValueError):
    """A fault in a table. Whoever knows the table's file puts its name in front."""


def cell_error(column: pd.Series, position: int, problem: str) -> TableError:
    """`problem` follows the cell's text."""
    cell = quoted(str(column.iloc[position]))
    return TableError(f"row {column.index[position]}, column {column.name!r}: {cell} {problem}")


def has_numeric_type(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def has_category_type(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype)


def exact_numbers(texts: Texts) -> Floats | None:
    """The cells as floats, if each is empty or a number that a float can tell from the next."""
    values = texts.plain_numbers()
    return values if (texts.matches("^$") | (abs(values) < 10.0**_EXACT_DIGITS)).all() else None


class Numbers(NamedTuple):
    values: Floats  # NaN where a cell is missing or a word
    is_word: Values


def read_numbers(column: pd.Series, missing: Missing = USUAL) -> Numbers:
    return next(numbers_by_column(column.to_frame(), missing))


def numbers_by_column(frame: pd.DataFrame, missing: Missing) -> Iterator[Numbers]:
    return map(Numbers, *_number_block(frame, missing))


def _number_block(frame: pd.DataFrame, missing: Missing) -> Numbers:
    """With a row for each column."""
    is_typed = np.array([dtype.kind in "iufb" for dtype in frame.dtypes], bool)
    values, is_word = np.empty(frame.shape[::-1]), np.zeros(frame.shape[::-1], bool)
    values[is_typed] = frame.loc[:, is_typed].to_numpy(np.float64, na_value=np.nan).T
    places = np.flatnonzero(~is_typed)
    for batch in batches(frame.iloc[:, places]):
        own, places = np.split(places, [batch.width])
        values[own], is_word[own] = _written_numbers(batch, missing)
    is_word |= np.isinf(values)
    values[is_word | np.isin(values, _codes(missing))] = np.nan
    return Numbers(values, is_word)


def _written_numbers(batch: Batch, missing: Missing) -> Numbers:
    is_word = np.isnan(batch.numbers)
    others = batch.array.filter(is_word)
    is_gap = is_among(others, ["", *missing.texts])
    is_word[is_word.copy()] = ~(is_gap | is_among(pc.utf8_lower(others), missing.among_numbers))
    return Numbers(*(it.reshape(batch.width, batch.n_rows) for it in (batch.numbers, is_word)))


def _codes(missing: Missing) -> list[float]:
    """The markers of a missing value that are numbers, such as -999."""
    return [
        float(text) for text in missing.texts if text.lstrip("-").replace(".", "", 1).isdecimal()
    ]


def require_number_block(frame: pd.DataFrame, missing: Missing) -> Floats:
    """A column of nothing but True and False is 1 and 0, as it is when it has their type."""
    values, is_word = _number_block(frame, missing)
    for place in np.flatnonzero(is_word.any(axis=1)):
        column, wrong = frame.iloc[:, place], is_word[place]
        if np.isnan(values[place]).all():
            words = pc.utf8_lower(trimmed(column))
            values[place, wrong] = is_among(words, ["true"])[wrong]
            wrong = wrong & ~is_among(words, ["true", "false"])
        if wrong.any():
            raise cell_error(column, int(wrong.argmax()), "is not a finite number")
    return values.T


def require_numbers(column: pd.Series, missing: Missing = USUAL) -> Floats:
    return require_number_block(column.to_frame(), missing)[:, 0]


class Levels(NamedTuple):
    """Cell i has the key `keys[codes[i]]`. A missing cell's key is empty."""

    codes: Indices
    keys: list[str]

    @property
    def is_missing(self) -> Values:
        return self.codes == (self.keys.index("") if "" in self.keys else -1)

    def positions_in(self, known: Collection[str]) -> Indices:
        """For each cell, the place of its key among `known`, or -1.

        A program that read 01 or 0,50 as a number respells it, so a key that is not there goes to
        the only one of the same value.
        """
        place_of = {key: place for place, key in enumerate(known)}
        places = np.array([place_of.get(key, -1) for key in self.keys], np.intp)
        if (places < 0).any() and any(known):
            values = list(map(value_of, known))
            counts = Counter(values)
            only = {it: at for at, it in enumerate(values) if it is not None and counts[it] == 1}
            for at in np.flatnonzero(places < 0):
                if (value := value_of(self.keys[at])) is not None:
                    places[at] = only.get(value, -1)
        return places[self.codes]


def value_of(key: str) -> float | None:
    """The number that a category spells, if any."""
    text = _DECIMAL_COMMA.sub(".", key)
    is_exact = re.match(PLAIN_NUMBER, text) and abs(float(text)) < 10.0**_EXACT_DIGITS
    return float(text) if is_exact else None


def read_levels(column: pd.Series, missing: Missing = USUAL) -> Levels:
    return levels_of(Texts.of(trimmed(column)), missing)


def levels_by_column(frame: pd.DataFrame, missing: Missing = USUAL) -> Iterator[Levels]:
    return (levels_of(texts, missing) for texts in texts_by_column(frame))


def levels_of(texts: Texts, missing: Missing) -> Levels:
    """Spellings of one value, such as 1 and 1.0 or Male and male, share a key. 1.10 is not 1.1."""
    (codes, written), absent = texts.spellings(), {"", *missing.texts}
    spellings = (unicodedata.normalize("NFC", text) for text in written.tolist())
    keys = ["" if text in absent or (key := _key(text)) in absent else key for text in spellings]
    code_of = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    merged = np.array([code_of[key] for key in keys], np.intp)
    return Levels(merged[codes], list(code_of))


def _key(text: str) -> str:
    if whole := _WHOLE.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    # In a short code, such as the genotypes AA and Aa, case may be the whole difference.
    folded = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return folded if len(text) > 3 or folded in ("yes", "no") else text
