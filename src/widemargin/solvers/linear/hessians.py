"""Solving with the Hessian of a linear problem: diag(penalty) + Σ curvature · line lineᵀ."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve

from widemargin.arrays import Floats
from widemargin.runtime.threads import Team
from widemargin.solvers.linear.design import Design, Features

WIDEST_DIRECT = 3000  # unknowns; one factorisation of these keeps Ctrl-C waiting 0.3 s
_MOST_CG_STEPS = 3000


def newton_cost(features: Features, n_rows: int, width: int, n_steps: int) -> float:
    """Roughly how many passes of coordinate descent take as long as so many Newton steps."""
    if width > WIDEST_DIRECT:
        return math.inf
    one_pass = 2 * n_rows * features.pass_cost
    return (n_rows * features.outer_cost + n_steps * (width**3 / 60 + one_pass + 1e5)) / one_pass


def cholesky(hessian: Floats) -> Floats | None:
    """The lower factor, or None if rounding has swallowed some direction's curvature."""
    try:
        factor = np.linalg.cholesky(hessian).astype(float, copy=False)
    except np.linalg.LinAlgError:
        return None
    return factor if (factor.diagonal() ** 2 > 1e-13 * hessian.diagonal()).all() else None


def solve_factored(factor: Floats, rhs: Floats) -> Floats:
    return cho_solve((factor.T, False), rhs, check_finite=False)


def iterate(
    apply: Callable[[Floats], Floats], penalty: Floats, squares: Floats, rhs: Floats, team: Team
) -> Floats:
    """Solve `apply(x) = rhs` roughly, by conjugate gradients. Its diagonal is penalty + squares."""
    diagonal = penalty + squares / 100  # Even out only the largest: most curvature is the penalty.
    x, residual = np.zeros(len(rhs)), rhs.copy()
    direction = residual / diagonal
    size = first_size = residual @ direction
    for _ in range(_MOST_CG_STEPS):
        team.check()
        image = apply(direction)
        if not (curvature := direction @ image) > 0:
            break
        x += size / curvature * direction
        residual -= size / curvature * image
        scaled = residual / diagonal
        previous, size = size, residual @ scaled
        if size <= 0.01 * first_size:
            break
        direction = scaled + size / previous * direction
    return x


class Hessian:
    """Follows the curvature of each line from one Newton step to the next."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._curvature = np.zeros(len(design.rows))
        self._sum: Floats | None = None
        self._peak = np.zeros(0)
        self._factor: Floats | None = None

    def solve(self, curvature: Floats, penalty: Floats, rhs: Floats) -> tuple[Floats, bool]:
        """The solution, and whether it is exact."""
        curved = (curvature > 0).nonzero()[0]
        if self._design.width > WIDEST_DIRECT:
            lines, weights = self._design.restrict(curved), curvature[curved]
            return iterate(
                lambda x: penalty * x + lines.combine(weights * lines.times(x)),
                penalty,
                lines.combine(weights, power=2),
                rhs,
                lines.team,
            ), False
        if self._factor is None or not np.array_equal(curvature, self._curvature):
            hessian = self.summed(curvature).copy()
            np.einsum("ii->i", hessian)[:] += penalty
            self._factor = cholesky(hessian)
        if self._factor is None:  # QR squares nothing, so it keeps twice the digits.
            upper = np.diag(np.sqrt(penalty))
            for block in self._design.restrict(curved).blocks(np.sqrt(curvature[curved])):
                upper = np.asarray(np.linalg.qr(np.vstack([block, upper]), mode="r"))
            self._factor = upper.T
        return solve_factored(self._factor, rhs), True

    def summed(self, curvature: Floats) -> Floats:
        """Σ curvature · line lineᵀ, from the lines that changed if those are fewer."""
        change, self._curvature = curvature - self._curvature, curvature
        if self._sum is not None and np.count_nonzero(change != 0) < np.count_nonzero(
            curvature > 0
        ):
            self._sum += self._gram(change)
            np.maximum(self._peak, self._sum.diagonal(), out=self._peak)
            self._sum -= self._gram(-change)
            if (1e-6 * self._peak <= self._sum.diagonal() + 1).all():  # Little has cancelled.
                return self._sum
        self._sum = self._gram(curvature)
        self._peak = self._sum.diagonal().copy()
        return self._sum

    def _gram(self, weights: Floats) -> Floats:
        positive = (weights > 0).nonzero()[0]
        return self._design.restrict(positive).gram(weights[positive])
