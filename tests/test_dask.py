"""Training and predicting on a cluster of two worker processes."""

import contextlib
import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV

from benchmarks import optimality
from benchmarks.cluster import listening
from docs import examples
from tests.cluster import SMALL_CACHE, chunked, fit_in_rounds, rounds, started
from tests.support import (
    assert_optimal,
    assert_same_model,
    data_for,
    each_kernel_estimator,
    overlapping,
    values_of,
    wavy,
)
from widemargin import SVC, SVCCV, SVR, SVRCV, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from widemargin.runtime.threads import Team

SQUARED = "squared_epsilon_insensitive"


@pytest.fixture(scope="module", autouse=True)
def client():
    with started() as client:
        yield client


@each_kernel_estimator
def test_each_kind_reaches_the_local_optimum(kind):
    X, y = data_for(kind(), 2400, d=8)
    weights = np.random.default_rng(0).integers(3, size=len(y)).astype(float)
    weights[:600] = 0  # a whole chunk
    model = fit_in_rounds(kind(cache_size=SMALL_CACHE), X, chunked(y, 3), chunked(weights, 7))
    assert_optimal(model, X, y, weights)
    local = kind().fit(X, y, weights)
    assert_allclose(values_of(model, X), values_of(local, X), atol=0.02)
    assert model.certificate_.dual_objective <= local.certificate_.primal_objective
    assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "laplacian", "chi2"])
def test_each_kernel_in_float32(kernel):
    X, y = overlapping(3500)
    X = (np.abs(X + 1) if kernel == "chi2" else X).astype(np.float32)
    assert_optimal(fit_in_rounds(SVC(kernel=kernel), X, y), X, y)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_classes_that_are_sorted_into_chunks(kind):
    X, y = overlapping(6000, classes=3)
    X, y = X[np.argsort(y)], np.array(["a", "b", "c"])[np.sort(y)]
    model = fit_in_rounds(kind(class_weight={"a": 2}), X, y, n_chunks=6)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("width", [300, 1 << 21])
def test_sparse_chunks(width):
    X, y = overlapping(3500)
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(3500), 4)
    columns = (rng.integers(70, size=X.shape) * 4 + np.arange(4)) * (width // 300)
    X = sp.csr_array((X.ravel(), (rows, columns.ravel())), (3500, width))
    model = fit_in_rounds(SVC(gamma=0.2), X, y)
    assert optimality.check(model, X, y, direct=False).holds(model.tol)
    assert sp.issparse(model.support_vectors_)
    assert_array_equal(model.predict(chunked(X)).compute(), model.predict(X))
    linear = LinearSVC(tol=1e-6)
    assert_allclose(clone(linear).fit(chunked(X), y).coef_, linear.fit(X, y).coef_, atol=1e-4)


def far_apart(X, y):
    return X + np.where(np.arange(len(X)) < len(X) / 2, 1e7, -1e7)[:, None], y


def one_outlier(X, y):
    return np.r_[X[:-1], np.full((1, X.shape[1]), 1e10)], y


def copies(X, y):
    flipped = np.random.default_rng(0).random(len(y)) < 0.3
    return np.repeat(X[:20], len(y) // 20, axis=0), np.repeat(y[:20], len(y) // 20) ^ flipped


@pytest.mark.parametrize(
    ("change", "parameters"),
    [
        (far_apart, {"gamma": 0.5, "C": 10}),
        (one_outlier, {"gamma": 0.5}),
        (copies, {"C": 1e6}),
        (lambda X, y: (X, y), {"gamma": 1e-3, "C": 1e5}),
        (lambda X, y: (X, y), {"tol": 1e-9}),
    ],
)
def test_problems_that_float32_cannot_resolve(change, parameters):
    X, y = change(*overlapping(3200, distance=0.8))
    model = fit_in_rounds(SVC(**parameters), X, y)
    assert_optimal(model, X, y)
    assert model.certificate_.precision == "float64"


def test_all_chunks_share_one_centre_and_one_gamma():
    X, y = overlapping(3500)
    X = X[np.argsort(X[:, 0])] + 1e8
    assert_optimal(fit_in_rounds(SVC(), X, y), X, y)
    assert_optimal(SVC().fit(chunked(np.full((40, 2), 0.1)), y[:40]), np.full((40, 2), 0.1), y[:40])


def test_the_linear_kernel_on_unscaled_data():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear").fit(chunked(X), y)
    assert_optimal(model, X, y)
    assert_allclose(model.certificate_.dual_objective, 48.87573, rtol=1e-4)


def test_a_round_is_one_exchange_and_most_rows_never_move():
    y = chunked(np.arange(80_000) % 2)
    rows = da.random.default_rng(0).normal(size=(80_000, 100), chunks=(20_000, 100))
    rows += 0.6 * y[:, None]
    with listening() as exchanges:
        model = SVC().fit(rows, y)
    assert model.certificate_.status == "optimal"
    names = [it.name for it in exchanges]
    assert set(names[names.index("play_round") : names.index("hand_back")]) == {"play_round"}
    assert sum(it.received for it in exchanges) < rows.nbytes / 2
    assert rounds(exchanges)[-1].sent + rounds(exchanges)[-1].received < rows.nbytes / 20


def test_the_model_does_not_depend_on_what_else_runs():
    X, y = overlapping(3500)
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda n_jobs: SVC(n_jobs=n_jobs).fit(chunked(X), y), [1, 2]))
    assert_same_model(*models)


def test_probabilities_and_lazy_answers():
    X, y = overlapping(5000, classes=3)
    model = fit_in_rounds(SVC(probability=True, random_state=0), X, y)
    local = SVC(probability=True, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=0.01)
    model = pickle.loads(pickle.dumps(model))
    for name in "predict", "decision_function", "predict_proba", "predict_log_proba":
        lazy, expected = getattr(model, name)(chunked(X[:200])), getattr(model, name)(X[:200])
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
        assert_allclose(lazy.compute(), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "model", [SVC(), SVR(), OneClassSVM(), LinearSVC(), LinearSVR(loss=SQUARED)]
)
def test_chunks_that_are_empty_or_of_unknown_size_or_split_by_column(model):
    X, y = data_for(model, 600)
    keep = (np.arange(600) >= 200) & (X[:, 0] < 1)
    rows, targets = da.from_array(X, (100, 3))[chunked(keep, 6)], chunked(y, 6)[chunked(keep, 6)]
    model, local = clone(model).fit(rows, targets), clone(model).fit(X[keep], y[keep])
    assert_allclose(values_of(model, rows).compute(), values_of(local, X[keep]), atol=0.01)
    if hasattr(model, "score"):
        assert model.score(rows, targets) == model.score(X[keep], y[keep])


def test_data_frames_keep_their_names():
    X, y = overlapping()
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(y, "yes", "no"))
    frame = dd.from_pandas(table, npartitions=3)
    features = frame.drop(columns="kind")
    model = SVC().fit(features, frame.kind)
    assert_optimal(model, X, table.kind)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert model.score(features, frame.kind) == model.score(table[list("abcd")], table.kind)
    with pytest.raises(ValueError, match="same order"):
        model.predict(features[list("dcba")])


def test_predictions_are_of_the_model_at_the_time_and_read_nothing_until_asked():
    X, y = overlapping()
    with pytest.raises(NotFittedError):
        SVC().predict(chunked(X))
    model = SVC().fit(X, y)
    lazy, expected = model.predict(chunked(X)), model.predict(X)
    assert_array_equal(model.fit(X, 1 - y).predict(X), 1 - expected)
    assert_array_equal(lazy.compute(), expected)
    bad = model.predict(chunked(X * np.nan))
    with pytest.raises(ValueError, match="NaN"):
        bad.compute()
    with pytest.raises(ValueError, match="3 features"):
        model.predict(chunked(X[:, :3]))


def test_a_fit_that_was_cut_short_goes_on():
    X, y = overlapping(4000)
    model = SVC(max_iter=200, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=200") as caught:
        model.fit(chunked(X), y)
    assert caught[0].filename == __file__
    assert_allclose(model.certificate_.violation, optimality.check(model, X, y).violation, 1e-3)
    assert_optimal(model.set_params(max_iter=-1).fit(chunked(X), y), X, y)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(class_weight="balanced"),
        LinearSVC(fit_intercept=False, C=10),
        LinearSVR(loss=SQUARED, epsilon=0.2, intercept_scaling=3),
    ],
)
def test_linear_models_reach_the_local_optimum(model):
    X, y = data_for(model, 3000, d=8, classes=3)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    model = clone(model).set_params(tol=1e-8)
    local, model = clone(model).fit(X, y, weights), model.fit(chunked(X), chunked(y), weights)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.coef_, local.coef_, atol=1e-7)
    assert_allclose(model.intercept_, local.intercept_, atol=1e-7)


def test_a_linear_model_of_too_many_features_for_a_hessian():
    X = sp.csr_array(np.random.default_rng(0).random((400, 4000)) < 0.005, dtype=float)
    model, y = LinearSVC(tol=1e-6), np.arange(400) % 2
    assert_allclose(clone(model).fit(chunked(X), y).coef_, model.fit(X, y).coef_, atol=1e-4)


def test_a_linear_model_whose_hessian_loses_its_digits():
    X, y = overlapping(1000)
    X = np.c_[X, 1e8 * X[:, :1], 1e8 * X[:, :1] + X[:, 1:2]]
    with listening() as exchanges:
        model = LinearSVC().fit(chunked(X), y)
    assert "factor" in [it.name for it in exchanges]
    assert_allclose(
        model.decision_function(X), LinearSVC().fit(X, y).decision_function(X), atol=1e-3
    )


def test_rows_that_are_all_on_one_worker_are_shared_out(client):
    X, y = overlapping(4000)
    rows, places = client.persist(chunked(X), workers=[min(client.nthreads())]), []
    wait(rows)
    with listening(lambda _: places.append(client.has_what())):
        SVC().fit(rows, y)
    assert all(len(keys) >= 3 for keys in places[-1].values())  # two chunks and an actor
    client.cancel(rows)


@pytest.mark.parametrize(("kind", "data"), [(SVCCV, overlapping(classes=3)), (SVRCV, wavy())])
def test_our_searches_spread_through_joblib(kind, data, client):
    search, before = kind(Cs=3, gammas=[0.01, 0.1, 1, "scale"]), executed(client)
    with joblib.parallel_config(backend="dask"):
        spread = clone(search).fit(*data)
    assert (executed(client) > before).all()
    local = search.fit(*data)
    assert spread.best_params_ == local.best_params_
    assert_allclose(*(it.cv_results_["mean_test_score"] for it in (spread, local)), atol=0.005)
    assert spread.score(*map(chunked, data)) == local.score(*data)


def executed(client):
    return np.array([*client.run(lambda dask_worker: dask_worker.state.executed_count).values()])


def test_each_fit_of_a_grid_search_has_one_thread_of_a_worker():
    def score(model, X, y):
        return Team(model.n_jobs).size + (os.getpid() == here)

    here, (X, y) = os.getpid(), overlapping()
    with joblib.parallel_config(backend="dask"):
        search = GridSearchCV(SVC(), {"C": [1, 10]}, scoring=score, n_jobs=-1).fit(X, y)
    assert search.cv_results_["mean_test_score"].tolist() == [1, 1]


@pytest.mark.parametrize("backend", ["sequential", "dask"])
def test_a_grid_search_on_rows_that_are_spread_out(backend):
    X, y = overlapping()
    search = GridSearchCV(SVC(), {"C": [0.1, 10]}, cv=2, n_jobs=-1, error_score="raise")
    expected = clone(search).set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend=backend):
        assert_allclose(search.fit(chunked(X), y).cv_results_["mean_test_score"], expected)


def test_the_manuals_examples_run(client, monkeypatch, capsys):
    monkeypatch.setattr("distributed.Client", lambda **_: contextlib.nullcontext(client))
    names = {"__name__": "__main__"}
    for language, code in examples.blocks_of(examples.ROOT / "docs" / "cluster.md"):
        if language == "python":
            exec(code, names)
    assert re.search(r"(?s)optimal.*dask\.array<.*'gamma'", capsys.readouterr().out)
