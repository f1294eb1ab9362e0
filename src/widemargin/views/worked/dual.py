"""The dual problem, worked from its matrix to the decision function."""

import functools
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.formats.text import counted
from widemargin.kernels.given import count_rows
from widemargin.views.columns import as_rows
from widemargin.views.document import Block, Heading, Lines, Paragraph, Table
from widemargin.views.functions import Function
from widemargin.views.worked import formula
from widemargin.views.worked.common import Explanation
from widemargin.views.worked.digits import Writer
from widemargin.views.worked.optimum import MOST_POLISHED, Optimum
from widemargin.views.worked.reasons import Reasons
from widemargin.views.worked.standing import MOST_ROWS, margin_of

MOST_HESSIAN_ROWS = 5000
_MOST_PRINTED_HESSIAN, _MOST_INTERCEPTS = 10, 8


class DualExplanation(Explanation):
    """The worked solution of an SVM. It adds to `Explanation`:

    Attributes
    ----------
    alpha : ndarray
        Each row's dual variable, which is never negative.
    b_from_free : dict
        The intercept that each free support vector gives, by its position in X.
    primal_objective, dual_objective : float
        They meet at the optimum.
    is_polished : bool
        Whether the problem was solved again, as exactly as float64 allows.
    """

    def __init__(self, function: Function, sample_weight: Any, write: Writer) -> None:
        fitted = Optimum.of(function, sample_weight)
        polished = fitted.polished()
        self.is_polished = polished is not None
        self._optimum = optimum = polished or fitted
        super().__init__(function, optimum.standing, write)
        self.w, self.b = optimum.function.w, optimum.function.b
        self.margin = margin_of(optimum.squared_norm)
        self.primal_objective, self.dual_objective = optimum.objectives
        self._is_listed = optimum.is_small and function.certificate.status == "optimal"
        self.formula = formula.of_optimum(optimum, self.rows, self._names, write)

    @property
    def alpha(self) -> Floats:
        return self._optimum.alpha

    @property
    def b_from_free(self) -> dict[int, float]:
        if self._optimum.is_squared:  # Its support vectors lie inside the margin, not on it.
            return {}
        free, standing = self._optimum.free, self._standing
        intercepts = self.b - (standing.pulls * standing.leads)[free]
        return dict(zip(self.rows[free].tolist(), intercepts.tolist(), strict=True))

    @functools.cached_property
    def hessian(self) -> Floats:
        """The dual's matrix: Hᵢⱼ = yᵢyⱼK(xᵢ, xⱼ) for classes, and otherwise K."""
        if (count := len(self.rows)) > MOST_HESSIAN_ROWS:
            raise ValueError(
                f"The Hessian of {count:,} rows would take {8 * count**2 / 1e9:.2g} GB, and the "
                f"limit is {MOST_HESSIAN_ROWS:,} rows. Explain a model of fewer rows."
            )
        return self._optimum.hessian(np.arange(count))

    def why(self, x: Any) -> Reasons:
        """The support vectors that decide the prediction for x, which is one row like X's."""
        subject, optimum = self._subject, self._optimum
        if np.ndim(x) == 1 and len(subject.X.shape) == 2:
            x = subject.columns.one_row(x)
        if count_rows(Z := subject.prepare(as_rows([x] if np.isscalar(x) else x))) != 1:
            raise ValueError(f"why takes one row, but got {count_rows(Z):,}.")
        support = np.flatnonzero(optimum.beta)
        parts = np.array_split(support, 1 + len(support) // 1000)
        similarities = np.concatenate([optimum.kernel(part, Z)[:, 0] for part in parts])
        sides = None if subject.is_regressor else self._function.sides
        beta = optimum.beta[support]
        return Reasons(self.rows[support], beta, similarities, self.b, sides, self._write)

    def _blocks(self) -> list[Block]:
        return [
            Heading(f"{type(self._subject.svm).__name__} on {counted(len(self.rows), 'row')}"),
            *self._introduction(),
            Lines(self._problem()),
            *self._matrix(),
            Heading("The rows"),
            *self._rows(),
            Heading("The decision function"),
            *self._intercept(),
            Lines(self._result()),
            *self._weights(self._optimum.errors.w),
            *self._caveats(),
        ]

    def _problem(self) -> str:
        optimum, subject, write = self._optimum, self._subject, self._write
        if subject.has_classes:
            goal, size, total = "Σαᵢ − ½ αᵀHα", "αᵢ", "Σαᵢyᵢ = 0"
        elif subject.is_regressor:
            goal, size, total = "Σβᵢyᵢ − ε Σ|βᵢ| − ½ βᵀHβ", "αᵢ = |βᵢ|", "Σβᵢ = 0"
        else:
            goal, size, total = "−½ βᵀHβ", "αᵢ = βᵢ", f"Σβᵢ = {write(self.alpha.sum())}"
        bound = "C" if subject.has_classes or subject.is_regressor else "1"
        if (optimum.weights[optimum.rows] != 1).any():
            bound += "·weightᵢ"
        is_unbounded = optimum.is_squared or np.isinf(optimum.C)
        limits = f"0 ≤ {size}" if is_unbounded else f"0 ≤ {size} ≤ {bound}"
        if subject.has_kernel:
            entry, limits = "K(xᵢ, xⱼ)", f"{limits} and {total}"
        else:  # The intercept is penalised like a weight, so it brings no equality.
            entry = f"(xᵢ·xⱼ + {write(optimum.bias**2)})"
        if optimum.is_squared:
            entry += f", plus 1/(2{bound}) on the diagonal"
        signs = "yᵢyⱼ " if subject.has_classes else ""
        return f"maximise {goal} with {limits}\nHᵢⱼ = {signs}{entry}\n{self._parameters()}"

    def _parameters(self) -> str:
        optimum, subject, write, values = self._optimum, self._subject, self._write, []
        if subject.has_classes or subject.is_regressor:
            values.append(f"C = {write(optimum.C)}")
        if subject.is_regressor:
            values.append(f"ε = {write(optimum.function.tube() or 0.0)}")
        if hasattr(optimum.svm, "nu") and values:
            values[-1] += f", which is what ν = {write(optimum.svm.nu)} comes to"
        if subject.has_kernel:
            values.insert(0, formula.of_kernel(optimum.svm._model.kernel, write))
        return ", ".join(values)

    def _matrix(self) -> list[Block]:
        if len(self.rows) > _MOST_PRINTED_HESSIAN:
            return []
        noise = 1e-13 * np.nan_to_num(abs(self.hessian), posinf=0).max()
        lines = [
            [str(row), *(self._write(value, noise) for value in values)]
            for row, values in zip(self.rows, self.hessian, strict=True)
        ]
        return [Table(["H", *map(str, self.rows)], lines)]

    def _value_errors(self, places: Indices) -> Floats:
        errors = self._optimum.errors
        return errors.w * self._optimum.lengths(places) + errors.b

    def _rows(self) -> list[Block]:
        optimum, reached = self._optimum, self._optimum.certificate
        counts = (
            f"{counted(reached.n_support, 'support vector')}, {reached.n_bounded:,} at the bound."
        )
        blocks: list[Block] = [Paragraph(f"{self._standing.summary().words} {counts}")]
        if not self._is_listed:
            return blocks
        shown = np.arange(len(self.rows))
        if len(shown) > MOST_ROWS:
            at_bound = np.flatnonzero(optimum.is_bounded & (self.alpha > 0))
            shown = np.sort(np.r_[optimum.free, at_bound][:MOST_ROWS])
            which = "The" if len(shown) >= reached.n_support else f"{MOST_ROWS} of the"
            blocks.append(Paragraph(f"{which} support vectors:"))
        is_signed = not self._subject.has_classes
        errors = np.where(optimum.is_bounded, 0.0, optimum.errors.alpha)[shown]
        sizes = list(map(self._write, (optimum.beta if is_signed else self.alpha)[shown], errors))
        column = {"β" if is_signed else "α": sizes}
        blocks.append(self._standing.table(self._write, shown, self._value_errors(shown), **column))
        if not optimum.is_unique:
            blocks.append(Paragraph("Other values of α give the same function; this is one set."))
        return blocks

    def _intercept(self) -> list[Block]:
        optimum, write, standing = self._optimum, self._write, self._standing
        if not (self._is_listed and self._subject.has_kernel):
            return []
        if not len(free := optimum.free[:_MOST_INTERCEPTS]):
            return [Paragraph("No support vector is free, so optimality leaves b an interval.")]
        lines, intercepts = [], self.b_from_free
        for place, error in zip(free, self._value_errors(free), strict=True):
            row, rest = int(self.rows[place]), standing.values[place] - self.b
            numbers = intercepts[row] + rest, rest, intercepts[row]
            lines.append([str(row), *(write(number, error) for number in numbers)])
        edge = "y" if standing.has_classes else "y ∓ ε" if self._subject.is_regressor else "0"
        is_cut = len(free) < len(intercepts)
        some = f" Here are {len(free)} of {len(intercepts):,}." if is_cut else ""
        total = f"Σ {'αⱼyⱼ' if standing.has_classes else 'βⱼ'} K(xⱼ, x)"
        return [
            Paragraph(f"A free support vector has f(x) = {edge}, so each one gives b.{some}"),
            Table(["row", edge, total, "b"], lines),
        ]

    def _result(self) -> str:
        write, errors, lines = self._write, self._optimum.errors, []
        if self.w is not None and len(self.w) <= formula.MOST_TERMS:
            terms = "αᵢyᵢxᵢ" if self._subject.has_classes else "βᵢxᵢ"
            lines.append(f"w = Σ {terms} = {write.vector(self.w, errors.w)}")
        lines += [f"b = {write(self.b, errors.b)}", self.formula]
        if self._subject.has_classes:
            error = margin_of(max(0.0, 2 / self.margin - errors.w) ** 2) - self.margin
            lines.append(f"margin = 2/‖w‖ = {write(self.margin, error)}")
        lines.append(f"primal objective = {write(self.primal_objective, errors.objective)}")
        lines.append(f"dual objective = {write(self.dual_objective, errors.objective)}")
        return "\n".join(it if it is self.formula else it.replace("= ≈", "≈ ") for it in lines)

    def _caveats(self) -> list[Block]:
        status, sentences = self._function.certificate.status, []
        if status != "optimal":
            sentences.append(f'The fit ended with the status "{status}", short of the optimum.')
        elif not self._is_listed:
            sentences.append(
                f"This is a summary: rows are listed for up to {MOST_POLISHED:,} of them. "
                'Digits that tol leaves in doubt are left out, as "≈" shows; lower tol for more.'
            )
        if getattr(self._subject.svm, "kernel", None) == "sigmoid":
            sentences.append("The sigmoid kernel is no inner product: the optimum may be local.")
        return [Paragraph(" ".join(sentences))] if sentences else []
