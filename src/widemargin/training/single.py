"""Regression and one-class models: one function, learnt from all the rows."""

from collections.abc import Sequence

import numpy as np

from widemargin.arrays import Floats
from widemargin.solvers.effort import Effort
from widemargin.training.functions import Function, Functions
from widemargin.training.reductions import NuRegression, Reduction, Regression
from widemargin.training.schedule import Job, learn_each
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
    centre = float(np.partition(y[rows], len(rows) // 2)[len(rows) // 2])
    task, epsilon = Task(rows, y[rows] - centre, weights[rows]), 0.0

    def learn(job: Job) -> Functions:
        nonlocal epsilon
        solved = trainer.solve(reduction, task, job.guesses[0], job.effort)
        function = solved.function()
        if isinstance(reduction, NuRegression):
            upper_edge, lower_edge = solved.solution.offsets.tolist()
            epsilon = max(0.0, (upper_edge - lower_edge) / 2)
            if flat := _without_tube(trainer, reduction, task, function, job.effort):
                function, epsilon = flat, 0.0
        return Functions.of([function._replace(intercept=function.intercept + centre)])

    ((_, found),) = learn_each(trainer, learn, [len(rows)], guesses or [None])
    model = trainer.model(found.rows, np.array([len(found.rows)]), found.coefficients[None], found)
    return Fitted(model, found.rows, found.certificates, reduction.size_of_values(task.y), epsilon)


def _without_tube(
    trainer: Trainer, reduction: NuRegression, task: Task, function: Function, effort: Effort
) -> Function | None:
    """Finish as ε-SVR with ε = 0, if the coefficients leave some of ν's total unused.

    The tube then has no width, and a row's two variables hold the surplus against each other,
    which costs their difference its digits.
    """
    total = reduction.C * reduction.nu * task.weights.sum()
    is_used_up = np.abs(function.coefficients).sum() >= total * (1 - 1e-9)
    if is_used_up or function.certificate.status.endswith("limit"):
        return None
    guess = trainer.guess(Functions.of([function]))
    flat = trainer.solve(Regression(reduction.C, 0.0), task, guess, effort).function()
    return flat if np.abs(flat.coefficients).sum() <= total else None
