"""Regression and one-class models: one function, learnt from all the rows."""

from collections.abc import Sequence

import numpy as np

from widemargin.arrays import Floats
from widemargin.solvers.effort import Effort
from widemargin.training.reductions import Reduction, Task
from widemargin.training.starts import Guess
from widemargin.training.trainer import Fitted, Function, Trainer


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

    def learn(_: int, guess: Guess | None, effort: Effort) -> Function:
        return trainer.solve(reduction, task, guess, effort).function()

    (function,) = trainer.learn_each(learn, [len(rows)], guesses or [None])
    model = trainer.model(
        function.rows,
        np.array([len(function.rows)]),
        function.coefficients[None],
        [function._replace(intercept=function.intercept + centre)],
    )
    return Fitted(model, function.rows, [function.certificate])
