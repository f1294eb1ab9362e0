"""Decision values on held-out rows.

A held-out row stays in the problem with both bounds at zero. So every fold shares the kernel's
rows, can start from another's solution, and gets its held-out values from the gradient for free.
"""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.batch import Batch
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Effort
from widemargin.training.reductions import Reduction, Task
from widemargin.training.solved import Solved
from widemargin.training.trainer import Trainer


def deal(by_class: Indices, labels: Indices, n_folds: int, rng: np.random.Generator) -> Indices:
    """A fold for each of the rows `by_class`, which spreads every class evenly over the folds."""
    shuffled = rng.permutation(by_class)
    fold_of = np.zeros(len(labels), np.intp)
    fold_of[shuffled[np.argsort(labels[shuffled], kind="stable")]] = (
        np.arange(len(shuffled)) % n_folds
    )
    return fold_of


def solve_paths(
    trainer: Trainer,
    reductions: Sequence[Reduction],
    task: Task,
    weightings: Sequence[Floats],
    effort: Effort,
    first: Solved | None = None,
) -> Iterator[list[tuple[Solved, float]]]:
    """For each reduction in turn, yield its solution and seconds for each weighting of the rows.

    A fold starts from its own last solution, or failing that from `first` or another fold's.
    """
    path = _Path(trainer, [Task(task.rows, task.y, weights) for weights in weightings], effort)
    for step, reduction in enumerate(reductions):
        started = time.perf_counter()
        if step and (factor := reduction.widening(reductions[step - 1])):
            path.widen(reduction, factor)
        else:
            path.solve(reduction, first)
        seconds = (time.perf_counter() - started) / len(weightings)
        yield [(path.latest[fold], seconds) for fold in range(len(weightings))]


class _Path:
    """The folds of one task, as they go from one reduction to the next."""

    def __init__(self, trainer: Trainer, tasks: list[Task], effort: Effort) -> None:
        self._trainer, self._tasks, self._effort = trainer, tasks, effort
        self.latest: dict[int, Solved] = {}
        self._batch: Batch | None = None
        self._place_in_batch: dict[int, int] = {}

    def solve(self, reduction: Reduction, first: Solved | None) -> None:
        folds = list(range(len(self._tasks)))
        if not (self.latest or first):
            self._solve(reduction, [folds.pop(0)], None)
        self._solve(reduction, folds, first or self.latest[0])

    def _solve(self, reduction: Reduction, folds: list[int], near: Solved | None) -> None:
        jobs = [(self._tasks[i], self.latest.get(i, near), self._effort.afresh()) for i in folds]
        self.latest.update(zip(folds, self._trainer.solve_all(reduction, jobs), strict=True))
        self._batch = None

    def widen(self, reduction: Reduction, factor: float) -> None:
        # Bounds that hold nothing back can widen without changing the optimum.
        folds = [i for i, it in self.latest.items() if not _is_unhindered(it.certificate)]
        if folds and not (self._batch and self._batch.is_intact):
            self._batch = self._trainer.batch_of([self.latest[i] for i in folds], self._effort)
            self._place_in_batch = {fold: place for place, fold in enumerate(folds)}
        if not (folds and self._batch):
            return self._solve(reduction, folds, None)
        places = [self._place_in_batch[fold] for fold in folds]
        solutions = self._batch.widen(factor, places)
        for fold, place, solution in zip(folds, places, solutions, strict=True):
            self.latest[fold] = Solved(self._batch.qps[place], solution, *reduction.read(solution))


def _is_unhindered(certificate: Certificate) -> bool:
    return certificate.status == "optimal" and not certificate.n_bounded


def held_out_values(
    trainer: Trainer,
    reduction: Reduction,
    task: Task,
    fold_of: Indices,
    n_folds: int,
    whole: Solved,
    effort: Effort,
) -> tuple[Floats, list[Certificate]]:
    """For each row in the first `n_folds`, its value from the function learnt without its fold."""
    weightings = [np.where(fold_of == fold, 0.0, task.weights) for fold in range(n_folds)]
    # With the same total weight, a fold's values are as large as the whole model's at any C.
    weightings = [each * (task.weights.sum() / each.sum()) for each in weightings]
    (row,) = solve_paths(trainer, [reduction], task, weightings, effort, whole)
    values = np.full(len(fold_of), np.nan)
    for fold, (solved, _) in enumerate(row):
        np.copyto(values, solved.values(), where=fold_of == fold)
    return values, [solved.certificate for solved, _ in row]
