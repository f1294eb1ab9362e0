"""Regression and one-class models: one function, learnt from all the rows."""

from collections.abc import Sequence

import numpy as np

from widemargin.arrays import Floats
from widemargin.solvers.effort import Effort
from widemargin.training.reductions import NuRegression, Reduction, Regression
from widemargin.training.schedule import Job, learn_each
from widemargin.training.solved import Function
from widemargin.training.starts import Guess
from widemargin.training.tasks import Task
from widemargin.training.trainer import Fitted, Trainer


def train_single(
    trainer: Trainer,
    reduction: Reduction,
    y: Floats,
    weights: Floats,
    guesses: Sequence[Guess] | None = None,
) -> Fitted:
    rows = np.flatnonzero(weights)
    # The intercept is free, so it can take a common offset that would cost the solver digits.
    centre = float(np.median(y[rows]))
    task = Task(rows, y[rows] - centre, weights[rows])

    def learn(job: Job) -> list[Function]:
        (guess,), effort = job.guesses, job.effort
        solved = trainer.solve(reduction, task, guess, effort)
        if not isinstance(reduction, NuRegression):
            return [solved.function()]
        upper_edge, lower_edge = solved.solution.offsets.tolist()
        function = solved.function()._replace(epsilon=max(0.0, (upper_edge - lower_edge) / 2))
        if not function.certificate.status.endswith("limit"):
            function = _without_tube(trainer, reduction, task, function, effort)
        return [function]

    (function,) = learn_each(trainer, learn, [len(rows)], guesses or [None])
    model = trainer.model(
        function.rows,
        np.array([len(function.rows)]),
        function.coefficients[None],
        [function._replace(intercept=function.intercept + centre)],
    )
    size = reduction.size_of_values(task.y)
    return Fitted(model, function.rows, [function.certificate], size, function.epsilon)


def _without_tube(
    trainer: Trainer, reduction: NuRegression, task: Task, function: Function, effort: Effort
) -> Function:
    """Finish as ε-SVR with ε = 0, if the coefficients leave some of ν's total unused.

    The tube then has no width, and a row's two variables hold the surplus against each other,
    which costs their difference its digits.
    """
    total = reduction.C * reduction.nu * task.weights.sum()
    if np.abs(function.coefficients).sum() >= total * (1 - 1e-9):
        return function
    guess = trainer.guess(function)
    flat = trainer.solve(Regression(reduction.C, 0.0), task, guess, effort).function()
    return flat if np.abs(flat.coefficients).sum() <= total else function
