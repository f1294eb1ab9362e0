"""A model that takes raw tables."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from widemargin.tables import labelled, targets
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

    def fit(self, X: Any, y: Any = None, **parameters: Any) -> Self:
        """Fit both steps again. The summary and the search were of the old fit, and are dropped."""
        for name in "summary_", "search_":
            if hasattr(self, name):
                delattr(self, name)
        return super().fit(X, y, **parameters)

    def predict(self, X: Any) -> Any:
        """A prediction for each row. It warns of columns that are unlike the training rows."""
        if not hasattr(self, "summary_"):  # It may have been fitted on one fold, and seen little.
            return super().predict(X)
        predicted, drift = self.predict_and_compare(X)
        for message in drift:
            warnings.warn(message, stacklevel=2)
        return predicted

    def predict_and_compare(self, X: Any) -> tuple[Any, list[str]]:
        """The predictions, and how the rows are unlike the training rows."""
        taken, drift = self.preparation.take(X), Drift(self.preparation)
        drift.add(taken)
        return self.svm.predict(self.preparation.encode(taken)), drift.warnings()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy or R². The targets are read as in training, and rows without one are skipped."""
        classes = getattr(self.svm, "classes_", None)
        known, truth = labelled.read_targets(y, self.preparation, classes)
        predicted = super().predict(X)
        if len(known) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows, but y has {len(known)}.")
        targets.require_common_labels(truth, classes)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        if classes is None:
            from sklearn.metrics import r2_score  # It is slow to import, and `predict` needs none.

            return float(r2_score(truth, predicted[known], sample_weight=weights))
        return float(np.average(truth == predicted[known], weights=weights))
