"""NuSVC, SVR, NuSVR and OneClassSVM."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from benchmarks import optimality
from tests.support import (
    assert_optimal,
    data_for,
    each_kernel_estimator,
    overlapping,
    values_of,
    wavy,
)
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM


@each_kernel_estimator
def test_the_parameters_are_scikit_learns_and_all_are_documented(kind):
    ours, theirs = kind().get_params(), getattr(svm, kind.__name__)().get_params()
    assert set(ours) - set(theirs) == {"n_jobs", "max_time", "warm_start", "device"}
    assert {name for name in theirs if ours[name] != theirs[name]} <= {"cache_size", "probability"}
    assert all(f"\n{name} : " in kind.__doc__ for name in inspect.signature(kind).parameters)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("kind", [NuSVC, SVR, NuSVR, OneClassSVM])
def test_attributes_and_values_are_scikit_learns(kind, kernel):
    X, y = data_for(kind(), classes=3)
    X += 1
    ours = kind(kernel=kernel, tol=1e-9).fit(X, y)
    theirs = getattr(svm, kind.__name__)(kernel=kernel, tol=1e-9).fit(X, y)
    assert_optimal(ours, X, y)
    assert_allclose(values_of(ours, X + 0.1), values_of(theirs, X + 0.1), rtol=1e-4, atol=2e-3)
    assert_array_equal(ours.support_, theirs.support_)
    for name in "dual_coef_", "intercept_", "n_support_", "support_vectors_", "offset_", "coef_":
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(theirs, name):
            assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4, 5e-3, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


@each_kernel_estimator
def test_a_problem_too_large_to_store(kind):
    X, y = data_for(kind(), n=7000)
    assert_optimal(kind().fit(X, y), X, y)


@each_kernel_estimator
def test_a_weight_is_a_number_of_copies(kind):
    X, y = data_for(kind(), n=120)
    weights = np.random.default_rng(0).integers(4, size=120)
    weighted = kind(tol=1e-9).fit(X, y, weights)
    copied = kind(tol=1e-9).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(values_of(weighted, X), values_of(copied, X), atol=1e-6)
    assert_array_equal(X[weighted.support_], weighted.support_vectors_)


def test_regression_computes_each_kernel_value_once():
    model = SVR(epsilon=0).fit(*wavy(500))
    assert model.certificate_.n_kernel_values <= 500 * (500 + 32)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_targets_that_all_fit_in_the_tube(form):
    X, y = wavy()
    model = SVR(epsilon=10).fit(form(X), y + 7)
    assert model.support_.shape == (0,)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.predict(form(X)), 7 + (y.max() + y.min()) / 2)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("seed", range(3))
def test_a_start_from_a_narrow_tube_leaves_nothing_in_a_wide_one(kernel, seed):
    X, y = wavy(60, seed=seed)
    model = SVR(kernel=kernel, C=100, warm_start=True).fit(X, y).set_params(epsilon=10).fit(X, y)
    assert model.support_.shape == (0,)
    assert_allclose(model.intercept_, (y.max() + y.min()) / 2)


@pytest.mark.parametrize("seed", [1, 3, 10])
def test_rounding_in_balanced_weights_does_not_choose_the_intercept(seed):
    X, y = overlapping(130, seed=seed)[0] * [1e4, 1, 1, 1], np.arange(130) > 20 + seed
    model = SVC(C=0.01, gamma=1e-3, tol=1e-7, class_weight="balanced").fit(X, y)
    assert model.certificate_.n_bounded == 130
    values = model.decision_function(X)
    assert_allclose(values[y].max(), -values[~y].min())


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_the_targets_unit_and_offset_do_not_matter(kind):
    X, y = wavy()
    expected = kind(tol=1e-6).fit(X, y).predict(X)
    assert_allclose(kind().fit(X, y + 1e12).predict(X) - 1e12, expected, atol=5e-3)
    tiny = kind(C=1e-9, **({"epsilon": 1e-10} if kind is SVR else {}))
    assert_allclose(tiny.fit(X, y * 1e-9).predict(X) * 1e9, expected, atol=1e-2)


@pytest.mark.parametrize("nu", [1e-12, 1e-6, 0.05, 0.3])
@pytest.mark.parametrize("n", [200, 5000])
def test_at_most_nu_of_the_rows_are_outliers_in_any_batch(n, nu):
    X = overlapping(n)[0]
    model = OneClassSVM(nu=nu).fit(X)
    assert_optimal(model, X, None)
    labels = model.predict(X)
    assert nu - 0.2 < np.mean(labels < 0) <= nu
    frontier = model.support_[model.dual_coef_[0] < 1]
    assert all(model.predict(X[[row]])[0] == labels[row] == 1 for row in frontier)
    assert model.predict(X[:1] + 20)[0] == -1


def test_one_class_with_every_row_at_its_bound():
    X = overlapping()[0]
    weights = np.random.default_rng(0).uniform(0.1, 2, len(X))
    model = OneClassSVM(nu=1).fit(X, sample_weight=weights)
    assert_array_equal(model.dual_coef_[0], weights)
    assert_allclose(model.decision_function(X).max(), 0, atol=1e-3)


def test_an_infeasible_nu_names_the_classes_and_the_limit():
    X, y = overlapping(90)[0], np.repeat(["cat", "dog", "eel"], [20, 10, 60])
    with pytest.raises(ValueError, match=r"'dog' and 'eel'.*largest feasible nu is 0\.2857\."):
        NuSVC().fit(X, y)
    for model in NuSVC(nu=0.2857), NuSVC(nu=2 / 7), NuSVC(nu=1, class_weight="balanced"):
        assert_optimal(model.fit(X, y), X, y)


def test_class_weights_change_a_nu_model():
    X, y = overlapping(distance=0.7)
    plain, weighted = (NuSVC(class_weight=it).fit(X, y) for it in (None, {1: 2.5}))
    assert_optimal(weighted, X, y)
    assert weighted.predict(X).mean() > plain.predict(X).mean() + 0.1


def test_a_narrow_margin_is_solved_to_tol_of_its_own_width():
    X, y = overlapping(distance=0.7)
    default, tight = (NuSVC(nu=0.15, tol=tol).fit(X, y) for tol in (1e-3, 1e-9))
    assert abs(default.dual_coef_).max() > 100
    assert_allclose(default.decision_function(X), tight.decision_function(X), atol=0.05)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_nu_that_leaves_no_margin_says_so(kernel):
    X, y = overlapping(d=2, distance=0.3)
    with pytest.warns(ConvergenceWarning, match="no margin.*Raise nu"):
        model = NuSVC(nu=0.1, kernel=kernel).fit(X, y)
    assert model.certificate_.status == "no margin"
    assert np.isfinite(model.decision_function(X)).all()


def test_a_hard_tube():
    X, y = wavy(100)
    model = SVR(C=np.inf, gamma=1).fit(X, y, np.arange(100) > 0)
    assert abs(model.predict(X) - y)[1:].max() < 0.101
    with pytest.raises(ValueError, match=r"within epsilon of the model.*finite C"):
        SVR(C=np.inf, kernel="poly").fit(X, y)


def test_errors_left_by_a_far_start_do_not_pass_for_an_optimum():
    table = load_breast_cancer().data[:12]
    X, y = table[:, 1:], table[:, 0]
    with warnings.catch_warnings(action="ignore"):
        model = NuSVR(kernel="poly", gamma="auto", max_iter=100_000).fit(X, y)
    certificate = model.certificate_
    assert optimality.check(model, X, y).violation < certificate.bound + 1e-3
    assert certificate.n_support == len(model.support_)


def test_an_offset_that_nothing_opposes_is_still_within_tol():
    X = overlapping(400, d=60)[0] * 1000
    assert abs(OneClassSVM(kernel="linear", nu=1).fit(X).decision_function(X).max()) < 1e-3


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_parameters_copied_from_scikit_learn(kind):
    model = kind(**getattr(svm, kind.__name__)().get_params()).fit(*overlapping())
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_nu_tube_that_closes_gives_the_model_without_one(kernel):
    X, y = wavy(20, d=300)
    model = NuSVR(kernel=kernel, gamma=4, C=50, nu=0.2).fit(X, y)
    assert_optimal(model, X, y)
    assert_allclose(model.predict(X), y, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("nu", [0.1, 0.6, 1.0])
def test_nu_svr_is_the_svr_of_the_epsilon_that_it_finds(kernel, nu):
    X, y = data_for(NuSVR())
    model = NuSVR(kernel=kernel, nu=nu, tol=1e-8).fit(X, y + 50)
    twin = SVR(kernel=kernel, epsilon=model.epsilon_, tol=1e-8).fit(X, y + 50)
    assert_allclose(model.predict(X), twin.predict(X), atol=1e-5)
