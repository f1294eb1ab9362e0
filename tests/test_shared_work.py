"""Work that is done once for many rows or pairs of classes still gives the optimum."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import optimality
from tests.support import (
    assert_optimal,
    assert_same_model,
    data_for,
    documents,
    each_kernel_estimator,
    overlapping,
)
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.kernels.class_rows import ClassRows
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.table import Table
from widemargin.runtime.threads import Team
from widemargin.training import copies, trainer


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(trainer, "_LARGE_WORK", 0)
    monkeypatch.setattr(trainer, "_FEWEST_TO_SAMPLE", 50)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.csr_matrix])
def test_first_copies_are_those_of_a_plain_search(form):
    X = np.random.default_rng(0).integers(3, size=(200, 4)).astype(float)
    expected = [(row == X).all(axis=1).argmax() for row in X]
    assert_array_equal(copies.first_copies(form(X)), expected)
    assert copies.first_copies(form(X + np.arange(200)[:, None] / 200)) is None


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_rows_that_only_rounding_makes_alike_are_not_copies(form):
    X = np.column_stack([np.full(50, 1e20), np.arange(50) // 2])
    first = copies.first_copies(form(X))
    assert_array_equal(X[first], X)


@each_kernel_estimator
@pytest.mark.parametrize("weighted", [False, True])
def test_repeated_rows_cost_what_the_distinct_ones_do(kind, weighted, all_are_large):
    X, y = data_for(kind(), n=100, classes=3)
    rng = np.random.default_rng(0)
    picks = rng.integers(100, size=600)
    X, y = X[picks], y[picks]
    y[:30] = y[30:60]  # The same row may have several targets.
    weights = rng.uniform(0.1, 3, 600) if weighted else None
    model = kind().fit(X, y, weights)

    assert_optimal(model, X, y, weights)
    proofs = list(model.certificate_.pairs.values()) or [model.certificate_]
    assert sum(it.n_support for it in proofs) == np.count_nonzero(model.dual_coef_)
    assert max(it.n_kernel_values for it in proofs) < 3 * 130**2


def test_folds_start_from_a_fit_of_merged_rows(all_are_large):
    X, y = (np.repeat(each, 3, axis=0) for each in overlapping(200))
    model = SVC(probability=True, random_state=0).fit(X, y)
    assert_optimal(model, X, y)
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).mean() > 0.97


@pytest.mark.parametrize("kind", [NuSVC, NuSVR, OneClassSVM])
@pytest.mark.parametrize("nu", [0.01, 0.5])
def test_a_start_from_a_sample_ends_at_the_optimum(kind, nu, all_are_large):
    X, y = data_for(kind(), n=500)
    assert_optimal(kind(nu=nu, gamma=2).fit(X, y), X, y)


def test_a_sample_may_miss_a_class(all_are_large):
    X, y = overlapping(404)[0], np.arange(404) > 400
    assert_optimal(NuSVC(nu=0.01, gamma=2).fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_shared_rows_are_the_kernels(form):
    X, y = overlapping(400, 200, classes=4)
    X *= np.random.default_rng(0).random(X.shape) < 0.1
    gram, K = FormulaKernel("rbf", 0.02).grams(form(X))[0], rbf_kernel(X, gamma=0.02)
    members = [np.flatnonzero(y == label)[: 100 - 13 * label] for label in range(4)]
    shared, counts = ClassRows(gram, members), []
    for first, second in (0, 1), (0, 3), (1, 3):
        rows = np.concatenate([members[first], members[second]])
        pair, store = shared.pair(gram, rows, Team()), np.full((len(rows), 256), np.nan, "f")
        some = np.arange(1, len(rows), 3)
        pair.write(rows[some], store, some[::-1].copy())
        assert_allclose(store[some[::-1], : len(rows)], K[np.ix_(rows[some], rows)], atol=1e-6)
        counts.append(pair.write_all(store))
        assert_allclose(store[:, : len(rows)], K[np.ix_(rows, rows)], atol=1e-6)
        assert not store[:, len(rows) :].any()
        assert shared.pair(gram, rows[1:], Team()) is None
    assert counts[-1] == len(members[1]) * len(members[3])


@pytest.mark.parametrize("distance", [2, 20], ids=["most rows used", "few"])
def test_pairs_that_share_rows_give_one_optimum_on_any_threads(distance):
    X, y = overlapping(1400, 1000, classes=4, distance=distance)
    one, three = (SVC(probability=True, random_state=0, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_optimal(one, X, y)
    assert_same_model(one, three)
    assert_array_equal(one.probA_, three.probA_)
    asked = sum(700 * it.n_support for it in one.certificate_.pairs.values())
    assert sum(it.n_kernel_values for it in one.certificate_.pairs.values()) < asked


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize(
    "options", [{}, {"tol": 1e-8}, {"kernel": "poly"}, {"gamma": 1e-4}, {"cache_size": 0.3}]
)
def test_many_uneven_classes_are_solved_together(kind, options):
    X, y = overlapping(1500, 8, classes=15, distance=3)
    kept = np.random.default_rng(0).random(1500) < 0.4 + 0.04 * y
    X, y = X[kept], y[kept]
    one, three = (kind(**options, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_optimal(one, X, y)
    assert_same_model(one, three)


def test_rows_that_threads_must_compute_again_do_not_change_the_model():
    X, y = overlapping(2600, 100, classes=4, distance=0.5)
    one, two = (SVC(C=10, tol=1e-4, cache_size=16, n_jobs=n).fit(X, y) for n in (1, 2))
    assert two.certificate_.n_kernel_values > 2 * one.certificate_.n_kernel_values
    assert_same_model(one, two)


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_block_that_is_nearly_all_used_is_computed_by_symmetry(kind, form):
    rng = np.random.default_rng(0)
    X, y = (
        form(rng.normal(size=(1500, 1500)) * (rng.random((1500, 1500)) < 0.25)),
        np.arange(1500) % 2,
    )
    one, three = (kind(n_jobs=n).fit(X, y) for n in (1, 3))
    assert optimality.check(one, X, y, direct=False).holds(one.tol)
    assert_same_model(one, three)
    assert three.certificate_.n_kernel_values < 0.9 * 1500 * len(three.support_)


@each_kernel_estimator
@pytest.mark.parametrize("unit", [30, 1e12], ids=["products", "direct differences"])
def test_rows_that_a_large_gamma_isolates_start_at_their_optimum(kind, unit, all_are_large):
    X, y = data_for(kind(), n=301, d=6)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = kind(gamma=1, **({"nu": 0.1} if kind is NuSVR else {})).fit(X * unit, y, weights)
    assert_optimal(model, X * unit, y, weights)
    assert np.max(model.n_iter_) < 10


def test_a_few_close_rows_among_isolated_ones_are_solved_for(all_are_large):
    X, y = overlapping(400, 6)
    X[100:] *= 30
    model = SVC(C=10, gamma=1).fit(X, y)
    assert_optimal(model, X, y)
    assert model.n_iter_[0] > 10


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_many_free_variables_have_their_rows_stored(kind):
    X, y = data_for(kind(), n=3500, d=20)
    one, two = (kind(C=3, gamma=0.1, n_jobs=n).fit(X, y) for n in (1, 2))
    assert optimality.check(one, X, y, direct=False).holds(one.tol)
    assert_same_model(one, two)
    assert one.certificate_.n_kernel_values < 2 * len(y) * len(one.support_)


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "linear"}, {"probability": True}, {"gamma": 1e9}]
)
def test_small_sparse_classes_share_one_table(options, monkeypatch):
    X, y = documents(SVC(), n=300, classes=6)
    weights = np.arange(300) % 7 / 2
    tables = []
    monkeypatch.setattr(trainer, "Table", lambda *it: tables.append(Table(*it)) or tables[-1])
    one, two = (SVC(n_jobs=n, **options).fit(X, y, weights) for n in (1, 2))
    assert len(tables) == 2
    assert_optimal(one, X, y, weights)
    assert_same_model(one, two)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("unit", [1, 300], ids=["by SMO", "some by Newton's method"])
def test_many_pairs_with_a_linear_kernel_are_tried_together(kind, unit):
    X, y = overlapping(600, 5, classes=5, distance=3)
    X[y < 2] *= unit
    model = kind(kernel="linear").fit(X, y)
    assert_optimal(model, X, y)
    by_smo = [it.n_kernel_values > 0 for it in model.certificate_.pairs.values()]
    assert all(by_smo) if unit == 1 else any(by_smo)


def test_one_large_class_among_small_ones_is_not_tabulated(monkeypatch):
    X = documents(SVC(), n=460)[0]
    y = np.repeat(range(4), [400, 20, 20, 20])
    monkeypatch.delattr(trainer, "Table")
    assert_optimal(SVC().fit(X, y), X, y)
