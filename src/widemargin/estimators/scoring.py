"""Scoring held-out predictions with scikit-learn's scorers, and tabulating the scores."""

import inspect
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.solvers.certificate import Certificate
from widemargin.training.cross_validation import HeldOut


class Score(NamedTuple):
    """Of one candidate on one split."""

    value: float
    fit_time: float = 0.0
    score_time: float = 0.0
    shortfall: Certificate | None = None  # unless every fit was optimal
    overflowed: bool = False


class _Answers(BaseEstimator):
    """Stands for a fitted model before a scorer: it knows its answers for the test rows."""

    def __init__(self, X: Matrix = None, values: Any = None, labels: Any = None) -> None:
        self.X, self.values, self.labels = X, values, labels

    def _for(self, X: Matrix, answers: Any) -> Any:
        if X is not self.X:
            raise ValueError("A scorer may ask only about the rows that it is given, unchanged.")
        return answers


class _RegressorAnswers(RegressorMixin, _Answers):
    def predict(self, X: Matrix) -> Floats:
        return self._for(X, self.values)


class _ClassifierAnswers(ClassifierMixin, _Answers):
    classes_: Any

    def predict(self, X: Matrix) -> Any:
        return self._for(X, self.labels)

    def decision_function(self, X: Matrix) -> Floats:
        return self._for(X, self.values)


class Scorer:
    def __init__(
        self,
        scoring: Any,
        X: Matrix,
        y: Any,
        weights: Floats | None,
        classes: Any,
        tests: Sequence[Indices],
    ) -> None:
        self._classes, self._lock = classes, threading.Lock()
        self._is_accuracy = classes is not None and scoring in (None, "accuracy")
        self._scorer = get_scorer(scoring or ("r2" if classes is None else "accuracy"))
        parameters = inspect.signature(
            getattr(self._scorer, "_score_func", self._scorer)
        ).parameters
        weighted = weights is not None and "sample_weight" in parameters
        self.wants_values = getattr(self._scorer, "_response_method", None) != "predict"
        self._X, self._y, self._tests = X, y, tests
        self._weights = weights if weighted else None

    def score(self, split: int, results: Sequence[HeldOut]) -> list[Score]:
        test, scores = self._tests[split], []
        X = None if self._is_accuracy else _safe_indexing(self._X, test)
        y, weights = self._y[test], None if self._weights is None else self._weights[test]
        with self._lock:  # The user's scorer need not be thread-safe.
            for result in results:
                started = time.perf_counter()
                value = np.nan if result.is_noise else self._score(X, y, weights, result)
                seconds = time.perf_counter() - started
                scores.append(Score(value, result.seconds, seconds, result.shortfall))
        return scores

    def _score(self, X: Matrix, y: Any, weights: Floats | None, result: HeldOut) -> float:
        model: _Answers = _RegressorAnswers(X, result.values)
        if self._classes is not None:
            labels = self._classes[result.winners]
            if self._is_accuracy:  # scikit-learn's checks would take as long as a small fit.
                return float(np.average(labels == y, weights=weights))
            model = _ClassifierAnswers(X, result.values, labels)
            model.classes_ = self._classes
        try:
            return float(
                self._scorer(model, X, y, **({} if weights is None else {"sample_weight": weights}))
            )
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise ValueError(
                "This scoring needs probabilities, which the search does not learn. Choose one "
                "that takes labels or decision values, or use GridSearchCV."
            ) from None


def tabulate(parameters: list[dict[str, Any]], scores: list[list[Score]]) -> dict[str, Any]:
    """The scores of each candidate on each split, as `GridSearchCV.cv_results_` has them."""
    values, fit_times, score_times = np.array([[it[:3] for it in row] for row in scores]).T
    table: dict[str, Any] = {}
    for name, times in ("fit_time", fit_times), ("score_time", score_times):
        table[f"mean_{name}"], table[f"std_{name}"] = times.mean(axis=0), times.std(axis=0)
    for name in parameters[0]:
        column = [each[name] for each in parameters]
        dtype = object if any(isinstance(it, str) for it in column) else None
        table[f"param_{name}"] = np.ma.masked_array(column, mask=False, dtype=dtype)
    table["params"] = parameters
    table |= {f"split{split}_test_score": each for split, each in enumerate(values)}
    means = np.ascontiguousarray(values.T).mean(axis=1)
    table["mean_test_score"], table["std_test_score"] = means, values.std(axis=0)
    table["rank_test_score"] = rankdata(-np.nan_to_num(means, nan=-np.inf), "min").astype(np.int32)
    return table
