"""The trainers, with their heavy sums left to the workers."""

import functools

import numpy as np

from widemargin.arrays import Indices
from widemargin.cluster.design import ClusterDesign
from widemargin.cluster.grams import cluster_grams
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Gram
from widemargin.solvers.linear.losses import Box
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.problem import Problem
from widemargin.training.linear import LinearTrainer
from widemargin.training.trainer import Trainer


class ClusterTrainer(Trainer):
    features = None  # The linear kernel's own solvers need all the rows at hand.

    @functools.cached_property
    def grams(self) -> list[Gram]:
        assert isinstance(self.kernel, FormulaKernel)
        return cluster_grams(self.kernel, self.X, self.cache)


class ClusterLinearTrainer(LinearTrainer):
    def _margins(self, rows: Indices, box: Box) -> Margins:
        design = ClusterDesign(self.features, rows, np.array([0, len(rows)]), self.bias, self.team)
        problem = _NewtonMargins(design, box)
        problem.is_small = False
        return problem


class _NewtonMargins(Margins):
    """Takes only whole Newton steps, which need nothing of the rows but sums."""

    near_kinks, sample = Problem.near_kinks, Problem.sample

    def newton_cost(self) -> float:
        return 0.0
