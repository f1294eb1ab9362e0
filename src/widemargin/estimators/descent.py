"""The classifier that shows gradient descent step by step."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model._base import LinearClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import validate_data

from widemargin.arrays import Floats, Indices
from widemargin.estimators import dask_input, validation
from widemargin.estimators.parameters import POSITIVE, documented, keep_parameters
from widemargin.solvers.linear.descent import follow

_MOST_CELLS = 1 << 27  # a gigabyte


@documented
class GradientDescentSVC(dask_input.ScoresDask, LinearClassifierMixin, BaseEstimator):
    """Two classes by the textbook method, with every step kept. It is for learning, not for speed.

    It descends Σ max(0, 1 - y·f(x)) + l2/2 · ‖w‖², on all the rows at each step. Without the
    penalty it finds a line that separates the classes, but not the one with the widest margin.
    After `fit`, `path_` has one iterate a row with the intercept first, `loss_path_` their losses,
    and `path_steps_` their step numbers.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": POSITIVE,
        "n_steps": [Interval(Integral, 0, None, closed="left")],
        "l2": [Interval(Real, 0, None, closed="left")],
        "init": ["array-like", None],
        "keep_every": [Interval(Integral, 1, None, closed="left")],
    }
    _described: ClassVar[dict[str, tuple[str, str]]] = {
        "learning_rate": ("float", "A step is this times the gradient, which is a sum over rows."),
        "n_steps": ("int", "The number of steps."),
        "l2": ("float", "The weight of the penalty, which leaves the intercept free. It is 1 / C."),
        "init": ("array-like", "The intercept and then the weights to start from, or else zeros."),
        "keep_every": ("int", "`path_` keeps every so many steps, and the last."),
    }

    def __init__(
        self,
        learning_rate: float = 0.001,
        n_steps: int = 10000,
        l2: float = 0.0,
        init: Any = None,
        *,
        keep_every: int = 1,
    ) -> None:
        keep_parameters(self, locals())

    learning_rate: float
    n_steps: int
    l2: float
    init: Any
    keep_every: int
    decision_function = dask_input.lazy(LinearClassifierMixin.decision_function)
    predict = dask_input.lazy(LinearClassifierMixin.predict)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.classifier_tags.multi_class = True, False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Take the steps. The later of the two classes is y = +1."""
        self._validate_params()
        dask_input.refuse(X, "GradientDescentSVC", "Use LinearSVC")
        with validation.all_or_nothing(self):
            X, y = validate_data(self, X, y, **validation.ARRAY_RULES)
            self.classes_, labels = validation.encode_labels(y)
            if len(self.classes_) > 2:
                raise ValueError(
                    f"Only binary classification is supported, but y has {len(self.classes_)} "
                    "classes. Wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
                )
            self.path_steps_ = self._steps_to_keep(X.shape[1] + 1)
            self.path_, self.loss_path_ = follow(
                validation.canonical(X),
                2.0 * labels - 1,
                self._start(X.shape[1] + 1),
                float(self.learning_rate),
                float(self.l2),
                self.path_steps_,
            )
            if not np.isfinite(self.loss_path_).all():
                raise ValueError("The steps overflow. Lower learning_rate, or scale the features.")
            self.intercept_, self.coef_ = self.path_[-1, :1].copy(), self.path_[-1:, 1:].copy()
        return self

    def _steps_to_keep(self, width: int) -> Indices:
        n_steps, most = int(self.n_steps), _MOST_CELLS // width
        if (count := -(-n_steps // int(self.keep_every)) + 1) > most:
            remedy = f"Set keep_every={-(-n_steps // (most - 1))}" if most > 1 else "Use LinearSVC"
            raise ValueError(
                f"path_ would hold {count:,} steps of {width:,} numbers, which is more than the "
                f"limit of 1 GB. {remedy}."
            )
        return np.minimum(np.arange(count) * min(int(self.keep_every), n_steps), n_steps)

    def _start(self, width: int) -> Floats:
        if self.init is None:
            return np.zeros(width)
        start: Floats = check_array(self.init, ensure_2d=False, dtype=float, input_name="init")
        if start.shape != (width,):
            raise ValueError(
                f"init must hold the intercept and {width - 1} weights, {width} numbers in all, "
                f"but its shape is {start.shape}."
            )
        return start
