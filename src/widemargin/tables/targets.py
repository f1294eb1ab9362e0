"""The column to predict: whether it holds classes or quantities, and its values."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from widemargin.arrays import Values
from widemargin.model import MOST_CLASSES
from widemargin.tables import cells
from widemargin.tables.kinds import holds_numbers
from widemargin.tables.texts import trimmed

CLASSIFICATION, REGRESSION = "classification", "regression"
_SURELY_CLASSES, _POSSIBLY_CLASSES = 10, 100  # distinct whole numbers


def choose_task(column: pd.Series, missing: cells.Missing) -> tuple[str, str]:
    """The task, and the reason for it."""
    if cells.has_category_type(column.dtype):
        return CLASSIFICATION, "the target's type is categorical"
    numbers = cells.read_numbers(column, missing)
    if not holds_numbers(column, numbers, "--task classification"):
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
    column: pd.Series, task: str, missing: cells.Missing, classes: Values | None = None
) -> tuple[Values, Values]:
    """Which rows have a target, and those targets. Labels are spelt as in `classes`, if there."""
    if task == REGRESSION:
        values = cells.require_numbers(column, missing)
        return ~np.isnan(values), values[~np.isnan(values)]
    # Beside 1 and 2, a label such as None is as likely a class as a gap, so it is not dropped.
    gaps = tuple(text for text in missing.among_numbers if text not in cells.NONE_WORDS)
    numbers = cells.read_numbers(column, replace(missing, among_numbers=gaps))
    is_numeric = not numbers.is_word.any() and len(pd.unique(numbers.values)) > 2
    known = ~cells.read_levels(column, missing).is_missing
    if is_numeric:
        known &= ~np.isnan(numbers.values)
    column = column[known]
    if classes is None:
        return known, _labels(column)
    places = cells.read_levels(column, cells.ONLY_EMPTY).positions_in(
        cells.read_levels(pd.Series(classes), cells.ONLY_EMPTY).keys
    )
    if (places >= 0).all():
        return known, classes[places]
    return known, np.where(places >= 0, classes[places].astype(object), _labels(column))


def as_classes(labels: list[Any], classes: Values) -> list[Any]:
    """Labels that an option names, spelt as in `classes` if they are there."""
    return read_target(pd.Series(labels), CLASSIFICATION, cells.ONLY_EMPTY, classes)[1].tolist()


def require_learnable(y: Values, task: str, name: str, markers: list[str]) -> None:
    """`markers` are the texts that counted as no target."""
    n_distinct = len(pd.unique(y))
    if n_distinct < 2:
        found = f"is {y.tolist()[0]!r} in every row" if len(y) else "is empty"
        hint = f"; if {markers[0]!r} is a label, use --not-missing {markers[0]}" if markers else ""
        raise cells.TableError(
            f"the target, column {name!r}, {found}, so there is nothing to learn{hint}"
        )
    if task == CLASSIFICATION and n_distinct > min(MOST_CLASSES, max(20, len(y) / 2)):
        raise cells.TableError(
            f"the target, column {name!r}, has {n_distinct:,} classes in {len(y):,} rows; the "
            f"limit is {MOST_CLASSES:,} classes, with two rows each on average"
        )


def require_common_labels(y: Values, classes: Values | None) -> None:
    if not len(y):
        raise cells.TableError("no row has a target")
    if classes is not None and set(classes.tolist()).isdisjoint(y.tolist()):
        found, known = (", ".join(map(repr, pd.unique(it)[:5].tolist())) for it in (y, classes))
        raise cells.TableError(f"none of its labels ({found}) is a class of the model ({known})")


def _labels(column: pd.Series) -> Values:
    """Each class in its commonest spelling, or as an integer if that is written the same way."""
    if column.dtype.kind == "O":  # One gap is enough to hide that the rest are booleans.
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "iub":
        return np.array(column.tolist())
    codes = cells.read_levels(column, cells.ONLY_EMPTY).codes
    written = pd.DataFrame({"code": codes, "text": trimmed(column).to_pandas()})
    commonest = written.value_counts().reset_index().drop_duplicates("code").sort_values("code")
    spellings = commonest["text"].tolist()
    if column.dtype.kind == "f":  # Whole numbers become floats when a column has gaps.
        spellings = [text.removesuffix(".0") for text in spellings]
    if all(re.fullmatch("0|-?[1-9][0-9]{0,14}", text) for text in spellings):
        return np.array([int(text) for text in spellings], np.int64)[codes]
    return np.array(spellings, object)[codes]
