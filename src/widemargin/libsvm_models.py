"""Turning LIBSVM's model files into estimators, and back."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from widemargin.arrays import Indices
from widemargin.estimators.adoption import adopt
from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.outliers import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.formats import libsvm_data, libsvm_model
from widemargin.formats.libsvm_model import LibsvmModel
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.given import PrecomputedKernel
from widemargin.model import KernelModel, pair_index
from widemargin.runtime.files import PathLike

_CLASSES: dict[str, Any] = dict(
    zip(libsvm_model.SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True)
)


def save_libsvm(model: Any, path: PathLike, *, zero_based: bool = False) -> None:
    """Write a fitted kernel estimator as a model that LIBSVM reads.

    Column 0 becomes index 1, as is usual in LIBSVM's files, or index 0 if `zero_based`.
    """
    model = getattr(model, "best_estimator_", model)
    svm_type = next((name for name, cls in _CLASSES.items() if isinstance(model, cls)), None)
    if svm_type is None:
        raise TypeError(
            "LIBSVM's format holds only SVC, NuSVC, SVR, NuSVR and OneClassSVM, "
            f"but this is a {type(model).__name__}. Use widemargin.save."
        )
    check_is_fitted(model)
    fitted: KernelModel = model._model
    if isinstance(fitted.kernel, PrecomputedKernel):
        vectors = fitted.vectors + 1
    elif getattr(fitted.kernel, "name", None) in libsvm_model.KERNEL_NAMES.values():
        vectors = libsvm_data.shifted(sp.csr_array(fitted.vectors), int(not zero_based))
    else:
        raise ValueError(f"LIBSVM has no kernel {model.kernel!r}.")
    labels = _whole_labels(model.classes_) if hasattr(model, "classes_") else None
    libsvm_model.write_model(LibsvmModel(svm_type, replace(fitted, vectors=vectors), labels), path)


def _whole_labels(classes: Any) -> Indices:
    for label in classes.tolist():
        if not isinstance(label, int | float) or label % 1 or abs(label) >= 2**31:
            raise ValueError(f"LIBSVM's labels are 32-bit integers, but one class is {label!r}.")
    return classes.astype(np.intp)


def load_libsvm(
    path: PathLike, *, n_features: int | None = None, zero_based: bool | None = None
) -> Any:
    """Read a LIBSVM model as a fitted `SVC`, `NuSVC`, `SVR`, `NuSVR` or `OneClassSVM`.

    The file does not say how many features there were, so `n_features` defaults to the last that a
    support vector has. Index 1 is column 0, unless `zero_based` or a vector has index 0.
    """
    found = libsvm_model.read_model(path)
    model, estimator = found.model, _CLASSES[found.svm_type](kernel="precomputed")
    if isinstance(kernel := model.kernel, FormulaKernel):
        first = min(libsvm_data.first_index(model.vectors), int(not zero_based))
        if zero_based is False and not first:
            raise ValueError(f"{path} has index 0, but zero_based is False.")
        vectors = libsvm_data.shifted(model.vectors, -first)
        support, least = np.arange(vectors.shape[0]), vectors.shape[1]
        estimator.set_params(kernel=kernel.name, degree=kernel.degree, coef0=kernel.coef0)
        estimator.set_params(gamma=kernel.gamma)
    else:
        support = vectors = model.vectors - 1
        least = int(support.max(initial=0)) + 1
    if (width := least if n_features is None else int(n_features)) < least:
        raise ValueError(f"{path} has {least} features or more, but n_features is {n_features}.")
    if sp.issparse(vectors):
        vectors = libsvm_data.shifted(vectors, 0, width)
    model = replace(model, vectors=vectors)

    if (labels := found.labels) is not None:
        if len(labels) == 1:  # An estimator has two classes, so the one class stands for both.
            labels, counts = labels.repeat(2), np.append(model.n_support, 0)
            model = KernelModel(kernel, vectors, counts, np.zeros((1, len(support))), np.ones(1))
        order = np.argsort(labels, kind="stable")
        model, moved = _reorder_classes(model, order)
        support = support[moved] if found.is_precomputed else support
        estimator.classes_, estimator.probability = labels[order], model.sigmoids is not None
    adopt(estimator, model, support, (width if found.is_precomputed else len(support), width))
    return estimator


def _reorder_classes(model: KernelModel, order: Indices) -> tuple[KernelModel, Indices]:
    """The same model with class `order[i]` in place i, and the order of its vectors."""
    n_classes, place_of = len(order), np.argsort(order)
    own = np.repeat(place_of, model.n_support)
    moved = np.argsort(own, kind="stable")
    first, second = (place_of[side] for side in np.triu_indices(n_classes, 1))
    signs = np.where(first < second, 1.0, -1.0)
    source = np.argsort(pair_index(np.minimum(first, second), np.maximum(first, second), n_classes))

    vector, function, value = model.entries()
    other = first[function] + second[function] - own[vector]
    coefficients = np.zeros_like(model.coefficients)
    coefficients[other - (other > own[vector]), np.argsort(moved)[vector]] = signs[function] * value
    sigmoids = model.sigmoids
    if sigmoids is not None:  # 1 - P(f) is the same sigmoid of -f, with its offset negated.
        sigmoids = np.array([sigmoids[0][source], (signs * sigmoids[1])[source]])
    arrays = model.n_support[order], coefficients, (signs * model.intercepts)[source], sigmoids
    return KernelModel(model.kernel, model.vectors[moved], *arrays), moved
