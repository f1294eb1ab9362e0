"""What all the kernel estimators share."""

import math
import sys
import time
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.arrays import Chunked, Floats, Matrix
from widemargin.estimators import dask_input, devices, diagnosis, validation
from widemargin.estimators.parameters import N_JOBS, POSITIVE, RemembersValidParameters
from widemargin.kernels.formulas import FORMULAS, FormulaKernel
from widemargin.kernels.given import CallableKernel, PrecomputedKernel, count_rows
from widemargin.kernels.gram import Kernel
from widemargin.model import KernelModel
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Cache
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.solution import ScaleError
from widemargin.training.gamma import scale_gamma
from widemargin.training.progress import Progress
from widemargin.training.starts import Guess, guesses_from
from widemargin.training.trainer import Fitted, Trainer

Plan: TypeAlias = Callable[[Trainer, list[Guess] | None], Fitted]


class KernelEstimator(RemembersValidParameters, BaseEstimator, metaclass=ABCMeta):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({*FORMULAS, "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": POSITIVE,
        "shrinking": ["boolean"],
        "cache_size": POSITIVE,
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "max_time": [None, Interval(Real, 0, None, closed="both")],
        "warm_start": ["boolean"],
        "n_jobs": N_JOBS,
        "device": [str],
    }

    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    cache_size: float
    verbose: bool | int
    max_iter: int
    max_time: float | None
    warm_start: bool
    n_jobs: int | None
    device: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            try:
                devices.check(self.device, self.kernel)
            except ValueError as error:
                warnings.warn(f"{error} This model now has device='cpu'.", stacklevel=2)
                self.device = "cpu"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @abstractmethod
    def _plan(self, y: Any, weights: Floats) -> Plan:
        """Check the targets, and return the function that trains on them."""

    @abstractmethod
    def _certify(self, certificates: Ledger) -> None:
        """Set `certificate_` and `n_iter_`."""

    @property
    def _sign(self) -> float:
        """What turns the model's values into scikit-learn's."""
        return 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or for `kernel="precomputed"` their square kernel matrix.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight k counts as k copies of it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with dask_input.training_data(self, X, y, sample_weight) as data:
            return self._fit(*data)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        started = time.perf_counter()
        self._validate_params()
        devices.check(self.device, self.kernel)
        X, y, sample_weight = devices.on_host(self.device, X, y, sample_weight)
        with validation.all_or_nothing(self):
            X, y = self._validate_training_data(X, y)
            weights = validation.check_weights(sample_weight, count_rows(X))
            train = self._plan(y, weights)
            try:
                kernel = self._make_kernel(X, weights)
                progress = Progress(type(self).__name__, visible=bool(self.verbose))
                with progress, Team(self.n_jobs) as team:
                    trainer = _trainer_for(X)(
                        X,
                        devices.placed(kernel, self.device),
                        float(self.tol),
                        sys.maxsize if self.max_iter < 0 else min(int(self.max_iter), sys.maxsize),
                        started + (math.inf if self.max_time is None else self.max_time),
                        Cache(self.cache_size),
                        team,
                        progress,
                    )
                    fitted = train(trainer, self._guesses(count_rows(X)))
                self._certify(fitted.certificates)
                diagnosis.reject_noise(self.certificate_, fitted.size_of_values)
            except ScaleError as error:
                advice = self._scale_advice(X) or " Lower gamma, degree, coef0 or C."
                raise ValueError(f"{error}{advice}") from None
            self._publish(X, fitted._replace(model=fitted.model.with_kernel(kernel)))
        if self.certificate_.status != "optimal":
            text = diagnosis.shortfall(self.certificate_, self._scale_advice(X))
            warnings.warn(text, ConvergenceWarning, stacklevel=3)
        return self

    def _guesses(self, n_rows: int) -> list[Guess] | None:
        """The last fit's coefficients, if they are wanted and can be of the same rows."""
        if not (self.warm_start and self.__sklearn_is_fitted__() and self.shape_fit_[0] == n_rows):
            return None
        growth = getattr(self, "C", 1.0) / self._fitted_C
        return guesses_from(self._model, self.support_, self.certificate_, growth)

    def _validate_training_data(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if callable(self.kernel):  # Its rows may be anything, such as strings.
            X = _indexable(X)
            validate_data(self, X, y, skip_check_array=True)
            if y is None:
                return X, None
            check_consistent_length(X, y)
            return X, validation.check_targets(self, y, count_rows(X))
        X, y = validation.check_training_data(self, X, y)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return X, y

    def _make_kernel(self, X: Matrix, weights: Floats) -> Kernel:
        self._gamma = 0.0
        if callable(self.kernel):
            return CallableKernel(self.kernel)
        if self.kernel == "precomputed":
            return PrecomputedKernel()
        if not isinstance(self.gamma, str):
            self._gamma = float(self.gamma)
        elif self.gamma == "auto" or self.kernel == "linear":
            self._gamma = 1 / X.shape[1]
        else:
            self._gamma = scale_gamma(self.kernel, X, weights)
        return FormulaKernel(self.kernel, self._gamma, self.degree, self.coef0)

    def _scale_advice(self, X: Matrix) -> str:
        if callable(self.kernel) or self.kernel == "precomputed":
            return ""
        return diagnosis.scale_advice(X, getattr(self, "feature_names_in_", None))

    def _publish(self, X: Matrix, fitted: Fitted) -> None:
        model = fitted.model
        has_vectors = isinstance(model.kernel, FormulaKernel)
        self._model: KernelModel = model
        self._fitted_C: float = getattr(self, "C", 1.0)
        self.support_: Any = fitted.support.astype(np.int32)
        self.support_vectors_: Matrix = model.vectors if has_vectors else np.empty((0, 0))
        self.n_support_ = model.n_support.astype(np.int32)
        self.dual_coef_: Matrix = self._sign * model.coefficients
        if has_vectors and sp.issparse(model.vectors):
            self.dual_coef_ = type(model.vectors)(self.dual_coef_)
        self.intercept_ = self._sign * model.intercepts + 0.0  # never -0.0
        self.shape_fit_: tuple[int, ...] = X.shape if hasattr(X, "shape") else (len(X),)

    certificate_: Certificate

    @property
    def fit_status_(self) -> int:
        """0 if the model is the optimum, and otherwise 1."""
        return int(self.certificate_.status != "optimal")

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature, in a row for each decision function. Linear kernel only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        self._require_fit()
        coef = self._sign * self._model.weights
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():  # The call alone is a tenth of a small prediction.
            check_is_fitted(self)

    def _validate_new_data(self, X: Any) -> Matrix:
        if isinstance(self._model.kernel, CallableKernel):
            return validate_data(self, _indexable(X), reset=False, skip_check_array=True)
        if isinstance(self._model.kernel, PrecomputedKernel) and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if validation.is_clean(rows := validation.numbers_of(X), self.n_features_in_):
            if rows is not X or hasattr(self, "feature_names_in_"):
                validate_data(self, X, reset=False, skip_check_array=True)
            return validation.canonical(rows)
        return validation.canonical(validate_data(self, X, reset=False, **validation.ARRAY_RULES))

    def _map_decisions(
        self, X: Any, convert: Callable[[Floats], Any], *, signs_only: bool = False
    ) -> Any:
        """Join `convert` of each batch of the model's values, which come as (functions, rows)."""
        self._require_fit()
        model = self._model
        if self.device != "cpu":
            devices.check(self.device, self.kernel)
            model = model.with_kernel(devices.placed(model.kernel, self.device))
            (X,) = devices.on_host(self.device, X)
        X = self._validate_new_data(X)
        with Team(self.n_jobs) as team:
            batches = model.decisions(X, team, signs_only=signs_only)
            return np.concatenate([convert(batch) for batch in batches])


class SingleFunctionEstimator(KernelEstimator):
    """An estimator without classes."""

    def _certify(self, certificates: Ledger) -> None:
        (certificate,) = certificates
        assert certificate is not None
        self.certificate_, self.n_iter_ = certificate, certificate.n_steps


def _trainer_for(X: Matrix) -> type[Trainer]:
    if not isinstance(X, Chunked):
        return Trainer
    from widemargin.cluster.training import ClusterTrainer

    return ClusterTrainer


def _indexable(X: Any) -> Any:
    """Rows for a callable kernel: as they were given, if rows can be taken from that."""
    if not count_rows(X):
        raise ValueError("X has no rows; a minimum of 1 is required.")
    return X.tocsr() if sp.issparse(X) else X
