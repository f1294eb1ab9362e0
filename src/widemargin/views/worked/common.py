"""What the worked solutions of all the estimators share."""

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.views.document import Block, Document, Paragraph, Table
from widemargin.views.functions import Function
from widemargin.views.subject import Subject
from widemargin.views.worked import formula
from widemargin.views.worked.digits import Writer
from widemargin.views.worked.standing import Guess, Standing


class Explanation(Document):
    """A worked solution. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    rows : ndarray
        The positions in X of the rows that it is about. The other arrays follow this order.
    values, slack, roles : ndarray
        Each row's f(x), by how much it breaks its constraint, and where that puts it.
    w : ndarray or None
        The weights of a linear model.
    b, margin : float
        The intercept, and 2/‖w‖.
    formula : str
        The decision function, written out.
    """

    rows: Indices
    w: Floats | None
    b: float
    margin: float
    formula: str

    def __init__(self, function: Function, standing: Standing, write: Writer) -> None:
        standing = replace(standing, rows=function.subject.positions[standing.rows])
        self._function, self._standing, self._write = function, standing, write
        self._subject = function.subject
        self._names = self._subject.feature_names() if len(self._subject.X.shape) == 2 else []
        self.rows, self.values = standing.rows, standing.values
        self.slack, self.roles = standing.slack, standing.roles

    def check(self, w: Any, b: float, X: Any = None, y: Any = None) -> Guess:
        """Check the line w·x + b on each training row, or on the rows X with classes y."""
        if not self._subject.has_classes:
            raise ValueError("check is for lines between two classes, and this model has none.")
        w = np.array(w, float)
        if w.shape != (len(self._names),) or not np.isfinite(np.r_[w, b]).all():
            raise ValueError(
                f"w must be {len(self._names)} finite numbers and b one, but they are {w} and {b}."
            )
        function = self._function
        if X is not None:
            function = function.on(Subject(self._subject.model, X, y))
        rows = function.rows
        values = function.subject.take(rows) @ w + b
        standing = Standing.of_classes(
            function.subject.positions[rows], function.targets(rows), values, 1e-9
        )
        return Guess(w, formula.of_line(w, b, self._names, self._write), standing, self._write)

    def _introduction(self) -> list[Block]:
        subject, function, sentences = self._subject, self._function, []
        if subject.has_classes and function.sides != ("−1", "+1"):
            sentences.append("y is −1 for {} and +1 for {}.".format(*function.sides))
        if subject.is_multiclass:
            sentences.append(
                f"This is one of the functions that tell {len(subject.classes)} classes apart; "
                "choose another with pair=."
            )
        if subject.steps:
            sentences.append("x stands for a row as the pipeline hands it to the SVM.")
        if subject.left_out_note:
            sentences.append(subject.left_out_note)
        return [Paragraph(" ".join(sentences))] if sentences else []

    def _weights(self, error: float) -> list[Block]:
        """The largest weights, where there are too many for the formula to show."""
        if self.w is None or len(self.w) <= formula.MOST_TERMS:
            return []
        largest = np.argsort(-abs(self.w), kind="stable")[:10]
        rows = [(self._names[index], self._write(self.w[index], error)) for index in largest]
        title = Paragraph(f"The largest of the {len(self.w):,} weights:")
        return [title, Table(["feature", "w"], rows, [0])]
