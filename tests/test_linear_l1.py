"""The L1 penalty, by each of its methods."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm

from tests.linear_models import (
    assert_certified,
    word_counts,
)
from tests.support import overlapping
from widemargin import LinearSVC, l1_min_c
from widemargin.solvers.linear import (
    hessians,
    lasso,
    lasso_model,
    lasso_pivots,
)


@pytest.mark.parametrize("seed", range(8))
def test_the_l1_penalty_on_a_column_that_is_nearly_the_intercept(seed):
    x = np.random.default_rng(seed).normal(size=30)
    X, y = 400 * (x[:, None] + 100), x > 0
    assert_certified(LinearSVC("l1", C=30).fit(X, y), X, y)


def test_a_weak_l1_penalty_on_more_columns_than_rows():
    X, y = overlapping(100, d=500)
    model = LinearSVC("l1", C=100).fit(X, y)
    assert_certified(model, X, y)
    assert np.count_nonzero(model.coef_) <= 100


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"intercept_scaling": 500}])
def test_l1_min_c_is_where_the_first_weight_appears(form, classes, options):
    X, y = overlapping(101, classes=classes)
    C = l1_min_c(form(X), y, **options)
    below, above = (LinearSVC("l1", C=C * k, **options).fit(X, y) for k in (0.99, 1.01))
    assert not np.c_[below.coef_, np.broadcast_to(below.intercept_, len(below.coef_))].any()
    assert above.coef_.any() or np.any(above.intercept_)
    assert_allclose(
        l1_min_c(X, y, loss="log", **options), svm.l1_min_c(X, y, loss="log", **options)
    )


def assert_l1_optimum(model, X, y, weights=1):
    signs, z = np.where(y > 0, 1, -1), np.r_[model.coef_[0], model.intercept_]
    pulls = 2 * model.C * weights * signs * np.maximum(1 - signs * model.decision_function(X), 0)
    slopes = np.r_[pulls @ X, pulls.sum()]
    assert_allclose(slopes[z != 0], np.sign(z[z != 0]), atol=1e-4)
    assert np.abs(slopes).max() <= 1 + 1e-4


def forbid_pivots(monkeypatch):
    monkeypatch.setattr(lasso, "_TINY", 0)
    monkeypatch.setattr(lasso, "_suits_pivots", lambda *_: False)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "method", ["pivots", "interrupted pivots", "both", "cholesky", "conjugate gradients"]
)
def test_the_l1_penalty_on_columns_that_are_alike(form, method, monkeypatch):
    (X, y), rng = overlapping(200, d=400), np.random.default_rng(0)
    X = (X + 10) * (rng.random(X.shape) < np.r_[[1] * 20, [0.1] * 380])
    X[:, 20], X[:, 21], weights = X[:, 0], 7, rng.choice([0, 1, 2], 200)
    monkeypatch.setattr(lasso, "_TINY", np.inf if "pivots" in method else 0)
    monkeypatch.setattr(lasso, "_suits_pivots", lambda *_: rng.random() < 0.5)
    if method == "interrupted pivots":
        monkeypatch.setattr(lasso_pivots, "_WORK_PER_CALL", 0)
    elif method == "conjugate gradients":
        monkeypatch.setattr(hessians, "WIDEST_DIRECT", 0)
    if method in ("cholesky", "conjugate gradients"):
        forbid_pivots(monkeypatch)
    assert_l1_optimum(LinearSVC("l1", C=0.1).fit(form(X), y, weights), X, y, weights)


@pytest.mark.parametrize("may_pivot", [True, False])
def test_the_l1_penalty_on_raw_word_counts(may_pivot, monkeypatch):
    X, y = word_counts(400)
    if not may_pivot:
        forbid_pivots(monkeypatch)
        monkeypatch.setattr(lasso_model, "FLOPS_PER_NS", 1e-9)  # as if there were far more rows
    assert_l1_optimum(LinearSVC("l1", max_iter=60).fit(X, y), X, y)
