"""The kernel estimators with `kernel="linear"`, which choose between two kinds of solver."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from benchmarks.objectives import primal
from benchmarks.optimality import dense
from tests.support import (
    assert_optimal,
    data_for,
    documents,
    each_kernel_estimator,
    overlapping,
    values_of,
)
from widemargin import SVC, SVCCV, SVR, NuSVC, NuSVR


@pytest.mark.parametrize(("C", "objective"), [(1, 48.87573), (1000, 21734.77)])
def test_unscaled_breast_cancer_with_a_linear_kernel(C, objective):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=C).fit(X, y)
    assert_allclose(primal(model, X, y), objective, rtol=1e-6)
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-9)


@each_kernel_estimator
@pytest.mark.parametrize("shape", [(6000, 5), (6000, 5000)], ids=["narrow", "wide"])
def test_large_problems_with_a_linear_kernel_need_no_kernel_values(kind, shape):
    model = kind(kernel="linear")
    X, y = data_for(model, shape[0]) if shape[1] < 10 else documents(model, *shape, classes=2)
    X = X + 2 if shape[1] < 10 else abs(X)
    assert_optimal(model.fit(X, y), X, y)
    assert model.certificate_.n_kernel_values == 0
    assert sp.issparse(model.coef_) == sp.issparse(X)
    assert_allclose(values_of(model, X), X @ dense(model.coef_)[0] + model.intercept_, atol=1e-9)


def test_pairs_of_classes_may_differ_in_method():
    X, y = overlapping(9000, classes=4)
    kept = (y < 2) | (np.arange(9000) < 150)
    X, y = X[kept], y[kept]
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert_optimal(model, X, y)
    assert len({it.n_kernel_values > 0 for it in model.certificate_.pairs.values()}) == 2
    assert_allclose(model.coef_, svm.SVC(kernel="linear").fit(X, y).coef_, atol=0.01)
    assert np.mean(model.predict_proba(X).argmax(axis=1) == model.predict(X)) > 0.97


def raw_table(n=1500):
    """Skewed, correlated columns from 1 to 1e6, as measurements come, and a target."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(n, 8)) + rng.normal(size=(n, 1))
    X = np.exp(hidden / 2) * np.logspace(0, 6, 8)
    return X, 10 * (hidden[:, 0] - hidden[:, 7] + rng.normal(size=n) / 2)


@pytest.mark.parametrize("model", [NuSVR(), NuSVR(C=100), NuSVC(nu=0.6)], ids=repr)
def test_the_nu_kinds_on_a_raw_table(model):
    X, y = raw_table()
    y = y > 0 if isinstance(model, NuSVC) else y
    model = clone(model).set_params(kernel="linear").fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.score(X, y) > 0.6


@pytest.mark.parametrize("cuts", [[0], [-5, 5]])
def test_folds_on_a_raw_table_are_as_good_as_fresh_fits(cuts):
    X, y = raw_table()
    y, grid = np.digitize(y, cuts), {"C": [0.1, 100, 1e4]}
    ours = SVCCV(kernel="linear", Cs=grid["C"], cv=3).fit(X, y).cv_results_
    fresh = GridSearchCV(SVC(kernel="linear"), grid, cv=3).fit(X, y).cv_results_
    assert_allclose(ours["mean_test_score"], fresh["mean_test_score"], atol=2e-3)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert np.mean(model.predict_proba(X).argmax(axis=1) == model.predict(X)) > 0.9


def test_a_linear_kernel_on_a_raw_table_resumes_from_its_weights():
    X, y = raw_table(4000)
    optimum = primal(SVR(kernel="linear").fit(X, y), X, y)
    model = SVR(kernel="linear", warm_start=True, max_iter=6)
    with pytest.warns(ConvergenceWarning):
        objectives = [primal(model.fit(X, y), X, y) for _ in range(4)]
    assert_allclose(model.certificate_.primal_objective, objectives[-1])
    assert objectives[-1] < min(objectives[0], 1.01 * optimum)


def test_a_linear_kernel_with_a_huge_c_in_folds():
    model = SVCCV(kernel="linear", Cs=[1, 1e6]).fit(*load_wine(return_X_y=True))
    assert model.best_score_ > 0.95


def test_a_band_that_is_too_narrow_is_widened():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 100))
    y = 5 * X.sum(axis=1)
    X = (X + 100) * np.logspace(-3, 3, 100) * (rng.random(X.shape) < 0.1)
    assert NuSVR(kernel="linear", C=1000).fit(X, y).certificate_.status == "optimal"


def test_a_nu_svc_whose_optimum_is_zero_says_that_it_has_no_margin():
    rng = np.random.default_rng(1254)
    n, d = rng.choice([8, 30, 200, 1000]), rng.choice([1, 2, 5])
    X = rng.normal(size=(n, d)) * 10.0 ** rng.integers(-1, 3, d)
    with pytest.warns(ConvergenceWarning, match="no margin"):
        NuSVC(kernel="linear", nu=rng.uniform(0.05, 0.7)).fit(X, np.arange(n) % 2)
