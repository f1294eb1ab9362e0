"""Decision values on held-out rows.

A held-out row stays in the problem with both bounds at zero. So every fold shares the kernel's
rows, can start from another's solution, and gets its held-out values from the gradient for free.
"""

from collections.abc import Sequence

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers import batch
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.effort import Effort
from widemargin.training import starts
from widemargin.training.reductions import Reduction, Task
from widemargin.training.solved import Solved
from widemargin.training.trainer import Trainer

_FROM_FIRST = 0, 1.0  # a start: the batch's first solution, unscaled


def deal(by_class: Indices, labels: Indices, n_folds: int, rng: np.random.Generator) -> Indices:
    """A fold for each of the rows `by_class`, which spreads every class evenly over the folds."""
    shuffled = rng.permutation(by_class)
    fold_of = np.zeros(len(labels), np.intp)
    fold_of[shuffled[np.argsort(labels[shuffled], kind="stable")]] = (
        np.arange(len(shuffled)) % n_folds
    )
    return fold_of


class Folds:
    """One task under several weightings of its rows, solved for one reduction after another.

    A fold starts from its own last solution, or failing that from `whole` or the first fold's.
    The latest results are in arrays with a row for each fold.
    """

    def __init__(
        self,
        trainer: Trainer,
        task: Task,
        weightings: Sequence[Floats],
        effort: Effort,
        whole: Solved | None = None,
    ) -> None:
        self._trainer, self._effort, self._whole = trainer, effort, whole
        self._tasks = [Task(task.rows, task.y, weights) for weights in weightings]
        self._reduction: Reduction | None = None
        self._batch: batch.Batch | None = None  # Small folds stay in one, with no `Solved` each.
        self.solved: dict[int, Solved] = {}
        self.values = np.empty((len(weightings), len(task.rows)))  # of the decision function
        self.coefficients = np.empty(self.values.shape)  # where a row has one variable
        self.intercepts = np.empty(len(weightings))
        self.changed = np.arange(len(weightings))  # The others are as for the last reduction.
        self._n_bounded, self._n_support = np.empty((2, len(weightings)))

    @property
    def shortfalls(self) -> dict[int, Certificate]:
        """The certificate of each fold that is not optimal."""
        proofs = ((fold, it.certificate) for fold, it in self.solved.items())
        return {fold: proof for fold, proof in proofs if proof.status != "optimal"}

    def solve(self, reduction: Reduction) -> None:
        factor = reduction.widening(self._reduction) if self._reduction else 0.0
        due = everything = np.arange(len(self._tasks))
        if factor:  # Bounds that hold nothing back can widen without changing the optimum.
            is_due = self._n_bounded != 0
            is_due[list(self.shortfalls)] = True
            due = is_due.nonzero()[0]
        if len(due):
            if factor and self._batch and self._batch.is_intact:
                grows = starts.is_held_back(self._n_bounded, self._n_support)
                self._batch.widen(factor, np.where(grows, factor, 1.0), due)
            elif together := self._start_batch(reduction):
                self._batch, due = together, everything
                together.solve(due)
            else:
                due = everything if self._batch else due  # The batch has their only solutions.
                self._solve_apart(reduction, due.tolist())
            self._reduction = reduction
            if self._batch:
                self._record_batch(self._batch, reduction)
        self.changed = due

    def _near(self, fold: int) -> Solved | None:
        if not (self._batch and self._reduction):
            return self.solved.get(fold) or self._whole
        solution = self._batch.solution(fold)
        return Solved(self._batch.qp(fold), solution, *self._reduction.read(solution))

    def _start_batch(self, reduction: Reduction) -> batch.Batch | None:
        """A batch for all the folds, if they are small. The ν types need a `Solved` to be read."""
        if self._trainer.finds_weights or not self._trainer.is_batched(self.values.shape[1]):
            return None
        problems = []
        for fold, task in enumerate(self._tasks):
            (qp, sums), near = reduction.state(task), self._near(fold)
            if any(sums) or reduction.constant(task):
                return None
            start = _FROM_FIRST if fold and not near else starts.start(qp, sums, near)
            problems.append(batch.Problem(qp, sums, self._effort.afresh(), *start))
        level, *others = set(batch.levels_of(self._trainer.grams, problems))
        if others or level is None:
            return None
        return batch.Batch(self._trainer.grams, level, problems)

    def _solve_apart(self, reduction: Reduction, due: list[int]) -> None:
        for group in [due] if self._near(0) else [due[:1], due[1:]]:
            nears = [self._near(fold) or self._near(0) for fold in group]
            jobs = [
                (self._tasks[fold], near, self._effort.afresh())
                for fold, near in zip(group, nears, strict=True)
            ]
            for fold, solved in zip(group, self._trainer.solve_all(reduction, jobs), strict=True):
                self._record(fold, solved)
        self._batch = None

    def _record(self, fold: int, solved: Solved) -> None:
        self.solved[fold], proof = solved, solved.certificate
        self.values[fold], self.intercepts[fold] = solved.values(), solved.intercept
        self.coefficients[fold] = solved.scale * solved.solution.beta[: self.values.shape[1]]
        self._n_bounded[fold], self._n_support[fold] = proof.n_bounded, proof.n_support

    def _record_batch(self, together: batch.Batch, reduction: Reduction) -> None:
        beta, f = (each.reshape(len(self.values), -1) for each in together.point)
        np.add(f, together.offsets, out=self.values)
        self.coefficients[:], self.intercepts[:] = beta[:, : f.shape[1]], together.offsets[:, 0]
        self._n_bounded[:] = together.states.n_bounded
        self._n_support[:] = together.states.n_support
        self.solved = {}
        for fold, solution in together.handed_over.items():
            self._record(fold, Solved(together.qp(fold), solution, *reduction.read(solution)))


def held_out_values(
    trainer: Trainer,
    reduction: Reduction,
    task: Task,
    fold_of: Indices,
    n_folds: int,
    whole: Solved,
    effort: Effort,
) -> tuple[Floats, list[Certificate]]:
    """For each row in the first `n_folds`, its value from the function learnt without its fold.

    Also return the certificates of any folds that are not optimal.
    """
    is_held = fold_of == np.arange(n_folds)[:, None]
    weightings = np.where(is_held, 0.0, task.weights)
    # With the same total weight, a fold's values are as large as the whole model's at any C.
    weightings *= task.weights.sum() / weightings.sum(axis=1, keepdims=True)
    folds = Folds(trainer, task, list(weightings), effort, whole)
    folds.solve(reduction)
    values = np.full(len(fold_of), np.nan)
    values[is_held.nonzero()[1]] = folds.values[is_held]
    return values, list(folds.shortfalls.values())
