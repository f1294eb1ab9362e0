"""What decision functions learn from. A row of weight 0 is held out."""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices


class Task(NamedTuple):
    rows: Indices
    y: Floats  # for two classes, +1 in the first rows and -1 in the rest
    weights: Floats


class Tasks(NamedTuple):
    """Sets of rows end to end, each under several weightings.

    They are numbered through the first weighting's sets, then through the second's, and so on.
    """

    rows: Indices
    y: Floats
    weights: Floats  # (weightings, rows)
    starts: Indices  # of each set, and then the end

    @property
    def n_sets(self) -> int:
        return len(self.starts) - 1

    @property
    def n_tasks(self) -> int:
        return len(self.weights) * self.n_sets

    def place(self, index: int) -> tuple[int, slice]:
        """Where a task is in `weights`."""
        weighting, own = divmod(index, len(self.starts) - 1)
        return weighting, slice(self.starts[own], self.starts[own + 1])

    def at(self, index: int) -> Task:
        weighting, own = self.place(index)
        return Task(self.rows[own], self.y[own], self.weights[weighting, own])

    def n_first(self) -> Indices:
        """With two classes, each set's rows of the first."""
        return np.add.reduceat(self.y > 0, self.starts[:-1], dtype=np.intp)

    def growths(self) -> Floats:
        """For each task, the most by which a row outweighs itself in the first weighting."""
        ratios = self.weights / np.where(self.weights[0], self.weights[0], np.inf)
        return np.maximum.reduceat(ratios, self.starts[:-1], axis=1).ravel()

    def totals(self, weights: Floats) -> Floats:
        """The sum over each set of something that is laid out like `weights`."""
        return np.add.reduceat(weights, self.starts[:-1], axis=1)
