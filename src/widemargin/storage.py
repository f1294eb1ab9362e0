"""Saving and loading fitted models. docs/model-files.md describes the format."""

import pkgutil
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.adoption import adopt
from widemargin.estimators.base import KernelEstimator
from widemargin.formats import archive, kernel_model
from widemargin.formats.fields import require, require_floats, require_positions
from widemargin.runtime.files import PathLike
from widemargin.tables import saving
from widemargin.tables.model import TableModel

# The keys are in users' files, so they never change. A class is imported only for a file that
# needs it: the linear estimators and the searches bring in much of scikit-learn.
_CLASSES = {
    "SVC": "estimators.classifiers:SVC",
    "NuSVC": "estimators.classifiers:NuSVC",
    "SVR": "estimators.regressors:SVR",
    "NuSVR": "estimators.regressors:NuSVR",
    "OneClassSVM": "estimators.outliers:OneClassSVM",
    "LinearSVC": "estimators.linear:LinearSVC",
    "LinearSVR": "estimators.linear:LinearSVR",
    "GradientDescentSVC": "estimators.descent:GradientDescentSVC",
    "SVCCV": "estimators.search:SVCCV",
    "SVRCV": "estimators.search:SVRCV",
    "TableModel": "tables.model:TableModel",
}
_KINDS = {f"widemargin.{path}": kind for kind, path in _CLASSES.items()}
_SEARCHES = "SVCCV", "SVRCV"
_COMMON = "n_features_in", "feature_names_in", "classes", "n_iter"
_OF_KERNELS = "class_weight", "support", "shape_fit", "epsilon"
_OF_LINES = "coef", "intercept", "path", "loss_path", "path_steps"
_OF_SEARCHES = "cv_results", "best_params", "best_score", "best_index", "n_splits", "refit_time"


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to a file that holds only data, and that later versions can read.

    A kernel model holds some of its training rows, so guard the file as you would the data.
    """
    archive.write(_pack(model), path)


def load(path: PathLike) -> Any:
    """Read a model from `save` or `widemargin train`. It predicts exactly as the saved one did.

    No code is run, and a damaged file raises a ValueError.
    """
    data = archive.read(path)
    try:
        return _unpack(data)
    except archive.DAMAGE as error:
        raise archive.damaged(path, error) from None


def _attribute_names(estimator: Any, kind: str) -> tuple[str, ...]:
    if isinstance(estimator, KernelEstimator):
        return _COMMON + _OF_KERNELS
    return _COMMON + (_OF_SEARCHES if kind in _SEARCHES else _OF_LINES)


def _pack(model: Any, *, with_best: bool = True) -> dict[str, Any]:
    if not (kind := _KINDS.get(f"{type(model).__module__}:{type(model).__qualname__}")):
        raise TypeError(
            f"save takes one of {', '.join(_CLASSES)}, but this is a {type(model).__name__}. "
            "To save an SVM together with its scaling and encoding, fit it with widemargin.train."
        )
    check_is_fitted(model)
    data: dict[str, Any] = {"kind": kind}
    if isinstance(model, TableModel):
        return data | {
            "preparation": saving.pack_preparation(model.preparation),
            "svm": _pack(model.svm),
            "summary": getattr(model, "summary_", None),
            "search": _pack(model.search_, with_best=False) if hasattr(model, "search_") else None,
        }
    if isinstance(model, KernelEstimator):
        data["model"] = kernel_model.pack_model(model._model)
    if kind in _SEARCHES and with_best:
        data["best_estimator"] = _pack(model.best_estimator_)
    if hasattr(model, "certificate_"):
        data["certificate"] = kernel_model.pack_certificate(model.certificate_)
    names = [name for name in _attribute_names(model, kind) if hasattr(model, f"{name}_")]
    data["attributes"] = {name: getattr(model, f"{name}_") for name in names}
    return data | {"parameters": _parameters(model)}


def _parameters(estimator: Any) -> dict[str, Any]:
    """Those that are data. The others steer only `fit` and `score`, and go back to None."""
    parameters = estimator.get_params(deep=False)
    parameters.pop("device", None)  # A file opens on any machine.
    if callable(parameters.get("scoring")):
        message = "The scoring function is not saved; `score` will use its default."
        warnings.warn(message, stacklevel=4)
        parameters["scoring"] = None
    for name in {"random_state", "cv"} & set(parameters):
        if not isinstance(parameters[name], Integral):
            parameters[name] = None
    return {
        name: np.asarray(value) if hasattr(value, "to_numpy") else value
        for name, value in parameters.items()
    }


def _unpack(data: dict[str, Any], best: Any = None) -> Any:
    kind = data["kind"]
    require(kind in _CLASSES, f"this version knows no model called {kind!r}")
    if kind == "TableModel":
        return _unpack_table_model(data)
    estimator = pkgutil.resolve_name(f"widemargin.{_CLASSES[kind]}")(**data["parameters"])
    estimator._validate_params()
    for name in set(_attribute_names(estimator, kind)) & set(data["attributes"]):
        setattr(estimator, f"{name}_", data["attributes"][name])
    if "certificate" in data:
        estimator.certificate_ = kernel_model.unpack_certificate(data["certificate"])
    n_features, n_classes = estimator.n_features_in_, 1
    require(type(n_features) is int and n_features > 0, "the number of features is wrong")
    require(
        len(getattr(estimator, "feature_names_in_", range(n_features))) == n_features,
        "the features' names are wrong",
    )
    if kind.endswith(("SVC", "SVCCV")):
        (n_classes,) = estimator.classes_.shape
        require(n_classes > 1, "it has too few classes")

    if isinstance(estimator, KernelEstimator):
        model = kernel_model.unpack_model(data["model"], n_features, n_classes)
        support, (n_rows, _) = estimator.support_, estimator.shape_fit_
        require_positions(support, model.vectors.shape[0], n_rows, "support")
        adopt(estimator, model, support, (n_rows, n_features))
    elif kind in _SEARCHES:
        estimator.best_estimator_ = best or _unpack(data["best_estimator"])
    else:
        n_functions = n_classes if n_classes > 2 else 1
        shape = (n_features,) if n_classes == 1 else (n_functions, n_features)
        require_floats(estimator.coef_, shape, "coef")
        intercepts = np.broadcast_to(estimator.intercept_, n_functions)
        require_floats(intercepts, (n_functions,), "intercept")
    return estimator


def _unpack_table_model(data: dict[str, Any]) -> TableModel:
    preparation, svm = saving.unpack_preparation(data["preparation"]), _unpack(data["svm"])
    width = len(preparation.get_feature_names_out())
    require(width == svm.n_features_in_, "its preparation does not fit its SVM")
    model = TableModel([("preparation", preparation), ("svm", svm)])
    if data["summary"] is not None:
        model.summary_ = dict(data["summary"])
    if data["search"] is not None:
        model.search_ = _unpack(data["search"], best=svm)
    return model
