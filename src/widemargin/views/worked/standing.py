"""Where each row stands against a decision function."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.formats.text import counted
from widemargin.views.document import Block, Document, Lines, Paragraph, Table
from widemargin.views.worked.digits import Writer

MOST_ROWS = 30
_MARGIN_ROLES = "outside the margin", "on the margin", "inside the margin", "misclassified"
_TUBE_ROLES = "inside the tube", "on the tube", "outside the tube"
_FRONTIER_ROLES = "inside the frontier", "on the frontier", "outside the frontier"


@dataclass(frozen=True)
class Standing:
    rows: Indices  # positions in X
    targets: Floats
    values: Floats  # of f
    leads: Floats  # how much room each row's constraint has to spare
    pulls: Floats  # +1 where the constraint pushes f up, and -1 where down
    names: tuple[str, ...]
    doubt: float  # A lead within this of zero counts as zero.

    @classmethod
    def of_classes(cls, rows: Indices, signs: Floats, values: Floats, doubt: float) -> Self:
        return cls(rows, signs, values, signs * values - 1, signs, _MARGIN_ROLES, doubt)

    @classmethod
    def of_tube(cls, rows: Indices, y: Floats, values: Floats, tube: float, doubt: float) -> Self:
        pulls = np.where(y < values, -1.0, 1.0)
        return cls(rows, y, values, tube - abs(y - values), pulls, _TUBE_ROLES, doubt)

    @classmethod
    def of_frontier(cls, rows: Indices, values: Floats, doubt: float) -> Self:
        ones = np.ones(len(rows))
        return cls(rows, 0 * ones, values, values, ones, _FRONTIER_ROLES, doubt)

    @property
    def has_classes(self) -> bool:
        return self.names == _MARGIN_ROLES

    @property
    def slack(self) -> Floats:
        return np.where(self.leads < -self.doubt, -self.leads, 0.0)

    @property
    def roles(self) -> Any:
        is_wrong = self.has_classes & (self.targets * self.values <= 0)
        places = (self.leads <= self.doubt).astype(int) + (self.leads < -self.doubt)
        return np.array(self.names)[np.where(is_wrong, -1, places)]

    def summary(self) -> Paragraph:
        roles = self.roles
        parts = [f"{count:,} {name}" for name in self.names if (count := (roles == name).sum())]
        return Paragraph(f"Of {counted(len(roles), 'row')}: {', '.join(parts)}.")

    def table(self, write: Writer, shown: Indices, errors: Any, **more: list[str]) -> Table:
        """The rows at the places `shown`, whose values are within `errors` of the truth."""
        errors = np.broadcast_to(errors, len(shown))
        columns = {"row": [str(row) for row in self.rows[shown]]}
        if self.has_classes:
            columns["y"] = ["+1" if sign > 0 else "−1" for sign in self.targets[shown]]
            columns["y·f(x)"] = list(map(write, (self.targets * self.values)[shown], errors))
        else:
            if self.names == _TUBE_ROLES:
                columns["y"] = list(map(write, self.targets[shown]))
            columns["f(x)"] = list(map(write, self.values[shown], errors))
        columns |= more
        columns["slack"] = list(map(write, self.slack[shown], errors))
        columns["role"] = self.roles[shown].tolist()
        return Table(list(columns), list(zip(*columns.values(), strict=True)), [len(columns) - 1])

    def blocks(self, write: Writer) -> list[Block]:
        """For a function that is known exactly: the summary, and the rows that stand worst."""
        shown = np.sort(np.argsort(self.leads, kind="stable")[:MOST_ROWS])
        blocks: list[Block] = [self.summary()]
        if len(shown) < len(self.rows):
            blocks.append(Paragraph(f"The {MOST_ROWS} with the least y·f(x):"))
        return [*blocks, self.table(write, shown, 0.0)]


class Guess(Document):
    """A line f(x) = w·x + b, checked row by row.

    Attributes
    ----------
    margins, slack, roles : ndarray
        Each row's y·f(x), its max(0, 1 − y·f(x)), and where that puts it.
    margin : float
        2/‖w‖.
    is_feasible : bool
        Whether y·f(x) ≥ 1 in every row, as a hard margin demands.
    """

    def __init__(self, w: Floats, formula: str, standing: Standing, write: Writer) -> None:
        self._formula, self._standing, self._write = formula, standing, write
        self.margins, self.slack, self.roles = standing.leads + 1, standing.slack, standing.roles
        self.margin = margin_of(float(w @ w))
        self.is_feasible = not self.slack.any()

    def _blocks(self) -> list[Block]:
        verdict = (
            "Every row has y·f(x) ≥ 1, so the guess is feasible for a hard margin."
            if self.is_feasible
            else f"The guess needs slack in {counted(len(self.slack.nonzero()[0]), 'row')}, "
            f"{self._write(self.slack.sum())} in all."
        )
        return [
            Lines(f"{self._formula}\nmargin = 2/‖w‖ = {self._write(self.margin)}"),
            *self._standing.blocks(self._write),
            Paragraph(verdict),
        ]


def margin_of(squared_norm: float) -> float:
    """2/‖w‖. A kernel that is no inner product can make ‖w‖² negative, and then there is none."""
    return 2 / squared_norm**0.5 if squared_norm > 0 else np.nan if squared_norm else np.inf
