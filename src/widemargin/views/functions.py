"""An SVM's decision functions, one at a time, with the textbook's signs."""

import copy
import itertools
from typing import Any

import numpy as np
from sklearn.utils.extmath import safe_sparse_dot

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.model import pair_index
from widemargin.solvers.certificate import Certificate
from widemargin.views.columns import dense
from widemargin.views.subject import Subject


def all_values(subject: Subject, Z: Matrix) -> Floats:
    """Every function's values as the estimator holds them, in a column each."""
    svm = subject.svm
    if subject.has_kernel:
        return svm._map_decisions(Z, lambda values: values.T)
    coef = svm.coef_.reshape(-1, svm.n_features_in_)
    return safe_sparse_dot(Z, coef.T, dense_output=True) + svm.intercept_


def nearest_contests(subject: Subject, rows: Indices) -> Floats:
    """For a multiclass model, how far each row's own class is ahead of its nearest rival."""
    values, labels = all_values(subject, subject.take(rows)), subject.labels[rows]
    if not subject.has_kernel:
        is_own = labels[:, None] == np.arange(values.shape[1])
        return values[is_own] - np.where(is_own, -np.inf, values).max(axis=1)
    leads = np.full(len(rows), np.inf)
    for index, pair in enumerate(itertools.combinations(range(len(subject.classes)), 2)):
        for label, sign in zip(pair, (1, -1), strict=True):
            np.minimum(leads, sign * values[:, index], out=leads, where=labels == label)
    return leads


class Function:
    """The function f of a model, or of one `pair` of its classes, of which the second is +1.

    `LinearSVC` sets each class against all the others, so its pairs are `(label, "rest")`, in
    which the class is +1.
    """

    def __init__(self, subject: Subject, pair: Any = None) -> None:
        if subject.svm is None:
            raise ValueError("This view needs a fitted model, but the model is None.")
        self.subject, self.svm = subject, subject.svm
        self.is_one_against_rest = subject.is_multiclass and not subject.has_kernel
        self.index, self._sign = 0, 1.0
        self.negative: int | None = None
        self.positive: int | None = None
        if pair is not None and not subject.has_classes:
            raise ValueError(f"pair is for classifiers, and {type(self.svm).__name__} is not one.")
        if pair is not None and (np.ndim(pair) != 1 or len(pair) != 2 or pair[0] == pair[1]):
            raise ValueError(f"pair must be two different classes, but it is {pair!r}.")
        if self.is_one_against_rest:
            if pair is not None and pair[1] != "rest":
                raise ValueError(
                    f"LinearSVC sets each class against the rest: give pair=({pair[0]!r}, 'rest')."
                )
            self.index = self.positive = 0 if pair is None else int(subject.places(pair[:1])[0])
        elif subject.has_classes:
            first, second = (0, 1) if pair is None else sorted(subject.places(pair).tolist())
            self.negative, self.positive = first, second
            if subject.has_kernel:
                self.index, self._sign = pair_index(first, second, len(subject.classes)), -1.0

    def on(self, subject: Subject) -> "Function":
        """The same function, with other rows."""
        twin = copy.copy(self)
        twin.subject = subject
        return twin

    @property
    def sides(self) -> tuple[str, str]:
        """The names of what a negative and a positive value stand for."""
        if self.positive is None:
            return "outside", "inside"
        names = self.subject.class_names
        return "the rest" if self.negative is None else names[self.negative], names[self.positive]

    @property
    def rows(self) -> Indices:
        """The rows of X that this function is about."""
        if self.negative is None or self.positive is None:
            return np.arange(self.subject.n_rows)
        return np.flatnonzero(np.isin(self.subject.labels, [self.negative, self.positive]))

    def targets(self, rows: Indices) -> Floats:
        """±1 for classes, the quantity for regression, and 0 for a one-class model."""
        if self.subject.is_regressor:
            return self.subject.convert_targets(self.subject.y[rows], to_user=False)
        if self.positive is None:
            return np.zeros(len(rows))
        return np.where(self.subject.labels[rows] == self.positive, 1.0, -1.0)

    def __call__(self, Z: Matrix) -> Floats:
        if self.subject.has_kernel:
            return self.svm._map_decisions(Z, lambda values: self._sign * values[self.index])
        return all_values(self.subject, Z)[:, self.index]

    @property
    def b(self) -> float:
        if self.subject.has_kernel:
            return float(self._sign * self.svm._model.intercepts[self.index]) + 0.0
        return float(self.svm.intercept_[self.index]) if np.ndim(self.svm.intercept_) else 0.0

    @property
    def w(self) -> Floats | None:
        """The weights, if f is linear in what the SVM sees."""
        if not self.subject.has_kernel:
            coef = self.svm.coef_.reshape(-1, self.svm.n_features_in_)
            return dense(coef[[self.index]] if coef.shape[0] > 1 else coef)[0].copy()
        if self.svm.kernel != "linear":
            return None
        return self._sign * dense(self.svm._model.weights[[self.index]])[0]

    def coefficients(self) -> Floats:
        """For a kernel model, each training row's β in f(x) = Σ βᵢ K(xᵢ, x) + b."""
        vector, function, value = self.svm._model.entries()
        beta, own = np.zeros(self.svm.shape_fit_[0]), function == self.index
        beta[self.svm.support_[vector[own]]] = self._sign * value[own]
        return beta

    @property
    def certificate(self) -> Certificate:
        whole: Certificate = self.svm.certificate_
        if not whole.pairs:
            return whole
        classes = self.subject.classes.tolist()
        if self.negative is None:
            return whole.pairs[classes[self.positive], "rest"]
        if (pair := (classes[self.negative], classes[self.positive])) not in whole.pairs:
            raise ValueError(f"One of the classes {pair} had no weight, so nothing was solved.")
        return whole.pairs[pair]

    def tube(self) -> float | None:
        """A regressor's ε, unless the model came from a file that has no record of it."""
        epsilon = getattr(self.svm, "epsilon_", getattr(self.svm, "epsilon", None))
        return None if epsilon is None or self.subject.is_imported else float(epsilon)
