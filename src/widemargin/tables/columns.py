"""Deciding what each column is: numbers, categories, or of no use to a model."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from widemargin.arrays import Floats
from widemargin.tables import cells, units
from widemargin.tables.cells import Numbers, TableError

NUMBERS, CATEGORIES, LEFT_OUT = "numbers", "categories", "left out"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|row|unnamed: \d+|__index_level_\d+__)$)|[a-z]I[dD]$"
)
_SERIAL_NAME = re.compile(r"(?i)(^|[\W_])(no|nr|num|number|code|key|phone|#)\.?$")
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\pL{3,9})[-/. ](\d\d|\d{4}))([ T].*)?$"
_FORMULA_ERROR = r"^(#[\pL/0_]+[!?]|#NV|#{3,}|Err:[0-9]+)$"
_FEW = 10  # distinct values


class Decision(NamedTuple):
    kind: str
    reason: str = ""


_SWEEP = Decision(NUMBERS, "evenly spaced, so use --drop if they only number the rows")


@dataclass(frozen=True)
class Layout:
    """The columns of the training table. Without a header they are "1", "2" and so on."""

    names: tuple[str, ...]
    target: str
    has_header: bool

    def by_position(self, width: int) -> list[str]:
        """Names for a table that has none, with or without the target."""
        for names in self.names, [name for name in self.names if name != self.target]:
            if len(names) == width:
                return list(names)
        raise TableError(
            f"there are {width} columns and no header, but the training table had "
            f"{len(self.names)} with its target"
        )


def as_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    return table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)


def named(table: Any, layout: Layout | None = None) -> pd.DataFrame:
    """A data frame or an array as a pandas frame whose columns have texts for names."""
    table = as_frame(table)
    names = [str(name).strip() for name in table.columns]
    if lacks_header(table):
        names = layout.by_position(len(names)) if layout else positions(len(names))
    elif layout and not layout.has_header and table.columns.dtype.kind == "i":
        names = [str(label + 1) for label in table.columns]
    if (repeated := pd.Index(names).duplicated()).any():
        raise TableError(f"two columns are named {names[repeated.argmax()]!r}")
    return table.set_axis(names, axis="columns")


def lacks_header(frame: pd.DataFrame) -> bool:
    return list(frame.columns) == list(range(frame.shape[1]))


def positions(width: int) -> list[str]:
    return [str(place) for place in range(1, width + 1)]


def find(names: Collection[str], wanted: str) -> str:
    """The name that is `wanted`, or the only one that differs from it by case or spacing."""
    if wanted in names:
        return wanted
    alike = [name for name in names if folded(name) == folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    close = get_close_matches(wanted, names, 1, 0.7)
    hint = f"did you mean {close[0]!r}?" if close else listed(names)
    raise TableError(f"there is no column {wanted!r}; {hint}")


def listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in list(names)[:20])
    return f"the columns are {shown}{', ...' if len(names) > 20 else ''}"


def folded(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def select(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Columns by name. A text that is no name may be a list, with ranges of positions: 1,4-22."""
    chosen = []
    for item in wanted:
        for part in [item] if item in names else item.split(","):
            span = None if part in names else re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
            if not span:
                chosen.append(find(names, part.strip()))
            elif 1 <= (first := int(span[1])) <= (last := int(span[2] or span[1])) <= len(names):
                chosen += names[first - 1 : last]
            else:
                raise TableError(f"there is no column {part}: they run from 1 to {len(names)}")
    return chosen


def select_one(names: Sequence[str], wanted: str) -> str:
    if len(chosen := select(names, [wanted])) > 1:
        raise TableError(f"{wanted!r} must be one column, but is {len(chosen)}")
    return chosen[0]


def decide(column: pd.Series, target: pd.Series, missing: cells.Missing) -> Decision:
    if column.dtype.kind in "mM":
        return Decision(LEFT_OUT, "dates")
    numbers = cells.read_numbers(column, missing)
    if holds_numbers(column, numbers, "--categorical"):
        decision = _decide_on_numbers(str(column.name), numbers.values[~np.isnan(numbers.values)])
        if decision is _SWEEP and _is_in_blocks(target.iloc[np.argsort(numbers.values)], missing):
            return Decision(LEFT_OUT, "may number rows sorted by class; --numeric keeps them")
        return decision
    levels = cells.read_levels(column, missing)
    n_filled = int((levels.positions_in([""]) < 0).sum())
    n_distinct = len(set(levels.keys) - {""})
    if len(levels.keys) == 1 or not n_filled:
        return Decision(LEFT_OUT, "constant" if n_filled else "empty")
    array = cells.texts(column)
    if cells.matches(array, _DATE).sum() > 0.9 * n_filled:
        return Decision(LEFT_OUT, "dates")
    with_unit = cells.matches(array, units.WITH_UNIT).sum() > 0.9 * n_filled
    remark = (
        "numbers with unlike units; give them one unit to use them as numbers" if with_unit else ""
    )
    if n_distinct == n_filled > 4 or n_distinct > max(2 * _FEW, n_filled / 2):
        return Decision(LEFT_OUT, remark or "identifiers or free text")
    if not np.isnan(numbers.values).all():
        remark = f"numbers mixed with words such as {column.iloc[numbers.is_word.argmax()]!r}"
    return Decision(CATEGORIES, remark)


def _is_in_blocks(target: pd.Series, missing: cells.Missing) -> bool:
    """Whether it has classes, and the rows of each are together."""
    levels = cells.read_levels(target, missing)
    codes = levels.codes[levels.positions_in([""]) < 0]
    return int(np.count_nonzero(np.diff(codes))) < len(np.unique(codes)) <= len(codes) / 2


def holds_numbers(column: pd.Series, numbers: Numbers, override: str) -> bool:
    """Whether a column is numbers. One that is numbers but for a few cells is an error."""
    values, is_word = numbers
    n_words, n_numbers = int(is_word.sum()), int((~np.isnan(values)).sum())
    if not (n_words and n_numbers):
        return n_numbers > 0
    few_words = column[is_word].nunique() <= 3 and len(pd.unique(values)) > _FEW
    ratio = 9 if len(pd.unique(values)) > _FEW else 19  # A few values may be codes: 1, 2, 3+.
    nearly_all = n_numbers >= ratio * n_words or (n_words == 1 and n_numbers > 2)
    are_errors = cells.matches(cells.texts(column[is_word]), _FORMULA_ERROR).all()
    if nearly_all or few_words or are_errors or cells.has_numeric_type(column):
        raise cells.cell_error(
            column,
            int(is_word.argmax()),
            f"is not a finite number like the others: correct it, or use --missing or {override}",
        )
    return False


def _decide_on_numbers(name: str, values: Floats) -> Decision:
    low, high, n_distinct = values.min(), values.max(), len(pd.unique(values))
    if low == high:
        return Decision(LEFT_OUT, "constant")
    if (values == values.round()).all():
        if _ID_NAME.search(name) and 2 * n_distinct > len(values):
            return Decision(LEFT_OUT, "identifiers")
        are_years = low >= 1700 and high <= 2100
        if n_distinct == len(values) >= 2 * _FEW and not are_years:
            return _decide_on_distinct(name, values)
        if _ID_NAME.search(name) and folded(name) != "index":
            return Decision(CATEGORIES, "codes, to judge by the name")
    return Decision(NUMBERS)


def _decide_on_distinct(name: str, values: Floats) -> Decision:
    """Whole numbers that never repeat may number the rows, and give away a sorted file's order."""
    if _SERIAL_NAME.search(name):
        return Decision(LEFT_OUT, "identifiers")
    low, high, gaps = values.min(), values.max(), np.diff(np.sort(values))
    counts_rows = gaps[0] == 1 and low in (0, 1, 100, 101)
    if (gaps == gaps[0]).all() and not counts_rows and high < 1000:
        return _SWEEP
    if high - low < 1.2 * len(values):
        return Decision(LEFT_OUT, "identifiers")
    if abs(np.sign(np.diff(values)).sum()) == len(values) - 1:
        return Decision(LEFT_OUT, "in row order like identifiers; --numeric keeps them")
    return Decision(NUMBERS)
