"""What a solver of the QP returns."""

from typing import Any, NamedTuple

from widemargin.arrays import Floats
from widemargin.solvers.certificate import Certificate


class Solution(NamedTuple):
    beta: Floats
    f: Floats  # Kβ for each of the problem's rows, good to `tol` on those that are held out
    offsets: Floats  # one for each group
    ceiling: float  # the most that the residual of a variable that can rise can be
    certificate: Certificate
    checkpoint: Any  # from which the same solver can start on a like problem with the same rows
    weights: Floats | None = None  # w, if the kernel is linear and it was found directly


class ScaleError(ValueError):
    """The problem's numbers are beyond float64."""
