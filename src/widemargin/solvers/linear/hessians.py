"""Solving with the Hessian of a linear problem: diag(penalty) + Σ curvature · line lineᵀ."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve

from widemargin.arrays import Floats
from widemargin.runtime import lapack
from widemargin.runtime.jit import compiled, compiled_reduction
from widemargin.runtime.threads import Team
from widemargin.solvers.linear.design import Design, Features

WIDEST_DIRECT = 3000  # unknowns; one factorisation of these keeps Ctrl-C waiting 0.3 s
EVENING = 0.01  # Most curvature is the penalty, so even out only the largest of the rest.
_VISIT_COST = 30  # ns for coordinate descent to reach a row in its random order


def newton_cost(features: Features, n_rows: int, width: int, n_steps: int) -> float:
    """Roughly how many passes of coordinate descent take as long as so many Newton steps."""
    if width > WIDEST_DIRECT:
        return math.inf
    products = 2 * n_rows * features.pass_cost
    one_step = width**3 / 60 + min(products, (products + 2e5) / 3)  # Long passes can shrink.
    one_pass = products + _VISIT_COST * n_rows + 2e4
    return (n_rows * features.outer_cost + n_steps * one_step) / one_pass


@compiled
def factorise(matrix: Floats, scale: float, diagonal: Floats, out: Floats) -> bool:
    """The upper Cholesky factor of scale · matrix + diag(diagonal), from its lower triangle.

    It fails if rounding has swallowed some direction's curvature.
    """
    for i in range(len(matrix)):
        for j in range(i + 1):
            out[j, i] = scale * matrix[i, j]
        out[i, i] += diagonal[i]
    is_sound = lapack.cholesky(out)
    for i in range(len(matrix)):
        is_sound &= out[i, i] * out[i, i] > 1e-13 * (scale * matrix[i, i] + diagonal[i])
    return is_sound


def cholesky(matrix: Floats, diagonal: Floats) -> Floats | None:
    factor = np.empty(matrix.shape)
    return factor if factorise(matrix, 1.0, diagonal, factor) else None


def solve_factored(factor: Floats, rhs: Floats) -> Floats:
    return cho_solve((factor.T, True), rhs, check_finite=False)


def iterate(
    apply: Callable[[Floats], Floats],
    diagonal: Floats,
    rhs: Floats,
    team: Team,
    most: int = 3000,
    slack: float = 0.3,
) -> Floats:
    """Solve `apply(x) = rhs` roughly, by conjugate gradients, preconditioned by `diagonal`.

    On rows far from the origin, one stiff direction holds nearly all of the residual and little of
    the gain. The L2 penalty bounds the gain that is left by the residual's square, so that too
    must come within `slack` times the gain so far.
    """
    x, residual = np.zeros(len(rhs)), rhs.copy()
    direction = residual / diagonal
    size = first_size = float(residual @ direction)
    for _ in range(most):
        team.check()
        size = _conjugate_step(apply(direction), diagonal, size, x, residual, direction)
        if not size > 0 or (size <= 0.01 * first_size and residual @ residual / slack <= x @ rhs):
            break
    return x


@compiled_reduction
def _conjugate_step(
    image: Floats, diagonal: Floats, size: float, x: Floats, residual: Floats, direction: Floats
) -> float:
    """Update the last three arrays, and return the residual's new size."""
    curvature = after = 0.0
    for j in range(len(x)):
        curvature += direction[j] * image[j]
    if not curvature > 0:
        return 0.0
    for j in range(len(x)):
        x[j] += size / curvature * direction[j]
        residual[j] -= size / curvature * image[j]
        after += residual[j] * residual[j] / diagonal[j]
    for j in range(len(x)):
        direction[j] = residual[j] / diagonal[j] + after / size * direction[j]
    return after


class Hessian:
    """Follows the curvature of each line from one Newton step to the next."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._curvature = np.zeros(len(design.rows))
        self._sum: Floats | None = None
        self._peak = np.zeros(0)

    def solve(self, curvature: Floats, penalty: Floats, rhs: Floats) -> tuple[Floats, bool]:
        """The solution, and whether it is exact."""
        if self._design.width > WIDEST_DIRECT and self._design.features.has_few_rows:
            basis, hessian = self._in_span
            width, n = basis.shape
            narrow_rhs = np.r_[rhs[:width] @ basis, rhs[width:]]
            x, _ = hessian.solve(curvature, penalty[width - n :], narrow_rhs)
            return np.r_[basis @ x[:n], x[n:]], True
        if self._design.width > WIDEST_DIRECT:
            curved = (curvature > 0).nonzero()[0]
            lines, weights = self._design.restrict(curved), curvature[curved]
            return iterate(
                lambda x: penalty * x + lines.combine(weights * lines.times(x)),
                penalty + EVENING * lines.combine(weights, power=2),
                rhs,
                lines.team,
            ), False
        if (upper := cholesky(self.summed(curvature), penalty)) is None:
            # QR squares nothing, so it keeps twice the digits.
            upper, curved = np.diag(np.sqrt(penalty)), (curvature > 0).nonzero()[0]
            for block in self._design.restrict(curved).blocks(np.sqrt(curvature[curved])):
                upper = np.asarray(np.linalg.qr(np.vstack([block, upper]), mode="r"))
        return solve_factored(upper, rhs), True

    @functools.cached_property
    def _in_span(self) -> tuple[Floats, "Hessian"]:
        """The weights lie in the rows' span, where the same problem is narrow."""
        design, (basis, narrow) = self._design, self._design.features.span
        rest = design.rows, design.group_starts, design.bias, design.team
        return basis, Hessian(Design(narrow, *rest))

    def summed(self, curvature: Floats) -> Floats:
        """Σ curvature · line lineᵀ, from the lines that changed if those are fewer."""
        change, self._curvature = curvature - self._curvature, curvature
        changed, curved = np.count_nonzero(change != 0), np.count_nonzero(curvature > 0)
        if self._sum is not None and changed < curved:
            self._sum += self._design.gram(change)
            np.maximum(self._peak, self._sum.diagonal(), out=self._peak)
            if (1e-6 * self._peak <= self._sum.diagonal() + 1).all():  # Little has cancelled.
                return self._sum
        self._sum = self._design.gram(curvature)
        self._peak = self._sum.diagonal().copy()
        return self._sum
