"""A kernel model and its certificate as the plain data of a model file."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.formats.fields import fields_of, require, require_floats, require_positions
from widemargin.kernels.formulas import FORMULAS, FormulaKernel
from widemargin.kernels.given import PrecomputedKernel
from widemargin.model import KernelModel
from widemargin.solvers.certificate import Certificate

# The format is frozen, so it names its fields itself and does not ask the classes for them.
_ARRAYS = "vectors", "n_support", "coefficients", "intercepts", "sigmoids", "primal"
_CERTIFIED = (
    *("status", "violation", "rounding", "tol", "primal_objective", "dual_objective"),
    *("duality_gap", "n_support", "n_bounded", "n_steps", "n_kernel_values", "precision", "pair"),
)


def pack_model(model: KernelModel) -> dict[str, Any]:
    if isinstance(model.kernel, FormulaKernel):
        kernel = fields_of(model.kernel, ("name", "gamma", "degree", "coef0"))
    elif isinstance(model.kernel, PrecomputedKernel):
        kernel = {"name": "precomputed"}
    else:
        raise TypeError(
            "A kernel that is a function cannot be saved, because a model file holds no code. "
            "Use kernel='precomputed'."
        )
    return {"kernel": kernel, **fields_of(model, _ARRAYS)}


def unpack_model(data: dict[str, Any], n_features: int, n_classes: int) -> KernelModel:
    """`n_classes` is 1 if there are none. Compiled loops trust what passes here."""
    vectors, counts, coefficients, intercepts, sigmoids, primal = (data[name] for name in _ARRAYS)
    n_vectors, n_functions = vectors.shape[0], max(1, math.comb(n_classes, 2))
    require_positions(counts, n_classes, n_vectors + 1, "n_support")
    require(counts.sum() == n_vectors, "n_support does not add up")
    require(not any(map(sp.issparse, (coefficients, intercepts, sigmoids))), "too much is sparse")
    require_floats(coefficients, (max(1, n_classes - 1), n_vectors), "coefficients")
    require_floats(intercepts, (n_functions,), "intercepts")
    if sigmoids is not None:
        require_floats(sigmoids, (2, n_functions), "sigmoids")
    if primal is not None:
        require_floats(primal, (n_functions, n_features), "primal")
    kernel: FormulaKernel | PrecomputedKernel
    if (name := data["kernel"]["name"]) == "precomputed":
        require_positions(vectors, n_vectors, n_features, "vectors")
        kernel, vectors = PrecomputedKernel(), vectors.astype(np.intp)
    else:
        require(name in FORMULAS, f"there is no kernel {name!r}")
        require_floats(vectors, (n_vectors, n_features), "vectors")
        gamma, degree, coef0 = (data["kernel"][key] for key in ("gamma", "degree", "coef0"))
        is_sane = 0 <= gamma < math.inf and 0 <= degree < 2**31 and math.isfinite(coef0)
        require(is_sane, "the kernel's parameters are out of range")
        kernel = FormulaKernel(name, gamma, degree, coef0)
    counts = counts.astype(np.intp)
    return KernelModel(kernel, vectors, counts, coefficients, intercepts, sigmoids, primal)


def pack_certificate(certificate: Certificate) -> dict[str, Any]:
    pairs = {pair: pack_certificate(each) for pair, each in certificate.pairs.items()}
    return {**fields_of(certificate, (*_CERTIFIED, "in_folds")), "pairs": pairs}


def unpack_certificate(data: dict[str, Any]) -> Certificate:
    pairs = {pair: unpack_certificate(each) for pair, each in data["pairs"].items()}
    fields = {name: data[name] for name in _CERTIFIED}
    return Certificate(**fields, in_folds=bool(data.get("in_folds")), pairs=pairs)
