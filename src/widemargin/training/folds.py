"""Decision values on held-out rows.

A held-out row stays in the problem with both bounds at zero. So every fold shares the kernel's
rows, can start from another's solution, and gets its held-out values from the gradient for free.
"""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Effort
from widemargin.training.reductions import Reduction, Task
from widemargin.training.trainer import Solved, Trainer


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
    latest: list[Solved | None] = [first] * len(weightings)
    for step, reduction in enumerate(reductions):
        row: list[tuple[Solved, float]] = []
        is_relaxed = step > 0 and reduction.relaxes(reductions[step - 1])
        for fold, weights in enumerate(weightings):
            solved, started = latest[fold], time.perf_counter()
            # Bounds that hold nothing back can widen without changing the optimum.
            if not (is_relaxed and solved and _is_unhindered(solved.certificate)):
                near = solved or (row[-1][0] if row else None)
                solved = trainer.solve(
                    reduction, Task(task.rows, task.y, weights), near, effort.afresh()
                )
            row.append((solved, time.perf_counter() - started))
            latest[fold] = solved
        yield row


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
