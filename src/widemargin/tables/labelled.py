"""The rows of a further table that have a model's target."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from widemargin.arrays import Values
from widemargin.kernels.given import take_rows
from widemargin.tables import cells, columns, heading, repeats, targets
from widemargin.tables.notation import Written
from widemargin.tables.preparation import SparsePreparation


class Labelled(NamedTuple):
    X: Any
    y: Values

    def where(self, chosen: Values) -> "Labelled":
        return Labelled(take_rows(self.X, np.flatnonzero(chosen)), self.y[chosen])


def labelled_rows(data: Any, preparation: Any, classes: Values | None) -> Labelled:
    """From a `Written` table or a sparse (X, y). A regression has no `classes`."""
    if isinstance(preparation, SparsePreparation):
        X, column = sp.csr_array(data[0]), pd.Series(data[1], name="label")
        missing = cells.ONLY_EMPTY
    else:
        written: Written = data
        frame = heading.without_repeats(columns.named(written.table, preparation.layout))
        notation, missing = written.notation(preparation.habits), preparation.missing
        column = frame[columns.find(frame.columns, preparation.layout.target)]
        X = preparation.take(frame, notation)
        column = preparation.quantities(column, notation) if classes is None else column
    task = targets.REGRESSION if classes is None else targets.CLASSIFICATION
    known, y = targets.read_target(column, task, missing, classes)
    targets.require_common_labels(y, classes)
    return Labelled(take_rows(X, np.flatnonzero(known)), y)


def held_out(test: Labelled, training: Labelled) -> tuple[Labelled, dict[str, int]]:
    """The test rows that are no copies of training rows, and counts for the summary."""
    seen, are_copies = repeats.overlap(*training, *test)
    if are_copies:
        return test.where(~seen), {"copies_left_out": int(seen.sum())}
    return test, {"also_in_training": int(seen.sum())}
