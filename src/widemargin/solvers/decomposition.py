"""The outer loop: solve for a subset of the variables, then let the other rows catch up.

A subset is solved by this same loop until it is small enough for its rows to be stored. So the
many cheap rounds see few rows, and all the rows see only the net change, in one product.
"""

from abc import abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.kernels.gram import Gram
from widemargin.solvers import selection
from widemargin.solvers.effort import Effort, Outcome, Watch
from widemargin.solvers.qp import QP, Iterate
from widemargin.solvers.stored import solve_stored

LARGEST_SUBSET = 16384  # while most variables are still in play
_SMALLEST_SUBSET = 16  # has room for each side of each group


class Proposal(NamedTuple):
    """What to solve next."""

    variables: Indices
    reduction: float  # to this share of the violation


class Move(NamedTuple):
    """What solving for some variables did."""

    variables: Indices
    positions: Indices  # of their rows, where f is up to date
    moved: Indices  # the data rows whose coefficient changed
    changes: Floats


class Rows(Protocol):
    """What the loop asks of a problem's rows, wherever they live."""

    def survey(self) -> float:
        """The violation."""

    def verdict(self, violation: float) -> Outcome | None:
        """Why going on is of no use, if that is so."""

    def propose(self) -> Proposal:
        """Variables for whose rows the point's f is up to date."""

    def catch_up(self, move: Move) -> None:
        """Update f for the other rows."""

    def finish(self) -> None:
        """Leave all of f in the point."""


class RemoteGram(Gram):
    """A kernel matrix whose rows are on other machines."""

    @abstractmethod
    def gathered(self, qp: QP, *, whole: bool) -> tuple[Gram, QP] | None:
        """The problem in this machine's memory, if it is small enough to be solved here."""

    @abstractmethod
    def rows(self, qp: QP, point: Iterate, effort: Effort) -> Rows:
        """The problem's rows, where they are."""


def descend(
    gram: Gram, qp: QP, point: Iterate, tol: float, effort: Effort, *, whole: bool = True
) -> Outcome:
    """Bring the violation, as this `gram` has it, within `tol`."""
    if isinstance(gram, RemoteGram):
        if here := gram.gathered(qp, whole=whole):
            return descend(*here, point, tol, effort, whole=whole)
        rows = gram.rows(qp, point, effort)
    elif len(qp.target) <= effort.cache.most_stored(gram):
        return solve_stored(gram, qp, point, tol, effort, whole=whole)
    else:
        rows = _LocalRows(gram, qp, point, effort)

    outcome = Outcome.CONVERGED
    while True:
        if (violation := rows.survey()) <= tol:
            outcome = Outcome.CONVERGED
            break
        if outcome is Outcome.CONVERGED:
            outcome = rows.verdict(violation) or outcome
        if outcome is not Outcome.CONVERGED:
            break
        if isinstance(rows, _LocalRows) and effort.cache.should_store(gram, qp, rows.n_free):
            return solve_stored(gram, qp, point, tol, effort, whole=whole)
        if whole and effort.report:
            effort.report(violation)

        variables, reduction = rows.propose()
        aim = max(reduction * violation, 0.9 * tol)
        outcome, move = solve_part(gram, qp, point, variables, aim, effort)
        rows.catch_up(move)
    rows.finish()
    return outcome


class _LocalRows:
    def __init__(self, gram: Gram, qp: QP, point: Iterate, effort: Effort) -> None:
        self._gram, self._qp, self._point, self._effort = gram, qp, point, effort
        self._extremes, self.n_free, self._round = np.empty((2, 2)), 0, 0
        self._watch = Watch(gram, qp, point, effort)

    def survey(self) -> float:
        violation, self.n_free = selection.survey(self._qp, self._point, self._extremes)
        return violation

    def verdict(self, violation: float) -> Outcome | None:
        return self._watch.verdict(violation)

    def propose(self) -> Proposal:
        quota = Quota.of(len(self._qp.target), self._effort.cache.stored_limit(self._gram))
        return propose(self._qp, self._point, self._extremes, self.n_free, quota, self._round)[0]

    def catch_up(self, move: Move) -> None:
        catch_up(self._gram, self._qp, self._point, move, self._effort)
        self._round += 1

    def finish(self) -> None:
        pass


class Quota(NamedTuple):
    """The sizes of subsets."""

    usual: float  # while most variables are in play
    largest: float  # that takes in all the variables in play
    spare: float  # for those that will come into play

    @classmethod
    def of(cls, n_variables: int, stored_limit: int) -> "Quota":
        usual = max(stored_limit, min(n_variables // 4, LARGEST_SUBSET))
        return cls(usual, max(n_variables / 2, stored_limit), 256)


def propose(
    qp: QP, point: Iterate, extremes: Floats, n_free: int, quota: Quota, seed: int
) -> tuple[Proposal, int]:
    """Choose the next subset. Also return how many variables are in play."""
    n_in_play = int(np.count_nonzero(selection.in_play(qp, point, extremes, 0.0)))
    if (wanted := 1.2 * n_in_play + quota.spare) < quota.largest:
        reduction = 0.01  # Few others will come into play, so go a long way.
    else:
        wanted, reduction = quota.usual, 0.3
    size = max(int(wanted), _SMALLEST_SUBSET)
    # If the free variables cannot all come, the keenest of them matter more than their number.
    most_free = min(n_free, size * 3 // 4) if n_free < size else size * 2 // 5
    n_groups = len(qp.group_starts) - 1
    per_side = (size - most_free) // (2 * n_groups)
    choice = selection.Choice.of_size(size, len(qp.target))
    wish = selection.Wish(most_free, per_side, np.inf, 0.25, seed)
    selection.select(qp, point, extremes, n_free, wish, choice)
    return Proposal(choice.members[: choice.starts[n_groups]], reduction), n_in_play


def solve_part(
    gram: Gram, qp: QP, point: Iterate, variables: Indices, tol: float, effort: Effort
) -> tuple[Outcome, Move]:
    """Solve for these variables alone. The other rows' f is left behind."""
    part, positions = qp.restrict(variables)
    inner = Iterate(point.beta[variables], point.f[positions])
    outcome = descend(gram, part, inner, tol, effort, whole=False)
    moved, changes = part.by_row(inner.beta - point.beta[variables])
    point.beta[variables], point.f[positions] = inner
    return outcome, Move(variables, positions, moved, changes)


def left_behind(qp: QP, positions: Indices) -> Indices:
    """The positions of the problem's other rows."""
    outside = np.ones(len(qp.rows), bool)
    outside[positions] = False
    return outside.nonzero()[0]


def catch_up(gram: Gram, qp: QP, point: Iterate, move: Move, effort: Effort) -> None:
    """Update f for the rows that `move` left behind."""
    others = left_behind(qp, move.positions)
    point.f[others] += effort.product(gram, qp.rows[others], move.moved, move.changes)
