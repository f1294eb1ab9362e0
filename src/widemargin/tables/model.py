"""A model that takes raw tables."""

import warnings
from typing import Any

from sklearn.pipeline import Pipeline

from widemargin.tables.drift import Drift


class TableModel(Pipeline):
    """A scikit-learn pipeline of two steps, "preparation" and "svm", that takes a raw table.

    Columns are matched by name, and others are ignored. The SVM works in the target's own units.

    Attributes
    ----------
    summary_ : dict
        What `widemargin.train` decided and measured: the same as `widemargin train --json` prints.
    search_ : SVCCV or SVRCV
        The search that chose the SVM's parameters. Only after tuning.
    """

    summary_: dict[str, Any]
    search_: Any

    @property
    def preparation(self) -> Any:
        return self.steps[0][1]

    @property
    def svm(self) -> Any:
        return self.steps[-1][1]

    def predict(self, X: Any, **parameters: Any) -> Any:
        """A prediction for each row. It warns of columns that are unlike the training rows."""
        if hasattr(self, "summary_"):  # A clone that was fitted on one fold has seen too little.
            drift = Drift(self.preparation)
            drift.add(X)
            for message in drift.warnings():
                warnings.warn(message, stacklevel=2)
        return super().predict(X, **parameters)
