"""The linear estimators that solve LIBLINEAR's problems."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model._base import LinearClassifierMixin, LinearModel, SparseCoefMixin
from sklearn.utils import Tags, assert_all_finite, check_X_y
from sklearn.utils._param_validation import Interval, StrOptions, validate_params
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.arrays import Chunked, Floats, Matrix
from widemargin.estimators import dask_input, diagnosis, validation
from widemargin.estimators.parameters import (
    N_JOBS,
    POSITIVE,
    RemembersValidParameters,
    documented,
    keep_parameters,
)
from widemargin.linear_model import Decisions, decide
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.linear.design import Features
from widemargin.solvers.solution import ScaleError
from widemargin.training.linear import LinearFit, LinearTrainer
from widemargin.training.progress import Progress

_MOST_CLASSES = 10_000
_MOST_WEIGHTS = 10**9


class LinearEstimator(RemembersValidParameters, BaseEstimator, metaclass=ABCMeta):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "tol": POSITIVE,
        "C": POSITIVE,
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": POSITIVE,
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_jobs": N_JOBS,
    }
    _described: ClassVar[dict[str, tuple[str, str]]] = {
        "tol": ("float", "Bounds both the violation and the duality gap over the objective."),
        "dual": ('"auto" or bool', "Accepted and ignored: the solver picks its own method."),
        "fit_intercept": ("bool", "Whether to fit an intercept."),
        "intercept_scaling": (
            "float",
            "The intercept is the weight of a constant feature of this size, and is penalised "
            "like the others. Raise it to penalise the intercept less.",
        ),
        "random_state": ("int or RandomState", "Accepted and ignored: the optimum is not random."),
        "max_iter": ("int", "The most Newton steps and rounds of coordinate descent."),
    }

    tol: float
    C: float
    loss: str
    fit_intercept: bool
    intercept_scaling: float
    verbose: bool | int
    max_iter: int
    n_jobs: int | None
    coef_: Floats
    intercept_: Floats | float
    certificate_: Certificate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _plan(self, y: Any, weights: Floats) -> Callable[[LinearTrainer], LinearFit]:
        """Check the targets, and return the function that trains on them."""

    @abstractmethod
    def _publish(self, fit: LinearFit) -> None:
        """Set `coef_` and `certificate_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        X is an array or a sparse matrix. A row of `sample_weight` k counts as k copies of it.
        """
        with dask_input.training_data(self, X, y, sample_weight) as data:
            return self._fit(*data)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self._validate_params()
        with validation.all_or_nothing(self):
            X, y = validation.check_training_data(self, X, y)
            names = getattr(self, "feature_names_in_", None)
            train = self._plan(y, validation.check_weights(sample_weight, X.shape[0]))
            if (
                size := X.shape[1] * max(1, len(getattr(self, "classes_", ())) - 1)
            ) > _MOST_WEIGHTS:
                raise ValueError(
                    f"coef_ would hold {size:,} weights or more, and the limit is "
                    f"{_MOST_WEIGHTS:,}. Drop the columns of X that are all zeros."
                )
            bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
            progress = Progress(type(self).__name__, visible=bool(self.verbose))
            try:
                with progress, Team(self.n_jobs) as team:
                    limits = float(self.tol), int(self.max_iter)
                    fit = train(_trainer(X, bias, *limits, team, progress))
            except ScaleError as error:
                advice = diagnosis.scale_advice(X, names) or " Lower C, or scale y."
                raise ValueError(f"{error}{advice}") from None
            self._publish(fit)
            self.intercept_ = fit.intercepts if self.fit_intercept else 0.0
            self.n_iter_ = max(certificate.n_steps for certificate in fit.certificates)
        if self.certificate_.status != "optimal":
            text = diagnosis.linear_shortfall(self.certificate_, diagnosis.scale_advice(X, names))
            warnings.warn(text, ConvergenceWarning, stacklevel=3)
        return self

    def _decide(self, X: Any) -> Decisions:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        X = self._validate_new_data(X)
        decisions = decide(X, self.coef_, self.intercept_, self.n_jobs)
        if not decisions.are_finite or sp.issparse(self.coef_):
            assert_all_finite(X, input_name="X", estimator_name=type(self).__name__)
        return decisions

    def _validate_new_data(self, X: Any) -> Matrix:
        """scikit-learn's check of the array takes longer than the prediction, so most skip it."""
        width = self.coef_.shape[-1]
        if validation.is_plain(X, width) and not hasattr(self, "feature_names_in_"):
            return X
        if (rows := validation.numbers_of(X, order=None)) is not X and rows.ndim == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
            return rows
        rules = validation.ARRAY_RULES | {"order": None, "ensure_all_finite": False}
        return validate_data(self, X, reset=False, **rules)


def _trainer(X: Matrix, *settings: Any) -> LinearTrainer:
    if not isinstance(X, Chunked):
        return LinearTrainer(Features(X), *settings)
    from widemargin.cluster.design import ClusterFeatures
    from widemargin.cluster.training import ClusterLinearTrainer

    return ClusterLinearTrainer(ClusterFeatures(X), *settings)  # type: ignore[arg-type]


@documented
class LinearSVC(dask_input.ScoresDask, LinearClassifierMixin, SparseCoefMixin, LinearEstimator):
    """Linear classification, in place of `sklearn.svm.LinearSVC`.

    For each class against the rest it minimises penalty(w, b) + C Σ loss(y·f(x)).
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearEstimator._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": [None, dict, StrOptions({"balanced"})],
    }
    _described: ClassVar[dict[str, tuple[str, str]]] = {
        **LinearEstimator._described,
        "penalty": ('{"l2", "l1"}', "½‖w‖², or ‖w‖₁, which sets weights to zero."),
        "loss": ('{"squared_hinge", "hinge"}', 'The "l1" penalty needs the squared hinge.'),
        "multi_class": (
            '{"ovr", "crammer_singer"}',
            "One problem for each class, or one for all, which ignores `penalty` and `loss`.",
        ),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    penalty: str
    multi_class: str
    class_weight: dict[Any, float] | str | None

    def _plan(self, y: Any, weights: Floats) -> Callable[[LinearTrainer], LinearFit]:
        self.classes_, labels = validation.encode_labels(y, _MOST_CLASSES)
        factors = validation.class_weights(self.class_weight, self.classes_, labels, weights)
        costs, squared, sparse = self.C * weights, self.loss != "hinge", self.penalty == "l1"
        if self.multi_class == "crammer_singer":
            return lambda it: it.crammer_singer(labels, len(factors), costs * factors[labels])
        if sparse and not squared:
            raise ValueError(
                "Unsupported set of arguments: penalty='l1' needs loss='squared_hinge', "
                "but loss='hinge'."
            )
        return lambda it: it.one_against_rest(
            labels, costs, factors, squared=squared, sparse=sparse
        )

    def _publish(self, fit: LinearFit) -> None:
        self.coef_, self.certificate_ = fit.coef, fit.certificates[0]
        if len(fit.certificates) > 1:
            pairs = [(label, "rest") for label in self.classes_.tolist()]
            self.certificate_ = Ledger.of(fit.certificates).worst_of(pairs)

    @dask_input.lazy
    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row and class. Two classes share one, positive for the second."""
        values = self._decide(X).values
        return values[:, 0] if values.shape[1:] == (1,) else values

    @dask_input.lazy
    def predict(self, X: Any) -> Any:
        """The class with the highest f(x) for each row."""
        winners = self._decide(X).winners
        return self.classes_.take(winners)


@documented
class LinearSVR(dask_input.ScoresDask, RegressorMixin, LinearEstimator, LinearModel):
    """Linear regression with a tube, in place of `sklearn.svm.LinearSVR`.

    It minimises ½‖(w, b)‖² + C Σ max(0, |y - f(x)| - epsilon), or with that loss squared.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearEstimator._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }
    _described: ClassVar[dict[str, tuple[str, str]]] = {
        **LinearEstimator._described,
        "loss": (
            '{"epsilon_insensitive", "squared_epsilon_insensitive"}',
            "Whether the error beyond `epsilon` counts as it is, or squared.",
        ),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: str | bool = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    epsilon: float

    def _plan(self, y: Any, weights: Floats) -> Callable[[LinearTrainer], LinearFit]:
        targets, squared = validation.check_quantities(y), self.loss.startswith("squared")
        return lambda it: it.regression(targets, self.C * weights, self.epsilon, squared=squared)

    def _publish(self, fit: LinearFit) -> None:
        self.coef_, self.certificate_ = fit.coef[0], fit.certificates[0]

    @dask_input.lazy
    def predict(self, X: Any) -> Floats:
        """f(x) for each row."""
        return self._decide(X).values[:, 0]


@validate_params(
    {
        "X": ["array-like", "sparse matrix"],
        "y": ["array-like"],
        "loss": [StrOptions({"squared_hinge", "log"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": POSITIVE,
    },
    prefer_skip_nested_validation=True,
)
def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: Literal["squared_hinge", "log"] = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C up to which an L1-penalised classifier without weights has only zero coefficients.

    `loss` is "squared_hinge" for `LinearSVC`, or "log" for logistic regression.
    """
    dask_input.refuse(X, "l1_min_c", "Use penalty='l2', which needs no least C")
    X, y = check_X_y(X, y, accept_sparse="csr", dtype=np.float64)
    # Zero is optimal until the loss's gradient there exceeds 1 for some weight.
    steepest = 0.0
    for label in np.unique(y):
        signs = np.where(y == label, 1.0, -1.0)
        on_intercept = fit_intercept * intercept_scaling * abs(signs.sum())
        steepest = max(steepest, np.abs(signs @ X).max(), on_intercept)
    if not steepest:
        raise ValueError("Ill-posed l1_min_c calculation: every C gives zero coefficients.")
    return float(1 / (steepest * (2 if loss == "squared_hinge" else 0.5)))
