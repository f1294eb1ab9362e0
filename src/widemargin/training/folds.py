"""Decision values on held-out rows.

A held-out row stays in the problem with both bounds at zero. So every fold shares the kernel's
rows, can start from another's solution, and gets its held-out values from the gradient for free.
"""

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


def held_out_values(
    trainer: Trainer,
    reduction: Reduction,
    task: Task,
    fold_of: Indices,
    n_folds: int,
    whole: Solved,
    effort: Effort,
    at_once: int,
) -> tuple[Floats, list[Certificate]]:
    """For each row in the first `n_folds`, its value from the function learnt without its fold."""
    values, certificates = np.full(len(fold_of), np.nan), []

    def solve_fold(fold: int) -> None:
        held = fold_of == fold
        without = task._replace(weights=np.where(held, 0.0, task.weights))
        solved = trainer.solve(reduction, without, whole, effort.afresh())
        values[held] = solved.values()[held]
        certificates.append(solved.certificate)

    trainer.team.run(solve_fold, range(n_folds), at_once)
    return values, certificates
