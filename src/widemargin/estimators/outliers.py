"""The one-class SVM."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval

from widemargin.arrays import Floats, Indices
from widemargin.estimators import dask_input
from widemargin.estimators.base import Plan, SingleFunctionEstimator
from widemargin.estimators.parameters import documented, keep_parameters
from widemargin.training.reductions import OneClass
from widemargin.training.single import train_single


@documented
class OneClassSVM(OutlierMixin, SingleFunctionEstimator):
    """Outlier and novelty detection, in place of `sklearn.svm.OneClassSVM`.

    It draws a frontier that leaves at most `nu` of the training rows outside.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SingleFunctionEstimator._parameter_constraints,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    nu: float

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the frontier. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or for `kernel="precomputed"` their square kernel matrix.
        y : Ignored
            It is there so that a pipeline can pass it.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight k counts as k copies of it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with dask_input.training_data(self, X, None, sample_weight) as data:
            return self._fit(*data)

    def _plan(self, y: None, weights: Floats) -> Plan:
        return lambda trainer, guesses: train_single(
            trainer, OneClass(float(self.nu)), np.zeros(len(weights)), weights, guesses
        )

    @property
    def offset_(self) -> Floats:
        """What `decision_function` subtracts from `score_samples`."""
        return -self.intercept_

    @dask_input.lazy
    def decision_function(self, X: Any) -> Floats:
        """For each row of X, a value that is negative outside the frontier and not inside."""
        return self._map_decisions(X, lambda values: values[0])

    @dask_input.lazy
    def score_samples(self, X: Any) -> Floats:
        """For each row of X, a score that is lower the more unusual the row is."""
        return self.decision_function(X) + self.offset_

    @dask_input.lazy
    def predict(self, X: Any) -> Indices:
        """For each row of X, -1 outside the frontier, and +1 on it or inside."""
        return self._map_decisions(
            X, lambda values: np.where(values[0] < 0, -1, 1), signs_only=True
        )
