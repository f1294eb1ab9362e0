"""LIBSVM's scores, over one batch of rows after another."""

import math

import numpy as np

from widemargin.arrays import Floats


class Tally:
    def __init__(self) -> None:
        self.total, self.correct, self._squared_error = 0, 0, 0.0
        self._origin, self._sums, self._products = np.zeros((2, 1)), np.zeros(2), np.zeros((2, 2))

    def add(self, truth: Floats, predicted: Floats) -> None:
        both = np.array([truth, predicted], float)
        if not self.total:  # Sums about the first row lose no digits to a common offset.
            self._origin = both[:, :1].copy()
        self.total += len(truth)
        self.correct += int(np.count_nonzero(truth == predicted))
        self._squared_error += float(np.square(truth - predicted).sum())
        both -= self._origin
        self._sums += both.sum(axis=1)
        self._products += np.einsum("in,jn->ij", both, both)

    @property
    def percent(self) -> float:
        return self.correct / self.total * 100

    @property
    def mean_squared_error(self) -> float:
        return self._squared_error / self.total

    @property
    def squared_correlation(self) -> float:
        (xx, xy), (_, yy) = self._products - np.outer(self._sums, self._sums) / self.total
        return float(xy * xy / (xx * yy)) if xx * yy > 0 else math.nan
