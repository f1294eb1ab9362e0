"""Numbers as people write them, such as 1.234,5 or $1,200 or 12%, rewritten in plain notation."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from widemargin.tables.cells import PLAIN_NUMBER, cell_error, exact_numbers, matches, texts

_SPACES = " \u00a0\u202f\u2009'’"
_CURRENCIES = "$€£¥₹"
_UNIT = f"[{_SPACES}]?[{_CURRENCIES}]?[{_SPACES}]?"


def _written_with(mark: str, other: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{2,3}})*[{other}{_SPACES}][0-9]{{3}}"
    digits = f"(({grouped}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]{{1,3}})?"
    amount = f"{_UNIT}[-−]?{digits}{_UNIT}%?"
    return rf"^([-+−]?{amount}|\({amount}\))$"


_PATTERNS = {".": _written_with(".", ","), ",": _written_with(",", ".")}


class Notation:
    """Rewrites the parts of one table, and remembers which decimal mark it has seen.

    Only a cell like 1,234 can be read in two ways. It follows its column, or else its table.
    """

    def __init__(self, decimal: str | None = None, delimiter: str | None = None) -> None:
        self._given, self._delimiter = decimal, delimiter
        self._marks: dict[Any, set[str]] = {}

    def rewrite(
        self, frame: pd.DataFrame, target: str | None = None, unused: Collection[str] = ()
    ) -> pd.DataFrame:
        """Columns of nothing but numbers become floats, so that nobody has to read them again.

        The target may hold labels, which stay as written unless they have decimal marks.
        """
        found = {}
        for name, dtype in frame.dtypes.items():
            if dtype.kind not in "OU" or name in unused:
                continue
            array = texts(frame[name])
            if not (n_with_digits := matches(array, "[0-9]").sum()):
                continue
            fits = {mark: matches(array, pattern) for mark, pattern in _PATTERNS.items()}
            if is_numeric := 2 * (fits["."] | fits[","]).sum() > n_with_digits:
                seen = self._marks.setdefault(name, set())
                seen.update(a for a, b in (".,", ",.") if (fits[a] & ~fits[b]).any())
            if name != target or (is_numeric and matches(array, "[.,]").any()):
                found[name] = array, fits
        if not found:
            return frame
        result = {name: column.array for name, column in frame.items()}
        for name, (array, fits) in found.items():
            array = self._rewrite_column(frame[name], array, fits)
            numbers = None if name == target else exact_numbers(array)
            result[name] = pd.array(array, "string[pyarrow]") if numbers is None else numbers
        return pd.DataFrame(result, frame.index)

    def _rewrite_column(self, column: pd.Series, array: Any, fits: dict[str, Any]) -> Any:
        has_comma = fits[","] & ~fits["."]
        unusual = has_comma | (fits["."] & ~matches(array, PLAIN_NUMBER))
        if (doubtful := fits["."] & fits[","] & matches(array, "[.,]")).any():
            if column.name not in self._marks:  # It is mostly words.
                unusual &= ~doubtful
            elif self._mark_for(column, doubtful) == ",":
                has_comma, unusual = has_comma | doubtful, unusual | doubtful
        if not unusual.any():
            return array
        cells = array.to_numpy(zero_copy_only=False)
        marks = np.where(has_comma[unusual], ",", ".").tolist()
        cells[unusual] = list(map(_plain, cells[unusual], marks))
        return pa.array(cells, array.type)

    def _mark_for(self, column: pd.Series, doubtful: np.ndarray) -> str:
        if self._given:
            return self._given
        for seen in self._marks[column.name], set().union(*self._marks.values()):
            if len(seen) == 1:
                return next(iter(seen))
        has_comma = doubtful & matches(texts(column), ",")
        if self._delimiter != ";" and not has_comma.any():
            return "."
        raise cell_error(
            column,
            int((has_comma if has_comma.any() else doubtful).argmax()),
            "may have a decimal mark or a thousands separator: say which with --decimal",
        )


def _plain(text: str, mark: str) -> str:
    digits = re.sub(f"[^-0-9eE{mark}]", "", text.replace("−", "-")).replace(mark, ".")
    if digits.startswith("--"):
        return text
    number = Decimal(digits).scaleb(-2) if "%" in text else Decimal(digits)
    return str(-abs(number) if text.startswith("(") else number)
