"""SVCCV and SVRCV, against GridSearchCV."""

import itertools
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)

from tests.support import assert_same_model, overlapping, wavy
from widemargin import SVC, SVCCV, SVR, SVRCV
from widemargin.solvers import batch

GRID = {"C": [10, 0.1, 300], "gamma": [0.02, 1.0]}


def searches(kind, grid, model_kind, cv=None, scoring=None, **shared):
    ours = kind(**{f"{name}s": values for name, values in grid.items()}, cv=cv, scoring=scoring)
    theirs = GridSearchCV(model_kind(tol=1e-7, **shared), grid, cv=cv, scoring=scoring)
    return ours.set_params(tol=1e-7, **shared), theirs


def assert_same_results(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, expected in theirs.cv_results_.items():
        if name.startswith("param"):
            assert list(ours.cv_results_[name]) == list(expected)
        elif "time" not in name:
            assert_allclose(ours.cv_results_[name], expected, atol=2e-4, strict=True, err_msg=name)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert_allclose(ours.best_score_, theirs.best_score_, atol=2e-4)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "f1_macro"])
def test_classification_gives_scikit_learns_results(classes, scoring):
    X, y = overlapping(classes=classes)
    y = np.array(list("dcba"))[y]
    ours, theirs = (it.fit(X, y) for it in searches(SVCCV, GRID, svm.SVC, scoring=scoring))
    assert_same_results(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.score(X, y) == theirs.score(X, y)
    assert_same_model(ours.best_estimator_, SVC(tol=1e-7, **ours.best_params_).fit(X, y))


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_regression_gives_scikit_learns_results(scoring):
    X, y = wavy(200)
    grid = {"C": [10, 0.1], "epsilon": [0.3, 0.0], "gamma": [0.02, 1.0]}
    assert_same_results(
        *(it.fit(X, y + 50) for it in searches(SVRCV, grid, svm.SVR, None, scoring))
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": ShuffleSplit(3, train_size=0.4, test_size=0.3, random_state=0)},
        {"cv": TimeSeriesSplit(3), "class_weight": "balanced"},
        {"cv": GroupKFold(3), "class_weight": {0: 4}},
        {"cv": KFold(3), "kernel": "poly", "coef0": 1, "degree": 2},
    ],
    ids=["shuffle", "time", "groups", "poly"],
)
def test_splitters_groups_and_weights(classes, options):
    X, y = overlapping(classes=classes)
    extra = {"sample_weight": np.random.default_rng(0).integers(4, size=300).astype(float)}
    if isinstance(options.get("cv"), GroupKFold):
        extra["groups"] = np.arange(300) % 7
    grid = {"C": [0.3, 3], "gamma": ["scale", 0.1]}
    ours, theirs = searches(SVCCV, grid, SVC, **options)
    ours.fit(sp.csr_array(X), y, **extra)
    for split, (train, test) in enumerate(theirs.cv.split(X, y, extra.get("groups"))):
        weights = extra["sample_weight"]
        for place, parameters in enumerate(ours.cv_results_["params"]):
            model = theirs.estimator.set_params(**parameters).fit(
                X[train], y[train], weights[train]
            )
            expected = model.score(X[test], y[test], weights[test])
            assert_allclose(ours.cv_results_[f"split{split}_test_score"][place], expected)
    assert_same_model(
        ours.best_estimator_,
        theirs.estimator.set_params(**ours.best_params_).fit(
            sp.csr_array(X), y, extra["sample_weight"]
        ),
    )


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
@pytest.mark.parametrize("n", [200, 4000])
def test_kernels_without_gamma_and_a_score_from_decision_values(kernel, n):
    X, y = overlapping(n if kernel == "linear" else n // 4)
    X = X @ X.T if kernel == "precomputed" else X
    pair = searches(SVCCV, {"C": [0.01, 1]}, SVC, 3, "roc_auc", kernel=kernel)
    assert_same_results(*(it.fit(X, y) for it in pair))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("scoring", ["accuracy", "top_k_accuracy"])
def test_many_classes_are_scored_by_votes_or_by_values(kernel, scoring):
    X, y = overlapping(classes=5, distance=2.5)
    grid = {"C": [0.05, 1, 30, 1e3, 1e4], "gamma": [0.3]} if kernel == "rbf" else {"C": [0.05, 1]}
    ours, theirs = searches(SVCCV, grid, svm.SVC, kernel=kernel, scoring=scoring)
    assert_allclose(*(it.fit(X, y).cv_results_["mean_test_score"] for it in (ours, theirs)))


def test_a_class_that_a_fold_lacks():
    X, y = overlapping(90, classes=3)
    X, y = X[np.argsort(y)], np.sort(y)
    assert_same_results(*(it.fit(X, y) for it in searches(SVCCV, GRID, svm.SVC, KFold(4))))


def test_a_number_of_folds_keeps_groups_together():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 5)), rng.integers(2, size=60)
    X, y, groups = np.tile(X, (5, 1)), np.tile(y, 5), np.tile(np.arange(60), 5)
    search = SVCCV(Cs=[100], gammas=[2])
    assert search.fit(X, y).best_score_ > 0.95
    assert search.fit(X, y, groups=groups).best_score_ < 0.7


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_by_default_it_finds_a_gamma_far_outside_its_first_range(unit):
    X = np.random.default_rng(0).uniform(0, 8, (1500, 2))
    y = np.floor(X).sum(axis=1) % 2
    search = SVCCV(cv=3).fit(X * unit + 1000 * unit, y)
    assert search.best_score_ > 0.85 > 0.6 > cross_val_score(SVC(), X, y, cv=3).mean()
    for name in "C", "gamma":
        tried = search.cv_results_[f"param_{name}"]
        assert tried.min() < search.best_params_[name] < tried.max()


def test_by_default_a_regression_suits_the_targets_unit():
    X, y = wavy()
    plain, large = (SVRCV().fit(X, y * unit) for unit in (1, 1024))
    assert plain.best_score_ > cross_val_score(SVR(), X, y).mean()
    assert_allclose(large.best_score_, plain.best_score_, atol=1e-3)


def test_numbers_of_values_and_the_refitted_models_methods():
    X, y = overlapping()
    search = SVCCV(Cs=4, gammas=3, probability=True, random_state=0).fit(X, y)
    assert len(search.cv_results_["params"]) == 12
    assert_array_equal(search.predict_proba(X), search.best_estimator_.predict_proba(X))
    assert search.certificate_.status == "optimal"
    assert not hasattr(SVCCV(), "predict_proba")


@pytest.mark.parametrize("classes", [2, 3])
def test_threads_change_nothing_and_the_cache_is_a_bound(classes):
    X, y = overlapping(3000, classes=classes)
    search = SVCCV(Cs=[0.1, 1], gammas=[0.1, 1, 3], cv=2, cache_size=16)
    alone = search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
    tracemalloc.start()
    together = search.set_params(n_jobs=4).fit(X, y).cv_results_["mean_test_score"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(alone, together)
    assert peak < (16 + 6) * 2**20


def test_out_of_time_it_settles_for_what_it_has(monkeypatch):
    X, y = overlapping()
    ticks = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: float(next(ticks)))
    full = SVCCV(Cs=5, gammas=5, n_jobs=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="ended early"):
        short = SVCCV(Cs=5, gammas=5, n_jobs=1, max_time=next(ticks) / 2).fit(X, y)
    scores = dict(
        zip(map(str, full.cv_results_["params"]), full.cv_results_["mean_test_score"], strict=True)
    )
    assert 3 < len(short.cv_results_["params"]) < 20
    assert [scores[str(it)] for it in short.cv_results_["params"]] == list(
        short.cv_results_["mean_test_score"]
    )
    with pytest.raises(TimeoutError, match="before any candidate"):
        SVCCV(max_time=0).fit(X, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_candidate_that_overflows_is_left_out(classes):
    X, y = overlapping(classes=classes)
    with pytest.warns(FitFailedWarning, match="5 of 10 fits"):
        search = SVCCV(Cs=[1], gammas=[1e200, 0.1], kernel="poly").fit(X, y)
    assert search.best_params_ == {"C": 1, "gamma": 0.1}


def test_only_a_verbose_search_shows_a_bar(capsys):
    SVCCV(Cs=2, gammas=2).fit(*overlapping())
    assert capsys.readouterr().err == ""
    SVCCV(verbose=True).fit(*overlapping())
    assert "SVCCV: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": [1, -1]}, "'C' parameter"),
        ({"gammas": []}, "gammas is empty"),
        ({"kernel": "cubic"}, "'kernel' parameter"),
        ({"scoring": "neg_log_loss"}, "needs probabilities"),
        (
            {"scoring": lambda model, X, y: get_scorer("accuracy")(model, X + 1, y)},
            "only about the rows",
        ),
    ],
)
def test_bad_parameters_name_their_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**parameters).fit(*overlapping())


def test_a_split_that_trains_on_one_class_is_named():
    X, y = overlapping()
    with pytest.raises(ValueError, match="Split 0 trains on 1 class only, 0"):
        SVCCV(cv=TimeSeriesSplit(3)).fit(X, np.sort(y))


def test_a_hard_margin_that_cannot_be_had_has_no_score():
    with pytest.warns(ConvergenceWarning):
        search = SVCCV(Cs=[1, np.inf], kernel="linear").fit(*overlapping())
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True]


def test_a_scorer_is_given_the_data_frame():
    X, y = overlapping()
    frame = pd.DataFrame(X, columns=list("abcd"))

    def scoring(model, X, y):
        return np.average(model.predict(X) == y, weights=X["a"] ** 2)

    assert_same_results(*(it.fit(frame, y) for it in searches(SVCCV, GRID, SVC, 3, scoring)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("together", [True, False])
def test_huge_coefficients_leave_no_trace_on_the_next_candidate(together, monkeypatch):
    if not together:
        monkeypatch.setattr(batch, "most_variables", lambda *_: 0)
    X, y = wavy(150)
    options = {"kernel": "poly", "gammas": [1.0], "cv": 3, "tol": 1e-6}
    after = SVRCV(Cs=[1, np.inf], epsilons=[0.01, 0.5], **options).fit(X, y).cv_results_
    alone = SVRCV(Cs=[1], epsilons=[0.5], **options).fit(X, y)
    place = after["params"].index(alone.best_params_)
    assert_allclose(after["mean_test_score"][place], alone.best_score_, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"kernel": "poly", "tol": 1e-7}])
def test_a_tube_wider_than_the_data_scores_alike_after_a_narrow_one(options):
    rng = np.random.default_rng(10)
    X = rng.normal(size=(200, 5))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=200)
    after, alone = (
        SVRCV(Cs=[1, 1000], epsilons=epsilons, gammas=[0.2, 0.06], **options).fit(X, y).cv_results_
        for epsilons in ([0, 5], [5])
    )
    assert_allclose(after["mean_test_score"][after["param_epsilon"] == 5], alone["mean_test_score"])
