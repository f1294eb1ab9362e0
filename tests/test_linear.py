"""LinearSVC, LinearSVR and their solvers, against Clarabel and scikit-learn."""

import _thread
import threading

import clarabel
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.objectives import primal
from tests.support import data_for, documents, overlapping, threads_left, values_of
from widemargin import SVC, SVR, LinearSVC, LinearSVR, l1_min_c
from widemargin.runtime.threads import Team
from widemargin.solvers.linear import (
    choice,
    hessians,
    lasso,
    lasso_model,
    lasso_pivots,
    loops,
    margins,
)
from widemargin.solvers.linear.design import Design, Features

MODELS = {
    "squared hinge": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
    "l1": LinearSVC(penalty="l1"),
    "crammer-singer": LinearSVC(multi_class="crammer_singer"),
    "absolute error": LinearSVR(),
    "tube": LinearSVR(epsilon=0.3),
    "squared tube": LinearSVR(epsilon=0.3, loss="squared_epsilon_insensitive"),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
each_l2_model = pytest.mark.parametrize(
    "model", [MODELS[name] for name in MODELS if name != "l1"], ids=[n for n in MODELS if n != "l1"]
)


def clarabel_optimum(model, X, y):
    """The least objective for two classes or a regression, as a QP in (w, b, slack)."""
    n, d = X.shape
    centre, scale = X.mean(axis=0), np.maximum(X.std(axis=0), 1)
    lines = np.c_[(X - centre) / scale, np.ones(n)]  # The same problem, in units that suit it.
    penalty = np.diag(np.r_[scale**-2.0, 0])
    if hasattr(model, "intercept_scaling"):
        intercept = np.r_[-centre / scale, 1] / model.intercept_scaling
        penalty += np.outer(intercept, intercept)
    if hasattr(model, "epsilon"):
        lines, needs = np.r_[lines, -lines], np.r_[y, -y] - model.epsilon
    else:
        lines, needs = lines * np.where(y > 0, 1, -1)[:, None], np.ones(n)
    m, squared = len(needs), "squared" in getattr(model, "loss", "")
    options = clarabel.DefaultSettings()
    options.verbose = False
    result = clarabel.DefaultSolver(
        sp.triu(sp.block_diag([penalty, 2 * model.C * squared * sp.eye(m)]), format="csc"),
        np.r_[np.zeros(d + 1), np.full(m, model.C * (not squared))],
        sp.bmat([[sp.csc_matrix(-lines), -sp.eye(m)], [None, -sp.eye(m)]], "csc"),
        np.r_[-needs, np.zeros(m)],
        [clarabel.NonnegativeConeT(2 * m)],
        options,
    ).solve()
    assert "Solved" in str(result.status)
    return result.obj_val


def assert_certified(model, X, y, sample_weight=None):
    certificates = model.certificate_.pairs.values() or [model.certificate_]
    assert {it.status for it in certificates} == {"optimal"}
    assert all(it.duality_gap <= model.tol * it.primal_objective for it in certificates)
    claimed = sum(it.primal_objective for it in certificates)
    assert_allclose(primal(model, X, y, sample_weight), claimed, rtol=1e-6)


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


def word_counts(n):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n), rng.zipf(1.7, n).clip(max=100) * 30)
    X = sp.csr_array((np.ones(len(rows)), (rows, rng.zipf(1.3, len(rows)) % 20_000)))
    return X, rng.integers(2, size=n)


@pytest.mark.parametrize("may_pivot", [True, False])
def test_the_l1_penalty_on_raw_word_counts(may_pivot, monkeypatch):
    X, y = word_counts(400)
    if not may_pivot:
        forbid_pivots(monkeypatch)
        monkeypatch.setattr(lasso_model, "FLOPS_PER_NS", 1e-9)  # as if there were far more rows
    assert_l1_optimum(LinearSVC("l1", max_iter=60).fit(X, y), X, y)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), MODELS["crammer-singer"]], ids=repr)
def test_a_huge_c_on_separable_rows(model):
    X, y = overlapping(60, d=4000, classes=3)
    assert_certified(clone(model).set_params(C=1e4).fit(X, y), X, y)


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
