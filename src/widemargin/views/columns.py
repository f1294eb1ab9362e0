"""The user's own columns, whether they came as an array, a sparse matrix or a data frame."""

from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import dask_input

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def as_rows(X: Any) -> Any:
    """X in a form that rows can be taken from."""
    dask_input.refuse(X, "A plot, an explanation or a report", "Pass rows that are in memory")
    if hasattr(X, "columns"):
        return X
    if sp.issparse(X):
        return sp.csr_array(X)
    if (array := np.asarray(X)).dtype.kind in "US":  # One text would turn the numbers into text.
        return np.asarray(X, dtype=object)
    return array


def dense(X: Matrix) -> Floats:
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=float)


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN or one of pandas' own markers."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def symbol(index: int, count: int) -> str:
    """The name of a column that has none."""
    return "x" if count == 1 else f"x{index + 1}".translate(_SUBSCRIPTS)


class Columns:
    def __init__(self, X: Any) -> None:
        if len(X.shape) != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
        self.X, self.count = X, int(X.shape[1])
        self._keys = list(X.columns) if hasattr(X, "columns") else None

    def name(self, index: int) -> str:
        return str(self._keys[index]) if self._keys else symbol(index, self.count)

    def find(self, feature: Any) -> int:
        """The position of a column, given its name or its position."""
        if self._keys and feature in self._keys:
            return self._keys.index(feature)
        if isinstance(feature, Integral) and 0 <= int(feature) < self.count:
            return int(feature)
        names = f"one of {', '.join(map(repr, self._keys[:20]))}, or " if self._keys else ""
        raise ValueError(
            f"X has no column {feature!r}. Give {names}a position from 0 to {self.count - 1}."
        )

    def values(self, index: int) -> Any:
        if self._keys:
            return np.asarray(self.X[self._keys[index]])
        return dense(self.X[:, [index]])[:, 0] if sp.issparse(self.X) else self.X[:, index]

    def numbers(self, index: int) -> Floats | None:
        """The column with NaN where it is empty, or None if it does not hold numbers."""
        if (values := self.values(index)).dtype.kind in "mM":
            return None
        try:
            numbers: Floats = values.astype(float)
        except (TypeError, ValueError):
            return None
        return numbers if np.isfinite(numbers).any() else None

    def typical(self, index: int, rows: Indices) -> Any:
        """In these rows, the median of a column of numbers, or else the commonest value."""
        values = self.values(index)[rows]
        if values.dtype.kind in "iuf" and len(known := np.sort(values[values == values])):
            return known[len(known) // 2]
        return Counter(values.tolist()).most_common(1)[0][0]

    def unlike_rows(self, index: int) -> Indices:
        """A few rows that differ in this column, if any do."""
        if (numbers := self.numbers(index)) is not None:
            return np.r_[np.nanargmin(numbers), np.nanargmax(numbers), np.isnan(numbers).argmax()]
        row_of = {str(value): row for row, value in enumerate(self.values(index).tolist())}
        return np.array(list(row_of.values())[:8])

    def build(self, columns: Mapping[int, Any]) -> Any:
        """A table of the same kind as X, from the values of each of its columns."""
        if not self._keys:
            return np.column_stack([columns[index] for index in range(self.count)]).astype(
                object if self.X.dtype == object else float
            )
        cells = {key: columns[index] for index, key in enumerate(self._keys)}
        return type(self.X)({k: v.tolist() if v.dtype == object else v for k, v in cells.items()})

    def replaced(self, columns: Mapping[int, Any]) -> Any:
        """A copy of X with other values in some columns."""
        if hasattr(self.X, "isetitem"):  # pandas, which then shares the other columns
            table = self.X.copy(deep=False)
            for index, values in columns.items():
                table.isetitem(index, values)
        elif isinstance(self.X, np.ndarray):
            table = self.X.copy()
            table[:, list(columns)] = np.column_stack(list(columns.values()))
        else:
            table = self.build({at: self.values(at) for at in range(self.count)} | dict(columns))
        return table

    def one_row(self, row: Any) -> Any:
        """A table of one row, from its values in order, or from a pandas row with X's names."""
        if self._keys and hasattr(row, "loc") and set(self._keys) <= set(row.index):
            row = row.loc[self._keys]
        if len(cells := np.array(list(row), object)) != self.count:
            raise ValueError(f"A row has {self.count} values, but this one has {len(cells)}.")
        return self.build({index: cells[[index]] for index in range(self.count)})
