"""The column to predict: whether it holds classes or quantities, and its values."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from widemargin.arrays import Values
from widemargin.tables import cells, columns

CLASSIFICATION, REGRESSION = "classification", "regression"
_SURELY_CLASSES, _POSSIBLY_CLASSES = 10, 100  # distinct whole numbers


def choose_task(column: pd.Series, missing: Collection[str]) -> tuple[str, str]:
    """The task, and the reason for it."""
    numbers = cells.read_numbers(column, missing)
    if not columns.holds_numbers(column, numbers, "--task classification"):
        return CLASSIFICATION, "the target holds words"
    values, counts = np.unique(numbers.values[~np.isnan(numbers.values)], return_counts=True)
    reason = f"the target has {len(values):,} distinct values"
    if len(values) <= 2:
        return CLASSIFICATION, reason
    if (values != values.round()).any():
        return REGRESSION, "the target has fractions"
    few = len(values) <= _SURELY_CLASSES and counts.mean() >= 2
    # Numbered classes count up from 0 or 1 and are of like sizes; a quantity thins out.
    numbered = values[0] in (0, 1) and values[-1] - values[0] < len(values) <= _POSSIBLY_CLASSES
    even = counts.min() >= max(5, counts.max() / 3)
    return CLASSIFICATION if few or (numbered and even) else REGRESSION, reason


def read_target(
    column: pd.Series, task: str, missing: Collection[str], classes: Values | None = None
) -> tuple[Values, Values]:
    """Which rows have a target, and those targets. Labels are spelt as in `classes`, if there."""
    if task == REGRESSION:
        values = cells.require_numbers(column, missing)
        return ~np.isnan(values), values[~np.isnan(values)]
    numbers = cells.read_numbers(column, missing)
    is_numeric = not numbers.is_word.any() and len(pd.unique(numbers.values)) > 2
    known = cells.read_levels(column, missing).positions_in([""]) < 0
    if is_numeric:
        known &= ~np.isnan(numbers.values)
    column = column[known]
    if classes is None:
        return known, _labels(column)
    places = cells.read_levels(column, ()).positions_in(
        cells.read_levels(pd.Series(classes), ()).keys
    )
    if (places >= 0).all():
        return known, classes[places]
    return known, np.where(places >= 0, classes[places].astype(object), _labels(column))


def _labels(column: pd.Series) -> Values:
    """Each class in its commonest spelling, or as an integer if that is written the same way."""
    if column.dtype.kind in "iub":
        return np.array(column.tolist())
    codes = cells.read_levels(column, ()).codes
    written = pd.DataFrame({"code": codes, "text": cells.texts(column).to_pandas()})
    commonest = written.value_counts().reset_index().drop_duplicates("code").sort_values("code")
    spellings = commonest["text"].tolist()
    if column.dtype.kind == "f":  # Whole numbers become floats when a column has gaps.
        spellings = [text.removesuffix(".0") for text in spellings]
    if all(re.fullmatch("0|-?[1-9][0-9]{0,14}", text) for text in spellings):
        return np.array([int(text) for text in spellings], np.int64)[codes]
    return np.array(spellings, object)[codes]
