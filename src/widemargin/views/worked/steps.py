"""Gradient descent, worked step by step."""

from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.formats.text import counted
from widemargin.views.document import Block, Heading, Lines, Paragraph, Table
from widemargin.views.functions import Function
from widemargin.views.worked import formula
from widemargin.views.worked.common import Explanation
from widemargin.views.worked.digits import Writer
from widemargin.views.worked.optimum import NOT_TRAINING_ROWS
from widemargin.views.worked.standing import Standing, margin_of

_MOST_STEPS, _MOST_LISTED = 10, 10


class Step(NamedTuple):
    """One step. Each vector has the intercept first."""

    before: Floats
    violating: Indices  # the rows with y·f(x) < 1
    total: Floats  # Σ y·(1, x) over those rows
    after: Floats


class DescentExplanation(Explanation):
    """The worked solution of a `GradientDescentSVC`. It adds to `Explanation`:

    Attributes
    ----------
    gap : float
        2 · min y·f(x) / ‖w‖: the width of the empty band around the line, if it is positive.
    """

    w: Floats

    def __init__(self, function: Function, write: Writer) -> None:
        rows, self._svm = function.rows, function.svm
        values = function(function.subject.Z)
        standing = Standing.of_classes(rows, function.targets(rows), values, 1e-12)
        super().__init__(function, standing, write)
        self.b, self.w = function.b, self._svm.coef_[0].copy()
        loss = self.slack.sum() + self._svm.l2 / 2 * self.w @ self.w
        if not np.isclose(loss, self._svm.loss_path_[-1], rtol=1e-5):
            raise ValueError(NOT_TRAINING_ROWS)
        self.margin = margin_of(float(self.w @ self.w))
        self.gap = float(standing.leads.min() + 1) * self.margin
        self.formula = formula.of_line(self.w, self.b, self._names, write)

    def step(self, number: int) -> Step:
        """The arithmetic of one step. The first is number 1."""
        svm, Z, y = self._svm, self._subject.Z, self._standing.targets
        starts = svm.path_steps_[:-1]
        if not len(found := np.flatnonzero(starts == number - 1)):
            raise ValueError(
                f"There is no step {number} to show: the model took {svm.path_steps_[-1]:,}, "
                f"counted from 1, and kept the start of one in every {svm.keep_every}."
            )
        before = svm.path_[found[0]].copy()
        violates = y * (Z @ before[1:] + before[0]) < 1
        total = np.r_[y @ violates, (y * violates) @ Z]
        after = before + svm.learning_rate * (total - svm.l2 * np.r_[0, before[1:]])
        return Step(before, np.flatnonzero(violates), total, after)

    def _blocks(self) -> list[Block]:
        svm, write = self._svm, self._write
        pull = f"(sum − {write(svm.l2)} · (0, w))" if svm.l2 else "sum"
        numbers = (svm.path_steps_[:-1] + 1).tolist()
        shown = numbers[:-1][: _MOST_STEPS - 1] + numbers[-1:]
        gap = f"\ngap = 2 · min y·f(x) / ‖w‖ = {write(self.gap)}" if 0 < self.gap < np.inf else ""
        caveats = [] if svm.l2 else ["With no penalty, this need not be the widest margin."]
        return [
            Heading(f"{counted(svm.path_steps_[-1], 'step')} of gradient descent"),
            *self._introduction(),
            Lines(
                f"start at (b, w) = {self._vector(svm.path_[0])}\n"
                "sum = Σ y·(1, x) over the rows with y·f(x) < 1\n"
                f"(b, w) ← (b, w) + {write(svm.learning_rate)} · {pull}"
            ),
            Table(
                ["step", "violating rows", "sum", "(b, w)"], list(map(self._row, shown)), [1, 2, 3]
            ),
            Heading("The result"),
            Lines(f"{self.formula}\nloss = {write(svm.loss_path_[-1])}{gap}"),
            *self._weights(0.0),
            *self._standing.blocks(write),
            *map(Paragraph, caveats),
        ]

    def _row(self, number: int) -> list[str]:
        step = self.step(number)
        rows = " ".join(map(str, step.violating[:_MOST_LISTED])) or "none"
        if len(step.violating) > _MOST_LISTED:
            rows = counted(len(step.violating), "row")
        return [f"{number:,}", rows, self._vector(step.total), self._vector(step.after)]

    def _vector(self, values: Floats) -> str:
        text = self._write.vector(values[:5], 1e-13 * abs(values).max())
        return text if len(values) <= 5 else text[:-1] + ", …)"
