"""Solving the QP exactly, in the cheapest precision that can prove it.

Kernel values are twice as fast in float32, but can be too coarse to tell whether a point is
optimal. So every row carries an allowance for its rounding error, and a point is optimal only
if its violation is within `tol` whatever those errors are. Where that fails, the rows in doubt
get finer values, or failing that all of them do.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.arrays import Floats
from widemargin.kernels.gram import Gram, most_exact
from widemargin.solvers import selection, stored
from widemargin.solvers.certificate import (
    DUST,
    Assessment,
    assess,
    best_offsets,
    can_carry_over,
    is_steady,
    keeps_sums,
    magnitude,
    violation_unit,
    without_dust,
)
from widemargin.solvers.decomposition import catch_up, descend, solve_part
from widemargin.solvers.effort import Cache, Effort, Outcome
from widemargin.solvers.qp import QP, Iterate
from widemargin.solvers.solution import ScaleError, Solution

_PROBES = 32  # rows on which the allowance is tested
_REFINEMENTS = 8
_TINY_WORK = 5e3  # ns for the whole kernel matrix
SMALL_WORK = 4e6  # likewise. Past this, Python's share of a solution is small.


class Checkpoint(NamedTuple):
    """A point whose f comes from one precision alone."""

    level: int
    point: Iterate


def solve(
    grams: list[Gram], qp: QP, start: Floats, effort: Effort, near: Checkpoint | None = None
) -> Solution:
    """Solve `qp` from the feasible point `start`, with the first of `grams` that suffices.

    `near` saves work if `start` differs from it in few variables, or by a factor.
    """
    level = near.level if near else first_level(grams, len(qp.rows), len(qp.target), effort.cache)
    return _Run(qp, start, effort, near).climb(grams, level)


def confirm(grams: list[Gram], qp: QP, start: Floats, effort: Effort) -> Solution:
    """Likewise from a point that is nearly optimal, and so needs no precision too coarse for it."""
    errors = (gram.rounding(qp.rows, *qp.by_row(start))[0].max() for gram in grams[:-1])
    level = next((at for at, error in enumerate(errors) if error < effort.tol / 4), len(grams) - 1)
    return _Run(qp, start, effort, None).climb(grams, level)


def resume(
    grams: list[Gram], qp: QP, start: Floats, effort: Effort, reached: Checkpoint, size: float
) -> Solution:
    """Go on from a point `reached` on the way from `start`, whose `magnitude` was `size`."""
    run = _Run(qp, start, effort, reached)
    run.point.beta[:], run.magnitude = reached.point.beta, size
    return run.climb(grams, reached.level)


def first_level(grams: list[Gram], n_rows: int, n_variables: int, cache: Cache) -> int:
    """On a tiny problem float32 saves nothing, and textbook answers deserve every digit.

    A small one that is revisited computes few values, and in float64 its proofs are simple.
    """
    if cache.revisited:
        is_small = n_variables**2 * grams[0].cost < SMALL_WORK
    else:
        is_small = n_rows**2 * grams[0].cost < _TINY_WORK
    return int(grams[0].dtype is np.float32 and is_small)


class _Run:
    """One problem on its way up through the precisions."""

    def __init__(self, qp: QP, start: Floats, effort: Effort, near: Checkpoint | None) -> None:
        self.qp, self.start, self.tol, self.effort = qp, start, effort.tol, effort
        self.point = Iterate(start.copy(), np.zeros(len(qp.rows)))
        self.errors = np.zeros(len(qp.rows))
        self.offsets = np.zeros(len(qp.group_starts) - 1)
        self.state = Assessment(math.inf, math.inf, 0.0, 0.0, 0.0, 0, 0, 0.0, False, 0.0)
        self.outcome = Outcome.CONVERGED
        self.finest: Gram | None = None
        self.checkpoint = near
        self.magnitude = 0.0  # until f is known

    @property
    def goal(self) -> float:
        return self.tol * violation_unit(self.qp, self.state, self.offsets, self.magnitude)

    def climb(self, grams: list[Gram], first: int) -> Solution:
        with np.errstate(all="ignore"):  # Overflow is expected of a precision that is too coarse.
            for level in range(first, len(grams)):
                is_fit = grams[level].resolves_all or grams[level].resolves(self.qp.rows)
                if is_fit and self.attempt(grams, level):
                    break
            return self.solution(grams)

    def attempt(self, grams: list[Gram], level: int) -> bool:
        """Go as far as this precision allows. Return whether there is nothing more to do."""
        gram, finer = grams[level], grams[level + 1 :]
        self._take_over(gram, level)
        self.checkpoint = Checkpoint(level, self.point)
        # A tight `tol` is approached in two stages, in case this precision cannot reach it.
        aim = max(0.8 * self.tol, 1e-5 if gram.dtype is np.float32 else 1e-10)
        while True:
            self.outcome = descend(gram, self.qp, self.point, aim, self.effort)
            self._measure(gram, finer)
            if self.state.bound <= self.goal or self.outcome.is_limit:
                return True
            if self.outcome is Outcome.UNBOUNDED and gram.is_exact():
                return True
            rounding = self._rounding_near_margin()
            wanted = 0.95 * self.goal - rounding
            if wanted < 0.25 * self.goal:
                if finer:
                    break
                wanted = max(0.25 * self.goal, rounding / 16)  # the best that float64 can do
            if self.outcome is not Outcome.CONVERGED or aim < wanted / 4:
                break
            aim = min(wanted, aim / 2)
        self.point = Iterate(self.point.beta.copy(), self.point.f.copy())  # spares the checkpoint
        return self._refine(gram, finer)

    def _rounding_near_margin(self) -> float:
        """How much of the violation rounding can hide."""
        return 2 * float(self.errors[self.qp.row_of[self.point.beta != 0]].max(initial=0.0))

    def _take_over(self, gram: Gram, level: int) -> None:
        """Compute f in this precision, and keep the earlier one's point only if it is any good."""
        if self.checkpoint and self.checkpoint.level == level:
            self._carry_over(gram, self.checkpoint.point)
        else:
            self._recompute(gram)
        if self.finest is None:
            self.magnitude = self.magnitude or magnitude(self.qp, self.point.f)
        elif not self._assess().violation < 0.01 * self.magnitude:
            reached = self.state.dual
            point, self.point = self.point, Iterate(self.start.copy(), np.zeros_like(self.errors))
            self._recompute(gram)
            if math.isfinite(reached) and reached >= self._assess().dual:
                self.point = point
        self.finest = gram

    def _carry_over(self, gram: Gram, near: Iterate) -> None:
        """Get f from the multiple of `near` that leaves the fewest variables to account for."""
        beta, factor = self.point.beta, 1.0
        if len(used := near.beta.nonzero()[0]):
            ratios = beta[used] / near.beta[used]
            factor = np.partition(ratios, len(used) // 2)[len(used) // 2]
        if not can_carry_over(abs(factor) * np.abs(near.beta).max(), np.abs(beta).max()):
            factor = 0.0
        changes = beta - factor * near.beta
        changes[np.abs(changes) < 1e-15 * np.abs(beta)] = 0
        self.point.f[:] = factor * near.f + stored.product(gram, self.qp, changes, self.effort)

    def _recompute(self, gram: Gram) -> None:
        self.point.f[:] = stored.product(gram, self.qp, self.point.beta, self.effort)

    def _assess(self) -> Assessment:
        self.state = assess(self.qp, self.point, self.errors, self.offsets, False)
        return self.state

    def _measure(self, gram: Gram, finer: list[Gram]) -> None:
        """Set each row's allowance, and assess the point with them."""
        rows, (sources, weights) = self.qp.rows, self.qp.by_row(self.point.beta)
        self.errors, worst_ratio = gram.rounding(rows, sources, weights)
        self._assess()
        if len(sources) and not is_steady(gram.drift(len(rows), self.state.reach), self.goal):
            self.point.f[:] = self.effort.product(gram, rows, sources, weights)
            self._assess()
        if gram.dtype is np.float32 and (
            self.state.violation + 2 * worst_ratio * self.errors.max() > self.goal
        ):
            # Errors usually cancel, but those of repeated rows do not. Look at some.
            probes = self.qp.row_of[self.point.beta.nonzero()[0]]
            probes = probes[:: -(-len(probes) // _PROBES) or 1]
            exact = self.effort.product(finer[0], rows[probes], sources, weights)
            seen = np.abs(exact - self.point.f[probes]) / (self.errors[probes] + 1e-300)
            if (scale := 3 * seen.max(initial=0.0)) > 1:
                self.errors *= scale
                self._assess()

    def _refine(self, coarse: Gram, finer: list[Gram]) -> bool:
        """Settle just the rows in doubt in a finer precision. Return whether that was enough."""
        qp, point, extremes = self.qp, self.point, np.empty((2, 2))
        for _ in range(_REFINEMENTS):
            violation, _ = selection.survey(qp, point, extremes)
            margin = 2 * self.errors.max() + max(violation, self.goal)
            doubtful = selection.in_play(qp, point, extremes, margin).nonzero()[0]
            if not math.isfinite(margin + violation) or not 0 < 2 * len(doubtful) < len(qp.target):
                return False
            positions = np.unique(qp.row_of[doubtful])
            rows, (sources, weights) = qp.rows[positions], qp.by_row(point.beta)
            for fine in finer:
                errors = fine.rounding(rows, sources, weights)[0]
                if fine.resolves(qp.rows) and 200 * errors.max() < self.goal:
                    break
            else:
                return False

            self.finest = fine
            point.f[positions] = self.effort.product(fine, rows, sources, weights)
            self.errors[positions] = errors
            if self._assess().bound <= self.goal:
                return True
            aim = max(0.8 * self.goal, 0.001 * violation)
            self.outcome, move = solve_part(fine, qp, point, doubtful, aim, self.effort)
            catch_up(coarse, qp, point, move, self.effort)
            moved, changes = move.moved, move.changes
            self.errors += coarse.rounding(qp.rows, moved, changes)[0]
            self.errors[positions] = errors + fine.rounding(rows, moved, changes)[0]
            if self._assess().bound <= self.goal or self.outcome.is_limit:
                return True
        return False

    def _values(self, grams: list[Gram]) -> Floats:
        """f, made good to `tol` on the rows that are held out."""
        qp, f = self.qp, self.point.f
        if np.count_nonzero(held := qp.lower == qp.upper) and self.errors.max() > self.goal:
            rough = np.unique(qp.row_of[held])
            rough, f = rough[self.errors[rough] > self.goal], f.copy()
            exact = most_exact(grams)
            f[rough] = self.effort.product(exact, qp.rows[rough], *qp.by_row(self.point.beta))
        return f

    def _sweep_up_dust(self, gram: Gram) -> None:
        """Put variables on the bounds that only rounding keeps them off, if that does no harm."""
        qp, (beta, f), before = self.qp, self.point, self.state
        # If all are tiny beside their bounds, either they are all dust or C is huge.
        for reach in [before.reach, 0.0] if np.abs(beta).max() < DUST * before.reach else [0.0]:
            swept = without_dust(qp, beta, self.start, reach)
            change = self.effort.product(gram, qp.rows, *qp.by_row(swept - beta))
            self.point = Iterate(swept, f + change)
            if self._assess().bound <= max(self.goal, 0.0 if reach else 1.001 * before.bound):
                return
        self.point = Iterate(beta, f)
        self._assess()

    def solution(self, grams: list[Gram]) -> Solution:
        if self.finest and self.state.has_dust:
            self._sweep_up_dust(self.finest)
        state, effort = self.state, self.effort
        if self.outcome.is_limit and state.bound > self.tol and not self.qp.is_unbounded():
            self.offsets = best_offsets(self.qp, self.point)
            state = assess(self.qp, self.point, self.errors, self.offsets, True)
        if self.finest is None:
            raise ScaleError("The kernel's values overflow float64.")
        if not math.isfinite(state.bound + state.dual) and self.qp.is_unbounded():
            self.outcome = Outcome.UNBOUNDED
        is_feasible = keeps_sums(self.qp, self.point.beta, self.start, state.reach)
        proven, dtype = is_feasible and state.bound <= self.tol, self.finest.dtype.__name__
        certificate = effort.certificate(state, self.outcome, proven=proven, precision=dtype)
        f = self._values(grams)
        return Solution(
            self.point.beta, f, self.offsets, state.ceiling, certificate, self.checkpoint
        )
