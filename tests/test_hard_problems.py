"""Inputs on which SVM solvers tend to run for ever, or to end at the wrong point."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

from tests.support import assert_optimal, overlapping
from widemargin import SVC, LinearSVC


def as_wide_sparse(X):
    return sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 500))], format="csr")


both_forms = pytest.mark.parametrize("form", [np.asarray, as_wide_sparse], ids=["dense", "sparse"])


@pytest.mark.parametrize("n", [600, 5000])
def test_huge_c_with_tiny_gamma(n):
    X, y = overlapping(n, distance=0.8)
    model = SVC(C=1e5, gamma=1e-3).fit(X, y)
    assert_optimal(model, X, y)
    assert model.certificate_.precision == "float64"


@both_forms
@pytest.mark.parametrize("gamma", [0.01, 1])
def test_unscaled_features_with_a_fixed_gamma(gamma, form):
    X, y = load_breast_cancer(return_X_y=True)
    assert_optimal(SVC(gamma=gamma).fit(form(X), y), X, y)


@both_forms
@pytest.mark.parametrize("size", [1e6, 1e10, 1e200])
def test_one_far_outlier(size, form):
    X, y = overlapping()
    X[0] = size
    model = SVC(gamma=0.5).fit(form(X), y)
    assert_optimal(model, form(X), y)
    assert_allclose(abs(model.decision_function(form(X))[0] - model.intercept_), 1, atol=0.2)


@both_forms
@pytest.mark.parametrize("distance", [1e3, 1e5, 1e7])
def test_tight_clusters_far_apart(distance, form):
    X, y = overlapping(400)
    X[::2] += distance
    X[1::2] -= distance
    assert_optimal(SVC(C=10, gamma=0.5).fit(form(X), y), form(X), y)


@pytest.mark.parametrize("gamma", [1e4, 1e8, 1e12])
def test_huge_gamma(gamma):
    X, y = overlapping(400)
    X[200:] = X[:200] + np.random.default_rng(1).normal(size=(200, 4)) / np.sqrt(4 * gamma)
    assert_optimal(SVC(gamma=gamma, C=10).fit(X, y), X, y)


@pytest.mark.parametrize(("copies", "C"), [(100, 1e6), (1500, 1), (1500, 20)])
def test_many_copies_of_few_rows_with_flipped_labels(copies, C):
    X, y = overlapping(20)
    X, y = np.repeat(X, copies, axis=0), np.repeat(y, copies)
    y ^= np.random.default_rng(0).random(len(y)) < 0.3
    assert_optimal(SVC(C=C).fit(X, y), X, y)


def test_a_rare_class_with_tiny_c_ranks_as_in_a_tight_solve():
    X = np.random.default_rng(0).normal(size=(5000, 5))
    X[:5] += 1
    y = np.arange(5000) < 5
    scores = [SVC(C=0.001, tol=tol).fit(X, y).decision_function(X) for tol in (1e-3, 1e-10)]
    assert spearmanr(*scores).statistic > 0.999


@both_forms
def test_a_huge_offset_changes_nothing(form):
    X, y = overlapping()
    X = (X + 1e8) - 1e8
    plain, shifted = (SVC(gamma=0.5).fit(form(X + offset), y) for offset in (0, 1e8))
    assert_allclose(
        shifted.decision_function(form(X + 1e8)), plain.decision_function(form(X)), atol=1e-9
    )


@pytest.mark.parametrize("scale", [1e-100, 1e-25, 1e25, 1e100])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_gamma_scale_undoes_any_unit(kernel, scale):
    X, y = overlapping()
    plain, scaled = (SVC(kernel=kernel, tol=1e-7).fit(X * unit, y) for unit in (1, scale))
    assert_allclose(scaled.decision_function(X * scale), plain.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_degenerate_data_ends_at_a_stationary_point(kernel):
    X, y = overlapping(100)
    for data in (
        np.r_[X, X],
        np.full((200, 3), 0.1),
        np.zeros((200, 2)),
        np.c_[np.r_[X, -X], np.ones(200)],
    ):
        assert_optimal(SVC(kernel=kernel, C=10).fit(data, np.r_[y, 1 - y]), data, np.r_[y, 1 - y])


def test_a_very_indefinite_kernel_ends_at_a_stationary_point():
    X, y = overlapping(4000)
    assert_optimal(SVC(kernel="sigmoid", gamma=2, coef0=1, C=100).fit(X, y), X, y)


def test_a_matrix_that_is_no_kernel_does_not_hang():
    K = np.random.default_rng(0).normal(size=(60, 60))
    with pytest.warns(ConvergenceWarning, match="asymmetric kernel"):
        SVC(kernel="precomputed").fit(K + 5 * np.eye(60), np.arange(60) % 2)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_hard_margin_on_separable_classes(kernel):
    X, y = overlapping(distance=5 if kernel == "linear" else 1.5)
    model = SVC(C=np.inf, kernel=kernel, gamma=1).fit(X, y)
    assert_optimal(model, X, y)
    assert model.score(X, y) == 1
    assert 0 <= model.certificate_.duality_gap < 0.01 * model.certificate_.dual_objective


@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_a_hard_margin_on_classes_that_cannot_be_separated(kernel, n):
    X, y = overlapping(n, d=2, distance=0.5)
    if kernel == "rbf":
        X[1], y[1] = X[0], 1 - y[0]
    with pytest.raises(ValueError, match=r"classes 0 and 1 cannot be separated.*finite C"):
        SVC(C=np.inf, kernel=kernel).fit(X, y)


def test_two_rows_that_differ_in_their_last_digits_under_a_quadratic_kernel():
    X = np.array([[1e5, 0.0], [1e5, 1.0]])
    model = SVC(kernel="poly", degree=2, gamma="auto").fit(X, [0, 1])
    assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("gamma", [1000, 4178.386])
def test_raw_iris_at_degree_eight(gamma):
    X, y = load_iris(return_X_y=True)
    model = SVC(kernel="poly", degree=8, gamma=gamma).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.score(X, y) == 1


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_a_feature_of_1e100_gives_the_optimum_or_an_error_that_names_it(kernel, gamma):
    X, y = load_iris(return_X_y=True)
    X[:, 2] *= 1e100
    model = SVC(kernel=kernel, gamma=gamma)
    if gamma == "auto" and kernel in ("poly", "sigmoid"):
        with pytest.raises(ValueError, match=r"feature 2 reaches 6\.9e\+100"):
            model.fit(X, y)
    else:
        assert model.fit(X, y).certificate_.status == "optimal"
        assert np.isfinite(model.decision_function(X)).all()


def test_a_model_that_would_be_all_rounding_is_refused():
    X, y = overlapping()
    X[:, 1] *= 1e12
    with pytest.raises(ValueError, match=r"float64 cannot resolve.*feature 1 reaches"):
        SVC(kernel="poly", degree=2, gamma=1).fit(X, y)


def test_a_regression_target_is_refused_by_classifiers():
    X, y = np.zeros((30_000, 1)), np.arange(30_000)
    for model in SVC(), LinearSVC():
        with pytest.raises(ValueError, match=r"30,000 distinct values.*use a regressor"):
            model.fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_empty_rows_of_both_classes_leave_no_hard_margin(kernel, form):
    X, y = form([[0.0], [0.0], [1.0], [-1.0]]), [0, 1, 0, 1]
    with pytest.raises(ValueError, match="hard margin"):
        SVC(kernel=kernel, C=np.inf, max_iter=10**6).fit(X, y)
