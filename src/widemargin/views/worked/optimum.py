"""A fitted function as the optimum of its dual problem, and how exactly that is known."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import lsq_linear
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import validation
from widemargin.estimators.classifiers import NuSVC
from widemargin.kernels.given import count_rows
from widemargin.kernels.gram import Terms, most_exact
from widemargin.runtime.threads import Team
from widemargin.views.columns import dense
from widemargin.views.functions import Function
from widemargin.views.subject import Subject
from widemargin.views.worked.standing import Standing

MOST_POLISHED = 2000  # rows
_POLISHING = {"tol": 1e-12, "max_time": 5.0, "warm_start": False, "probability": False}
_ROUNDOFF, _SETTLED, _SAFETY = 1e-14, 1e-8, 10
NOT_TRAINING_ROWS = (
    "X and y are not the rows that the model was fitted on, in the same order. "
    "If the fit had a sample_weight, give that too."
)


class Errors(NamedTuple):
    """The furthest that each part can be from the exact optimum."""

    w: float  # in length
    b: float
    objective: float
    alpha: float


class Optimum:
    """f(x) = Σ βᵢ K(xᵢ, x) + b, with 0 ≤ |βᵢ| ≤ limit. `weights` has one for each row of X."""

    def __init__(self, function: Function, rows: Indices, weights: Floats) -> None:
        self.function, self.rows, self.weights = function, rows, weights
        self.subject, self.svm = function.subject, function.svm
        self.certificate = function.certificate
        self.is_small = len(rows) <= MOST_POLISHED
        self.is_squared = getattr(self.svm, "loss", "").startswith("squared")
        self.scale = 1.0  # NuSVC solves for f / scale, which makes it an SVC with C = scale.
        if isinstance(self.svm, NuSVC):
            self.scale = abs(self.beta).sum() / (self.svm.nu * weights[rows].sum())
        self.C = float(getattr(self.svm, "C", self.scale))
        self.costs = np.zeros(len(rows))
        np.multiply(self.C, weights[rows], out=self.costs, where=weights[rows] > 0)

        targets, values = function.targets(rows), function(self.subject.take(rows))
        self.violation = self.scale * self.certificate.bound + _ROUNDOFF * abs(values).max()
        doubt = min(2 * self.violation + 1e-9 * abs(values).max(), 0.1 * np.ptp(values))
        if self.subject.has_classes:
            self.standing = Standing.of_classes(rows, targets, values, min(doubt, 0.1))
        elif self.subject.is_regressor:
            self.standing = Standing.of_tube(rows, targets, values, function.tube() or 0.0, doubt)
        else:
            self.standing = Standing.of_frontier(rows, values, doubt)

    @classmethod
    def of(cls, function: Function, sample_weight: Any) -> "Optimum":
        subject = function.subject
        if subject.is_training_set is False:
            raise ValueError(NOT_TRAINING_ROWS)
        weights = _row_weights(function, sample_weight)
        optimum = cls(function, function.rows, weights)
        if not optimum._is_of_these_rows():
            raise ValueError(NOT_TRAINING_ROWS)
        return optimum

    def polished(self) -> "Optimum | None":
        """The same problem solved as far as float64 allows, if it is small and was solved."""
        if not self.is_small or self.certificate.status != "optimal":
            return None
        settings = _POLISHING | {"class_weight": None, "verbose": False}
        settings["gamma"] = getattr(self.svm, "_gamma", None)
        svm, everyone = clone(self.svm), np.arange(self.subject.n_rows)
        svm.set_params(**{key: settings[key] for key in settings.keys() & svm.get_params()})
        y = self.function.targets(everyone)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            try:
                svm.fit(self.subject.Z, y, self.weights)
            except ValueError:  # Rounding keeps so fine a tolerance out of reach.
                return None
        finer = Optimum(Function(Subject(svm, self.subject.Z, y)), self.rows, self.weights)
        return finer if finer.violation <= max(self.violation, 1e-10) else None

    def _is_of_these_rows(self) -> bool:
        standing, reached = self.standing, self.certificate
        if not self.subject.has_kernel:
            losses = np.maximum(0, -standing.leads) ** (1 + self.is_squared)
            primal = self._penalised_norm / 2 + self.costs @ losses
            return bool(np.isclose(primal, reached.primal_objective, rtol=1e-4, atol=1e-12))
        if (self.alpha > self.costs * (1 + 1e-6)).any():
            return False
        if standing.has_classes and (self.beta * standing.targets < 0).any():
            return False
        wrong = np.r_[standing.leads[self.alpha > 0], -standing.leads[~self.is_bounded], 0]
        return reached.status != "optimal" or bool(wrong.max() <= 4 * self.violation + 1e-9)

    @property
    def bias(self) -> float:
        """A linear estimator's b is the weight of a constant feature of this size."""
        return float(self.svm.intercept_scaling) * self.svm.fit_intercept

    @property
    def _penalised_norm(self) -> float:
        return self.squared_norm + (self.function.b / (self.bias or 1.0)) ** 2

    @functools.cached_property
    def beta(self) -> Floats:
        if self.subject.has_kernel:
            return self.function.coefficients()[self.rows]
        standing = self.standing
        if self.is_squared:
            return 2 * self.costs * standing.pulls * standing.slack
        # Rows with slack are at their bound. Those on the margin make up what w still lacks.
        beta = np.where(standing.slack > 0, self.costs * standing.pulls, 0.0)
        near = np.flatnonzero((abs(standing.leads) <= standing.doubt) & (self.costs > 0))
        if len(near):
            Z, bias = self.subject.take(self.rows), self.bias
            lack = np.r_[
                self.function.w - beta @ Z, self.function.b / (bias or 1) - bias * beta.sum()
            ]
            limits = self.costs[near] * standing.pulls[near]
            other = -limits if getattr(self.svm, "epsilon", None) == 0 else 0 * limits
            bounds = np.minimum(limits, other), np.maximum(limits, other)
            used = np.flatnonzero(abs(Z[near]).sum(axis=0))
            design = np.c_[dense(Z[near][:, used]), np.full(len(near), bias)].T
            beta[near] = lsq_linear(design, lack[np.r_[used, -1]], bounds, "bvls", 1e-14).x
        return beta

    @property
    def alpha(self) -> Floats:
        return abs(self.beta)

    @property
    def is_bounded(self) -> Any:
        return (self.alpha >= self.costs * (1 - 1e-9)) & (not self.is_squared)

    @property
    def free(self) -> Indices:
        """The places of the rows with 0 < α < C."""
        return np.flatnonzero((self.alpha > 0) & ~self.is_bounded)

    @functools.cached_property
    def squared_norm(self) -> float:
        if (w := self.function.w) is not None:
            return float(w @ w)
        return float(self.beta @ (self.standing.values - self.function.b))

    def kernel(self, places: Indices, Z: Matrix | None = None) -> Floats:
        """K between the rows at these places and those of Z, or else themselves."""
        rows = self.rows[places]
        Z = self.subject.take(rows) if Z is None else Z
        if not len(rows):
            return np.zeros((0, count_rows(Z)))
        if not self.subject.has_kernel:
            return dense(self.subject.take(rows).astype(float) @ Z.T)
        kernel, each = self.svm._model.kernel, np.arange(len(rows))
        gram = most_exact(kernel.against(kernel.keep(self.subject.Z, rows)).grams_for(Z))
        identity = Terms.of_entries((len(rows), len(rows)), each, each, np.ones(len(rows)))
        with Team(self.svm.n_jobs) as team:
            return np.array(gram.sums(np.arange(count_rows(Z)), each, identity, team))

    def hessian(self, places: Indices) -> Floats:
        H = self.kernel(places)
        if not self.subject.has_kernel:
            H += self.bias**2
        if self.is_squared:
            with np.errstate(divide="ignore"):
                H[np.diag_indices_from(H)] += 0.5 / self.costs[places]
        if self.standing.has_classes:
            H *= np.outer(*[self.standing.targets[places]] * 2)
        return H

    @property
    def objectives(self) -> tuple[float, float]:
        """The primal and the dual. NuSVC's are those of the SVC that it amounts to."""
        if not isinstance(self.svm, NuSVC):
            return self.certificate.primal_objective, self.certificate.dual_objective
        slack = np.maximum(0, -self.standing.leads)
        half = self.squared_norm / 2
        return float(half + self.costs @ slack), float(self.alpha.sum() - half)

    def lengths(self, places: Indices) -> Floats:
        """√K(x, x): how far a row's value can move when w moves by 1."""
        return np.sqrt(abs(self.kernel(places).diagonal()))

    @functools.cached_property
    def errors(self) -> Errors:
        """The primal rises by at least ½‖w − w*‖² away from its optimum, so the gap bounds w."""
        primal, dual = self.objectives
        gap = abs(self.certificate.duality_gap) * self.scale**2 + _ROUNDOFF * abs(dual)
        w, alpha = np.sqrt(2 * gap), np.inf
        if self.is_small:
            # The free vectors' equations give a closer bound, once it is settled which they are.
            residual = _SAFETY * np.sqrt(len(self.free) + 1) * self.violation
            stiffness = self._curvatures[0]
            alpha = residual / stiffness + _ROUNDOFF * self.alpha.max()
            if self.violation < _SETTLED:
                w = min(w, residual / np.sqrt(stiffness) + _ROUNDOFF * np.sqrt(abs(dual)))
        if not self.subject.has_kernel:
            return Errors(w, w * self.bias, gap, alpha)
        # b follows from any free vector. With none, it depends on whichever rows hem it in.
        if len(self.free):
            length = self.lengths(self.free[:200]).min()
        else:
            length = self.lengths(np.argsort(abs(self.standing.leads))[:200]).max()
        b = self.violation + w * length
        if hasattr(self.svm, "C") or not self.standing.has_classes:
            return Errors(w, b, gap, alpha)
        # The unit of NuSVC's f is as uncertain as a value on the margin is.
        size = np.sqrt(abs(self.squared_norm))
        return Errors(
            w + b * size,
            b * (1 + abs(self.function.b)),
            gap + 2 * b * abs(primal),
            alpha + b * self.alpha.max(),
        )

    @property
    def is_unique(self) -> bool:
        """Whether no other α gives the same function."""
        return self._curvatures[1]

    @functools.cached_property
    def _curvatures(self) -> tuple[float, bool]:
        """The dual's least curvature among the free vectors, and whether none is flat."""
        if self.is_squared:
            return 0.5 / self.costs.max(), True
        system = self.hessian(free := self.free) if len(self.free) else np.zeros((0, 0))
        if self.subject.has_kernel and len(system):  # Only changes that keep Σβ are possible.
            along = self.standing.targets[free] if self.standing.has_classes else np.ones(len(free))
            basis = null_space(along[None])
            system = basis.T @ system @ basis
        sizes = abs(np.linalg.eigvalsh(system))
        firm = sizes[sizes > 1e-13 * sizes.max(initial=0)]
        return float(firm.min(initial=np.inf)), len(firm) == len(sizes)


def _row_weights(function: Function, sample_weight: Any) -> Floats:
    """Each row's share of C: its own weight times its class's, and 0 outside the pair."""
    subject, svm = function.subject, function.svm
    weights = validation.check_weights(sample_weight, subject.n_rows)
    if subject.has_classes:
        labels = subject.labels
        factors = validation.class_weights(svm.class_weight, subject.classes, labels, weights)
        is_plain = function.is_one_against_rest & (labels != function.positive)
        weights = weights * np.where(is_plain, 1.0, factors[labels])
    return weights * np.isin(np.arange(subject.n_rows), function.rows)
