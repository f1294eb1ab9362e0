"""The built-in kernels: what they compute, and how far each precision can be trusted with it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels import sweeps
from widemargin.kernels.formula_grams import DenseGram, DirectSparseGram, Side, SparseGram
from widemargin.kernels.gram import Against, Gram
from widemargin.kernels.points import DensePoints, Points, as_points

# Each kernel's kind of formula, and its metric if it is exp(-gamma * distance).
FORMULAS = {
    "linear": (sweeps.POLYNOMIAL, None),  # x·z
    "poly": (sweeps.POLYNOMIAL, None),  # (gamma x·z + coef0) ** degree
    "sigmoid": (sweeps.SIGMOID, None),  # tanh(gamma x·z + coef0)
    "rbf": (sweeps.EXPONENTIAL, sweeps.SQUARED),  # Σ (x - z)²
    "laplacian": (sweeps.EXPONENTIAL, sweeps.ABSOLUTE),  # Σ |x - z|
    "chi2": (sweeps.EXPONENTIAL, sweeps.CHI_SQUARED),  # Σ (x - z)² / (x + z)
}


@dataclass(frozen=True)
class FormulaKernel:
    """One of `FORMULAS`, with its parameters."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def formula(self) -> sweeps.Formula:
        if self.name == "linear":
            return sweeps.POLYNOMIAL, 1.0, 0.0, 1
        return FORMULAS[self.name][0], float(self.gamma), float(self.coef0), int(self.degree)

    @property
    def metric(self) -> int | None:
        return FORMULAS[self.name][1]

    def grams(self, X: Matrix) -> list[Gram]:
        sources = self._sources(X)
        return self._ladder(sources.points, sources)

    def keep(self, X: Matrix, support: Indices) -> Matrix:
        return X[support].astype(np.float64, copy=False)

    def against(self, kept: Matrix) -> Against:
        sources = self._sources(kept)
        return Against(
            lambda X: self._ladder(sources.points.like(self._checked(X)), sources),
            math.ceil(sources.points.terms_per_row),
        )

    def _checked(self, X: Matrix) -> Matrix:
        if self.name == "chi2" and (least := X.min()) < 0:
            raise ValueError(
                f"Negative values in data passed to the chi2 kernel, such as {least:g}. "
                "It is meant for counts and histograms."
            )
        return X

    def points(self, X: Matrix, like: Points | None = None) -> Points:
        """The rows in the form and about the centre of `like`, or else those that suit them."""
        if like:
            return like.like(self._checked(X))
        centred = self.metric in (sweeps.SQUARED, sweeps.ABSOLUTE)
        power = 2 if self.metric in (None, sweeps.SQUARED) else 1
        return as_points(self._checked(X), centred=centred, power=power)

    def between(self, targets: Points, sources: Points) -> list[Gram]:
        """The grams of two sets of rows, of which one is `like` the other."""
        return self._ladder(targets, Side(sources, self._error_factors(sources)))

    def _sources(self, X: Matrix) -> Side:
        points = self.points(X)
        return Side(points, self._error_factors(points))

    def _targets(self, points: Points, sources: Side) -> Side:
        if self.metric is not None:
            # A value matters only if its two rows are close, and then either's factor will do.
            return Side(points, np.ones(len(points.norms)))
        return sources if points is sources.points else Side(points, self._error_factors(points))

    def _ladder(self, points: Points, sources: Side) -> list[Gram]:
        formula, metric, targets = self.formula, self.metric, self._targets(points, sources)
        dense = isinstance(points, DensePoints)
        dtypes: list[type[np.floating[Any]]] = [np.float32, np.float64]
        if dense and metric not in (None, sweeps.SQUARED):
            dtypes.pop()  # These are always summed directly, so centring could only lose digits.
        form, quick_metric = (
            DenseGram if dense else SparseGram,
            metric if metric != sweeps.SQUARED else None,
        )
        ladder: list[Gram] = [
            form(formula, quick_metric, dtype, targets, sources) for dtype in dtypes
        ]
        if metric is not None:
            direct = DenseGram.direct if dense else DirectSparseGram
            ladder.append(direct(formula, metric, points.X, sources.points.X))
        return ladder

    def _growth(self, points: Points) -> Any:
        """A sum of t terms is off by about sqrt(t) / 4 roundoffs of its size; half in blocks."""
        terms = points.X.shape[1] / 4 if isinstance(points, DensePoints) else points.lengths
        return np.maximum(1, np.sqrt(terms) / 4)

    def _error_factors(self, points: Points) -> Floats:
        kind, gamma, coef0, degree = self.formula
        dense = isinstance(points, DensePoints)
        growth = self._growth(points)
        with np.errstate(over="ignore", invalid="ignore"):
            reach = gamma * points.norms
            if kind == sweeps.POLYNOMIAL:
                return np.sqrt(max(degree, 1) * growth) * (reach + abs(coef0)) ** (degree / 2)
            if kind == sweeps.SIGMOID:
                return np.sqrt(1 + abs(coef0) + growth * reach)
            if dense and self.metric != sweeps.SQUARED:  # Nothing cancels, but inputs are rounded.
                return growth + gamma * np.sqrt(points.norms)
            return 1 + growth * reach


def is_linear(kernel: object) -> bool:
    return isinstance(kernel, FormulaKernel) and kernel.name == "linear"
