"""Fitting the preparation and the SVM to some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.arrays import Indices, Values
from widemargin.estimators.classifiers import SVC
from widemargin.estimators.regressors import SVR
from widemargin.estimators.search import SVCCV, SVRCV
from widemargin.tables import scoring
from widemargin.tables.cells import TableError
from widemargin.tables.model import TableModel
from widemargin.tables.preparation import deviation
from widemargin.tables.targets import CLASSIFICATION

_SEARCH_FOLDS = 5
_SEARCHED = "C", "gamma", "epsilon"


@dataclass(frozen=True)
class Recipe:
    """All that is settled before any rows are held out."""

    preparation: Any
    task: str
    parameters: dict[str, Any]  # for the SVM; a regression's are for a target of deviation 1
    class_weight: Any
    seed: int
    tune: bool
    tuned_for: str | None

    def __post_init__(self) -> None:
        kind = SVC if self.task == CLASSIFICATION else SVR
        if unknown := set(self.parameters) - set(kind().get_params()):
            raise ValueError(
                f"{unknown.pop()} is not a parameter of {self.task} by {kind.__name__}"
            )
        kind(**self.parameters)._validate_params()

    def fit(self, X: Any, y: Values, groups: Indices | None, *, probability: bool) -> TableModel:
        preparation = clone(self.preparation)
        features, parameters = preparation.fit_transform(X), self._parameters(y, probability)
        if not self.tune:
            svm = (SVC if self.task == CLASSIFICATION else SVR)(**parameters).fit(features, y)
            return TableModel([("preparation", preparation), ("svm", svm)])
        for name in _SEARCHED:  # One that the user gave is the only candidate.
            if (value := parameters.pop(name, None)) is not None and name in self.parameters:
                parameters[f"{name}s"] = [value]
        fold_of = scoring.deal(y, self.task, groups, _SEARCH_FOLDS, self.seed)
        splits = [
            (np.flatnonzero(fold_of != it), np.flatnonzero(fold_of == it))
            for it in np.unique(fold_of)
        ]
        splits = [(kept, held) for kept, held in splits if (y[kept] != y[kept[0]]).any()]
        if len(y) < 2 * _SEARCH_FOLDS or not splits:
            raise TableError(f"{len(y)} rows are too few to tune on")
        kind = SVCCV if self.task == CLASSIFICATION else SVRCV
        search = kind(cv=splits, scoring=self.tuned_for, **parameters).fit(features, y)
        model = TableModel([("preparation", preparation), ("svm", search.best_estimator_)])
        model.search_ = search
        return model

    def _parameters(self, y: Values, probability: bool) -> dict[str, Any]:
        if self.task == CLASSIFICATION:
            ours = {"class_weight": self.class_weight, "probability": probability}
            return {"random_state": self.seed, **ours, **self.parameters}
        # Multiplying these by the unit gives the model of y / unit, multiplied back by the unit.
        # The solver tightens tol by itself for a target that varies by less than 1.
        svm, unit = SVR(**self.parameters), deviation(y)
        scaled = {"C": svm.C * unit, "epsilon": svm.epsilon * unit, "tol": svm.tol * max(unit, 1)}
        return self.parameters | scaled
