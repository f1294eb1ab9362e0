"""The decision function, written out."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.kernels.formulas import FormulaKernel
from widemargin.views.columns import dense
from widemargin.views.worked.digits import Writer, is_zero
from widemargin.views.worked.optimum import Optimum

MOST_TERMS = 15
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_KERNELS = {
    "linear": "x·z",
    "poly": "({gamma_times}x·z{plus_coef0}){power}",
    "sigmoid": "tanh({gamma_times}x·z{plus_coef0})",
    "rbf": "exp(−{gamma_times}‖x − z‖²)",
    "laplacian": "exp(−{gamma_times}Σ|x − z|)",
    "chi2": "exp(−{gamma_times}Σ(x − z)²/(x + z))",
}

Term = tuple[float, float, str]  # a coefficient, its error, and what it multiplies


def sum_of(terms: Iterable[Term], write: Writer) -> str:
    text = ""
    for value, error, name in terms:
        if not is_zero(value, error):
            size = write(abs(value), error)
            product = name if size == "1" and name else f"{size} {name}".rstrip()
            text += f" {'−' if value < 0 else '+'} {product}"
    sign = "−" if text.startswith(" −") else ""
    return f"f(x) = {sign}{text[3:] or 0}"


def of_line(
    w: Floats, b: float, names: Sequence[str], write: Writer, errors: Sequence[float] = (0, 0)
) -> str:
    if len(w) > MOST_TERMS:
        return sum_of([(1.0, 0.0, "w·x"), (b, errors[1], "")], write)
    terms = [(value, errors[0], _factor(name)) for value, name in zip(w, names, strict=True)]
    return sum_of([*terms, (b, errors[1], "")], write)


def of_optimum(optimum: Optimum, rows: Indices, names: Sequence[str], write: Writer) -> str:
    """A line, a small polynomial multiplied out, or else the sum over the support vectors."""
    function, errors = optimum.function, optimum.errors
    if (w := function.w) is not None:
        return of_line(w, function.b, names, write, errors[:2])
    kernel, support = optimum.svm._model.kernel, np.flatnonzero(optimum.beta)
    is_polynomial = isinstance(kernel, FormulaKernel) and kernel.name == "poly"
    if is_polynomial and math.comb(len(names) + kernel.degree, len(names)) <= MOST_TERMS:
        return sum_of(_expanded(optimum, kernel, names), write)
    terms = [(optimum.beta[i], errors.alpha, f"K(row {rows[i]}, x)") for i in support]
    if len(terms) > MOST_TERMS // 2 or math.isinf(errors.alpha):
        terms = [(1.0, 0.0, f"Σ {'αᵢyᵢ' if optimum.standing.has_classes else 'βᵢ'} K(xᵢ, x)")]
    return sum_of([*terms, (function.b, errors.b, "")], write)


def of_kernel(kernel: object, write: Writer) -> str:
    if not isinstance(kernel, FormulaKernel):
        return "K(x, z) is the kernel that you gave"
    return "K(x, z) = " + _KERNELS[kernel.name].format(
        gamma_times="" if kernel.gamma == 1 else f"{write(kernel.gamma)} ",
        plus_coef0=f" {'−+'[kernel.coef0 > 0]} {write(abs(kernel.coef0))}" if kernel.coef0 else "",
        power=str(kernel.degree).translate(_SUPERSCRIPTS),
    )


def _expanded(optimum: Optimum, kernel: FormulaKernel, names: Sequence[str]) -> Iterable[Term]:
    """(γ x·z + c)ᵈ = Σ weight · m(x) · m(z) over the monomials m, by the multinomial theorem."""
    vectors, degree = dense(optimum.subject.take(optimum.rows)), kernel.degree
    for order in range(degree, -1, -1):
        for factors in itertools.combinations_with_replacement(range(len(names)), order):
            powers = Counter(factors)
            ways = math.perm(degree, order) / math.prod(map(math.factorial, powers.values()))
            weight = ways * kernel.gamma**order * kernel.coef0 ** (degree - order)
            value = weight * float(optimum.beta @ vectors[:, list(factors)].prod(axis=1))
            name = "·".join(
                _factor(names[index]) + (str(power).translate(_SUPERSCRIPTS) if power > 1 else "")
                for index, power in powers.items()
            )
            if order:
                yield value, math.sqrt(abs(weight)) * optimum.errors.w, name
            else:
                yield value + optimum.function.b, optimum.errors.b, name


def _factor(name: str) -> str:
    return name if name.replace("_", "").isalnum() and not name[0].isdigit() else f"[{name}]"
