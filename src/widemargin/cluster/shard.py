"""A worker's side of a round: the part of a problem whose rows are in one chunk."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.cluster.common import CommonKernel, Sources
from widemargin.cluster.host import Site
from widemargin.solvers import selection
from widemargin.solvers.decomposition import Proposal, Quota, left_behind, propose
from widemargin.solvers.qp import QP, Iterate


class Call(NamedTuple):
    """What every shard is told in a round."""

    problem: str
    step: int
    common: CommonKernel
    sources: Sources | None  # the rows that moved
    anchor: Floats | None  # extremes that the client has seen; None if more sources follow
    seed: int
    generation: int  # of the rows that the client holds


class Orders(NamedTuple):
    """What one shard is told."""

    qp: QP | None  # if it is to start afresh
    solved: Iterate  # on its candidates, or for a fresh start on everything
    quota: Quota
    most_sent: float  # More candidates than this will not be gathered, so they need no features.


class Report(NamedTuple):
    violation: float
    extremes: Floats
    gain: float  # since it started
    n_in_play: int
    proposal: Proposal
    positions: Indices  # of the candidates' rows
    f: Floats  # there
    new_rows: Indices  # of the chunk: the candidates that the client does not hold
    features: Matrix


@dataclass
class _Shard:
    qp: QP
    start: Iterate
    point: Iterate
    step: int
    candidates: tuple[Indices, Indices] = (np.empty(0, np.intp),) * 2  # variables and positions


def _current(site: Site, problem: str, step: int) -> _Shard | None:
    """The shard, unless it was lost or has missed a step."""
    shard = site.state.get(problem)
    return shard if shard and shard.step == step else None


def play_round(site: Site, call: Call, orders: Orders) -> Report | None:
    """Follow the client's move, and propose candidates for the next."""
    if orders.qp:
        point = Iterate(*map(np.copy, orders.solved))
        shard = site.state[call.problem] = _Shard(orders.qp, orders.solved, point, call.step)
    elif found := _current(site, call.problem, call.step - 1):
        shard, (variables, positions) = found, found.candidates
        shard.step, point, common = call.step, shard.point, call.common
        point.beta[variables], point.f[positions] = orders.solved
        if call.sources:
            others = left_behind(shard.qp, positions)
            rows, points = shard.qp.rows[others], common.points(site)
            point.f[others] += common.product(points, rows, call.sources, site.team)
    else:
        return None
    return None if call.anchor is None else _report(site, shard, call, orders)


def _report(site: Site, shard: _Shard, call: Call, orders: Orders) -> Report:
    qp, point, extremes = shard.qp, shard.point, no_extremes()
    violation, n_free = selection.survey(qp, point, extremes)
    # A chunk can be content in itself and at odds with the others, as when it has one class.
    known = widest([extremes, np.asarray(call.anchor)])
    proposal, n_in_play = propose(qp, point, known, n_free, orders.quota, call.seed)
    positions = np.unique(qp.row_of[proposal.variables])
    shard.candidates = proposal.variables, positions

    generation, is_sent = site.state.get("sent", (None, None))
    if generation != call.generation:
        site.state["sent"] = call.generation, (is_sent := np.zeros(site.chunk.X.shape[0], bool))
    rows = qp.rows[positions if len(proposal.variables) <= orders.most_sent else positions[:0]]
    rows = rows[~is_sent[rows]]
    is_sent[rows] = True
    survey = violation, extremes, qp.gain(shard.start, point), n_in_play
    return Report(*survey, proposal, positions, point.f[positions], rows, site.chunk.X[rows])


def hand_back(site: Site, problem: str, step: int) -> Floats | None:
    """The shard's f. The shard itself is dropped."""
    shard = _current(site, problem, step)
    site.state.pop(problem, None)
    return shard.point.f if shard else None


def no_extremes() -> Floats:
    """What `selection.survey` finds in groups without variables."""
    return np.array([[-np.inf, np.inf]] * 2)


def widest(extremes: list[Floats]) -> Floats:
    """The extremes of several sets of variables together."""
    stacked = np.array(extremes)
    return np.column_stack([stacked[:, :, 0].max(axis=0), stacked[:, :, 1].min(axis=0)])
