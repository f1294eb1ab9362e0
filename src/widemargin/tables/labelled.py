"""The rows of a further table that have a model's target."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from widemargin.arrays import Matrix, Values
from widemargin.kernels.given import take_rows
from widemargin.tables import cells, columns, heading, repeats, targets
from widemargin.tables.notation import Notation, Written
from widemargin.tables.preparation import SparsePreparation


class Labelled(NamedTuple):
    X: Any
    y: Values

    def where(self, chosen: Values) -> "Labelled":
        return Labelled(take_rows(self.X, np.flatnonzero(chosen)), self.y[chosen])


class HeldOut(NamedTuple):
    """Test rows that are no copies of training rows."""

    rows: Labelled
    counts: dict[str, int]  # of those that were like a training row, for the summary


class Targets(NamedTuple):
    known: Values  # which of the table's rows have one
    y: Values


def read_targets(
    y: Any, preparation: Any, classes: Values | None, notation: Notation | None = None
) -> Targets:
    """Read as the training table's were. A regression has no `classes`."""
    column = y if isinstance(y, pd.Series) else pd.Series(np.ravel(np.asarray(y, object)), name="y")
    if classes is None and not isinstance(preparation, SparsePreparation):
        column = preparation.quantities(column, notation)
    task = targets.REGRESSION if classes is None else targets.CLASSIFICATION
    missing = getattr(preparation, "missing", cells.ONLY_EMPTY)
    return Targets(*targets.read_target(column, task, missing, classes))


def sparse_rows(X: Any, y: Any) -> tuple[Matrix, pd.Series]:
    X = sp.csr_array(X)
    if (shape := np.shape(y)) != (X.shape[0],):
        raise ValueError(f"The matrix has {X.shape[0]} rows, but its targets have shape {shape}.")
    return X, pd.Series(y, name="label")


def read_labelled(data: Any, preparation: Any, classes: Values | None) -> Labelled:
    """From a `Written` table or a sparse (X, y)."""
    if isinstance(data, Written):
        frame = heading.without_repeats(columns.named(data.table, preparation.layout))
        notation = data.notation(preparation.habits)
        column = frame[columns.find(frame.columns, preparation.layout.target)]
        X = preparation.take(frame, notation)
    else:
        (X, column), notation = sparse_rows(*data), None
    known, y = read_targets(column, preparation, classes, notation)
    targets.require_common_labels(y, classes)
    return Labelled(take_rows(X, np.flatnonzero(known)), y)


def held_out(test: Labelled, training: Labelled) -> HeldOut:
    seen, are_copies = repeats.overlap(*training, *test)
    if are_copies:
        return HeldOut(test.where(~seen), {"copies_left_out": int(seen.sum())})
    return HeldOut(test, {"also_in_training": int(seen.sum())})
