"""The unit or currency that the numbers of a column carry."""

import re
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from widemargin.arrays import Values
from widemargin.tables.cells import cell_error
from widemargin.tables.texts import Texts

CURRENCIES = "$€£¥₹"
_GAP = "[ \u00a0\u202f]"
_AMOUNT = "[-+−]?[0-9]([0-9.,'’ \u00a0\u202f]*[0-9])?"
_BEFORE = rf"([A-Z]{{1,2}}\$|[₩₽₺₪₫₱฿]|Rs\.?|Rp|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL){_GAP}?"
_AFTER = rf"{_GAP}?[\pL°₽₺₪₫][\pL/²³]*"
WITH_UNIT = f"^({_BEFORE}{_AMOUNT}|{_AMOUNT}{_AFTER})$"


def _units(array: Any) -> Any:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(array, _AMOUNT, ""))


def shared_unit(texts: Texts) -> str | None:
    """The unit, such as kg or R$, if every cell that has a digit has the same one."""
    if not texts.matches(WITH_UNIT)[has_digit := texts.matches("[0-9]")].all():
        return None
    # A single amount, such as 4WD among other words, is a name.
    amounts = texts.array.filter(has_digit).unique()
    units = _units(amounts).unique()
    return units[0].as_py() if len(units) == 1 < len(amounts) else None


def without_unit(texts: Texts, unit: str) -> Texts:
    if not (has_one := texts.matches(WITH_UNIT)).any():
        return texts
    array = texts.array
    bare = pc.utf8_trim_whitespace(pc.replace_substring(array, unit, ""))
    is_same = has_one & pc.equal(_units(array), unit).to_numpy(zero_copy_only=False)
    return Texts.of(pc.if_else(is_same, bare, array))


def one_currency(
    column: pd.Series, texts: Texts, is_amount: Values, known: str | None
) -> str | None:
    """The column's unit: `known`, or else its first currency sign. Another sign is an error."""
    if not (signed := is_amount & texts.matches(f"[{CURRENCIES}]")).any():
        return known
    known = known or "".join(filter(CURRENCIES.__contains__, texts.array[signed.argmax()].as_py()))
    neither = f"[^{CURRENCIES}]*"
    in_known = texts.matches(f"^{neither}{neither.join(map(re.escape, known))}{neither}$")
    if (is_other := signed & ~in_known).any():
        problem = f"is not in {known} like the others: convert it, or train with --categorical"
        raise cell_error(column, int(is_other.argmax()), problem)
    return known
