"""Feasible points to start from. Any gives the same optimum; a near one gives it sooner."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.kernels.gram import Gram
from widemargin.model import KernelModel
from widemargin.solvers.certificate import Certificate, is_held_back
from widemargin.solvers.effort import Effort
from widemargin.solvers.linear.design import Features
from widemargin.solvers.qp import QP, feasible, feasible_near, scatter
from widemargin.training.solved import Solved


class Guess(NamedTuple):
    """The coefficients of some rows of the data."""

    rows: Indices
    coefficients: Floats
    weights: Matrix | None = None  # for the linear kernel: w, as a matrix of one row


Near = Solved | Guess | None  # a like problem on the same rows, a guess, or nothing


def _scale(growth: float, certificate: Certificate) -> float:
    grows = is_held_back(certificate.n_bounded, certificate.n_support)
    return growth if 0 < growth < math.inf and (growth < 1 or grows) else 1.0


def guesses_from(
    model: KernelModel, support: Indices, certificate: Certificate, growth: float
) -> list[Guess]:
    """A guess for each of a model's functions, once C is `growth` times what it was."""
    scale = _scale(growth, certificate)
    vector, function, value = model.entries()
    order = np.argsort(function, kind="stable")
    ends = np.bincount(function, minlength=len(model.intercepts)).cumsum()[:-1]
    return [
        Guess(
            support[vector[part]],
            scale * value[part],
            None if model.primal is None else model.primal[[i]],
        )
        for i, part in enumerate(np.split(order, ends))
    ]


def level_after(near: Solved | Guess, usual: int) -> int | None:
    """The precision in which the kernel solver would go on, unless a linear one should."""
    if isinstance(near, Guess):
        return usual if near.weights is None else None
    return near.solution.checkpoint.level if near.solution.checkpoint else None


def weights(near: Near, features: Features) -> Floats | None:
    """For the linear solvers: the w of a like problem, if there is one."""
    if isinstance(near, Solved):
        return near.solution.weights
    if near and near.weights is not None and near.weights.shape[1] == features.n_original:
        return sp.csr_array(near.weights)[:, features.original_columns].toarray()[0]
    return None


def point(qp: QP, sums: list[float], near: Near) -> Floats:
    """The feasible point to start from."""
    if not isinstance(near, Solved):
        return cold(qp, sums) if near is None else _from_guess(qp, sums, near)
    return feasible_near(qp, sums, growth_from(qp, near), near.solution.beta, near.solution.f)


def cold(qp: QP, sums: list[float], f: Floats | None = None) -> Floats:
    """As few coefficients as the sums allow. `f` is a rough model's, to say which."""
    zeros = np.zeros(len(qp.target))
    if not any(sums):
        return zeros
    rough = 0.0 if f is None else np.nan_to_num(f[qp.row_of])
    return feasible(qp, sums, zeros, qp.target - rough + scatter(qp.row_of))


def are_isolated(grams: list[Gram], rows: Indices, effort: Effort) -> bool:
    """Whether gamma is so large that K is nearly the identity, judging by some of its rows."""
    probes = rows[:: len(rows) // 32 + 1].copy()
    if not grams[0].are_far_apart(probes):
        return False
    gram = next((it for it in grams if it.resolves(rows)), grams[-1])
    return bool(np.median(effort.product(gram, probes, rows, np.ones(len(rows)))) < 1.02)


def isolated(qp: QP, sums: list[float]) -> Floats:
    """The optimum if K were the identity: the targets less an offset, within their bounds."""
    beta = np.empty(len(qp.target))
    for total, ends in zip(sums, itertools.pairwise(qp.group_starts), strict=True):
        target, lower, upper = (each[slice(*ends)] for each in qp[:3])
        low, high = target.min() - abs(total) - 1, target.max() + abs(total) + 1
        for _ in range(50):
            offset = (low + high) / 2
            beta[slice(*ends)] = np.clip(target - offset, lower, upper)
            low, high = (offset, high) if beta[slice(*ends)].sum() > total else (low, offset)
    return feasible(qp, sums, beta, qp.target - beta)


def _from_guess(qp: QP, sums: list[float], guess: Guess) -> Floats:
    by_row = np.zeros(max(qp.rows.max(), guess.rows.max(initial=0)) + 1)
    by_row[guess.rows] = guess.coefficients
    if any(sums) and len(guess.rows):
        by_row *= np.abs(sums).sum() / np.abs(guess.coefficients).sum()
    beta = by_row[qp.rows[qp.row_of]]
    # Without residuals, the best sign of a variable that will move is that it is free.
    keenness = np.where(beta <= qp.lower, -1.0, beta >= qp.upper)
    return feasible(qp, sums, beta, keenness)


def growth_from(qp: QP, near: Solved) -> float:
    """How to scale the solution of a problem that differs only in its bounds, sums and targets."""
    other, solution = near.qp, near.solution
    used, ratio = (solution.beta != 0).nonzero()[0], 0.0
    for v in used[:: 1 + len(used) // 15].tolist():  # The first that is not now held out will do.
        room, before = (it.upper.item(v) - it.lower.item(v) for it in (qp, other))
        if ratio := room / before:
            break
    return _scale(ratio, solution.certificate)
