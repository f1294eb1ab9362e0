"""What the cells of a column mean, whether they came as text or with a type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.arrays import Floats, Indices, Values

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NULL", "null")
PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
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
    def of(cls, texts: Collection[str], but: Collection[str]) -> Self:
        texts, but = ([it] if isinstance(it, str) else it for it in (texts, but))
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
    cell = str(column.iloc[position])
    shown = cell if len(cell) <= 40 else cell[:37] + "..."
    return TableError(f"row {column.index[position]}, column {column.name!r}: {shown!r} {problem}")


def has_numeric_type(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def texts(column: pd.Series) -> Any:
    """An Arrow array of the cells without their outer spaces. A null is an empty text."""
    array = pa.array(column.array.astype("string[pyarrow]", copy=False))
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return pc.utf8_trim_whitespace(array.fill_null(""))


def matches(array: Any, pattern: str) -> Values:
    return pc.match_substring_regex(array, pattern).to_numpy(zero_copy_only=False)


def is_among(array: Any, choices: Collection[str]) -> Values:
    return pc.is_in(array, pa.array(choices, array.type)).to_numpy(zero_copy_only=False)


def _plain_numbers(array: Any) -> Floats:
    only_numbers = pc.if_else(matches(array, PLAIN_NUMBER), array, None)
    return np.array(pc.cast(only_numbers, pa.float64()).to_numpy(zero_copy_only=False))


def exact_numbers(array: Any) -> Floats | None:
    """The cells as floats, if each is empty or a number that a float can tell from the next."""
    values = _plain_numbers(array)
    return values if (is_among(array, [""]) | (abs(values) < 10.0**_EXACT_DIGITS)).all() else None


class Numbers(NamedTuple):
    values: Floats  # NaN where a cell is missing or a word
    is_word: Values


def read_numbers(column: pd.Series, missing: Missing = USUAL) -> Numbers:
    if has_numeric_type(column) or column.dtype.kind == "b":
        values = column.to_numpy(np.float64, copy=True, na_value=np.nan)
        is_word = np.zeros(len(values), bool)
    else:
        array = texts(column)
        values = _plain_numbers(array)
        if (is_word := np.isnan(values)).any():
            lower = pc.utf8_lower(array)
            is_word &= ~(
                is_among(array, ["", *missing.texts]) | is_among(lower, missing.among_numbers)
            )
    is_word |= np.isinf(values)
    values[is_word | np.isin(values, _codes(missing))] = np.nan
    return Numbers(values, is_word)


def _codes(missing: Missing) -> list[float]:
    """The markers of a missing value that are numbers, such as -999."""
    return [
        float(text) for text in missing.texts if text.lstrip("-").replace(".", "", 1).isdecimal()
    ]


def require_number_block(frame: pd.DataFrame, missing: Missing) -> Floats:
    """`require_numbers` of each column. Wide tables need the short cut for those that are clean."""
    typed = np.array([dtype.kind in "iufb" for dtype in frame.dtypes], bool)
    block = np.empty(frame.shape, order="F")
    block[:, typed] = frame.loc[:, typed].to_numpy(np.float64, na_value=np.nan)
    unclean = np.isin(block, [np.inf, -np.inf, *_codes(missing)]).any(axis=0)
    for place in np.flatnonzero(~typed | unclean):
        block[:, place] = require_numbers(frame.iloc[:, place], missing)
    return block


def require_numbers(column: pd.Series, missing: Missing = USUAL) -> Floats:
    values, is_word = read_numbers(column, missing)
    if is_word.any():
        raise cell_error(column, int(is_word.argmax()), "is not a finite number")
    return values


class Levels(NamedTuple):
    """Cell i has the key `keys[codes[i]]`. A missing cell's key is empty."""

    codes: Indices
    keys: list[str]

    def positions_in(self, known: Collection[str]) -> Indices:
        """For each cell, the place of its key among `known`, or -1.

        A program that read 01 or 0,50 as a number respells it, so a key that is not there goes to
        the only one of the same value.
        """
        places = pd.Index(list(known), dtype=object).get_indexer(pd.Index(self.keys))
        if (places < 0).any() and any(known):
            values = list(map(_value, known))
            counts = Counter(values)
            only = {it: at for at, it in enumerate(values) if it is not None and counts[it] == 1}
            for at in np.flatnonzero(places < 0):
                if (value := _value(self.keys[at])) is not None:
                    places[at] = only.get(value, -1)
        return places[self.codes]


def _value(key: str) -> float | None:
    text = _DECIMAL_COMMA.sub(".", key)
    is_exact = re.match(PLAIN_NUMBER, text) and abs(float(text)) < 10.0**_EXACT_DIGITS
    return float(text) if is_exact else None


def read_levels(column: pd.Series, missing: Missing = USUAL) -> Levels:
    """Spellings of one value, such as 1 and 1.0 or Male and male, share a key. 1.10 is not 1.1."""
    encoded = texts(column).dictionary_encode()
    spellings = pc.utf8_normalize(encoded.dictionary, "NFC")
    absent = {"", *missing.texts}
    keys = [
        "" if text in absent or (key := _key(text)) in absent else key
        for text in spellings.to_pylist()
    ]
    merged, distinct = pd.factorize(np.array(keys, object))
    return Levels(merged[encoded.indices.to_numpy()], distinct.tolist())


def _key(text: str) -> str:
    if whole := _WHOLE.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    # In a short code, such as the genotypes AA and Aa, case may be the whole difference.
    folded = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return folded if len(text) > 3 or folded in ("yes", "no") else text
