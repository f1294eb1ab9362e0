"""Platt scaling: the sigmoid P(y = +1) = 1 / (1 + exp(A·f + B)) that best fits decision values."""

import math

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime.jit import compiled, subroutine

_USUAL_SLOPE = 3.0  # per margin
_LEAST_SLOPE = 1e-6  # per typical deviation of the values


def fit_sigmoids(
    values: Floats, y: Floats, weights: Floats, starts: Indices, errors: Floats
) -> Floats:
    """A and B for each run of rows, between two `starts`, whose values are good to its `errors`.

    A is negative, so that a probability never falls as the decision value rises.
    """
    sigmoids = np.empty((len(errors), 2))
    _fit_each(values.copy(), y.copy(), weights.copy(), starts, errors, sigmoids)
    return sigmoids


@compiled
def _fit_each(
    values: Floats, y: Floats, all_weights: Floats, starts: Indices, errors: Floats, out: Floats
) -> None:
    for run in range(len(out)):
        own = slice(starts[run], starts[run + 1])
        x, targets, weights = values[own], y[own], all_weights[own]
        centre = deviation = positive = negative = 0.0
        for i in range(len(x)):
            centre += x[i] / len(x)
            positive += weights[i] * (targets[i] > 0)
            negative += weights[i] * (targets[i] < 0)
        for value in x:
            deviation += abs(value - centre) / len(x)
        # The optimum is often a constant where classes overlap, and its errors tell nothing.
        varies = deviation > 10 * errors[run] + 1e-11 * abs(centre)
        unit = deviation if varies else 1.0
        # Weights are counts, unless they are too small.
        one = min(1.0, (positive + negative) / len(x))
        for i in range(len(x)):
            x[i], weights[i] = varies * (x[i] - centre) / unit, weights[i] / one
            # Laplace's rule of succession keeps the slope finite if the classes are apart.
            targets[i] = (
                1 - 1 / (positive / one + 2) if targets[i] > 0 else 1 / (negative / one + 2)
            )
        usual = _USUAL_SLOPE * varies
        slope, offset = _logistic_regression(x, targets, weights, usual * unit, usual * centre)
        out[run, 0], out[run, 1] = -slope / unit, slope * centre / unit - offset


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


@subroutine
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
