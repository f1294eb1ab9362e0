"""Each kind of SVM as the one QP of `solvers.qp`, and its solution as a decision function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.qp import QP
from widemargin.solvers.solution import Solution


class Task(NamedTuple):
    """What one decision function learns from. A row of weight 0 is held out."""

    rows: Indices
    y: Floats  # for two classes, +1 in the first rows and -1 in the rest
    weights: Floats


class Reading(NamedTuple):
    """The decision function is scale · Kβ + intercept."""

    scale: float
    intercept: float
    certificate: Certificate


class Reduction(ABC):
    @abstractmethod
    def state(self, task: Task) -> tuple[QP, list[float]]:
        """The problem, and the sum of each of its groups."""

    def read(self, solution: Solution) -> Reading:
        return Reading(1.0, solution.offsets[0], solution.certificate)

    def constant(self, task: Task) -> float:
        """The decision value everywhere if there is nothing to learn, and otherwise 0."""
        return 0.0

    def size_of_values(self, y: Floats) -> float:
        """How far apart the decision values should be, if that is known."""
        return np.inf

    def widening(self, other: "Reduction") -> float:
        """If the only difference from `other` is wider bounds, the factor on them; else 0."""
        return 0.0


class _TwoClasses(Reduction):
    def constant(self, task: Task) -> float:
        """A class that a fold leaves without rows loses to one that has some."""
        counted = (task.weights > 0).nonzero()[0]
        first = len(counted) and task.y[counted[0]] > 0
        second = len(counted) and task.y[counted[-1]] < 0
        return 0.0 if first and second else 1.0 if first else -1.0


def _ratio(cost: float, earlier: float) -> float:
    return cost / earlier if earlier <= cost < np.inf else 0.0


def _limits(task: Task, cost: float) -> Floats:
    return cost * task.weights if cost < np.inf else np.where(task.weights, cost, 0)


def _signed_bounds(task: Task, cost: float) -> tuple[Floats, Floats]:
    bounds = task.y * _limits(task, cost)
    return np.minimum(bounds, 0), np.maximum(bounds, 0)


@dataclass(frozen=True)
class Classification(_TwoClasses):
    """C-SVC: 0 ≤ yβ ≤ C · weight, and Σβ = 0."""

    C: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        return QP.one_per_row(task.rows, task.y, *_signed_bounds(task, self.C)), [0.0]

    def size_of_values(self, y: Floats) -> float:
        return 1.0

    def widening(self, other: Reduction) -> float:
        return _ratio(self.C, other.C) if isinstance(other, Classification) else 0.0


@dataclass(frozen=True)
class NuClassification(_TwoClasses):
    """ν-SVC: 0 ≤ yβ ≤ weight, and each class carries ν/2 of the total weight."""

    nu: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        n, split = len(task.rows), np.count_nonzero(task.y > 0)
        qp = QP.one_per_row(task.rows, np.zeros(n), *_signed_bounds(task, 1.0))
        # Holding rows out can leave a class a little short of a share that was feasible.
        first, second = task.weights[:split].sum(), task.weights[split:].sum()
        share = min(self.nu * (first + second) / 2, first, second)
        return qp._replace(group_starts=np.array([0, split, n], np.intp)), [share, -share]

    def read(self, solution: Solution) -> Reading:
        """Move the margins to ±1, unless they are too narrow to be told from none."""
        (first, second), certificate = solution.offsets.tolist(), solution.certificate
        margin = (second - first) / 2
        if not margin > (doubt := 10 * certificate.bound):
            if (
                certificate.status in ("optimal", "stalled")
                and certificate.bound <= certificate.tol
            ):
                certificate = replace(certificate, status="no margin")
            margin = max(abs(margin), doubt) or 1.0
        return Reading(1 / margin, (first + second) / 2 / margin, certificate)


@dataclass(frozen=True)
class OneClass(Reduction):
    """One-class: 0 ≤ β ≤ weight, and Σβ is ν of the total weight."""

    nu: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        zeros = np.zeros(len(task.rows))
        return QP.one_per_row(task.rows, zeros, zeros, task.weights), [self.nu * task.weights.sum()]

    def read(self, solution: Solution) -> Reading:
        # Of the intercepts within `tol`, take one that leaves the frontier's own rows inside.
        intercept = max(solution.ceiling, solution.offsets[0])
        return Reading(1.0, intercept + 1e-14 * abs(intercept), solution.certificate)


def _tube(task: Task, cost: float, epsilon: float, n_groups: int) -> QP:
    """Each row has a variable that pulls f up to the tube, and one that pulls it down."""
    n, limits = len(task.rows), _limits(task, cost)
    return QP(
        np.concatenate([task.y - epsilon, task.y + epsilon]),
        np.concatenate([np.zeros(n), -limits]),
        np.concatenate([limits, np.zeros(n)]),
        np.tile(np.arange(n), 2),
        task.rows,
        np.arange(n_groups + 1) * (2 * n // n_groups),
    )


class _Quantities(Reduction):
    def size_of_values(self, y: Floats) -> float:
        return float(y.std())


@dataclass(frozen=True)
class Regression(_Quantities):
    """ε-SVR: each variable is within C · weight of zero, and Σβ = 0."""

    C: float
    epsilon: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        return _tube(task, self.C, self.epsilon, 1), [0.0]

    def widening(self, other: Reduction) -> float:
        if isinstance(other, Regression) and other.epsilon == self.epsilon:
            return _ratio(self.C, other.C)
        return 0.0


@dataclass(frozen=True)
class NuRegression(_Quantities):
    """ν-SVR: each side of the tube carries C · ν/2 of the total weight, which sets its width."""

    C: float
    nu: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        share = self.C * self.nu * task.weights.sum() / 2
        return _tube(task, self.C, 0.0, 2), [share, -share]

    def read(self, solution: Solution) -> Reading:
        return Reading(1.0, solution.offsets.mean(), solution.certificate)
