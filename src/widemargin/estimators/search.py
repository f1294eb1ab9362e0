"""The estimators that choose their own parameters by cross-validation."""

import math
import time
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import dask_input, devices, validation
from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.classifiers import SVC
from widemargin.estimators.grid import Grid
from widemargin.estimators.parameters import documented, keep_parameters
from widemargin.estimators.regressors import SVR
from widemargin.estimators.scoring import Scorer, tabulate
from widemargin.kernels.formulas import FORMULAS
from widemargin.kernels.given import count_rows
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Cache
from widemargin.solvers.solution import ScaleError
from widemargin.training.cross_validation import Split
from widemargin.training.gamma import scale_gamma
from widemargin.training.lattice import Axis, Range, explore
from widemargin.training.progress import Progress

_NAMES = "C", "epsilon", "gamma"
_SEARCH_SHARE = 0.8  # of max_time; the rest is for the last fit
_VALUES = ["array-like", Interval(Integral, 1, None, closed="left"), None]


class SearchEstimator(BaseEstimator, metaclass=ABCMeta):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "Cs": _VALUES,
        "gammas": _VALUES,
        "epsilons": _VALUES,
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
    }
    _described: ClassVar[dict[str, tuple[str, str]]] = {
        **{
            f"{name}s": (
                "array-like or int",
                f"The values of {name} to try, or how many to spread over a range that suits the "
                "data. By default that range is searched from coarse to fine, and grows as needed.",
            )
            for name in _NAMES
        },
        "cv": (
            "int, splitter or iterable",
            "As in GridSearchCV. A number of folds respects groups.",
        ),
        "scoring": ("str or callable", "As in GridSearchCV, for labels or decision values."),
        "max_time": ("float", "Seconds after which it settles for the best candidate so far."),
    }
    _kind: ClassVar[type[KernelEstimator]]

    cv: Any
    scoring: Any
    kernel: str | Callable[[Any, Any], Any]
    verbose: bool | int
    max_time: float | None
    n_jobs: int | None
    device: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._model().__sklearn_tags__().input_tags
        return tags

    def _model(self, **chosen: Any) -> Any:
        shared = self.get_params(deep=False).items()
        own = SearchEstimator._parameter_constraints
        return self._kind(**{name: value for name, value in shared if name not in own} | chosen)

    @abstractmethod
    def _encode(self, y: Any) -> tuple[Any, Floats | Indices]:
        """The classes, if there are any, and the targets as training takes them."""

    def _costs(self, classes: Any, y: Any, weights: Floats) -> Floats:
        return weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score the candidates by cross-validation, then fit the best on all the rows.

        `sample_weight` weighs the rows in training and in scoring. Rows that share a label in
        `groups` stay on one side of each split.
        """
        started = time.perf_counter()
        self._validate_params()
        dask_input.refuse(X, type(self).__name__, "Use GridSearchCV, search on a sample")
        template = self._model()
        template._validate_params()
        devices.check(self.device, self.kernel)
        X, y, sample_weight, groups = devices.on_host(self.device, X, y, sample_weight, groups)
        limit = math.inf if self.max_time is None else self.max_time
        with validation.all_or_nothing(self):
            rows, labels = template._validate_training_data(X, y)
            weights = validation.check_weights(sample_weight, count_rows(rows))
            classes, targets = self._encode(labels)
            plain = self._splits(rows, labels, groups, weights)
            splits = [
                it._replace(weights=self._costs(classes, targets, it.weights)) for it in plain
            ]
            given = None if sample_weight is None else weights
            scorer = Scorer(
                self.scoring,
                X if hasattr(X, "columns") else rows,
                labels,
                given,
                classes,
                [it.test for it in splits],
            )
            try:
                axes = self._axes(rows, targets, weights)
            except ScaleError as error:
                raise ValueError(f"{error}{template._scale_advice(rows)}") from None
            progress = Progress(type(self).__name__, visible=bool(self.verbose))
            with progress, Team(self.n_jobs) as team:
                n_classes = 0 if classes is None else len(classes)
                data = template, rows, targets, n_classes, scorer.wants_values
                deadline = started + _SEARCH_SHARE * limit
                cache = Cache(template.cache_size, revisited=True)
                folds = [it.weights for it in plain], splits
                grid = Grid(*data, deadline, cache, team, progress, *folds, scorer)
                candidates = explore(axes, grid.evaluate)
            cache.release()
            self._publish(grid, candidates)
            left = max(started + limit - time.perf_counter(), (1 - _SEARCH_SHARE) * limit)
            model = self._model(**self.best_params_, max_time=self.max_time and left)
            refit_started = time.perf_counter()
            self.best_estimator_ = model.fit(X, labels, sample_weight).set_params(max_time=None)
            self.refit_time_ = time.perf_counter() - refit_started
            for name in "classes_", "n_features_in_", "feature_names_in_", "certificate_":
                self.__dict__.pop(name, None)
                if hasattr(model, name):
                    setattr(self, name, getattr(model, name))
        _warn_of_gaps(grid)
        return self

    def _splits(self, X: Matrix, y: Any, groups: Any, weights: Floats) -> list[Split]:
        cv = self.cv
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            cv = (StratifiedGroupKFold if is_classifier(self) else GroupKFold)(cv or 5)
        splits: list[Split] = []
        everything = np.arange(len(y))
        for train, test in check_cv(cv, y, classifier=is_classifier(self)).split(X, y, groups):
            own = weights * np.bincount(everything[train], minlength=len(y))
            if not (own.any() and weights[test].any()):
                raise ValueError(f"Split {len(splits)} has no rows with a weight on one side.")
            if is_classifier(self) and len(seen := np.unique(y[own > 0])) < 2:
                raise ValueError(
                    f"Split {len(splits)} trains on 1 class only, {seen.tolist()[0]!r}. "
                    "Shuffle the rows, or use a stratified splitter."
                )
            splits.append(Split(own, everything[test]))
        if not splits:
            raise ValueError("cv gave no splits.")
        return splits

    def _axes(self, X: Matrix, y: Any, weights: Floats) -> list[Axis]:
        """The values of C, epsilon and gamma, in units that the data sets."""
        unit = 1.0
        if not is_classifier(self):
            deviations = y - np.average(y, weights=weights)
            unit = math.sqrt(np.average(deviations**2, weights=weights)) or 1.0
        has_gamma = self.kernel in FORMULAS and self.kernel != "linear"
        gamma = _default_gamma(str(self.kernel), X, weights) if has_gamma else 1.0
        spread = 1.0  # of the rows, squared, in the kernel's own space
        if self.kernel == "linear":
            spread = 1 / _default_gamma("rbf", X, weights)
        elif self.kernel == "precomputed":
            spread = abs(X.diagonal().mean() - X.mean()) or 1.0
        return [
            self._axis("C", Range(unit / spread, range(-2, 7, 2), -12, 16)),
            [None] if is_classifier(self) else self._axis("epsilon", Range(unit / 8, [0], -6, 3)),
            self._axis("gamma", Range(gamma, range(-4, 3, 2), -16, 16)) if has_gamma else [None],
        ]

    def _axis(self, name: str, default: Range) -> Axis:
        if (given := getattr(self, f"{name}s")) is None:
            return default
        if isinstance(given, Integral):
            ends = (
                max(default.first[0] - 4, default.lowest),
                min(default.first[-1] + 4, default.highest),
            )
            return default.values(
                np.linspace(*ends, int(given)).tolist() if int(given) > 1 else [0]
            )
        values = [it.item() if isinstance(it, np.generic) else it for it in given]
        if not values:
            raise ValueError(f"{name}s is empty.")
        for value in values:
            self._kind(**{name: value})._validate_params()
        return values

    def _publish(self, grid: Grid, candidates: list[tuple[Any, ...]]) -> None:
        if not candidates:
            raise TimeoutError(
                f"max_time={self.max_time} passed before any candidate had been tried on every "
                "split. Raise it, or search on a sample of the rows."
            )
        parameters = [
            {
                name: value
                for name, value in zip(_NAMES, candidate, strict=True)
                if value is not None
            }
            for candidate in candidates
        ]
        self.cv_results_ = tabulate(parameters, [grid.scores[it] for it in candidates])
        self.n_splits_, self.best_index_ = (
            len(grid.splits),
            self.cv_results_["rank_test_score"].argmin(),
        )
        self.best_params_ = parameters[self.best_index_]
        self.best_score_ = self.cv_results_["mean_test_score"][self.best_index_]
        if np.isnan(self.best_score_):
            raise ValueError(
                "No candidate has a score: the kernel overflows float64, or the scoring is not "
                "defined on some split."
            )

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Any) -> Any:
        """What `best_estimator_` predicts."""
        return self._fitted().predict(X)


class _ScoredAsSearched:
    """Comes before scikit-learn's mixins, whose `score` knows only one metric."""

    scoring: Any
    _fitted: Callable[[], Any]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `best_estimator_`, by `scoring`."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self._fitted(), self.scoring)(self._fitted(), X, y, **weights))


def _default_gamma(kernel: str, X: Matrix, weights: Floats) -> float:
    """`gamma="scale"`, but distances owe nothing to the columns having different means."""
    gamma = scale_gamma(kernel, X, weights)
    if kernel not in ("rbf", "laplacian"):
        return gamma
    rows = weights.nonzero()[0][:: 1 + len(weights) // 10_000]
    X, weights = X[rows].astype(float), weights[rows]
    if sp.issparse(X):
        variances = mean_variance_axis(X, axis=0, weights=weights)[1]
    else:
        variances = np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)
    unit = variances.sum() if kernel == "rbf" else math.sqrt(variances.sum() * X.shape[1])
    return float(1 / unit) if unit * gamma > 1e-24 else gamma


def _warn_of_gaps(grid: Grid) -> None:
    scores = [score for each in grid.scores.values() for score in each]
    if failed := sum(score.overflowed for score in scores):
        text = f"{failed} of {len(scores)} fits overflowed float64, and their scores are NaN."
        warnings.warn(text, FitFailedWarning, stacklevel=3)
    if short := [score.shortfall for score in scores if score.shortfall]:
        warnings.warn(
            f"{len(short)} of {len(scores)} fits could not be proven optimal; the worst violation "
            f"is {max(short, key=Certificate.rank).bound:.3g}. Scale X, or lower Cs.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if grid.ran_out:
        text = f"The search ended early (max_time), after {len(grid.scores)} candidates."
        warnings.warn(f"{text} Raise max_time to try more.", ConvergenceWarning, stacklevel=3)


@documented
class SVCCV(_ScoredAsSearched, ClassifierMixin, SearchEstimator):
    """`SVC` with C and gamma chosen by cross-validation.

    After `fit` it has `best_estimator_`, `best_params_`, `best_score_` and `cv_results_`, as
    GridSearchCV does, and predicts with the first of those.
    """

    _kind = SVC

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    class_weight: dict[Any, float] | str | None

    def _encode(self, y: Any) -> tuple[Any, Indices]:
        return validation.encode_labels(y)

    def _costs(self, classes: Any, y: Any, weights: Floats) -> Floats:
        return weights * validation.class_weights(self.class_weight, classes, y, weights)[y]

    def decision_function(self, X: Any) -> Floats:
        """The decision values of `best_estimator_`."""
        return self._fitted().decision_function(X)

    @available_if(lambda search: search.probability)
    def predict_proba(self, X: Any) -> Floats:
        """The probabilities of `best_estimator_`."""
        return self._fitted().predict_proba(X)

    @available_if(lambda search: search.probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba(X)`."""
        return self._fitted().predict_log_proba(X)


@documented
class SVRCV(_ScoredAsSearched, RegressorMixin, SearchEstimator):
    """`SVR` with C, epsilon and gamma chosen by cross-validation.

    After `fit` it has `best_estimator_`, `best_params_`, `best_score_` and `cv_results_`, as
    GridSearchCV does, and predicts with the first of those.
    """

    _kind = SVR

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilons: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    def _encode(self, y: Any) -> tuple[None, Floats]:
        return None, validation.check_quantities(y)
