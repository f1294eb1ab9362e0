"""Each kind of SVM as the one QP of `solvers.qp`, and its solution as a decision function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.solvers.qp import QP
from widemargin.training.tasks import Task, Tasks


class Reading(NamedTuple):
    """The decision function is scale · Kβ + intercept. Each is one value, or one for each task."""

    scale: Any
    intercept: Any
    has_margin: Any = True


class Reduction(ABC):
    @abstractmethod
    def state(self, task: Task) -> tuple[QP, list[float]]:
        """The problem, and the sum of each of its groups."""

    def state_all(self, tasks: Tasks) -> tuple[QP, Floats]:
        """Every task's problem end to end, and a row of sums for each."""
        qps, sums = zip(*map(self.state, map(tasks.at, range(tasks.n_tasks))), strict=True)
        return QP(*map(np.concatenate, zip(*qps, strict=True))), np.array(sums)

    def read(self, offsets: Floats, bound: Any, ceiling: Any) -> Reading:
        """Read a solution's offsets, given its `Assessment`; or a row of them for each task."""
        return Reading(1.0, offsets.T[0])

    def constant(self, task: Task) -> float:
        """The decision value everywhere if there is nothing to learn, and otherwise 0."""
        return 0.0

    def can_learn(self, tasks: Tasks) -> Values:
        """For each task, whether it has no `constant`."""
        return np.ones(tasks.n_tasks, bool)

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

    def can_learn(self, tasks: Tasks) -> Values:
        return np.logical_and(*_class_totals(tasks))


def _class_totals(tasks: Tasks) -> list[Floats]:
    """For every task the weight of its first class, and then that of its second."""
    return [tasks.totals(tasks.weights * side).ravel() for side in (tasks.y > 0, tasks.y < 0)]


def _end_to_end(tasks: Tasks, target: Any, cost: float, *splits: Indices) -> QP:
    """Problems with two classes and a variable for each row, whose groups part at `splits`."""
    count, sizes = len(tasks.weights), np.diff(tasks.starts)
    row_of: Any = np.arange(len(tasks.rows)) - tasks.starts[:-1].repeat(sizes)
    group_starts: Any = np.column_stack([0 * sizes, *splits, sizes]).ravel()
    target, row_of, rows, group_starts = (
        np.concatenate([it] * count) for it in (target, row_of, tasks.rows, group_starts)
    )
    lower, upper = _signed_bounds(tasks, cost)
    return QP(target, lower.ravel(), upper.ravel(), row_of, rows, group_starts)


def _ratio(cost: float, earlier: float) -> float:
    return cost / earlier if earlier <= cost < np.inf else 0.0


def _limits(task: Task | Tasks, cost: float) -> Floats:
    return cost * task.weights if cost < np.inf else np.where(task.weights, cost, 0)


def _signed_bounds(task: Task | Tasks, cost: float) -> tuple[Floats, Floats]:
    bounds = task.y * _limits(task, cost)
    return np.minimum(bounds, 0), np.maximum(bounds, 0)


@dataclass(frozen=True)
class Classification(_TwoClasses):
    """C-SVC: 0 ≤ yβ ≤ C · weight, and Σβ = 0."""

    C: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        return QP.one_per_row(task.rows, task.y, *_signed_bounds(task, self.C)), [0.0]

    def state_all(self, tasks: Tasks) -> tuple[QP, Floats]:
        return _end_to_end(tasks, tasks.y, self.C), np.zeros((tasks.n_tasks, 1))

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
        share = self._share(task.weights[:split].sum(), task.weights[split:].sum())
        return qp._replace(group_starts=np.array([0, split, n], np.intp)), [share, -share]

    def state_all(self, tasks: Tasks) -> tuple[QP, Floats]:
        qp = _end_to_end(tasks, np.zeros(len(tasks.rows)), 1.0, tasks.n_first())
        return qp, np.outer(self._share(*_class_totals(tasks)), [1, -1])

    def _share(self, first: Any, second: Any) -> Any:
        # Holding rows out can leave a class a little short of a share that was feasible.
        return np.minimum(self.nu * (first + second) / 2, np.minimum(first, second))

    def read(self, offsets: Floats, bound: Any, ceiling: Any) -> Reading:
        """Move the margins to ±1, unless they are too narrow to be told from none."""
        first, second = offsets.T
        margin, doubt = (second - first) / 2, 10 * bound
        unit = np.fmax(abs(margin), doubt)
        unit += unit == 0
        return Reading(1 / unit, (first + second) / 2 / unit, margin > doubt)


@dataclass(frozen=True)
class OneClass(Reduction):
    """One-class: 0 ≤ β ≤ weight, and Σβ is ν of the total weight."""

    nu: float

    def state(self, task: Task) -> tuple[QP, list[float]]:
        zeros = np.zeros(len(task.rows))
        return QP.one_per_row(task.rows, zeros, zeros, task.weights), [self.nu * task.weights.sum()]

    def read(self, offsets: Floats, bound: Any, ceiling: Any) -> Reading:
        # Of the intercepts within `tol`, take one that leaves the frontier's own rows inside.
        intercept = np.maximum(ceiling, offsets.T[0])
        return Reading(1.0, intercept + 1e-14 * abs(intercept))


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

    def read(self, offsets: Floats, bound: Any, ceiling: Any) -> Reading:
        return Reading(1.0, offsets.mean(axis=-1))
