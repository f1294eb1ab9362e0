"""Numbers as people write them, such as 1.234,5 or $1,200 or 12%, rewritten in plain notation."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.compute as pc

from widemargin.arrays import Values
from widemargin.tables import units
from widemargin.tables.cells import cell_error, exact_numbers
from widemargin.tables.texts import PLAIN_NUMBER, TEXT, Texts, texts_by_column

_SPACES = " \u00a0\u202f\u2009'’"
_UNIT = f"[{_SPACES}]?[{units.CURRENCIES}]?[{_SPACES}]?"


def _written_with(mark: str, other: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{2,3}})*[{other}{_SPACES}][0-9]{{3}}"
    digits = f"(({grouped}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]{{1,3}})?"
    amount = f"{_UNIT}[-−]?{digits}{_UNIT}%?"
    owed = f"{_UNIT}({grouped}|[0-9]+)([{mark}][0-9]+)?[-−]"  # But 12,- is a price of 12.
    return rf"^([-+−]?{amount}|\({amount}\)|{owed})$"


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
        written = frame.loc[:, [dtype.kind in "OU" for dtype in frame.dtypes]]
        found = []
        for (name, column), texts in zip(written.items(), texts_by_column(written), strict=True):
            if texts.matches("[0-9]").any():
                texts = self._observe(column, texts, is_witness=name in witnesses)
                found += [] if name in witnesses else [(column, texts)]
        if not found:
            return frame
        result = {column.name: self._rewrite_column(column, texts) for column, texts in found}
        kept = {name: column.array for name, column in frame.drop(columns=list(result)).items()}
        return pd.DataFrame(kept | result, frame.index)[frame.columns]

    def _observe(self, column: pd.Series, texts: Texts, *, is_witness: bool) -> Texts:
        """Note the column's unit and decimal marks, and take the unit off."""
        name, n_with_digits = column.name, texts.matches("[0-9]").sum()
        if self._is_training and (unit := units.shared_unit(texts)):
            self._units[name] = unit
        if name in self._units:
            texts = units.without_unit(texts, self._units[name])
        fits = {mark: texts.matches(pattern) for mark, pattern in _PATTERNS.items()}
        is_number = fits["."] | fits[","]
        if 2 * is_number.sum() > n_with_digits or name in self._habits.marks:
            seen = self._marks.setdefault(name, set())
            seen.update(a for a, b in (".,", ",.") if (fits[a] & ~fits[b]).any())
        if is_witness or name not in self._marks:
            return texts
        if unit := units.one_currency(column, texts, is_number, self._units.get(name)):
            self._units[name] = unit
        return texts

    def _rewrite_column(self, column: pd.Series, texts: Texts) -> Any:
        fits_point, fits_comma = (texts.matches(_PATTERNS[mark]) for mark in ".,")
        has_comma = fits_comma & ~fits_point
        has_point = fits_point & ~texts.matches(PLAIN_NUMBER)
        if (doubtful := fits_point & fits_comma & texts.matches("[.,]")).any():
            if column.name not in self._marks:  # It is mostly words.
                has_point &= ~doubtful
            else:
                mark = self._settled[column.name] = self._mark_for(column, texts, doubtful)
                if mark == ",":
                    has_comma, has_point = has_comma | doubtful, has_point & ~doubtful
        for mark, chosen in (".", has_point), (",", has_comma):
            if chosen.any():
                plain = _plain(texts.array.filter(chosen), mark)
                texts = Texts.of(pc.replace_with_mask(texts.array, chosen, plain))
        numbers = exact_numbers(texts)
        return pd.array(texts.array, TEXT) if numbers is None else numbers

    def _shown(self, name: Any) -> str | None:
        """The column's own mark, or else the one that the table shows and training did not."""
        seen = self._marks[name]
        if len(seen) != 1 and not self._given:
            usual = self._habits.marks
            seen = {it for at, marks in self._marks.items() for it in marks if it != usual.get(at)}
        return next(iter(seen)) if len(seen) == 1 else None

    def _mark_for(self, column: pd.Series, texts: Texts, doubtful: Values) -> str:
        shown, usual = self._shown(column.name), self._habits.marks.get(str(column.name))
        if shown and self._given not in (None, shown):
            problem = f"is among numbers whose decimal mark is {shown!r}, against --decimal"
            raise cell_error(column, int(doubtful.argmax()), problem)
        if usual == "." and self._delimiter == ";" != self._habits.delimiter:
            usual = None  # New semicolons suggest a spreadsheet that writes decimal commas.
        if mark := shown or self._given or usual:
            return mark
        has_comma = doubtful & texts.matches(",")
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


def _plain(array: Any, mark: str) -> Any:
    """Each is a number with this decimal mark. It may be in brackets, or end in - or %."""
    digits = pc.replace_substring(array, "−", "-")
    digits = pc.replace_substring_regex(digits, f"[^-0-9eE(%{mark}]", "")
    digits = pc.replace_substring_regex(digits, "^(.*)-$", r"-\1")
    for old, new in (mark, "."), ("(-", "-"), ("(", "-"), ("%", "e-2"):
        digits = pc.replace_substring(digits, old, new)
    return digits
