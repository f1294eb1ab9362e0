"""Many like tasks at once: pairs of classes, the folds of one task, or both.

A held-out row stays in the problem with both bounds at zero. So every fold shares the kernel's
rows, can start from another's solution, and gets its held-out values from the gradient for free.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers import precision, stack
from widemargin.solvers.batch import Batch, most_variables
from widemargin.solvers.certificate import Certificate, is_held_back
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear import linear_kernel
from widemargin.training import starts
from widemargin.training.functions import Functions
from widemargin.training.reductions import Reduction
from widemargin.training.solved import Solved
from widemargin.training.starts import Guess, Near
from widemargin.training.tasks import Tasks
from widemargin.training.trainer import Trainer


class Crowd:
    """Tasks that are solved for one reduction after another: in a batch, if they are small.

    A task starts from its own last solution, or else from that of its set's first weighting, which
    starts from the set's guess. The latest results are in arrays. Only a task that had to be solved
    alone has a `Solved`, which costs more than a small one's arithmetic.
    """

    def __init__(
        self, trainer: Trainer, tasks: Tasks, effort: Effort, guesses: Sequence[Guess | None] = ()
    ) -> None:
        self._trainer, self._tasks, self._effort, self._guesses = trainer, tasks, effort, guesses
        self._n_sets, count = tasks.n_sets, tasks.n_tasks
        self._sizes = np.diff(tasks.starts)
        self._reduction: Reduction | None = None
        self._batch: Batch | None = None
        self._trial: linear_kernel.Trial | None = None  # What it may spend, on a linear kernel.
        self.solved: dict[int, Solved] = {}
        # Of the decision function, and where a row has one variable. Each is laid out like weights.
        self.values, self.coefficients = np.empty((2, *tasks.weights.shape))
        self.intercepts, self.errors, self._n_bounded, self._n_support = np.zeros((4, count))
        self.changed = np.arange(0)  # The others are as they were for the last reduction.

    @property
    def shortfalls(self) -> dict[int, Certificate]:
        """The certificate of each task that is not optimal."""
        proofs = ((index, it.certificate) for index, it in self.solved.items())
        return {index: proof for index, proof in proofs if proof.status != "optimal"}

    def solve(self, reduction: Reduction, indices: Indices) -> None:
        """Solve these tasks, which must be the same each time. A set's must come together."""
        factor = reduction.widening(self._reduction) if self._reduction else 0.0
        due = indices
        if factor:  # Bounds that hold nothing back can widen without changing the optimum.
            is_due = self._n_bounded != 0
            is_due[list(self.shortfalls)] = True
            due = indices[is_due[indices]]
        self.changed = due
        if not len(due):
            return
        if factor and self._batch:
            grows = is_held_back(self._n_bounded, self._n_support)
            self._batch.widen(factor, np.where(grows, factor, 1.0), due)
        else:
            self._leave_batch(indices)
            self._batch = self._solve_together(reduction, indices)
            self.changed = due = indices if self._batch else due
        self._reduction = reduction
        if self._batch:
            self._settle(self._batch, reduction, due)
        else:
            for index in due.tolist():
                self.record(index, self._solve_alone(reduction, index))

    def record(self, index: int, solved: Solved) -> None:
        """Take a task's solution from elsewhere."""
        place, proof = self._tasks.place(index), solved.certificate
        self.solved[index], self.intercepts[index] = solved, solved.intercept
        self.values[place], self.errors[index] = solved.values(), solved.scale * proof.bound
        self.coefficients[place] = solved.scale * solved.solution.beta[: len(solved.qp.rows)]
        self._n_bounded[index], self._n_support[index] = proof.n_bounded, proof.n_support

    def functions(self) -> Functions:
        """The function of each set's first weighting."""
        count, alone = self._n_sets, [index for index in self.solved if index < self._n_sets]
        if not self._batch or len(alone) == count:
            return Functions.of([self.solved[index].function() for index in range(count)])
        used = (self.coefficients[0] != 0).nonzero()[0]
        owners = np.arange(count).repeat(self._sizes)[used]
        terms = owners, self._tasks.rows[used], self.coefficients[0, used]
        functions = Functions(*terms, self.intercepts[:count], self._batch.certificates(count))
        for index in alone:
            function = self.solved[index].function()
            functions.certificates[index] = function.certificate
            if function.weights is not None:
                functions.weights[index] = function.weights
        return functions

    def _near(self, index: int) -> Near:
        first = index % self._n_sets
        if solved := self.solved.get(index) or self.solved.get(first):
            return solved
        return self._guesses[index] if index < len(self._guesses) else None

    def _solve_alone(self, reduction: Reduction, index: int, *, may_try: bool = True) -> Solved:
        task, near, effort = self._tasks.at(index), self._near(index), self._effort.afresh()
        with effort.team.out_of_turn():
            return self._trainer.solve(reduction, task, near, effort, may_try=may_try)

    def _leave_batch(self, indices: Indices) -> None:
        if (batch := self._batch) and (reduction := self._reduction):
            for index in set(indices.tolist()) - set(self.solved):
                self.solved[index] = Solved.of(reduction, batch.qp(index), batch.solution(index))
        self._batch = None

    def _solve_together(self, reduction: Reduction, indices: Indices) -> Batch | None:
        """Start a batch if the tasks are small, in the precision that most of them start in."""
        trainer, tasks, effort = self._trainer, self._tasks, self._effort
        if not trainer.is_batched(n_rows := int(self._sizes.max())):
            return None
        (qp, sums), is_member = reduction.state_all(tasks), reduction.can_learn(tasks)
        n_variables = n_rows * len(qp.target) // len(qp.rows)
        usual = precision.first_level(trainer.grams, n_rows, n_variables, effort.cache)
        nears = {}
        if self.solved or any(self._guesses):
            nears = {index: near for index in indices.tolist() if (near := self._near(index))}
        levels = {index: starts.level_after(near, usual) for index, near in nears.items()}
        level = statistics.mode(levels.values()) if levels else usual
        if level is None or n_variables > most_variables(trainer.grams[level], effort.cache):
            return None

        self._trial = None
        if trainer.features and not qp.is_unbounded():
            self._trial = linear_kernel.Trial(trainer.features, n_rows, effort, in_crowd=True)
            effort = self._trial.effort
        batch = Batch(trainer.grams, level, qp, sums, self._sizes, effort.afresh())
        if len(later := indices[indices >= self._n_sets]) and not self.solved:
            batch.follow(later, later % self._n_sets, tasks.growths()[later])
        for index, near in nears.items():
            is_member[index] &= levels[index] == level
            if is_member[index] and isinstance(near, Solved):
                growth = starts.growth_from(batch.qp(index), near)
                batch.start_near(index, near.solution.checkpoint, growth)
            elif is_member[index]:
                batch.start_at(index, starts.point(batch.qp(index), sums[index].tolist(), near))
        batch.solve(indices[is_member[indices]])
        return batch

    def _settle(self, batch: Batch, reduction: Reduction, due: Indices) -> None:
        """Read the batch's results, and finish alone those that are in doubt."""
        states, (beta, f) = batch.states, (it.reshape(len(self.values), -1) for it in batch.point)
        scales, intercepts, is_clear = reduction.read(batch.offsets, states.bound, states.ceiling)
        self.intercepts[:], beta = intercepts, beta[:, : f.shape[1]]
        np.multiply(scales, states.bound, out=self.errors)
        if isinstance(scales, np.ndarray):
            scales = self._for_each_row(scales)
            beta, f = scales * beta, scales * f
        self.coefficients[:] = beta
        np.add(f, self._for_each_row(self.intercepts), out=self.values)
        self._n_bounded[:], self._n_support[:] = states.n_bounded, states.n_support

        is_settled = (batch.progress == stack.PROVEN) & is_clear
        if self._trial:
            is_settled &= self._trial.stands(states, batch.precision)
        for index, solved in list(self.solved.items()):
            if is_settled[index]:
                del self.solved[index]
            else:
                self.record(index, solved)
        for index in due[~is_settled[due]].tolist():
            solved = self._finish(batch, reduction, index)
            batch.keep(index, solved.solution.checkpoint)
            self.record(index, solved)

    def _for_each_row(self, values: Floats) -> Floats:
        return values.reshape(-1, self._n_sets).repeat(self._sizes, axis=1)

    def _finish(self, batch: Batch, reduction: Reduction, index: int) -> Solved:
        if batch.progress[index] == stack.LEFT_OUT:
            return self._solve_alone(reduction, index)
        with self._effort.team.out_of_turn():
            if self._trial:
                solution = self._trial.vet(lambda: batch.solution(index))
            else:
                solution = batch.solution(index)
        if solution is None:
            return self._solve_alone(reduction, index, may_try=False)
        return Solved.of(reduction, batch.qp(index), solution)
