"""The primal objective of a linear model, from its public attributes alone.

This shares no code with widemargin, and works on scikit-learn's estimators too.
"""

from typing import Any

import numpy as np

from benchmarks.optimality import dense


def primal(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The sum over the model's problems. A kernel model must be a linear, two-class SVC."""
    y, coef = np.asarray(y), np.atleast_2d(dense(model.coef_))
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    values, costs = X @ coef.T + model.intercept_, model.C * weights[:, None]
    if hasattr(model, "intercept_scaling"):
        coef = np.c_[coef, np.broadcast_to(model.intercept_, len(coef)) / model.intercept_scaling]
    penalty, power = (coef**2).sum() / 2, 2 if "squared" in getattr(model, "loss", "") else 1
    if not hasattr(model, "classes_"):
        errors = np.maximum(np.abs(y[:, None] - values) - model.epsilon, 0)
        return penalty + (costs * errors**power).sum()

    own = y[:, None] == model.classes_
    if model.class_weight == "balanced":
        factors = weights.sum() / (own.shape[1] * (weights @ own))
    else:
        factors = np.array([(model.class_weight or {}).get(label, 1) for label in model.classes_])
    if getattr(model, "multi_class", "") == "crammer_singer":
        if len(coef) == 1:  # The two classes' weights are each half of their difference.
            values, penalty = np.c_[-values, values] / 2, penalty / 2
        errors = (values + ~own).max(axis=1) - values[own]
        return penalty + (costs[:, 0] * (own @ factors)) @ errors
    if len(coef) == 1:
        costs, own = costs * (own @ factors)[:, None], own[:, 1:]
    else:
        costs = costs * np.where(own, factors, 1)
    if getattr(model, "penalty", "") == "l1":
        penalty = np.abs(coef).sum()
    return penalty + (costs * np.maximum(1 - np.where(own, values, -values), 0) ** power).sum()
