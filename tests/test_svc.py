"""SVC against scikit-learn's, and its certificate against independent arithmetic."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import optimality
from tests.support import assert_optimal, assert_same_model, overlapping
from widemargin import SVC


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_attributes_and_methods_are_scikit_learns(kernel, classes):
    X, y = overlapping(classes=classes)
    y, new = np.array(["d", "a", "c", "b"])[y], overlapping(seed=1)[0]
    parameters = {"kernel": kernel, "coef0": 0.3, "tol": 1e-9, "class_weight": {"a": 2.0}}
    if kernel == "sigmoid":
        parameters |= {"gamma": 0.01, "coef0": -1}  # nearly convex, so the optimum is unique
    ours, theirs = SVC(**parameters).fit(X, y), svm.SVC(**parameters).fit(X, y)

    for name in "classes_", "support_", "n_support_", "support_vectors_", "class_weight_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, theirs.fit_status_)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    for options in (
        {"decision_function_shape": "ovo"},
        {"decision_function_shape": "ovr", "break_ties": True},
    ):
        ours.set_params(**options), theirs.set_params(**options)
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)
        assert_array_equal(ours.predict(new), theirs.predict(new))


def test_a_sparse_fit_has_sparse_attributes():
    X, y = overlapping(classes=3)
    sparse = SVC(kernel="linear", tol=1e-8).fit(sp.csr_matrix(X), y)
    dense = SVC(kernel="linear", tol=1e-8).fit(X, y)
    for name in "support_vectors_", "dual_coef_", "coef_":
        assert isinstance(getattr(sparse, name), sp.csr_matrix)
        assert_allclose(getattr(sparse, name).toarray(), getattr(dense, name), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_precomputed_and_callable_kernels_give_the_built_in_model(classes):
    (X, y), new = overlapping(classes=classes), overlapping(seed=1)[0]
    expected = SVC(gamma=0.25, tol=1e-9).fit(X, y).decision_function(new)
    precomputed = SVC(kernel="precomputed", tol=1e-9).fit(rbf_kernel(X), y)
    assert_allclose(precomputed.decision_function(rbf_kernel(new, X)), expected, atol=1e-7)
    assert_allclose(
        SVC(kernel=rbf_kernel, tol=1e-9).fit(X, y).decision_function(new), expected, atol=1e-7
    )


def test_a_callable_kernel_takes_any_rows_and_meets_each_support_vector_once():
    pairs_seen = []

    def shared_letters(left, right):
        pairs_seen.extend((a, b) for a in left for b in right)
        return [[len(set(a) & set(b)) for b in right] for a in left]

    words = ["abc", "abcd", "bca", "ab", "xyz", "wxyz", "zyx", "xy", "mno", "mnop", "onm", "mn"]
    model = SVC(kernel=shared_letters).fit(words, np.repeat([0, 1, 2], 4))
    pairs_seen.clear()
    assert model.predict(["cab", "nom"]).tolist() == [0, 2]
    assert sorted(pairs_seen) == sorted(
        (a, words[i]) for a in ["cab", "nom"] for i in model.support_
    )


@pytest.mark.parametrize(("n", "C"), [(400, 1), (9000, 1), (9000, 300)])
def test_the_certificate_is_true(n, C):
    X, y = overlapping(n)
    model = SVC(C=C, gamma=0.3).fit(X, y)
    verdict, certificate = assert_optimal(model, X, y), model.certificate_
    beta = model.dual_coef_[0]
    f = rbf_kernel(X, model.support_vectors_, gamma=0.3) @ beta
    half_square = beta @ f[model.support_] / 2
    slack = np.maximum(0, 1 - (2 * y - 1) * (f + model.intercept_)).sum()

    assert verdict.violation <= certificate.violation + certificate.rounding + 1e-12 <= model.tol
    assert_allclose(certificate.dual_objective, np.abs(beta).sum() - half_square, rtol=1e-5)
    assert_allclose(
        certificate.duality_gap, 2 * half_square + C * slack - np.abs(beta).sum(), rtol=0.02
    )
    assert (certificate.n_support, certificate.n_bounded) == (len(beta), (np.abs(beta) == C).sum())
    assert certificate.n_steps == model.n_iter_[0] > 0
    assert certificate.n_kernel_values >= n * len(beta)


def test_a_multiclass_certificate_is_that_of_the_worst_pair():
    X, y = overlapping(classes=3)
    certificate = SVC().fit(X, np.array(["x", "y", "z"])[y]).certificate_
    assert list(certificate.pairs) == [("x", "y"), ("x", "z"), ("y", "z")]
    bounds = {pair: it.violation + it.rounding for pair, it in certificate.pairs.items()}
    assert (
        certificate.violation + certificate.rounding
        == bounds[certificate.pair]
        == max(bounds.values())
    )
    assert "worst of 3 pairs" in str(certificate)


@pytest.mark.parametrize("n", [300, 6000])
@pytest.mark.parametrize("max_iter", [0, 25])
def test_an_iteration_limit_is_reported(n, max_iter):
    X, y = overlapping(n)
    with pytest.warns(ConvergenceWarning, match=rf"max_iter={max_iter}\).*Raise max_iter"):
        model = SVC(max_iter=max_iter).fit(X, y)
    certificate = model.certificate_
    assert (certificate.status, model.fit_status_, model.n_iter_[0]) == (
        "iteration limit",
        1,
        max_iter,
    )
    assert_allclose(certificate.violation, optimality.check(model, X, y).violation, atol=1e-4)
    assert model.predict(X).shape == (n,)


def test_a_tolerance_beyond_float64_is_reported():
    X, y = overlapping()
    with pytest.warns(ConvergenceWarning, match="float64 cannot resolve.*higher tol"):
        model = SVC(tol=1e-20).fit(X, y)
    assert model.certificate_.status == "stalled"
    assert optimality.check(model, X, y).violation < 1e-12


@pytest.mark.parametrize("cache_size", [0.001, 2, 16])
def test_cache_size_bounds_the_memory(cache_size):
    X, y = overlapping(4500, classes=3)
    model = SVC(gamma=2, cache_size=cache_size, n_jobs=3).fit(X, y)
    assert_optimal(model, X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    assert peak < cache_size + 2.5  # With no bound it takes 100 MB.


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 5])
def test_a_rows_answer_does_not_depend_on_its_batch(classes, form):
    X, y = overlapping(3000, d=40, classes=classes)
    X = form(np.where(X > 1.2, X, 0))
    model = SVC().fit(X, y)
    values, labels = model.decision_function(X), model.predict(X)
    for batch in slice(7, 8), slice(100, 333):
        assert_array_equal(model.decision_function(X[batch]), values[batch])
        assert_array_equal(model.predict(X[batch]), labels[batch])


def test_predict_is_right_for_rows_closer_to_the_boundary_than_float32_can_tell():
    X, y = overlapping(2000)
    model = SVC(C=10).fit(X, y)
    near, far = X[model.predict(X) == 0][:800], X[model.predict(X) == 1][:800]
    for _ in range(32):
        middle = (near + far) / 2
        crossed = model.decision_function(middle)[:, None] > 0
        near, far = np.where(crossed, near, middle), np.where(crossed, middle, far)
    assert_array_equal(
        model.predict(np.tile(np.r_[near, far], (3, 1))), np.tile(np.repeat([0, 1], 800), 3)
    )


def test_a_pickle_holds_the_model_and_none_of_its_working_state():
    X, y = overlapping(classes=3)
    model = SVC().fit(X, y)
    fresh = pickle.dumps(model)
    values = model.decision_function(X)
    assert len(pickle.dumps(model)) == len(fresh)
    assert_same_model(pickle.loads(fresh), model)
    assert_array_equal(pickle.loads(fresh).decision_function(X), values)


def test_only_verbose_fits_show_a_progress_bar(capsys):
    X, y = overlapping(6000)
    quiet = SVC().fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert_same_model(SVC(verbose=True).fit(X, y), quiet)
    assert "SVC: 100%" in capsys.readouterr().err
