"""The names of a table's columns, and finding the ones that a user or a model asks for."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from widemargin.estimators import dask_input
from widemargin.tables.cells import TableError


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
    dask_input.refuse(table, "Preparing a raw table", "Give the numbers to SVC or SVR")
    if isinstance(table, list | dict | np.ndarray):
        return pd.DataFrame(table)
    if hasattr(table, "to_pandas") and hasattr(table, "columns"):
        return table.to_pandas()
    raise TypeError(f"The table must be a data frame, but it is a {type(table).__name__}.")


def named(table: Any, layout: Layout | None = None) -> pd.DataFrame:
    """A data frame or an array as a pandas frame whose columns have texts for names."""
    table = as_frame(table)
    names = [str(name).strip() for name in table.columns.tolist()]
    if lacks_header(table):
        names = layout.by_position(len(names)) if layout else positions(len(names))
    elif layout and not layout.has_header and table.columns.dtype.kind == "i":
        names = [str(label + 1) for label in table.columns]
    if (repeated := pd.Index(names).duplicated()).any():
        raise TableError(f"two columns are named {names[repeated.argmax()]!r}")
    return table.set_axis(names, axis="columns")


def lacks_header(frame: pd.DataFrame) -> bool:
    return frame.columns.tolist() == list(range(frame.shape[1]))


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


def find_all(names: Collection[str], wanted: Collection[str]) -> list[str]:
    present = dict.fromkeys(names)
    return [find(present, name) for name in wanted]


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
