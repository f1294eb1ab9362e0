"""Whether a fitted model is the optimum, recomputed in float64 from its public attributes.

This shares no code with widemargin, and works on scikit-learn's estimators too.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel


class Optimality(NamedTuple):
    violation: float  # of the most violating pair of rows
    intercept_error: float  # how far the worst row is on the wrong side of the intercept
    infeasibility: float  # the worst breach of a bound or an equality, relative to its terms

    def holds(self, tol: float) -> bool:
        return self.violation <= tol and self.intercept_error <= tol and self.infeasibility < 1e-9


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64)


def gamma_of(model: Any, X: Any, weights: np.ndarray) -> float:
    if not isinstance(model.gamma, str):
        return model.gamma
    if model.gamma == "auto":
        return 1 / X.shape[1]
    if sp.issparse(X):
        mean = np.average(np.ravel(X.mean(axis=1)), weights=weights)
        variance = np.average(np.ravel(X.multiply(X).mean(axis=1)), weights=weights) - mean**2
    else:
        mean = np.average(X.mean(axis=1), weights=weights)
        variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
    if variance <= 1e-28 * mean**2:
        return 1.0
    unit = {"laplacian": np.sqrt(variance), "chi2": variance / (mean or 1)}.get(
        model.kernel, variance
    )
    return 1 / (X.shape[1] * unit)


def kernel_matrix(model: Any, gamma: float, A: Any, B: Any, *, direct: bool = True) -> np.ndarray:
    """K(A, B). `direct` subtracts rows, which is slower than expanding the square but safe."""
    if callable(model.kernel):
        return dense(model.kernel(A, B))
    if model.kernel == "rbf" and direct:
        return np.exp(-gamma * cdist(dense(A), dense(B), "sqeuclidean"))
    if model.kernel == "laplacian":
        return np.exp(-gamma * cdist(dense(A), dense(B), "cityblock"))
    if model.kernel == "chi2":
        return chi2_kernel(dense(A).copy(), dense(B).copy(), gamma=gamma)
    products = dense(A @ B.T)
    if model.kernel == "rbf":
        a, b = (np.ravel((M.multiply(M) if sp.issparse(M) else M * M).sum(axis=1)) for M in (A, B))
        return np.exp(-gamma * np.maximum(a[:, None] + b - 2 * products, 0))
    if model.kernel == "poly":
        return (gamma * products + model.coef0) ** model.degree
    return np.tanh(gamma * products + model.coef0) if model.kernel == "sigmoid" else products


def check(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, direct: bool = True
) -> Optimality:
    """The worst figures over all of the model's decision functions."""
    X = sp.csr_array(X, dtype=np.float64) if sp.issparse(X) else dense(X)
    weights = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    gamma = gamma_of(model, X, weights)

    def expand(rows: np.ndarray, beta: np.ndarray) -> np.ndarray:
        """Kβ on these rows."""
        support, beta = rows[beta != 0], beta[beta != 0]
        if not len(support):
            return np.zeros(len(rows))
        if model.kernel == "precomputed":
            return X[np.ix_(rows, support)] @ beta
        vectors, parts = X[support], np.array_split(rows, -(-len(rows) // 1000))
        return np.concatenate(
            [kernel_matrix(model, gamma, X[part], vectors, direct=direct) @ beta for part in parts]
        )

    def worst(verdicts: list[Optimality]) -> Optimality:
        return Optimality(*np.max(verdicts, axis=0).tolist())

    kind = type(model).__name__
    if kind in ("SVC", "NuSVC"):
        judge = _judge_c_pair if kind == "SVC" else _judge_nu_pair
        return worst(
            [
                verdict
                for rows, signs, beta, intercept, costs in _class_pairs(
                    model, np.asarray(y), weights
                )
                for verdict in judge(model, signs, beta, expand(rows, beta) + intercept, costs)
            ]
        )
    beta = np.zeros(len(weights))
    beta[model.support_] = dense(model.dual_coef_)[0]
    rows = np.flatnonzero(weights)
    beta, weights = beta[rows], weights[rows]
    values = expand(rows, beta) + model.intercept_[0]
    if kind == "OneClassSVM":
        return _judge(-values, beta, 0 * weights, weights, model.nu * weights.sum())
    return _judge_tube(model, np.asarray(y, float)[rows] - values, beta, model.C * weights)


def _judge_c_pair(
    model: Any, signs: np.ndarray, beta: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> list[Optimality]:
    bounds = signs * model.C * weights
    return [_judge(signs - values, beta, np.minimum(bounds, 0), np.maximum(bounds, 0), 0.0)]


def _judge_nu_pair(
    model: Any, signs: np.ndarray, beta: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> list[Optimality]:
    """Undo the division by the margin, then judge each class on its own."""
    total = model.nu * weights.sum()
    margin = total / np.abs(beta).sum()
    errors, alpha = margin * (1 - signs * values), margin * signs * beta
    return [
        _judge(errors[side], alpha[side], 0 * weights[side], weights[side], total / 2)
        for side in (signs > 0, signs < 0)
    ]


def _judge_tube(model: Any, errors: np.ndarray, beta: np.ndarray, costs: np.ndarray) -> Optimality:
    up, down, zeros = np.maximum(beta, 0), np.minimum(beta, 0), np.zeros(len(beta))

    def judge(width: float) -> Optimality:
        return _judge(
            np.r_[errors - width, errors + width],
            np.r_[up, down],
            np.r_[zeros, -costs],
            np.r_[costs, zeros],
            0.0,
        )

    if type(model).__name__ == "SVR":
        return judge(model.epsilon)
    # The width is not public. It is zero if the coefficients leave some of their total unused.
    used = np.abs(beta).sum() / (model.nu * costs.sum())
    if used < 1 - 1e-9:
        return judge(0.0)
    sides = (
        _judge(errors, up, zeros, costs, up.sum()),
        _judge(errors, down, -costs, zeros, -up.sum()),
    )
    # Rows below their bound must be within the tube, and support vectors not inside it. The width
    # that suits the intercept best is halfway between the two demands.
    narrowest = np.abs(errors[np.abs(beta) < costs * (1 - 1e-12)]).max(initial=0.0)
    widest = (np.sign(beta) * errors)[beta != 0].min()
    return Optimality(
        max(side.violation for side in sides),
        judge(max(0.0, narrowest + widest) / 2).intercept_error,
        max(used - 1, *(side.infeasibility for side in sides)),
    )


def _class_pairs(model: Any, y: np.ndarray, weights: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Each pair's rows, their signs, coefficients and weights, and its intercept."""
    classes = model.classes_
    labels = np.searchsorted(classes, y)
    weights = weights * model.class_weight_[labels]
    flip = -1 if len(classes) == 2 else 1
    coefficients = np.zeros((len(classes) - 1, len(y)))
    coefficients[:, model.support_] = flip * dense(model.dual_coef_)
    for index, (i, j) in enumerate(itertools.combinations(range(len(classes)), 2)):
        first, second = (np.flatnonzero((labels == k) & (weights > 0)) for k in (i, j))
        if len(first) and len(second):
            rows = np.concatenate([first, second])
            beta = np.concatenate([coefficients[j - 1, first], coefficients[i, second]])
            signs = np.where(labels[rows] == i, 1.0, -1.0)
            yield rows, signs, beta, flip * model.intercept_[index], weights[rows]


def _judge(
    errors: np.ndarray, beta: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: float
) -> Optimality:
    """`errors` is target - decision: at most 0 where β can rise, at least 0 where it can fall."""
    sizes = np.maximum(np.abs(beta), 1e-300)
    with np.errstate(over="ignore"):
        room_above, room_below = (upper - beta) / sizes, (beta - lower) / sizes
    top = errors[room_above > 1e-12].max(initial=-np.inf)
    bottom = errors[room_below > 1e-12].min(initial=np.inf)
    imbalance = abs(beta.sum() - total) / sizes.sum()
    breach = max(-room_above.min(), -room_below.min(), imbalance)
    return Optimality(max(top - bottom, 0.0), max(top, -bottom, 0.0), breach)
