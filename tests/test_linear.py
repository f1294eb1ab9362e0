"""LinearSVC and LinearSVR as estimators: parameters, limits, errors and predictions."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.objectives import primal
from tests.linear_models import (
    MODELS,
    assert_certified,
    each_model,
)
from tests.support import data_for, documents, overlapping, threads_left, values_of
from widemargin import LinearSVC, LinearSVR
from widemargin.solvers.linear import (
    loops,
)


@each_model
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False, "C": 0.1}, {"intercept_scaling": 3, "class_weight": {0: 3}}],
    ids=["plain", "no intercept", "weights"],
)
def test_the_model_is_scikit_learns(model, classes, options):
    X, y = data_for(model, n=200, classes=classes)
    weights = np.random.default_rng(0).integers(3, size=200) if "class_weight" in options else None
    parameters = model.get_params() | {k: v for k, v in options.items() if k in model.get_params()}
    ours = type(model)(**parameters | {"tol": 1e-9}).fit(X, y, weights)
    del parameters["n_jobs"]
    parameters |= {"tol": 1e-7, "max_iter": 10**7, "random_state": 0}
    theirs = getattr(svm, type(model).__name__)(**parameters).fit(X, y, weights)
    assert_certified(ours, X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-3, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3, strict=True)
    assert primal(ours, X, y, weights) <= primal(theirs, X, y, weights) * (1 + 1e-9)


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_the_parameters_are_scikit_learns(kind):
    assert kind().get_params() == getattr(svm, kind.__name__)().get_params() | {"n_jobs": None}


@each_model
def test_weights_too_small_to_invert_count_for_nothing(model):
    X, y = data_for(model, n=100)
    weights = np.where(np.arange(100) % 4, 1, 1e-320)
    model = clone(model).set_params(tol=1e-8)
    ours, expected = model.fit(X, y, weights), clone(model).fit(X, y, weights // 1)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-4)


@each_model
def test_millions_of_empty_columns_change_nothing(model):
    X, y = documents(model, width=200, classes=2)
    spread = sp.csr_array((X.data, X.indices * 20_000, X.indptr), shape=(400, 5_000_000))
    narrow, wide = (clone(model).set_params(tol=1e-7).fit(data, y) for data in (X, spread))
    assert_allclose(values_of(wide, spread), values_of(narrow, X), atol=1e-4)


@each_model
def test_the_model_is_the_same_at_any_thread_count_and_for_any_dual(model):
    X, y = data_for(model, n=30_000, d=60, classes=2 + (model is MODELS["squared hinge"]))
    with threadpool_limits(2):
        before = threadpool_info()
        first = clone(model).set_params(n_jobs=1, dual=True).fit(X, y)
        second = clone(model).set_params(n_jobs=3, dual=False, random_state=5).fit(X, y)
        assert threadpool_info() == before
    assert_array_equal(first.coef_, second.coef_)
    assert_certified(first, X, y)


@each_model
@pytest.mark.parametrize("max_iter", [0, 1])
def test_an_iteration_limit_is_reported_with_true_bounds(model, max_iter):
    X, y = data_for(model, n=20_000, d=30)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}.*Raise max_iter"):
        stopped = clone(model).set_params(max_iter=max_iter).fit(X, y)
    certificate = stopped.certificate_
    assert (certificate.status, stopped.n_iter_) == ("iteration limit", max_iter)
    assert_allclose(certificate.primal_objective, primal(stopped, X, y))
    assert certificate.dual_objective < primal(clone(model).fit(X, y), X, y) < primal(stopped, X, y)


@each_model
def test_ctrl_c_leaves_the_earlier_model(model, monkeypatch):
    model = clone(model).set_params(n_jobs=2).fit(*data_for(model))
    coef, threads, calls, dot_lines = model.coef_, threading.active_count(), [], loops.dot_lines

    def interrupting(*arguments):
        calls.append(None)
        if len(calls) == 2:
            _thread.interrupt_main()
        dot_lines(*arguments)

    monkeypatch.setattr(loops, "dot_lines", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data_for(model, n=50_000, d=50, classes=3))
    assert model.coef_ is coef
    assert threads_left() == threads


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (LinearSVC("l1", "hinge"), np.eye(4), "needs loss='squared_hinge'"),
        (LinearSVC(), np.eye(4) * 1e200, "overflow.*feature 0 reaches 1e"),
        (LinearSVC(), sp.csr_array((4, 2 * 10**9)), "limit is 1,000,000,000"),
    ],
)
def test_bad_input_names_its_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, [0, 1, 0, 1])


@settings(max_examples=300)
@given(
    name=st.sampled_from(list(MODELS)),
    n=st.integers(4, 150),
    d=st.sampled_from([1, 3, 20, 200]),
    classes=st.integers(2, 4),
    log_c=st.floats(-3, 3),
    spread=st.sampled_from([0, 2, 4]),
    density=st.sampled_from([1, 0.1]),
    fit_intercept=st.booleans(),
    seed=st.integers(0, 999),
)
def test_no_nearby_model_is_better(
    name, n, d, classes, log_c, spread, density, fit_intercept, seed
):
    rng = np.random.default_rng(seed)
    model = clone(MODELS[name]).set_params(C=10**log_c, fit_intercept=fit_intercept)
    X, y = data_for(model, n, d, classes, seed)
    X = X * 10 ** rng.uniform(-spread, spread, d) * (rng.random((n, d)) < density)
    weights = rng.choice([0.1, 1, 5], n)
    assert_certified(model.fit(sp.csr_array(X) if seed % 2 else X, y, weights), X, y, weights)
    best, coef = primal(model, X, y, weights), model.coef_
    for size in 0.1, 0.01:
        model.coef_ = coef * (1 + size * rng.normal(size=coef.shape))
        assert primal(model, X, y, weights) >= best * (1 - 1e-4)


@pytest.mark.parametrize(
    "form", [np.asarray, np.float32, np.ndarray.tolist, sp.csc_array, sp.csr_matrix, pd.DataFrame]
)
@pytest.mark.parametrize("classes", [0, 2, 3, 11], ids="{} classes".format)
def test_predictions_and_their_errors_are_scikit_learns(classes, form):
    kind = LinearSVC if classes else LinearSVR
    X, y = data_for(kind(), classes=classes or 2)
    ours, theirs = kind().fit(X, y), getattr(svm, kind.__name__)()
    ours.coef_[..., 1] = 0
    vars(theirs).update({name: it for name, it in vars(ours).items() if name.endswith("_")})
    assert_allclose(values_of(ours, form(X)), values_of(theirs, form(X)), strict=True)
    assert_array_equal(ours.predict(form(X)), theirs.predict(form(X)), strict=True)
    for bad, message in (np.nan, "contains NaN"), (np.inf, "contains infinity"):
        X[7, 1] = bad
        with pytest.raises(ValueError, match=message):
            ours.predict(form(X))


@pytest.mark.parametrize("form", [np.float32, sp.csr_array])
def test_many_rows_are_predicted_in_parts_and_by_a_sparsified_model(form):
    X, y = overlapping(5000, d=60, classes=5)
    model, X = LinearSVC(n_jobs=2).fit(X[:200], y[:200]), form(X)
    expected = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-12)
    assert_allclose(model.sparsify().decision_function(X), expected, atol=1e-12)
    model.coef_ = np.ones((5, 3))
    with pytest.raises(ValueError, match="60 features, but coef_ has 3"):
        model.predict(X)


def test_a_frame_must_have_the_columns_of_the_fit():
    X, y = overlapping(50, d=3)
    frame = pd.DataFrame(X, columns=list("abc")).astype({"a": int, "b": bool})
    model = LinearSVC().fit(frame, y)
    expected = frame.to_numpy(float) @ model.coef_[0] + model.intercept_
    assert_allclose(model.decision_function(frame), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bac")])
