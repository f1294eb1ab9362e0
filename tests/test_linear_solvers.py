"""Each linear solver reaches the optimum, on unscaled, wide and tall data."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine

from benchmarks.objectives import primal
from tests.linear_models import (
    MODELS,
    assert_certified,
    clarabel_optimum,
    each_l2_model,
    each_model,
    word_counts,
)
from tests.support import data_for, documents, overlapping
from widemargin import SVC, SVR, LinearSVC, LinearSVR
from widemargin.runtime.threads import Team
from widemargin.solvers.linear import (
    choice,
    hessians,
    margins,
)
from widemargin.solvers.linear.design import Design, Features


def with_a_large_column(model, kind):
    X, y = data_for(model, n=500)
    X[:, 0] = {"scale": X[:, 0] * 1e7, "offset": X[:, 0] + 1e7, "absurd": X[:, 0] * 1e100}[kind]
    return X, y


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", ["scale", "offset", "absurd"])
@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear"),
        SVR(kernel="linear"),
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVR(epsilon=0.1),
        LinearSVR(loss="squared_epsilon_insensitive"),
    ],
    ids=repr,
)
def test_one_large_column(model, kind, form):
    X, y = with_a_large_column(model, kind)
    model = clone(model).fit(form(X), y)
    assert model.certificate_.status == "optimal"
    if kind == "offset" and hasattr(model, "intercept_scaling"):  # Clarabel cannot resolve this.
        assert_certified(model, X, y)
    else:
        assert_allclose(primal(model, X, y), clarabel_optimum(model, X, y), rtol=1e-4)


@each_l2_model
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("C", [1, 1000])
def test_unscaled_data_converges_by_default(model, load, C):
    X, y = load(return_X_y=True)
    model = clone(model).set_params(C=C).fit(X, y)
    assert_certified(model, X, y)
    if load is load_breast_cancer and getattr(model, "multi_class", "ovr") == "ovr":
        assert_allclose(primal(model, X, y), clarabel_optimum(model, X, y), rtol=1e-4)


@each_l2_model
@pytest.mark.parametrize(
    "method", ["coordinates", "compiled steps", "cholesky", "qr", "conjugate gradients"]
)
def test_every_method_finds_the_same_optimum(model, method, monkeypatch):
    X, y = documents(model, width=100)
    expected = clone(model).set_params(tol=1e-8).fit(X, y)
    monkeypatch.setattr(choice, "_SHARE", 1e9 if method == "coordinates" else 0)
    if method != "compiled steps":
        monkeypatch.setattr(margins, "_LONGEST_SMALL_STEP", 0)
    if method == "coordinates":
        monkeypatch.setattr(choice, "_PATIENCE", 1000)
        monkeypatch.setattr(choice, "newton", None)
    elif method == "conjugate gradients":
        monkeypatch.setattr(hessians, "WIDEST_DIRECT", 0)
    elif method == "qr" and "crammer" not in repr(model):
        monkeypatch.setattr(hessians, "cholesky", lambda *_: None)
    assert_allclose(clone(model).fit(X, y).coef_, expected.coef_, atol=5e-3)


@each_model
@pytest.mark.parametrize("column_scale", [1, 1e4])
def test_wide_sparse_data(model, column_scale):
    X, y = documents(model)
    X = X @ sp.diags_array(np.r_[np.ones(X.shape[1] - 1), column_scale])
    assert_certified(clone(model).fit(X, y), X, y)


@each_l2_model
def test_wide_rows_far_from_the_origin(model):
    X, y = np.random.default_rng(0).normal(100, size=(40, 3200)), np.arange(40) % 3
    model = clone(model).fit(X, y)
    assert model.certificate_.status == "optimal"
    # The weights lie in the rows' span, where the same problem is narrow.
    narrow = X @ np.linalg.qr(X.T).Q
    best = primal(clone(model).set_params(tol=1e-7).fit(narrow, y), narrow, y)
    assert primal(model, X, y) == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR()], ids=repr)
def test_a_few_unscaled_wide_rows_need_no_conjugate_gradients(model, monkeypatch):
    X, y = data_for(model, n=60, d=3200)
    X = (X + 100) * 10 ** np.random.default_rng(0).uniform(-1, 1, 3200)
    monkeypatch.setattr(hessians, "iterate", None)
    narrow = X @ np.linalg.qr(X.T).Q
    best = primal(clone(model).fit(narrow, y), narrow, y)
    assert primal(clone(model).fit(X, y), X, y) == pytest.approx(best, rel=2e-4)


def test_raw_word_counts_need_no_newton_step(monkeypatch):
    X, y = word_counts(500)
    monkeypatch.setattr(choice, "newton", None)
    assert_certified(LinearSVR().fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_the_products_of_a_design_are_those_of_its_matrix(form):
    rng = np.random.default_rng(0)
    X = rng.integers(-4, 5, (900, 40)) * (rng.random((900, 40)) < 0.2) / 4
    rows, split = np.sort(rng.choice(900, 700, replace=False)), 300
    design = Design(Features(form(X)), rows, np.array([0, split, 700]), 2.0, Team())
    lines = np.c_[X[rows], 2 * np.eye(2)[(np.arange(700) >= split) * 1]]
    z, weights = rng.normal(size=42), rng.normal(size=700) * (rng.random(700) < 0.9)
    assert design.features.is_dense == (form is not sp.csr_array)
    assert_allclose(design.times(z), lines @ z)
    assert_allclose(design.combine(weights), weights @ lines)
    assert_allclose(design.combine(weights, power=2), weights @ lines**2)
    assert_allclose(design.gram(weights), lines.T * weights @ lines, atol=1e-12)
    assert_allclose(np.vstack(list(design.blocks(weights))), weights[:, None] * lines)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR(), SVC(kernel="linear")])
def test_a_tall_problem_is_finished_on_parts_of_parts(model, monkeypatch):
    X, y = data_for(model, n=5000)
    monkeypatch.setattr(margins, "_WORTH_SHRINKING", 0)
    monkeypatch.setattr(margins, "_LONGEST_SMALL_STEP", 4e3)
    model = clone(model).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert_allclose(primal(model, X, y), clarabel_optimum(model, X, y), rtol=1e-4)


def test_a_tall_problem_recovers_from_a_sample_of_one_class():
    X, y = overlapping(12_000, d=3)
    y[:: margins._STRIDE] = y.max()
    assert_certified(LinearSVC().fit(X, y), X, y)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), MODELS["crammer-singer"]], ids=repr)
def test_a_huge_c_on_separable_rows(model):
    X, y = overlapping(60, d=4000, classes=3)
    assert_certified(clone(model).set_params(C=1e4).fit(X, y), X, y)
