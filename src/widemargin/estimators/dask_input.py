"""What the estimators do with Dask arrays and data frames. Other input never imports Dask."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import joblib
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.arrays import Matrix
from widemargin.estimators import validation

Method = TypeVar("Method", bound=Callable[..., Any])

# The values of each parameter that cannot be trained on a cluster, and what can.
_UNSUPPORTED: dict[str, tuple[Callable[[Any], bool], str]] = {
    "kernel": (lambda it: callable(it) or it == "precomputed", "a built-in kernel"),
    "device": (lambda it: it != "cpu", "device='cpu'"),
    "multi_class": (lambda it: it != "ovr", "multi_class='ovr'"),
    "penalty": (lambda it: it != "l2", "penalty='l2'"),
    "loss": (lambda it: not it.startswith("squared"), "loss='squared_{}'"),
}


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith(("dask.", "dask_expr."))


def is_joblib_backend() -> bool:
    """Whether this runs under `joblib.parallel_config(backend="dask")`."""
    return type(joblib.parallel.get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def refuse(X: Any, what: str, remedy: str) -> None:
    if is_dask(X):
        raise ValueError(
            f"{what} is not supported on a Dask cluster. {remedy}, or pass X.compute() to work "
            "in this process."
        )


def training_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> contextlib.AbstractContextManager[tuple[Any, Any, Any]]:
    """The arguments of `fit`. While the block lasts, a Dask X is `Chunked` on the workers."""
    if not is_dask(X):
        return contextlib.nullcontext((X, y, sample_weight))
    estimator._validate_params()
    for name, (is_unsupported, other) in _UNSUPPORTED.items():
        if (value := getattr(estimator, name, None)) is not None and is_unsupported(value):
            refuse(X, f"{name}={value!r}", f"Use {other.format(value)}")
    return _on_workers(X, y, sample_weight)


@contextlib.contextmanager
def _on_workers(X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Any, Any, Any]]:
    from widemargin.cluster import collections

    with collections.spread(X, [y, sample_weight], _checked) as (chunks, (y, sample_weight)):
        chunks.heading = _heading(X)
        yield chunks, y, sample_weight


def _checked(block: Any) -> Matrix:
    block = check_array(block, ensure_min_samples=0, input_name="X", **validation.ARRAY_RULES)
    return validation.canonical(block)


def _heading(X: Any) -> Any:
    """X without its rows, from which scikit-learn reads the features' number and names."""
    return X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))


def lazy(method: Method) -> Method:
    """Make a method that answers for each row return a lazy Dask array if X is a Dask one."""

    @functools.wraps(method)
    def answer(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        from widemargin.cluster import collections

        return collections.map_rows(*_by_chunk(self, method.__name__, X))

    return cast(Method, answer)


def _by_chunk(estimator: Any, name: str, X: Any) -> tuple[Callable[[Any], Any], Any, Any]:
    """This method as a function of a chunk, X itself, and the answer for no rows."""
    from widemargin.cluster import collections

    check_is_fitted(estimator)
    n_features = collections.whole_rows(X).shape[1]
    validate_data(estimator, _heading(X), reset=False, skip_check_array=True)
    # A later fit must not change the answers, and the chunks already share out the cores.
    model = copy.copy(estimator)
    model.n_jobs = 1
    vars(model).pop("feature_names_in_", None)
    method = functools.partial(_call, model, name)
    return method, X, method(np.zeros((1, n_features)))[:0]


def _call(model: Any, name: str, X: Matrix) -> Any:
    return getattr(model, name)(X)


class ScoresDask:
    """Comes before scikit-learn's mixins, which would compute lazy predictions many times."""

    predict: Callable[..., Any]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor, on these rows."""
        from sklearn.metrics import accuracy_score, r2_score

        if is_dask(X):
            from widemargin.cluster import collections

            job = _by_chunk(self, "predict", X)
            columns = [y, sample_weight]
            predicted, y, sample_weight = collections.answers_beside(*job, columns, _checked)
        else:
            predicted = self.predict(X)
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predicted, sample_weight=sample_weight))
