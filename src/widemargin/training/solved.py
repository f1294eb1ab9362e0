"""A solved problem, read as its kind of SVM has it."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats
from widemargin.solvers.certificate import Assessment, Certificate
from widemargin.solvers.effort import Effort, Outcome
from widemargin.solvers.qp import QP
from widemargin.solvers.solution import Solution
from widemargin.training.functions import Function
from widemargin.training.reductions import Reduction


class Solved(NamedTuple):
    qp: QP
    solution: Solution
    scale: float
    intercept: float
    certificate: Certificate

    @classmethod
    def of(cls, reduction: Reduction, qp: QP, solution: Solution) -> Self:
        proof = solution.certificate
        scale, intercept, has_margin = reduction.read(
            solution.offsets, proof.bound, solution.ceiling
        )
        if not has_margin and proof.status in ("optimal", "stalled") and proof.bound <= proof.tol:
            proof = replace(proof, status="no margin")
        return cls(qp, solution, scale, intercept, proof)

    def values(self) -> Floats:
        """The decision value of each of the task's rows."""
        return self.scale * self.solution.f + self.intercept

    def function(self) -> Function:
        rows, beta = self.qp.by_row(self.solution.beta)
        weights = None if self.solution.weights is None else self.scale * self.solution.weights
        certificate = self.certificate
        if certificate.n_support != len(rows):  # A closed tube may use both of a row's variables.
            n_bounded = min(certificate.n_bounded, len(rows))
            certificate = replace(certificate, n_support=len(rows), n_bounded=n_bounded)
        return Function(rows, self.scale * beta, self.intercept, certificate, weights)


def constant_solution(qp: QP, value: float, effort: Effort) -> Solved:
    nothing = np.zeros(len(qp.target))
    state = Assessment.exact(0.0, 0.0, 0.0, nothing != 0, nothing != 0)
    certificate = effort.certificate(state, Outcome.CONVERGED, proven=True)
    solution = Solution(nothing, nothing[: len(qp.rows)], np.zeros(1), 0.0, certificate, None)
    return Solved(qp, solution, 1.0, value, certificate)
