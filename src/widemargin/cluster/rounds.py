"""The client's side of a round: it sends what moved, and merges what the shards report.

While the loop runs, f is on the workers, and the client's is up to date only on the candidates.
"""

import itertools
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from widemargin.arrays import Indices
from widemargin.cluster import shard
from widemargin.cluster.common import Sources
from widemargin.solvers import selection
from widemargin.solvers.decomposition import Move, Proposal, Quota
from widemargin.solvers.effort import Effort, Outcome, Watch
from widemargin.solvers.qp import QP, Iterate

if TYPE_CHECKING:
    from widemargin.cluster.grams import ClusterGram


@dataclass
class _Part:
    """Where a shard's variables and rows are in the whole problem."""

    variables: Indices
    positions: Indices
    share: float  # of a subset
    earlier_gain: float = 0.0  # from before the shard started
    report: shard.Report | None = None

    def candidates(self) -> tuple[Indices, Indices]:
        assert self.report
        return self.variables[self.report.proposal.variables], self.positions[self.report.positions]


class ClusterRows:
    """`decomposition.Rows`, with one exchange a round."""

    def __init__(self, gram: "ClusterGram", qp: QP, point: Iterate, effort: Effort) -> None:
        self._gram, self._qp, self._point, self._effort = gram, qp, point, effort
        self._chunks, self._watch = gram.chunks, Watch(gram, qp, point, effort)
        self._name, self._step, self._round = uuid.uuid4().hex, 0, 0
        self._parts: dict[int, _Part] = {}
        self._anchor, self._gain = shard.no_extremes(), 0.0
        self._violation = selection.survey(qp, point, self._anchor)[0]
        n = len(qp.target)
        largest = int(min(gram.most_gathered / 1.5, n / 2))
        quota = Quota.of(n, min(effort.cache.stored_limit(gram), largest))
        self._quota = quota._replace(usual=min(quota.usual, largest))

    def survey(self) -> float:
        return self._violation

    def verdict(self, violation: float) -> Outcome | None:
        return self._watch.verdict(violation, self._gain)

    def propose(self) -> Proposal:
        if not self._parts:
            qp = self._qp
            for i, variables in self._chunks.split(qp.rows[qp.row_of]).items():
                share = len(variables) / len(qp.target)
                self._parts[i] = _Part(variables, np.unique(qp.row_of[variables]), share)
            self._start(list(self._parts))
            self._merge()
        variables = np.concatenate([part.candidates()[0] for part in self._parts.values()])
        return Proposal(np.sort(variables), max(it.proposal.reduction for it in self._reports()))

    def catch_up(self, move: Move) -> None:
        qp, point = self._qp, self._point
        inner = Iterate(point.beta[move.variables], point.f[move.positions])
        selection.survey(qp.restrict(move.variables)[0], inner, self._anchor)
        self._effort.kernel_values += (len(qp.rows) - len(move.positions)) * len(move.moved)
        self._round += 1
        orders = {}
        for i, part in self._parts.items():
            variables, positions = part.candidates()
            orders[i] = self._orders(part, None, Iterate(point.beta[variables], point.f[positions]))
        for sources, is_last in _flag_last(self._gram.batches(move.moved, move.changes)):
            self._step += 1
            lost = self._exchange(orders, sources, is_last=is_last)
        if lost:
            self._recompute(lost)
            self._start(lost)
        self._merge()

    def finish(self) -> None:
        if self._parts:
            own = dict.fromkeys(self._parts, ())
            answers = self._chunks.link.exchange(shard.hand_back, own, self._name, self._step)
            for i, f in answers.items():
                if f is not None:
                    self._point.f[self._parts[i].positions] = f
            self._recompute([i for i, f in answers.items() if f is None])

    def _recompute(self, lost: list[int]) -> None:
        """Get these shards' f back from the coefficients."""
        if lost:
            qp, start = self._qp, self._watch.start
            positions = np.concatenate([self._parts[i].positions for i in lost])
            moved = qp.by_row(self._point.beta - start.beta)
            change = self._effort.product(self._gram, qp.rows[positions], *moved)
            self._point.f[positions] = start.f[positions] + change

    def _start(self, chosen: list[int]) -> None:
        """Give these shards their part of the problem."""
        orders = {}
        for i in chosen:
            part = self._parts[i]
            qp = self._qp.restrict(part.variables)[0]
            start, point = (
                Iterate(it.beta[part.variables], it.f[part.positions])
                for it in (self._watch.start, self._point)
            )
            part.earlier_gain = qp.gain(start, point)
            own = qp._replace(rows=qp.rows - self._chunks.starts[i])
            orders[i] = self._orders(part, own, point)
        self._exchange(orders, None, is_last=True)

    def _orders(self, part: _Part, qp: QP | None, solved: Iterate) -> shard.Orders:
        quota = Quota(*(part.share * size for size in self._quota))
        return shard.Orders(qp, solved, quota, part.share * self._gram.most_gathered)

    def _exchange(
        self, orders: dict[int, shard.Orders], sources: Sources | None, *, is_last: bool
    ) -> list[int]:
        """Return the shards that gave no report."""
        chunks, anchor = self._chunks, self._anchor if is_last else None
        heading = self._name, self._step, self._gram.common
        call = shard.Call(*heading, sources, anchor, self._round, chunks.generation)
        reports = chunks.link.exchange(shard.play_round, {i: (orders[i],) for i in orders}, call)
        for i, report in reports.items():
            self._parts[i].report = report
        chunks.hold(
            [(chunks.starts[i] + it.new_rows, it.features) for i, it in reports.items() if it]
        )
        return [i for i, report in reports.items() if not report]

    def _reports(self) -> list[shard.Report]:
        return [part.report for part in self._parts.values() if part.report]

    def _merge(self) -> None:
        reports, parts = self._reports(), self._parts.values()
        top, bottom = shard.widest([report.extremes for report in reports]).T
        is_finite = not any(math.isnan(report.violation) for report in reports)
        self._violation = float((top - bottom).max()) if is_finite else math.nan
        self._gain = sum(it.gain for it in reports) + sum(it.earlier_gain for it in parts)
        # Shares follow the variables in play, with some room for those that will be.
        needs = np.array([it.n_in_play for it in reports]) + 1.0
        shares = 0.9 * needs / needs.sum() + 0.1 / len(needs)
        for part, report, share in zip(parts, reports, shares.tolist(), strict=True):
            part.share, self._point.f[part.candidates()[1]] = share, report.f


def _flag_last(batches: Iterator[Sources]) -> Iterator[tuple[Sources | None, bool]]:
    """Each batch and whether it is the last, or None if there are no batches."""
    for batch, following in itertools.pairwise(
        itertools.chain([next(batches, None)], batches, [None])
    ):
        yield batch, following is None
