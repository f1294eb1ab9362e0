"""LIBSVM's probabilities for the kinds of SVM that have no classes."""

import math

import numpy as np

from widemargin.arrays import Floats
from widemargin.formats.libsvm_model import N_MARKS


def laplace_scale(errors: Floats) -> float:
    """The mean size of held-out errors, without those beyond five deviations."""
    sizes = np.abs(errors)
    return float(sizes[sizes <= 5 * math.sqrt(2) * sizes.mean()].mean())


def describe_laplace(scale: float, separator: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={separator}{scale:g}"
    )


def density_marks(values: Floats) -> Floats | None:
    """The middles of bins that split the outliers' decision values evenly, and the inliers'."""
    half = N_MARKS // 2
    outside, inside = np.sort(values[values < 0]), np.sort(values[values >= 0])
    if min(len(outside), len(inside)) < half:
        return None
    below = outside[np.arange(half) * len(outside) // half]
    above = inside[np.arange(1, half + 1) * len(inside) // half - 1]
    edges = np.concatenate([below, [0.0], above])
    return (edges[:-1] + edges[1:]) / 2


def inlier_probabilities(values: Floats, marks: Floats) -> Floats:
    return np.clip(np.searchsorted(marks, values, "right") / N_MARKS, 0.001, 0.999)
