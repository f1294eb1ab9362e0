"""The linear SVMs whose intercept is a penalised weight, as in LIBLINEAR."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.runtime import blas
from widemargin.runtime.threads import Team
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Cache, Effort
from widemargin.solvers.linear import choice, lasso
from widemargin.solvers.linear.crammer_singer import CrammerSinger
from widemargin.solvers.linear.design import Design, Features
from widemargin.solvers.linear.losses import Box
from widemargin.solvers.linear.margins import Margins
from widemargin.solvers.linear.problem import Problem
from widemargin.training.progress import Progress

_LEAST_COST = 1e-300  # whose reciprocal is finite
_WORTH_A_THREAD = 40e3  # ns for one pass over the data


class LinearFit(NamedTuple):
    coef: Floats  # (functions, features)
    intercepts: Floats
    certificates: list[Certificate]  # one for each problem


@dataclass
class LinearTrainer:
    features: Features
    bias: float  # the constant feature behind the intercept, or 0 for none
    tol: float
    max_steps: int
    team: Team
    progress: Progress

    def one_against_rest(
        self, labels: Indices, costs: Floats, factors: Floats, *, squared: bool, sparse: bool
    ) -> LinearFit:
        """With more than two classes, a class's factor weighs only on its own function."""

        def state(index: int) -> Problem:
            is_binary = len(factors) == 2
            positive = labels == index + is_binary
            own = costs * (factors[labels] if is_binary else np.where(positive, factors[index], 1))
            rows = own.nonzero()[0]
            signs = np.where(positive[rows], 1.0, -1.0)
            return self._margins(rows, _box(signs, signs, own[rows], squared))

        return self._solve_each(state, len(factors) if len(factors) > 2 else 1, sparse=sparse)

    def crammer_singer(self, labels: Indices, n_classes: int, costs: Floats) -> LinearFit:
        rows = costs.nonzero()[0]
        if n_classes > 2:
            problem = CrammerSinger(self._design(rows), labels[rows], n_classes, costs[rows])
            return self._solve_each(lambda _: problem, 1, n_classes)
        # The two functions are ±f / 2, so the objective is half that of the hinge at twice the C.
        fit = self.one_against_rest(labels, 2 * costs, np.ones(2), squared=False, sparse=False)
        (it,), names = fit.certificates, ("primal_objective", "dual_objective", "duality_gap")
        return fit._replace(certificates=[replace(it, **{n: getattr(it, n) / 2 for n in names})])

    def regression(self, y: Floats, costs: Floats, epsilon: float, *, squared: bool) -> LinearFit:
        rows = costs.nonzero()[0]
        box = _box(y[rows], np.ones(len(rows)), costs[rows], squared)
        box = box._replace(lower=-box.upper, tube=float(epsilon))
        return self._solve_each(lambda _: self._margins(rows, box), 1)

    def _margins(self, rows: Indices, box: Box) -> Margins:
        return Margins(self._design(rows), box)

    def _design(self, rows: Indices) -> Design:
        return Design(self.features, rows, np.array([0, len(rows)]), self.bias, self.team)

    def _solve_each(
        self, state: Callable[[int], Problem], count: int, each: int = 1, *, sparse: bool = False
    ) -> LinearFit:
        """Solve `count` problems, which have `each` functions each."""
        features, certificates = self.features, {}
        n_columns = len(features.original_columns)
        columns = features.original_columns if n_columns < features.n_original else slice(None)
        # A sparse X needs each feature's weights side by side, or SciPy copies them to predict.
        coef, intercepts = np.zeros((features.n_original, count * each)).T, np.zeros(count * each)

        def solve_one(index: int) -> None:
            problem, report = state(index), self.progress.tracker(1 / count, self.tol)
            effort = Effort(self.team, Cache(0), self.tol, self.max_steps, report=report)
            if sparse and isinstance(problem, Margins):
                outcome, verdict = lasso.minimise(problem, effort)
            else:
                outcome, verdict = choice.solve(problem, np.zeros(len(problem.target)), effort)
            proven = verdict.shortfall <= self.tol
            certificates[index] = effort.certificate(verdict.state, outcome, proven=proven)
            for place, z in enumerate(verdict.answer.z.reshape(each, -1), index * each):
                coef[place, columns] = z[:n_columns]
                intercepts[place] = self.bias * z[-1]

        worthwhile = len(features.norms) * features.pass_cost > _WORTH_A_THREAD
        with blas.single_threaded():
            self.team.run(solve_one, range(count), None if worthwhile else 1)
        return LinearFit(coef, intercepts, [certificates[index] for index in range(count)])


def _box(target: Floats, signs: Floats, costs: Floats, squared: bool) -> Box:
    """The terms for cost · max(0, sign · residual), or for cost times its square."""
    bounds = signs * (np.inf if squared else costs)
    softness = 0.5 / np.maximum(costs, _LEAST_COST) if squared else np.zeros(len(costs))
    return Box(target, np.minimum(bounds, 0), np.maximum(bounds, 0), softness)
