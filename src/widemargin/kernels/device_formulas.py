"""The formulas of `sweeps.py` for whole blocks, in the array API `xp`.

`Gpu.fused` makes each function one pass over memory. That rules out `xp.astype`, so a function
gives its result the type of the array `one` by multiplying.
"""

from typing import Any

from widemargin.kernels import sweeps
from widemargin.runtime.gpu import DeviceArray

_UNDERFLOW = -69.0  # e ** this stands for zero, as on the CPU


def of_distances(xp: Any, distances: DeviceArray, gamma: float, one: DeviceArray) -> DeviceArray:
    exponents = distances * -gamma  # NaN, from an overflow, also means far apart.
    return xp.where(exponents > _UNDERFLOW, xp.exp(xp.minimum(exponents, 0.0)), 0.0) * one


def gaussian(
    xp: Any,
    products: DeviceArray,
    source_norms: DeviceArray,
    target_norms: DeviceArray,
    gamma: float,
    one: DeviceArray,
) -> DeviceArray:
    return of_distances(xp, (source_norms + target_norms) - 2.0 * products, gamma, one)


def polynomial(
    xp: Any, products: DeviceArray, gamma: float, coef0: float, degree: float, one: DeviceArray
) -> DeviceArray:
    return (products * gamma + coef0) ** degree * one


def sigmoid(
    xp: Any, products: DeviceArray, gamma: float, coef0: float, one: DeviceArray
) -> DeviceArray:
    base = products * gamma + coef0
    return (xp.tanh(base) + (base - base)) * one  # NaN if the inner product overflowed


def _squared(xp: Any, left: DeviceArray, right: DeviceArray) -> DeviceArray:
    difference = left - right
    return xp.sum(difference * difference, axis=2)


def _absolute(xp: Any, left: DeviceArray, right: DeviceArray) -> DeviceArray:
    return xp.sum(xp.abs(left - right), axis=2)


def _chi_squared(xp: Any, left: DeviceArray, right: DeviceArray) -> DeviceArray:
    difference, total = left - right, left + right
    return xp.sum(difference * xp.where(total > 0.0, difference / total, 0.0), axis=2)


# Each takes rows that broadcast to (sources, targets, features).
DISTANCES = {sweeps.SQUARED: _squared, sweeps.ABSOLUTE: _absolute, sweeps.CHI_SQUARED: _chi_squared}
