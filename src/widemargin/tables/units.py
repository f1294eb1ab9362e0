"""The unit or currency that the numbers of a column carry."""

from typing import Any

import pandas as pd
import pyarrow.compute as pc

from widemargin.tables.cells import cell_error, matches

CURRENCIES = "$€£¥₹"
_GAP = "[ \u00a0\u202f]"
_AMOUNT = "[-+−]?[0-9]([0-9.,'’ \u00a0\u202f]*[0-9])?"
_BEFORE = rf"([A-Z]{{1,2}}\$|[₩₽₺₪₫₱฿]|Rs\.?|Rp|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL){_GAP}?"
_AFTER = rf"{_GAP}?[\pL°₽₺₪₫][\pL/²³]*"
WITH_UNIT = f"^({_BEFORE}{_AMOUNT}|{_AMOUNT}{_AFTER})$"


def _units(array: Any) -> Any:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(array, _AMOUNT, ""))


def shared_unit(array: Any) -> str | None:
    """The unit, such as kg or R$, if every cell that has a digit has the same one."""
    amounts = array.filter(matches(array, "[0-9]"))
    if not (matches(amounts[:1], WITH_UNIT).any() and matches(amounts, WITH_UNIT).all()):
        return None
    amounts = amounts.unique()  # A single one, such as 4WD among other words, is a name.
    units = _units(amounts).unique()
    return units[0].as_py() if len(units) == 1 < len(amounts) else None


def without_unit(array: Any, unit: str) -> Any:
    has_it = matches(array, WITH_UNIT) & pc.equal(_units(array), unit).to_numpy(False)
    bare = pc.utf8_trim_whitespace(pc.replace_substring(array, unit, ""))
    return pc.if_else(has_it, bare, array)


def one_currency(column: pd.Series, amounts: Any, known: str | None) -> str | None:
    """The column's unit: `known`, or else its first currency sign. Another sign is an error."""
    if not (signed := matches(amounts, f"[{CURRENCIES}]")).any():
        return known
    signs = pc.replace_substring_regex(amounts, f"[^{CURRENCIES}]", "").to_numpy(False)
    known = known or signs[signed.argmax()]
    if (is_other := signed & (signs != known)).any():
        problem = f"is not in {known} like the others: convert it, or train with --categorical"
        raise cell_error(column, int(is_other.argmax()), problem)
    return known
