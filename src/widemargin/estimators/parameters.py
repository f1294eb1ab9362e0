"""The parameters that several estimators share, each described once."""

import functools
import inspect
import textwrap
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

from sklearn.utils._param_validation import Interval, validate_parameter_constraints

Estimator = TypeVar("Estimator", bound=type)

POSITIVE = [Interval(Real, 0, None, closed="neither")]
N_JOBS = [
    None,
    Interval(Integral, 1, None, closed="left"),
    Interval(Integral, None, -1, closed="right"),
]

# For each parameter, its type and its meaning. A class's `_described` adds to these or overrides.
_DESCRIBED = {
    "C": ("float", "The cost of a unit of error, against the flatness of the model."),
    "nu": (
        "float in (0, 1]",
        "At most this share of the rows are margin errors, and at least this share are support "
        "vectors.",
    ),
    "epsilon": ("float", "Errors up to this size cost nothing."),
    "kernel": (
        '{"rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "precomputed"} or callable',
        "A callable takes two collections of rows and returns their kernel matrix.",
    ),
    "degree": ("int", 'The degree of the "poly" kernel.'),
    "gamma": (
        '{"scale", "auto"} or float',
        'The factor on the inner product or the distance. "scale" suits it to the spread of X; '
        '"auto" is 1 / n_features.',
    ),
    "coef0": ("float", 'The constant term of the "poly" and "sigmoid" kernels.'),
    "shrinking": ("bool", "Accepted and ignored: the solver decides, and the optimum is the same."),
    "probability": ("bool", "Whether to learn what `predict_proba` needs, from held-out rows."),
    "tol": ("float", "The largest violation of optimality allowed between two rows."),
    "cache_size": ("float", "The most memory for stored kernel values, in MB."),
    "class_weight": (
        'dict or "balanced"',
        'A factor on the weights of each class\'s rows. "balanced" gives all classes equal totals.',
    ),
    "verbose": ("bool", "Whether to show a progress bar."),
    "max_iter": ("int", "The most steps for each decision function, or -1 for no limit."),
    "max_time": ("float", "Seconds after which the fit winds up with the model that it has."),
    "warm_start": ("bool", "Whether to start from the last fit. The optimum is the same."),
    "decision_function_shape": (
        '{"ovr", "ovo"}',
        "Whether `decision_function` has a column for each class or for each pair of classes.",
    ),
    "break_ties": ("bool", "Whether decision values settle tied votes, or the earlier class wins."),
    "random_state": ("int or RandomState", "Seeds the folds behind the probabilities."),
    "n_jobs": ("int", "The number of threads: by default all usable cores; -2 is all but one."),
    "device": ('"cpu", "cuda" or "cuda:N"', "Where `fit` and `predict` compute kernel values."),
}


def keep_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store the `locals()` of `__init__` as attributes, untouched, as scikit-learn requires."""
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")


class RemembersValidParameters:
    """Comes before `BaseEstimator`, whose check of the parameters is a fifth of a small fit."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]]

    def _validate_params(self) -> None:
        for name, value in vars(self).items():
            if name not in self._parameter_constraints:
                continue
            is_plain = value is None or isinstance(value, str | int | float)
            check: Any = _check_once if is_plain else _check
            check(type(self), name, value)


def _check(cls: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(cls._parameter_constraints, {name: value}, cls.__name__)


_check_once = functools.lru_cache(1024, typed=True)(_check)


def documented(cls: Estimator) -> Estimator:
    """Add the parameters of `__init__` to a class's docstring."""
    described = _DESCRIBED | getattr(cls, "_described", {})
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    for name, parameter in inspect.signature(cls).parameters.items():
        kind, meaning = described[name]
        lines.append(f"{name} : {kind}, default={parameter.default!r}")
        lines += textwrap.wrap(meaning, 88, initial_indent=" " * 4, subsequent_indent=" " * 4)
    cls.__doc__ = "\n".join(lines)
    return cls
