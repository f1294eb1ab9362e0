"""The compiled sweeps against plain NumPy."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.optimality import kernel_matrix
from tests.support import run_python
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Terms
from widemargin.kernels.points import DensePoints, SparsePoints, as_points
from widemargin.runtime import simd
from widemargin.runtime.threads import Team

KERNELS = [
    FormulaKernel("rbf", 0.02),
    FormulaKernel("laplacian", 0.02),
    FormulaKernel("chi2", 0.02),
    FormulaKernel("linear"),
    FormulaKernel("poly", 0.02, 5, 0.5),
    FormulaKernel("poly", 0.02, 0, 0.5),
    FormulaKernel("sigmoid", 0.05, 1, -0.3),
]


def twin(kernel, A, B):
    parameters = SimpleNamespace(kernel=kernel.name, degree=kernel.degree, coef0=kernel.coef0)
    return kernel_matrix(parameters, kernel.gamma, A, B)


def rows_of(form, n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    if form == "dense":
        return X
    X *= rng.random((n, d)) < 0.05
    X[:, 0] = 3 + rng.random(n)  # a column that gets centred
    X[::50] = 0
    return sp.csr_array(X)


def stored_block(gram, rows):
    block = np.empty((len(rows), simd.padded(len(rows))), gram.dtype)
    gram.row_writer(rows, block, np.arange(len(rows)), Team()).write(rows)
    return block[:, : len(rows)]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("form", "d"), [("dense", 1), ("dense", 131), ("sparse", 300)])
def test_blocks_and_products_match_numpy(kernel, form, d):
    X, rng = rows_of(form, 203, d), np.random.default_rng(1)
    X = abs(X) if kernel.name == "chi2" else X
    assert isinstance(as_points(X, centred=True), SparsePoints if form == "sparse" else DensePoints)
    rows, sources = rng.permutation(203)[:150], rng.permutation(203)[:101]
    weights = rng.normal(size=101)
    for gram in kernel.grams(X):
        expected, block = twin(kernel, X[rows], X[rows]), stored_block(gram, rows)
        tolerance = 50 * np.finfo(gram.dtype).eps * np.abs(expected).max()
        assert_allclose(block, expected, rtol=0, atol=tolerance)
        assert_array_equal(block, block.T)

        errors = (
            gram.product(rows, sources, weights, Team())
            - twin(kernel, X[rows], X[sources]) @ weights
        )
        assert (np.abs(errors) <= gram.rounding(rows, sources, weights)[0]).all()


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_several_sums_at_once_for_new_rows(form):
    kernel, kept, new = KERNELS[0], rows_of(form, 170, 200), rows_of(form, 90, 200, seed=1)
    weights = sp.random(170, 7, density=0.3, random_state=0)
    terms = Terms.of_entries(
        weights.shape, weights.row.astype(int), weights.col.astype(int), weights.data
    )
    for gram in kernel.against(kept).grams_for(new)[1:]:
        sums = gram.sums(np.arange(90), np.arange(170), terms, Team())
        assert_allclose(sums.T, twin(kernel, new, kept) @ weights, atol=1e-13)


def test_the_exponential_is_good_to_its_last_digits():
    x = np.linspace(0, 8, 4001)[:, None]
    for gram in FormulaKernel("rbf", 1.0).against(np.zeros((1, 1))).grams_for(x):
        values = gram.product(np.arange(len(x)), np.zeros(1, int), np.ones(1), Team())
        relative = np.abs(values / np.exp(-(x[:, 0] ** 2)) - 1) / (1 + x[:, 0] ** 2)
        assert values[0] == 1
        assert relative.max() < 2.5 * np.finfo(gram.dtype).eps


def test_memory_follows_the_values_when_a_feature_index_is_huge():
    narrow, new = rows_of("sparse", 120, 300), rows_of("sparse", 40, 300, seed=1)
    narrow = sp.csr_array(narrow.toarray() * (np.arange(300) % 7 != 3))

    def widen(X):
        parts = X.data, X.indices.astype(np.int64) * 10**7, X.indptr
        return sp.csr_array(parts, shape=(X.shape[0], 3 * 10**9))

    gram = KERNELS[0].against(widen(narrow)).grams_for(widen(new))[1]
    product = gram.product(np.arange(40), np.arange(120), np.ones(120), Team())
    assert_allclose(product, twin(KERNELS[0], new, narrow).sum(axis=1))


@pytest.mark.skipif(simd.REGISTER_BYTES == 16, reason="the other tests use these registers")
def test_the_narrowest_registers_give_the_optimum_too(tmp_path):
    code = """
        from tests.support import assert_optimal, overlapping
        from widemargin import SVC
        from widemargin.runtime import simd

        X, y = overlapping(n=500, d=9)
        assert_optimal(SVC().fit(X, y), X, y)
        print(simd.REGISTER_BYTES)
    """
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, env=os.environ | settings).strip() == "16"
