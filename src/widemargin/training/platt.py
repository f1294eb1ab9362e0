"""Platt scaling: the sigmoid P(y = +1) = 1 / (1 + exp(A·f + B)) that best fits decision values."""

import math

import numpy as np

from widemargin.arrays import Floats
from widemargin.runtime.jit import compiled, subroutine

_USUAL_SLOPE = 3.0  # per margin
_LEAST_SLOPE = 1e-6  # per typical deviation of the values


def fit_sigmoid(values: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """A and B. A is negative, so that a probability never falls as the decision value rises."""
    weights = weights / min(1.0, weights.mean())  # Weights are counts, unless they are too small.
    positive = y > 0
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    # Laplace's rule of succession keeps the slope finite when the values separate the classes.
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    centre = values.mean()
    unit = max(float(np.abs(values - centre).mean()), 1e-12 * abs(centre)) or 1.0
    slope, offset = _logistic_regression(
        (values - centre) / unit, targets, weights, _USUAL_SLOPE * unit, _USUAL_SLOPE * centre
    )
    return -slope / unit, float(slope * centre / unit - offset)


@subroutine
def _derivatives(
    x: Floats, targets: Floats, weights: Floats, slope: float, offset: float
) -> tuple[float, float, float, float, float, float]:
    """The cross-entropy, its gradient in (slope, offset), and its Hessian's three entries."""
    loss = by_slope = by_offset = xx = x1 = ones = 0.0
    for i in range(len(x)):
        logit = slope * x[i] + offset
        tail = math.exp(-abs(logit))
        error = weights[i] * ((1.0 if logit > 0 else tail) / (1 + tail) - targets[i])
        curvature = weights[i] * (tail / (1 + tail) ** 2 + 1e-12)
        loss += weights[i] * (math.log1p(tail) + max(logit, 0.0) - targets[i] * logit)
        by_slope += error * x[i]
        by_offset += error
        xx += curvature * (x[i] ** 2 + 1e-12)
        x1 += curvature * x[i]
        ones += curvature
    return loss, by_slope, by_offset, xx, x1, ones


@compiled
def _logistic_regression(
    x: Floats, targets: Floats, weights: Floats, slope: float, offset: float
) -> tuple[float, float]:
    """Newton's method with halving, from this slope and offset if they beat a constant."""
    hits = misses = 0.0
    for i in range(len(x)):
        hits += weights[i] * targets[i]
        misses += weights[i] * (1 - targets[i])
    prior = math.log(hits / misses)
    constant_loss = hits * math.log1p(misses / hits) + misses * math.log1p(hits / misses)
    if not _derivatives(x, targets, weights, slope, offset)[0] < constant_loss:
        slope, offset = 0.0, prior
    slope_step, offset_step, best = 0.0, 0.0, math.inf
    for _ in range(200):
        loss, by_slope, by_offset, xx, x1, ones = _derivatives(
            x, targets, weights, slope + slope_step, offset + offset_step
        )
        if not loss <= best:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            continue
        slope, offset, best = slope + slope_step, offset + offset_step, loss
        slope_step = (x1 * by_offset - ones * by_slope) / (xx * ones - x1 * x1)
        offset_step = -(by_offset + x1 * slope_step) / ones
        if -(by_slope * slope_step + by_offset * offset_step) < 1e-6 * loss:
            slope, offset = slope + slope_step, offset + offset_step
            break
    return (slope, offset) if slope > _LEAST_SLOPE else (_LEAST_SLOPE, prior)
