"""Numbers as people write them, such as 1.234,5 or $1,200 or 12%, rewritten in plain notation."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables import units
from widemargin.tables.cells import PLAIN_NUMBER, cell_error, exact_numbers, matches, texts

_SPACES = " \u00a0\u202f\u2009'’"
_UNIT = f"[{_SPACES}]?[{units.CURRENCIES}]?[{_SPACES}]?"


def _written_with(mark: str, other: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{2,3}})*[{other}{_SPACES}][0-9]{{3}}"
    digits = f"(({grouped}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]{{1,3}})?"
    amount = f"{_UNIT}[-−]?{digits}{_UNIT}%?"
    return rf"^([-+−]?{amount}|\({amount}\))$"


_PATTERNS = {".": _written_with(".", ","), ",": _written_with(",", ".")}


@dataclass(frozen=True)
class Habits:
    """How the training table wrote its numbers, by column."""

    marks: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    delimiter: str | None = None


class Notation:
    """Rewrites the parts of one table, and remembers the decimal marks and units it has seen.

    Only a cell like 1,234 can be read in two ways. It follows its column, or else its table, or
    else the `habits` of the training table.
    """

    def __init__(
        self, decimal: str | None = None, delimiter: str | None = None, habits: Habits | None = None
    ) -> None:
        self._given, self._delimiter = decimal, delimiter
        self._is_training, self._habits = habits is None, habits or Habits()
        self._marks: dict[Any, set[str]] = {}
        self._settled: dict[Any, str] = {}
        self._units = dict(self._habits.units)

    def habits(self) -> Habits:
        marks = {name: self._shown(name) or self._given for name in self._marks} | self._settled
        known = {name: mark for name, mark in marks.items() if mark}
        return Habits(known, dict(self._units), self._delimiter)

    def rewrite(self, frame: pd.DataFrame, witnesses: Collection[str] = ()) -> pd.DataFrame:
        """Columns of nothing but numbers become floats, so that nobody has to read them again.

        `witnesses` only show the table's decimal mark, and stay as written.
        """
        found = {}
        for name, dtype in frame.dtypes.items():
            if dtype.kind not in "OU":
                continue
            array = texts(frame[name])
            if not (n_with_digits := matches(array, "[0-9]").sum()):
                continue
            if self._is_training and (unit := units.shared_unit(array)):
                self._units[name] = unit
            if name in self._units:
                array = units.without_unit(array, self._units[name])
            fits = {mark: matches(array, pattern) for mark, pattern in _PATTERNS.items()}
            is_number = fits["."] | fits[","]
            if 2 * is_number.sum() > n_with_digits or name in self._habits.marks:
                seen = self._marks.setdefault(name, set())
                seen.update(a for a, b in (".,", ",.") if (fits[a] & ~fits[b]).any())
            if name in witnesses:
                continue
            found[name] = array, fits
            if name in self._marks:
                amounts = pc.if_else(is_number, array, "")
                if unit := units.one_currency(frame[name], amounts, self._units.get(name)):
                    self._units[name] = unit
        if not found:
            return frame
        result = {name: column.array for name, column in frame.items()}
        for name, (array, fits) in found.items():
            array = self._rewrite_column(frame[name], array, fits)
            numbers = exact_numbers(array)
            result[name] = pd.array(array, "string[pyarrow]") if numbers is None else numbers
        return pd.DataFrame(result, frame.index)

    def _rewrite_column(self, column: pd.Series, array: Any, fits: dict[str, Any]) -> Any:
        has_comma = fits[","] & ~fits["."]
        unusual = has_comma | (fits["."] & ~matches(array, PLAIN_NUMBER))
        if (doubtful := fits["."] & fits[","] & matches(array, "[.,]")).any():
            if column.name not in self._marks:  # It is mostly words.
                unusual &= ~doubtful
            else:
                mark = self._settled[column.name] = self._mark_for(column, doubtful)
                if mark == ",":
                    has_comma, unusual = has_comma | doubtful, unusual | doubtful
        if not unusual.any():
            return array
        cells = array.to_numpy(zero_copy_only=False)
        marks = np.where(has_comma[unusual], ",", ".").tolist()
        cells[unusual] = list(map(_plain, cells[unusual], marks))
        return pa.array(cells, array.type)

    def _shown(self, name: Any) -> str | None:
        """The column's own mark, or else the one that the table shows and training did not."""
        seen = self._marks[name]
        if len(seen) != 1 and not self._given:
            usual = self._habits.marks
            seen = {it for at, marks in self._marks.items() for it in marks if it != usual.get(at)}
        return next(iter(seen)) if len(seen) == 1 else None

    def _mark_for(self, column: pd.Series, doubtful: np.ndarray) -> str:
        shown, usual = self._shown(column.name), self._habits.marks.get(str(column.name))
        if shown and self._given not in (None, shown):
            problem = f"is among numbers whose decimal mark is {shown!r}, against --decimal"
            raise cell_error(column, int(doubtful.argmax()), problem)
        if usual == "." and self._delimiter == ";" != self._habits.delimiter:
            usual = None  # New semicolons suggest a spreadsheet that writes decimal commas.
        if mark := shown or self._given or usual:
            return mark
        has_comma = doubtful & matches(texts(column), ",")
        if self._delimiter != ";" and not has_comma.any():
            return "."
        raise cell_error(
            column,
            int((has_comma if has_comma.any() else doubtful).argmax()),
            "may have a decimal mark or a thousands separator: say which with --decimal",
        )


class Written(NamedTuple):
    """A table's cells, with what is known of how it writes numbers."""

    table: Any
    decimal: str | None = None
    delimiter: str | None = None

    def notation(self, habits: Habits | None = None) -> Notation:
        return Notation(self.decimal, self.delimiter, habits)


def _plain(text: str, mark: str) -> str:
    digits = re.sub(f"[^-0-9eE{mark}]", "", text.replace("−", "-")).replace(mark, ".")
    if digits.startswith("--"):
        return text
    number = Decimal(digits).scaleb(-2) if "%" in text else Decimal(digits)
    return str(-abs(number) if text.startswith("(") else number)
