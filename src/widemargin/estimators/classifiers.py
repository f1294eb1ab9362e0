"""The kernel classifiers."""

import itertools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval, StrOptions

from widemargin import voting
from widemargin.arrays import Floats, Indices
from widemargin.estimators import validation
from widemargin.estimators.base import KernelEstimator
from widemargin.solvers.certificate import Certificate, worst_of
from widemargin.training.classification import train_c_svc
from widemargin.training.trainer import Fitted, Trainer


class KernelClassifier(ClassifierMixin, KernelEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelEstimator._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool

    def _encode(self, y: Any, weights: Floats) -> tuple[Indices, Floats]:
        """Each row's class, and its weight times that class's."""
        self.classes_, labels = validation.encode_labels(y)
        self.class_weight_ = validation.class_weights(
            self.class_weight, self.classes_, labels, weights
        )
        return labels, weights * self.class_weight_[labels]

    def _certify(self, certificates: list[Certificate | None]) -> None:
        pairs = zip(itertools.combinations(self.classes_.tolist(), 2), certificates, strict=True)
        self.certificate_ = worst_of({pair: solved for pair, solved in pairs if solved})
        steps = [solved.n_steps if solved else 0 for solved in certificates]
        self.n_iter_ = np.minimum(steps, 2**31 - 1).astype(np.int32)

    @property
    def _sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0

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


class SVC(KernelClassifier):
    """C-support vector classification, in place of `sklearn.svm.SVC`."""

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
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _plan(self, y: Any, weights: Floats) -> Callable[[Trainer], Fitted]:
        labels, weights = self._encode(y, weights)
        costs = np.multiply(weights, self.C, out=np.zeros(len(weights)), where=weights > 0)

        def train(trainer: Trainer) -> Fitted:
            fitted = train_c_svc(trainer, labels, len(self.classes_), costs)
            if math.inf == self.C:
                self._require_separation(fitted)
            return fitted

        return train

    def _require_separation(self, fitted: Fitted) -> None:
        pairs = itertools.combinations(self.classes_.tolist(), 2)
        for (first, second), solved in zip(pairs, fitted.certificates, strict=True):
            # A model that separates two classes has a violation under 2.
            if solved and solved.status == "stalled" and solved.violation + solved.rounding >= 2:
                raise ValueError(
                    f"C=inf asks for a hard margin, but classes {first!r} and {second!r} cannot be "
                    "separated with this kernel by any margin that float64 can resolve. "
                    "Use a finite C."
                )
