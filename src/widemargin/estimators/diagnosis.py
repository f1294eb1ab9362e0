"""Telling the user why a fit fell short, and what to do about it."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix, over_chunks
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.solution import ScaleError

_LARGE = 100.0
_EARLY = "Solver terminated early (max_iter={}), and so failed to converge."
_EASIER = "A lower C or a higher tol makes the problem easier."


def _magnitudes(X: Matrix) -> tuple[Indices, Floats]:
    """The largest magnitude in each column that has values."""
    if sp.issparse(X):
        return _largest_by_column(X.indices, np.abs(X.data))
    return np.arange(X.shape[1]), np.maximum(X.max(axis=0), -X.min(axis=0))


def _largest_by_column(columns: Indices, values: Floats) -> tuple[Indices, Floats]:
    distinct, places = np.unique(columns, return_inverse=True)
    largest = np.zeros(len(distinct))
    np.maximum.at(largest, places, values)
    return distinct, largest


def scale_advice(X: Matrix, names: Any) -> str:
    """Name the features of X that are large, if there are any, and the remedy."""
    found = zip(*over_chunks(_magnitudes, X), strict=True)
    columns, sizes = _largest_by_column(*map(np.concatenate, found))
    largest = sizes.max(initial=0.0)
    remedy = " Scale the features, for example with sklearn.preprocessing.StandardScaler."
    if 0 < largest < 1e-30:
        return f" No feature is larger than {largest:.3g}.{remedy}"
    large = np.flatnonzero(sizes > max(_LARGE, largest / _LARGE))
    if not len(large):
        return ""
    listed = [
        f"feature {columns[i] if names is None else repr(names[columns[i]])} reaches {sizes[i]:.3g}"
        for i in large[np.argsort(-sizes[large])][:3]
    ]
    others = f", and {len(large) - 3} more are large" if len(large) > 3 else ""
    return f" The scale of the data is the likely cause: {', '.join(listed)}{others}.{remedy}"


def require_separation(certificate: Certificate) -> None:
    if certificate.status == "optimal":  # It is the worst pair's.
        return
    for (first, second), pair in certificate.pairs.items():
        # A model that separates two classes has a violation under 2.
        if pair.status == "stalled" and not pair.bound < 2:
            raise ValueError(
                f"C=inf asks for a hard margin, but classes {first!r} and {second!r} cannot be "
                "separated with this kernel by any margin that float64 can resolve. Use a finite C."
            )


def reject_noise(certificate: Certificate, size: float) -> None:
    """Refuse a model whose rounding error exceeds the `size` of the values that it should give."""
    if certificate.status == "optimal":
        return
    for solved in certificate.pairs.values() or [certificate]:
        if solved.status == "stalled" and solved.rounding > max(size, 1000 * solved.tol):
            raise ScaleError(
                "float64 cannot resolve this problem: rounding alone would move the decision "
                f"values by {solved.rounding:.1g}."
            )


def shortfall(certificate: Certificate, advice: str) -> str:
    """The text of the warning for a certificate that is not "optimal"."""
    where = " for classes {!r} and {!r}".format(*certificate.pair) if certificate.pair else ""
    if certificate.status == "no margin":
        return (
            f"The model is meaningless{where}: they overlap too much for this nu and kernel, so "
            "the optimum has no margin between them. Raise nu."
        )
    result = (
        f"The model is not proven optimal{where}: its violation is {certificate.violation:.3g}, "
        f"give or take {certificate.rounding:.1g}, and tol is {certificate.tol:g}."
    )
    if certificate.in_folds:
        result = f"The model is optimal{where}, but the folds behind its probabilities are not."
    if certificate.status == "iteration limit":
        remedy = "Raise max_iter, or set it to -1 for no limit."
        return f"{_EARLY.format(certificate.n_steps)} {result} {remedy}"
    if certificate.status == "time limit":
        remedy = "Raise max_time, or set warm_start=True and call fit again to go on."
        return f"Solver terminated early (max_time). {result} {remedy}"
    if certificate.rounding > certificate.violation / 100:
        cause = "float64 cannot resolve this problem to within tol."
    else:
        cause = "The solver stalled, as it can on extreme scales or an asymmetric kernel."
    return f"{cause} {result}{advice} {_EASIER}"


def linear_shortfall(certificate: Certificate, advice: str) -> str:
    """Likewise for the estimators whose `tol` also bounds the duality gap."""
    where = f" for class {certificate.pair[0]!r}" if certificate.pair else ""
    result = (
        f"The model is not proven optimal{where}: its violation is {certificate.violation:.3g}, "
        f"its objective {certificate.primal_objective:.6g} may be {certificate.duality_gap:.3g} "
        f"too high, and tol is {certificate.tol:g}."
    )
    if certificate.status == "iteration limit":
        return f"{_EARLY.format(certificate.n_steps)} {result} Raise max_iter.{advice}"
    return f"float64 cannot resolve this problem to within tol. {result}{advice} {_EASIER}"
