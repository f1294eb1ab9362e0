"""The kernel classifiers."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from widemargin import voting
from widemargin.arrays import Floats
from widemargin.estimators import dask_input, diagnosis, validation
from widemargin.estimators.base import KernelEstimator, Plan
from widemargin.estimators.parameters import documented, keep_parameters
from widemargin.solvers.ledger import Ledger
from widemargin.training.classification import Pairs, train_classifier
from widemargin.training.reductions import Classification, NuClassification, Reduction


def _has_probabilities(estimator: "KernelClassifier") -> bool:
    if not estimator._wants_probabilities:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(dask_input.ScoresDask, ClassifierMixin, KernelEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelEstimator._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "random_state": ["random_state"],
    }

    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    probability: bool
    random_state: Any

    @property
    def _wants_probabilities(self) -> bool:
        # scikit-learn's default, which comes along when its parameters are copied, means no.
        return bool(self.probability) and not isinstance(self.probability, str)

    @abstractmethod
    def _reduction(self, pairs: Pairs) -> Reduction: ...

    def _plan(self, y: Any, weights: Floats) -> Plan:
        self.classes_, labels = validation.encode_labels(y)
        self.class_weight_ = validation.class_weights(
            self.class_weight, self.classes_, labels, weights
        )
        pairs = Pairs(labels, len(self.classes_), weights * self.class_weight_[labels])
        reduction, calibration = self._reduction(pairs), None
        if self._wants_probabilities:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            calibration = pairs.calibration(weights, np.random.default_rng(seed))
        return lambda trainer, guesses: train_classifier(
            trainer, reduction, pairs, calibration, guesses
        )

    def _certify(self, certificates: Ledger) -> None:
        pairs = list(itertools.combinations(self.classes_.tolist(), 2))
        self.certificate_ = certificates.worst_of(pairs)
        self.n_iter_ = np.minimum(certificates.records["n_steps"], 2**31 - 1).astype(np.int32)

    @property
    def _sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0

    @dask_input.lazy
    def decision_function(self, X: Any) -> Floats:
        """The decision values, in float64.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, or for `kernel="precomputed"` their kernel with the training rows.

        Returns
        -------
        values : ndarray
            With two classes, one value a row, which is positive for `classes_[1]`. With more,
            one column for each class ("ovr") or each pair of classes ("ovo").
        """

        def convert(values: Floats) -> Floats:
            if len(self.classes_) == 2:
                return np.negative(values[0])
            if self.decision_function_shape == "ovo":
                return values.T
            return voting.class_scores(values, len(self.classes_))

        return np.ascontiguousarray(self._map_decisions(X, convert))

    @dask_input.lazy
    def predict(self, X: Any) -> Any:
        """The class that wins the most one-against-one votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, or for `kernel="precomputed"` their kernel with the training rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            One of `classes_` for each row.
        """
        self._require_fit()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        n_classes = len(self.classes_)
        if self.break_ties and n_classes > 2:
            return self.classes_[self.decision_function(X).argmax(axis=1)]
        return self.classes_[
            self._map_decisions(
                X, lambda values: voting.winners(values, n_classes), signs_only=True
            )
        ]

    @available_if(_has_probabilities)
    @dask_input.lazy
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. The likeliest can differ from what `predict` gives.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, or for `kernel="precomputed"` their kernel with the training rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        self._require_fit()
        if (sigmoids := self._model.sigmoids) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._map_decisions(
            X, lambda values: voting.class_probabilities(values, sigmoids, len(self.classes_))
        )

    @available_if(_has_probabilities)
    @dask_input.lazy
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba(X)`."""
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    @property
    def probA_(self) -> Floats:
        """For each pair of classes, the slope of Platt's sigmoid; empty without probabilities."""
        return np.empty(0) if self._model.sigmoids is None else self._model.sigmoids[0]

    @property
    def probB_(self) -> Floats:
        """For each pair of classes, the offset of Platt's sigmoid; empty without probabilities."""
        return np.empty(0) if self._model.sigmoids is None else self._model.sigmoids[1]


@documented
class SVC(KernelClassifier):
    """C-support vector classification, in place of `sklearn.svm.SVC`.

    For each pair of classes it minimises ½‖w‖² + C Σ max(0, 1 - y·f(x)). `C=inf` allows no error.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelClassifier._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    C: float

    def _reduction(self, pairs: Pairs) -> Reduction:
        return Classification(float(self.C))

    def _certify(self, certificates: Ledger) -> None:
        super()._certify(certificates)
        if math.inf == self.C:
            diagnosis.require_separation(self.certificate_)


@documented
class NuSVC(KernelClassifier):
    """ν-support vector classification, in place of `sklearn.svm.NuSVC`.

    It is `SVC` with C chosen so that at most `nu` of each pair's rows are margin errors.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelClassifier._parameter_constraints,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    nu: float

    def _reduction(self, pairs: Pairs) -> Reduction:
        totals = np.bincount(pairs.labels, pairs.weights, len(self.classes_))
        validation.check_nu(self.nu, totals, self.classes_)
        return NuClassification(float(self.nu))
