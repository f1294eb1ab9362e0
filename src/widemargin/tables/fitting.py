"""Fitting the preparation and the SVM to some rows."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from widemargin.arrays import Indices, Values
from widemargin.estimators.classifiers import SVC
from widemargin.estimators.regressors import SVR
from widemargin.tables.model import TableModel
from widemargin.tables.preparation import deviation
from widemargin.tables.targets import CLASSIFICATION


@dataclass(frozen=True)
class Recipe:
    """All that is settled before any rows are held out."""

    preparation: Any
    task: str
    parameters: dict[str, Any]  # for the SVM; a regression's are for a target of deviation 1
    class_weight: Any
    tune: bool
    seed: int

    def fit(self, X: Any, y: Values, groups: Indices | None, *, probability: bool) -> TableModel:
        preparation = clone(self.preparation)
        features = preparation.fit_transform(X)
        svm = self._svm(y, probability).fit(features, y)
        return TableModel([("preparation", preparation), ("svm", svm)])

    def _svm(self, y: Values, probability: bool) -> Any:
        if self.task == CLASSIFICATION:
            return SVC(
                class_weight=self.class_weight,
                probability=probability,
                random_state=self.seed,
                **self.parameters,
            )
        # Multiplying these by the unit gives the model of y / unit, multiplied back by the unit.
        svm, unit = SVR(**self.parameters), deviation(y)
        return svm.set_params(
            C=svm.C * unit, epsilon=svm.epsilon * unit, tol=svm.tol * max(unit, 1)
        )
