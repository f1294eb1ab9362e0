"""Deciding what each column is: numbers, categories, or of no use to a model."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from widemargin.arrays import Floats
from widemargin.tables import cells, units
from widemargin.tables.cells import Numbers
from widemargin.tables.columns import folded
from widemargin.tables.texts import Texts, matches, texts_by_column, trimmed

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
_SORTING = Decision(LEFT_OUT, "may number rows sorted by class; --numeric keeps them")
_UNLIKE_UNITS = "numbers with unlike units; give them one unit to use them as numbers"


def decide_by_type(frame: pd.DataFrame, missing: cells.Missing) -> dict[str, Decision]:
    """For the columns whose type says that they are not numbers, whatever their cells spell."""
    types = frame.dtypes.to_dict()
    decisions = {name: Decision(LEFT_OUT, "dates") for name in types if types[name].kind in "mM"}
    names = [name for name in types if cells.has_category_type(types[name])]
    for name, texts in zip(names, texts_by_column(frame[names]), strict=True):
        decisions[name] = _decide_on_words(texts, "", missing)
    return decisions


def decide(frame: pd.DataFrame, target: pd.Series, missing: cells.Missing) -> dict[str, Decision]:
    """From the cells, whose numbers are in plain notation."""
    decisions, words = {}, {}
    every = cells.numbers_by_column(frame, missing)
    for (name, column), numbers in zip(frame.items(), every, strict=True):
        if holds_numbers(column, numbers, "--categorical"):
            decisions[name] = _decide_on_numbers(name, numbers.values[~np.isnan(numbers.values)])
            if decisions[name] is _SWEEP and _is_in_blocks(target, numbers.values, missing):
                decisions[name] = _SORTING
        elif np.isnan(numbers.values).all():
            words[name] = ""
        else:
            example = column.iloc[numbers.is_word.argmax()]
            words[name] = f"numbers mixed with words such as {example!r}"
    for name, texts in zip(words, texts_by_column(frame[list(words)]), strict=True):
        decisions[name] = _decide_on_words(texts, words[name], missing)
    return decisions


def _decide_on_words(texts: Texts, remark: str, missing: cells.Missing) -> Decision:
    levels = cells.levels_of(texts, missing)
    n_filled = int((~levels.is_missing).sum())
    n_distinct = len(set(levels.keys) - {""})
    if len(levels.keys) == 1 or not n_filled:
        return Decision(LEFT_OUT, "constant" if n_filled else "empty")
    if texts.matches(_DATE).sum() > 0.9 * n_filled:
        return Decision(LEFT_OUT, "dates")
    unlike = _UNLIKE_UNITS if texts.matches(units.WITH_UNIT).sum() > 0.9 * n_filled else ""
    if n_distinct == n_filled > 4 or n_distinct > max(2 * _FEW, n_filled / 2):
        return Decision(LEFT_OUT, unlike or "identifiers or free text")
    return Decision(CATEGORIES, remark or unlike)


def _is_in_blocks(target: pd.Series, order: Floats, missing: cells.Missing) -> bool:
    """Whether it has classes, and the rows of each are together."""
    levels = cells.read_levels(target.iloc[np.argsort(order)], missing)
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
    are_errors = matches(trimmed(column[is_word]), _FORMULA_ERROR).all()
    if nearly_all or few_words or are_errors or cells.has_numeric_type(column):
        raise cells.cell_error(
            column,
            int(is_word.argmax()),
            f"is not a finite number like the others: correct it, or use --missing or {override}",
        )
    return False


def _decide_on_numbers(name: str, values: Floats) -> Decision:
    low, high = values.min(), values.max()
    if low == high:
        return Decision(LEFT_OUT, "constant")
    if (values == values.round()).all():
        n_distinct = len(pd.unique(values))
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
