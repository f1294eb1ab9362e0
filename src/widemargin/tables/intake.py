"""A training table, split into its target, its groups and the columns to learn from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from widemargin.arrays import Indices
from widemargin.kernels.given import take_rows
from widemargin.tables import cells, columns, heading, kinds, labelled, targets
from widemargin.tables.cells import TableError
from widemargin.tables.kinds import CATEGORIES, LEFT_OUT, NUMBERS, Decision
from widemargin.tables.labelled import HeldOut, Labelled
from widemargin.tables.notation import Written
from widemargin.tables.preparation import Preparation, SparsePreparation
from widemargin.tables.targets import CLASSIFICATION, REGRESSION
from widemargin.tables.texts import trimmed

Names = Sequence[str | int] | str | int | None


class Choices(NamedTuple):
    """What the user said about the table. `widemargin.train` describes each."""

    task: str | None
    features: Names
    drop: Names
    numeric: Names
    categorical: Names
    group: str | int | None
    missing: cells.Missing
    scale: bool


class Table(NamedTuple):
    rows: Labelled  # those that have a target
    task: str
    groups: Indices | None
    preparation: Any  # not yet fitted
    summary: dict[str, Any]  # what was decided, and why

    def test_rows(self, data: Any) -> HeldOut:
        """From a `Written` table or a sparse (X, y), read as this table was."""
        classes = np.unique(self.rows.y) if self.task == CLASSIFICATION else None
        return labelled.held_out(labelled.read_labelled(data, self.preparation, classes), self.rows)


class _Target(NamedTuple):
    written: pd.Series
    plain: pd.Series  # with its numbers in plain notation


def sparse_table(X: Any, y: Any, choices: Choices, first_index: int = 1) -> Table:
    named = choices.features, choices.drop, choices.numeric, choices.categorical, choices.group
    if any(map(_listed, named)):
        raise TableError("sparse data has no named columns to choose or to group by")
    X, labels = labelled.sparse_rows(X, y)
    if not X.data.any():
        raise TableError("every feature is zero")
    preparation = SparsePreparation(first_index, choices.scale)
    return _table(X, _Target(labels, labels), None, preparation, {}, choices)


def dense_table(written: Written, target: Any, choices: Choices) -> Table:
    given = columns.as_frame(written.table)
    frame = heading.without_repeats(columns.named(given))
    names, has_header = list(frame.columns), not columns.lacks_header(given)
    if len(frame) < 2:
        raise TableError(f"training needs two rows or more, but the table has {len(frame)}")

    def spelt(wanted: Names) -> list[str]:
        return [_as_text(it, given.columns, has_header) for it in _listed(wanted)]

    target = columns.select_one(names, *spelt(target))
    group = None if choices.group is None else columns.select_one(names, *spelt(choices.group))
    if group == target:
        raise TableError(f"column {target!r} is the target, so it cannot also name the groups")
    overrides = choices.features, choices.drop, choices.numeric, choices.categorical
    asked = _as_asked(names, *(columns.select(names, spelt(it)) for it in overrides))
    if group:
        asked[group] = Decision(LEFT_OUT, "the groups")
    undecided = [name for name in names if name not in asked and name != target]
    decided = asked | kinds.decide_by_type(frame[undecided], choices.missing)

    # Labels and categories stay as written, and say nothing of how numbers are.
    has_labels = choices.task == CLASSIFICATION or (
        choices.task is None and cells.has_category_type(frame[target].dtype)
    )
    as_written = {name for name, it in decided.items() if it.kind != NUMBERS} - {target}
    if has_labels:
        as_written.add(target)
    notation = written.notation()
    plain = notation.rewrite(frame[[name for name in names if name not in as_written]])
    habits, undecided = notation.habits(), [name for name in undecided if name not in decided]
    decided |= kinds.decide(plain[undecided], frame[target], choices.missing)
    decisions = {name: decided[name] for name in names if name != target}
    for name, unit in habits.units.items():
        if decisions.get(name) == Decision(NUMBERS):
            decisions[name] = Decision(NUMBERS, f"in {unit}")

    layout = columns.Layout(tuple(names), target, has_header)
    preparation = Preparation(_in_use(decisions), layout, choices.missing, choices.scale, habits)
    numbers, categories = (preparation.names_of(kind) for kind in (NUMBERS, CATEGORIES))
    X = preparation.joined(plain[numbers], frame[categories])
    both = _Target(frame[target], (frame if has_labels else plain)[target])
    return _table(X, both, frame[group] if group else None, preparation, decisions, choices)


def _listed(wanted: Any) -> list[Any]:
    if wanted is None:
        return []
    return [wanted] if np.isscalar(wanted) else list(wanted)


def _as_text(name: Any, labels: pd.Index, has_header: bool) -> str:
    """A whole number is one of pandas' labels, or else counts from the end."""
    if isinstance(name, str):
        return name
    if -len(labels) <= name < 0 and name not in labels:
        return str(labels[name]).strip() if has_header else str(len(labels) + name + 1)
    return str(name if has_header else name + 1)  # Without a header, labels count from 0.


def _as_asked(
    names: list[str],
    features: list[str],
    drop: list[str],
    numeric: list[str],
    categorical: list[str],
) -> dict[str, Decision]:
    """Where two options name a column, the later one here holds."""
    others = list(set(names) - set(features)) if features else []
    asked = (others, LEFT_OUT), (numeric, NUMBERS), (categorical, CATEGORIES), (drop, LEFT_OUT)
    return {name: Decision(kind, "as asked") for chosen, kind in asked for name in chosen}


def _in_use(decisions: dict[str, Decision]) -> dict[str, str]:
    if in_use := {name: it.kind for name, it in decisions.items() if it.kind != LEFT_OUT}:
        return in_use
    reasons = "; ".join(f"{name!r}: {it.reason}" for name, it in list(decisions.items())[:5])
    remedy = f" ({reasons}): use --numeric or --categorical to keep one" if reasons else ""
    raise TableError(f"there is no column to learn from besides the target{remedy}")


def _table(
    X: Any,
    target: _Target,
    groups: pd.Series | None,
    preparation: Any,
    decisions: dict[str, Decision],
    choices: Choices,
) -> Table:
    """Settle the task, and keep the rows that have a target."""
    task, reason, missing = choices.task, "as asked", choices.missing
    if task is None:
        task, reason = targets.choose_task(target.plain, missing)
    column = target.plain if task == REGRESSION else target.written
    known, y = targets.read_target(column, task, missing)
    markers = sorted(set(trimmed(target.written[~known]).to_pylist()) - {""})
    targets.require_learnable(y, task, str(column.name), markers)
    summary = {
        "target": column.name,
        "task": task,
        "task_reason": reason,
        "rows": len(y),
        "rows_without_target": len(known) - len(y),
        "missing_labels": markers if task == CLASSIFICATION else [],
        "columns": [{"name": name, **it._asdict()} for name, it in decisions.items()],
        "scaled": choices.scale,
    }
    rows = Labelled(take_rows(X, np.flatnonzero(known)), y)
    codes = None if groups is None else _group_codes(groups[known], missing)
    return Table(rows, task, codes, preparation, summary)


def _group_codes(column: pd.Series, missing: cells.Missing) -> Indices:
    levels = cells.read_levels(column, missing)
    if (is_empty := levels.is_missing).any():
        raise cells.cell_error(column, int(is_empty.argmax()), "is missing, but names the group")
    return levels.codes
