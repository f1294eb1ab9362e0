"""Checks on users' input, beyond those that scikit-learn provides."""

import contextlib
import math
from collections.abc import Iterator
from decimal import ROUND_DOWN, Context
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_outlier_detector
from sklearn.utils import check_array, check_X_y
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from widemargin.arrays import Chunked, Floats, Indices, Matrix, Values
from widemargin.model import MOST_CLASSES

ARRAY_RULES = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}


@contextlib.contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Leave the estimator as it was if the block fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def check_training_data(estimator: Any, X: Any, y: Any) -> tuple[Matrix, Any]:
    """Check the rows and any targets, and record the features' number and names."""
    if isinstance(X, Chunked):  # Its workers have checked the rows.
        validate_data(estimator, X.heading, y, skip_check_array=True)
        return X, None if y is None else check_targets(estimator, y, X.shape[0])
    rows = numbers_of(X)
    if not is_clean(rows):
        checked = validate_data(estimator, X, y, **ARRAY_RULES)
        X, y = (checked, None) if y is None else checked
        return canonical(X), y
    if rows is X and (y is not None or is_outlier_detector(estimator)):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        validate_data(estimator, X, y, skip_check_array=True)
    y = numbers_of(y) if getattr(y, "ndim", 0) == 1 else y
    if y is not None and not _are_clean_targets(y, X.shape[0]):
        y = check_targets(estimator, y, X.shape[0])
    return canonical(rows), y


def numbers_of(data: Any, order: Any = "C") -> Any:
    """A pandas frame or series of plain numbers as an array, and anything else as it is."""
    if not hasattr(data, "iloc") or data.empty:
        return data
    kinds = set(data.dtypes) if data.ndim == 2 else {data.dtype}
    if not all(isinstance(it, np.dtype) and it.kind in "fiub" for it in kinds):
        return data
    is_kept = data.ndim == 1 or kinds == {np.dtype(np.float32)}
    return np.asarray(data.to_numpy(None if is_kept else np.float64), order=order)


def _are_clean_targets(y: Any, n_rows: int) -> bool:
    is_plain = type(y) is np.ndarray and y.shape == (n_rows,) and y.dtype.kind in "iubf"
    return is_plain and bool(np.isfinite(y).all())


def check_targets(estimator: Any, y: Any, n_rows: int) -> Any:
    return check_X_y(np.zeros((n_rows, 1)), y, estimator=estimator)[1]


def canonical(X: Matrix) -> Matrix:
    """X, or a sparse X with sorted indices and no duplicates. X itself is left untouched."""
    if not sp.issparse(X):
        return X
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    X.check_format()  # The compiled loops trust the indices.
    if not X.has_canonical_format:
        X = X.astype(np.float64)
        X.sum_duplicates()
    return X


def is_plain(X: Any, n_features: int | None = None) -> bool:
    """Whether validation would pass X on as it is, provided that it is finite."""
    if type(X) is np.ndarray:
        is_laid_out = X.flags.c_contiguous and X.flags.aligned
    else:
        is_laid_out = type(X) in (sp.csr_array, sp.csr_matrix)
    return (
        is_laid_out
        and X.dtype in (np.float64, np.float32)
        and X.ndim == 2
        and n_features in (None, X.shape[1])
        and X.size > 0
    )


def is_clean(X: Any, n_features: int | None = None) -> bool:
    """Whether X would pass validation, which takes longer than a small fit or prediction."""
    if not is_plain(X, n_features):
        return False
    # This sum needs no memory, and does not warn if it overflows.
    return math.isfinite(np.einsum("i->", X.data if sp.issparse(X) else X.ravel()))


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one value for each of the {n_rows} rows, "
            f"but its shape is {weights.shape}."
        )
    if weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(
            f"sample_weight must not be negative, but is {weights[row]:g} in row {row}."
        )
    if not weights.any():
        raise ValueError(
            "sample_weight is zero in every row; at least one weight must be non-zero."
        )
    return weights


def check_quantities(y: Any) -> Floats:
    """Regression targets, which may have come as objects or as text."""
    y = y.astype(np.float64)
    return y if _are_clean_targets(y, len(y)) else check_array(y, ensure_2d=False, input_name="y")


def encode_labels(y: Any, most: int = MOST_CLASSES) -> tuple[Any, Indices]:
    """The sorted classes, and each row's place among them."""
    if y.dtype.kind not in "iubU" and not (y.dtype.kind == "f" and (y == y.round()).all()):
        check_classification_targets(y)
    classes, labels = _distinct(y)
    if len(classes) < 2:
        raise ValueError(
            "The number of classes has to be greater than one; "
            f"got 1 class: {classes.tolist()[0]!r}."
        )
    if len(classes) > most:
        raise ValueError(
            f"y has {len(classes):,} distinct values, and the limit is {most:,} classes. "
            "If y is a quantity, use a regressor."
        )
    return classes, labels


def _distinct(y: Any) -> tuple[Any, Indices]:
    """`np.unique`, whose sort can take a fifth of a linear fit. Most labels can be counted."""
    if y.dtype.kind not in "iubf" or not -1000 < (low := y.min().item()) <= y.max() < 10_000:
        return np.unique(y, return_inverse=True)
    steps = y.astype(np.intp) - int(low)
    is_used = np.bincount(steps) > 0
    return (is_used.nonzero()[0] + int(low)).astype(y.dtype), (is_used.cumsum() - 1)[steps]


def check_nu(nu: float, totals: Values, classes: Any) -> None:
    """Each class of a pair must be able to carry ν/2 of their weight."""
    present = totals.nonzero()[0]
    light, heavy = present[np.argsort(totals[present], kind="stable")[[0, -1]]]
    if nu > (largest := 2 * totals[light] / (totals[light] + totals[heavy])) * (1 + 1e-12):
        first, second = classes[[light, heavy]].tolist()
        usable = Context(4, ROUND_DOWN).create_decimal_from_float(largest * (1 + 1e-13)).normalize()
        raise ValueError(
            f"The specified nu is infeasible for classes {first!r} and {second!r}, which weigh "
            f"{totals[light]:g} and {totals[heavy]:g} in all: the largest feasible nu is {usable}. "
            "Lower nu, or set class_weight='balanced'."
        )


def class_weights(class_weight: Any, classes: Any, labels: Indices, weights: Floats) -> Floats:
    """Each class's factor. For "balanced", a row of weight k counts k times."""
    totals = np.bincount(labels, weights, len(classes))
    factors = np.ones(len(classes))
    if class_weight == "balanced":
        np.divide(totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0)
    elif class_weight:
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    if len(weighted := classes[totals * factors > 0]) < 2:
        raise ValueError(
            "The number of classes with a positive weight has to be greater than one; "
            f"got {len(weighted)} class{'' if len(weighted) else 'es'}: {weighted.tolist()}."
        )
    return factors
