"""A training table, split into its target, its groups and the columns to learn from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from widemargin.tables import cells, columns, heading
from widemargin.tables.cells import TableError
from widemargin.tables.kinds import CATEGORIES, LEFT_OUT, NUMBERS, Decision, decide
from widemargin.tables.notation import Written
from widemargin.tables.preparation import Preparation, SparsePreparation

Names = Sequence[str | int] | str | int


class Table(NamedTuple):
    X: Any
    target: pd.Series  # with its numbers in plain notation
    labels: pd.Series  # as written
    groups: pd.Series | None
    decisions: dict[str, Decision]
    preparation: Any


def sparse_table(X: Any, y: Any, scale: bool) -> Table:
    if np.shape(y) != (X.shape[0],):
        raise ValueError(f"For a sparse matrix, target must hold {X.shape[0]} values, one a row.")
    if not X.data.any():
        raise TableError("every feature is zero")
    labels = pd.Series(y, name="label")
    return Table(sp.csr_array(X), labels, labels, None, {}, SparsePreparation(scale=scale))


def dense_table(
    written: Written,
    target: Any,
    group: Any,
    overrides: Sequence[Names],
    missing: cells.Missing,
    scale: bool,
    *,
    has_labels: bool,
) -> Table:
    data = written.table
    if np.ndim(data) != 2 and not isinstance(data, dict):
        raise TypeError(f"data must be a data frame or a sparse matrix, not {type(data).__name__}.")
    if np.ndim(target):
        raise TypeError("target must be the name of a column of data. Put y in the table first.")
    data = columns.as_frame(data)
    frame, has_header = columns.named(data), not columns.lacks_header(data)
    frame, names = heading.without_repeats(frame), list(frame.columns)

    def as_text(name: Any) -> str:
        if not isinstance(name, str) and -len(names) <= name < 0 and name not in data.columns:
            return names[name]
        # Whole numbers are pandas' labels, which count from 0 where there is no header.
        return str(name if has_header or isinstance(name, str) else name + 1)

    def chosen(wanted: Any) -> list[str]:
        return columns.select(
            names, list(map(as_text, [wanted] if np.isscalar(wanted) else wanted))
        )

    target = columns.select_one(names, as_text(target))
    group = None if group is None else columns.select_one(names, as_text(group))
    if group == target:
        raise TableError(f"column {target!r} is the target, so it cannot also name the groups")
    features, drop, numeric, categorical = (set(chosen(wanted)) for wanted in overrides)
    decisions = dict.fromkeys(
        set(names) - features if features else (), Decision(LEFT_OUT, "as asked")
    )
    decisions |= dict.fromkeys(numeric, Decision(NUMBERS, "as asked"))
    decisions |= dict.fromkeys(categorical, Decision(CATEGORIES, "as asked"))
    decisions |= dict.fromkeys(drop, Decision(LEFT_OUT, "as asked"))
    decisions |= {group: Decision(LEFT_OUT, "the groups")} if group else {}
    # Labels and categories stay as written, and say nothing of how numbers are.
    as_written = {name for name, it in decisions.items() if it.kind != NUMBERS} - {target}
    as_written |= {target} if has_labels else set()
    notation = written.notation()
    plain = notation.rewrite(frame[[name for name in names if name not in as_written]])
    undecided = [name for name in names if name not in decisions and name != target]
    decisions |= decide(plain[undecided], frame[target], missing)
    decisions = {name: decisions[name] for name in names if name != target}
    habits = notation.habits()
    for name, unit in habits.units.items():
        if decisions.get(name) == Decision(NUMBERS):
            decisions[name] = Decision(NUMBERS, f"in {unit}")
    kinds = {name: it.kind for name, it in decisions.items() if it.kind != LEFT_OUT}
    if not kinds:
        reasons = "; ".join(f"{name!r}: {it.reason}" for name, it in list(decisions.items())[:5])
        remedy = f" ({reasons}): use --numeric or --categorical to keep one" if reasons else ""
        raise TableError(f"there is no column to learn from besides the target{remedy}")
    layout = columns.Layout(tuple(names), target, has_header)
    preparation = Preparation(kinds, layout, missing, scale, habits)
    numbers, others = (preparation.names_of(kind) for kind in (NUMBERS, CATEGORIES))
    X = preparation.joined(plain[numbers], frame[others])
    quantities, groups = (frame if has_labels else plain)[target], frame[group] if group else None
    return Table(X, quantities, frame[target], groups, decisions, preparation)
