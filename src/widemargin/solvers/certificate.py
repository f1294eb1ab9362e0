"""The evidence that a solution is the optimum."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Values
from widemargin.runtime.jit import compiled, subroutine
from widemargin.solvers import selection
from widemargin.solvers.qp import QP, Iterate

Status = Literal["optimal", "iteration limit", "time limit", "stalled", "no margin"]

DUST = 1e-12  # of the largest coefficient, now or at the start
MOST_TIGHTENING = 1e-4  # of `tol`, for values that barely vary


@dataclass(frozen=True)
class Certificate:
    """How close a fit came to the optimum, and what that took.

    Attributes
    ----------
    status : {"optimal", "iteration limit", "time limit", "stalled", "no margin"}
        "optimal" only if `violation + rounding` is within `tol`. "no margin" is for a NuSVC
        whose `nu` is so low that the optimum tells the classes apart by nothing but rounding.
    violation : float
        The gap between the most violating pair of rows, which is what `tol` bounds.
    rounding : float
        How much more the violation could be, for rounding in the kernel values.
    tol : float
        The tolerance that was asked for.
    primal_objective, dual_objective, duality_gap : float
        The optimum lies between the two objectives; the gap is their difference.
    n_support, n_bounded : int
        The support vectors, and how many of them are at their bound.
    n_steps, n_kernel_values : int
        Steps taken, and kernel values computed.
    precision : {"float32", "float64"}
        The finest precision that the kernel values needed.
    in_folds : bool
        Whether `status` is that of a fold behind the probabilities, the model being optimal.
    pair : tuple or None
        For a classifier, the two classes that these figures are for. With more than two
        classes, they are those of the worst pair.
    pairs : mapping
        For a classifier, the certificate of each pair of classes.
    """

    status: Status
    violation: float
    rounding: float
    tol: float
    primal_objective: float
    dual_objective: float
    duality_gap: float
    n_support: int
    n_bounded: int
    n_steps: int
    n_kernel_values: int
    precision: str
    in_folds: bool = field(default=False, repr=False)
    pair: tuple[Any, Any] | None = None
    pairs: Mapping[tuple[Any, Any], "Certificate"] = field(default_factory=dict, repr=False)

    @property
    def bound(self) -> float:
        """The most that the true violation can be."""
        return self.violation + self.rounding

    def rank(self) -> tuple[bool, float]:
        """A key that sorts certificates from the best to the worst."""
        return self.status != "optimal", self.bound

    def __str__(self) -> str:
        violation = f"{self.violation:.3g} + {self.rounding:.1g} for rounding"
        lines = {
            "status": self.status,
            "violation": f"{violation} (tol {self.tol:g})",
            "primal objective": f"{self.primal_objective:.8g}",
            "dual objective": f"{self.dual_objective:.8g}",
            "duality gap": f"{self.duality_gap:.3g}",
            "support vectors": f"{self.n_support:,} ({self.n_bounded:,} at their bound)",
            "work": f"{self.n_steps:,} steps"
            + (f", {self.n_kernel_values:,} kernel values" if self.n_kernel_values else ""),
        }
        if self.pair and len(self.pairs) > 1:
            lines = {f"worst of {len(self.pairs)} pairs": "{} and {}".format(*self.pair), **lines}
        width = max(map(len, lines))
        return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items())


def best_offsets(qp: QP, point: Iterate) -> Floats:
    """The offsets with the least primal objective. Far from the optimum, they predict better."""
    offsets = []
    for start, stop in itertools.pairwise(qp.group_starts):
        residuals = (qp.target - point.f[qp.row_of])[start:stop]
        order = np.argsort(-residuals)
        rooms = (qp.upper - qp.lower)[start:stop][order].cumsum()
        place = np.searchsorted(rooms, (point.beta - qp.lower)[start:stop].sum())
        offsets.append(residuals[order[min(place, len(order) - 1)]])
    return np.array(offsets)


def without_dust(qp: QP, beta: Floats, start: Floats, reach: float = 0.0) -> Floats:
    """With each variable on its bound if only rounding keeps it off: it would pin the offset."""
    bounds = np.where(qp.upper - beta < beta - qp.lower, qp.upper, qp.lower)
    largest = max(np.abs(beta).max(), np.abs(start).max(), reach)
    return np.where(np.abs(bounds - beta) < DUST * largest, bounds, beta)


class Assessment(NamedTuple):
    """What can be read off a point, given each row's allowance for rounding."""

    violation: float
    bound: float  # the most that the true violation can be
    spread: float  # of f
    dual: float
    gap: float
    n_support: int
    n_bounded: int
    ceiling: float  # the most that the residual of a variable that can rise can be
    has_dust: bool  # whether only rounding may be keeping some variable off a bound
    reach: float  # the largest finite bound

    @classmethod
    def exact(cls, violation: Any, primal: Any, gap: Any, used: Values, bounded: Values) -> Self:
        """For a solver that has no allowance for rounding, and no offsets."""
        counts = int(np.count_nonzero(used)), int(np.count_nonzero(used & bounded))
        return cls(violation, violation, 0.0, primal - gap, gap, *counts, 0.0, False, 0.0)

    def figures(self, tol: float) -> tuple[Any, ...]:
        """What a `Certificate` has after its status. It takes arrays too."""
        objectives = self.dual + self.gap, self.dual, self.gap
        rounding = self.bound - self.violation
        return self.violation, rounding, tol, *objectives, self.n_support, self.n_bounded


@compiled
def magnitude(qp: QP, start_f: Floats) -> float:
    """The size of a problem's residuals, up to 1."""
    size = 0.0
    for value in qp.target if _has_target(qp) else start_f:
        size = max(size, abs(value))
    return min(1.0, size or 1.0)


@compiled
def _has_target(qp: QP) -> bool:
    for value in qp.target:  # noqa: SIM110 - Numba cannot compile `any` of a generator
        if value:
            return True
    return False


@subroutine
def violation_unit(qp: QP, state: Assessment, offsets: Floats, magnitude: float) -> float:
    """1, or less if decision values vary so little that `tol` would hide their order."""
    unit = state.spread
    if len(offsets) == 2 and not _has_target(qp):  # ν-SVC is divided by its margin.
        unit = min(unit, offsets[1] - offsets[0])
    return min(1.0, max(unit, MOST_TIGHTENING * magnitude))


@subroutine
def is_steady(drift: float, goal: float) -> bool:
    """Whether the errors left in f from when the coefficients were larger cannot matter."""
    return 100 * drift <= goal


@compiled
def keeps_sums(qp: QP, beta: Floats, start: Floats, reach: float) -> bool:
    """Whether each group's sum is still that of the `start`, but for rounding."""
    holds = True
    for group in range(len(qp.group_starts) - 1):
        change, size = 0.0, reach
        for v in range(qp.group_starts[group], qp.group_starts[group + 1]):
            change, size = change + (beta[v] - start[v]), size + abs(beta[v]) + abs(start[v])
        holds &= abs(change) <= 1e-9 * size
    return holds


@subroutine
def can_carry_over(largest_before: float, largest_now: float) -> bool:
    """Whether f may be updated from another point's. Far larger coefficients would leave errors."""
    return largest_before <= 1e3 * largest_now


@subroutine
def is_held_back(n_bounded: Any, n_support: Any) -> Any:
    """Whether enough coefficients are at their bounds for all to grow much as those do."""
    return n_bounded > 0.3 * n_support


@compiled
def assess(qp: QP, point: Iterate, errors: Floats, offsets: Floats, given: bool) -> Assessment:
    """Assess a point. Each group's offset (the intercept) goes in `offsets`, unless `given`."""
    violation = bound = quadratic = linear = gap = shortfall = 0.0
    n_support = n_bounded = 0
    least_room, largest, reach = np.inf, 0.0, 0.0
    lowest, highest, ceiling = np.inf, -np.inf, -np.inf
    for group in range(len(qp.group_starts) - 1):
        top = possible_top = -np.inf
        bottom = possible_bottom = np.inf
        free_total, n_free = 0.0, 0
        for v in range(qp.group_starts[group], qp.group_starts[group + 1]):
            residual, can_rise, can_fall = selection.state_of(qp, point, v)
            beta, f, error = point.beta[v], point.f[qp.row_of[v]], errors[qp.row_of[v]]
            rising, falling = residual - selection.bar(can_rise), residual + selection.bar(can_fall)
            top, possible_top = max(top, rising), max(possible_top, rising + error)
            bottom, possible_bottom = min(bottom, falling), min(possible_bottom, falling - error)
            is_free, room = can_rise & can_fall, min(qp.upper[v] - beta, beta - qp.lower[v])
            free_total += residual * is_free
            n_free += is_free
            least_room = min(least_room, room if room > 0 else np.inf)
            largest, width = max(largest, abs(beta)), qp.upper[v] - qp.lower[v]
            reach = max(reach, width if width < np.inf else abs(beta))
            n_support += beta != 0
            n_bounded += (beta != 0) > is_free
            quadratic += beta * f
            linear += beta * qp.target[v]
            lowest, highest = min(lowest, f), max(highest, f)
        violation, bound = max(violation, top - bottom), max(bound, possible_top - possible_bottom)
        ceiling = max(ceiling, possible_top)

        if given:
            offset = offsets[group]
        elif n_free:
            offset = free_total / n_free
        elif top > -np.inf and bottom < np.inf:
            offset = (top + bottom) / 2
        else:
            offset = top if top > -np.inf else bottom
        offsets[group] = offset
        if not given:  # Even with nothing to violate, the offset must be good to `tol`.
            bound = max(bound, possible_top - offset, offset - possible_bottom)
        for v in range(qp.group_starts[group], qp.group_starts[group + 1]):
            excess = qp.target[v] - point.f[qp.row_of[v]] - offset
            limit = max(qp.lower[v], min(qp.upper[v], np.copysign(np.inf, excess)))
            if abs(limit) == np.inf:
                limit, shortfall = 0.0, max(shortfall, abs(excess))
            gap += (limit - point.beta[v]) * excess

    if shortfall:  # A hard margin allows no slack: scale the model up until it needs none.
        gap += quadratic / 2 * (1 / (1 - shortfall) ** 2 - 1) if shortfall < 1 else np.inf
    if not abs(quadratic) < np.inf:
        violation = bound = np.inf
    dual = linear - quadratic / 2
    return Assessment(
        violation,
        bound,
        highest - lowest,
        dual,
        gap,
        n_support,
        n_bounded,
        ceiling,
        least_room < DUST * largest or 0 < largest < DUST * reach,  # or dust is all that is left
        reach,
    )
