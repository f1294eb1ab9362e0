"""Where a table starts, below any title, and whether its first row holds names."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from widemargin.tables.cells import MISSING, TableError
from widemargin.tables.columns import folded
from widemargin.tables.texts import is_among, trimmed

_NUMBER_LIKE = re.compile(r"[-+−(]?\W?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,2}")


def find_start(
    rows: Sequence[list[str]], expected: Collection[str], has_header: bool | None
) -> tuple[int, bool]:
    """The place of the header or else of the first row of data, and whether it is a header.

    `rows` are the first that are not blank, and `expected` are names that a header would have.
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    names = {folded(name) for name in expected if not name.isdecimal()}
    if has_header is not False and names:
        # A row is folded as one text, which is far quicker if it has thousands of cells.
        hits = [len(names.intersection(folded("\0".join(row)).split("\0"))) for row in rows]
        place = max(range(len(rows)), key=lambda at: (hits[at], filled[at]))
        if hits[place]:
            return place, True
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    usual = sorted(filled)[len(filled) // 2]

    def is_no_title(at: int) -> bool:
        is_full = 2 * filled[at] > usual or is_number(next(filter(None, rows[at])))
        return is_full and len(rows[at]) >= width

    place = next(filter(is_no_title, range(len(rows))), len(rows) - 1)
    if has_header is None:
        has_header = _looks_like_names(rows[place], rows[place + 1 :])
    return place, has_header


def starts_with_names(rows: Sequence[list[str]]) -> bool:
    """For a table that should have no header: only words above numbers show that it has one."""
    first, *others = ([cell.strip() for cell in row] for row in rows)
    return not any(map(is_number, first)) and any(
        _heads_numbers(name, below) for name, below in _words_above(first, others)
    )


def without_repeats(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that repeat the header, as where two files were joined."""
    names = [name for name in frame.columns if not name.startswith("Unnamed: ")]
    if len(names) < 2 or all(map(is_number, names)):
        return frame
    lower, rows = [name.lower() for name in names], np.arange(len(frame))

    def words(name: str, rows: Any) -> Any:
        return pc.utf8_lower(pc.utf8_trim(trimmed(frame[name].iloc[rows]), '\ufeff"'))

    for name in names:
        if frame[name].dtype.kind not in "OU":
            return frame
        if not len(rows := rows[is_among(words(name, rows), lower)]):
            return frame
    others = np.setdiff1d(np.arange(len(frame)), rows)
    if len(others) and all(is_among(words(name, others), lower).any() for name in names):
        return frame  # The names are ordinary values here.
    found = np.column_stack([words(name, rows).to_pylist() for name in names])
    for row, texts in zip(rows, found.tolist(), strict=True):
        if texts != lower and sorted(texts) == sorted(lower):
            raise TableError(f"row {frame.index[row]}: the header comes again, in another order")
    return frame.iloc[np.union1d(others, rows[(found != lower).any(axis=1)])]


def is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell))


def _looks_like_names(first: list[str], others: Sequence[list[str]]) -> bool:
    counts = [str(at) for at in range(len(first) + 1)]
    if len(first) > 2 and first in (counts[:-1], counts[1:]):
        return True
    numbers = list(filter(is_number, first))
    if len(set(numbers)) < len(numbers):
        return False
    if len(numbers) > 1 and all(re.fullmatch("(19|20)[0-9][0-9]", cell) for cell in numbers):
        years = sorted(map(int, numbers))
        if years[-1] - years[0] < len(years):
            return True
    words = list(_words_above(first, others))
    if any(_heads_numbers(name, below) for name, below in words):
        return True
    return not numbers and not any(name in below for name, below in words)


def _words_above(first: list[str], others: Sequence[list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each word of the first row, with the values below it."""
    for place, name in enumerate(first):
        if name not in MISSING and any(map(str.isalpha, name)) and not is_number(name):
            below = [row[place] for row in others if place < len(row)]
            yield name, [cell for cell in below if cell and cell not in MISSING]


def _heads_numbers(name: str, below: list[str]) -> bool:
    return name not in below and 2 * sum(map(is_number, below)) > len(below)
