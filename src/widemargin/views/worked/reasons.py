"""The support vectors behind one prediction."""

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.views.document import Block, Document, Paragraph, Table
from widemargin.views.worked.digits import Writer

_MOST_SHOWN = 10


class Reasons(Document):
    """One value of f as a sum over the support vectors.

    Attributes
    ----------
    rows, contributions : ndarray
        The support vectors' positions in X, and the αᵢyᵢK(xᵢ, x) of each, the largest first.
    b, value : float
        The intercept, and f(x): the sum of the contributions and b.
    """

    def __init__(
        self,
        rows: Indices,
        beta: Floats,
        similarities: Floats,
        b: float,
        sides: tuple[str, str] | None,
        write: Writer,
    ) -> None:
        order = np.argsort(-abs(beta * similarities), kind="stable")
        self._beta, self._similarities = beta[order], similarities[order]
        self._sides, self._write = sides, write
        self.rows, self.contributions = rows[order], self._beta * self._similarities
        self.b, self.value = b, float(self.contributions.sum() + b)

    def _blocks(self) -> list[Block]:
        write, others = self._write, self.contributions[_MOST_SHOWN:]
        columns = self._beta, self._similarities, self.contributions
        lines = [
            [f"row {row}", *(write(column[place]) for column in columns)]
            for place, row in enumerate(self.rows[:_MOST_SHOWN])
        ]
        if len(others):
            lines.append([f"{len(others):,} more", "", "", write(others.sum())])
        lines += [["b", "", "", write(self.b)], ["f(x)", "", "", write(self.value)]]
        verdict = f", so the answer is {self._sides[self.value >= 0]}" if self._sides else ""
        return [
            Paragraph(f"f(x) = {write(self.value)}{verdict}."),
            Table(["support vector", "coefficient", "K(xᵢ, x)", "contribution"], lines, [0]),
        ]
