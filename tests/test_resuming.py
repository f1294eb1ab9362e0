"""`warm_start` and `max_time`."""

import itertools
import time

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from benchmarks import optimality
from tests.support import assert_optimal, data_for, each_kernel_estimator, overlapping
from widemargin import SVC, SVR


@pytest.fixture
def ticking(monkeypatch):
    """A clock that gains a second whenever it is read, so that no test depends on speed."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: float(next(ticks)))


@each_kernel_estimator
def test_a_warm_start_at_the_optimum_has_little_to_do(kind):
    X, y = data_for(kind(), n=900, d=8, classes=3)
    model = kind(warm_start=True).fit(X, y)
    cold = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) <= cold / 10
    assert_optimal(model, X, y)


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize("C", [0.8, 1.25])
def test_a_warm_start_saves_steps_after_a_change_of_c(kind, C):
    X, y = data_for(kind(), n=2000)
    warm = kind(warm_start=True, gamma=0.05).fit(X, y).set_params(C=C).fit(X, y)
    assert_optimal(warm, X, y)
    assert warm.n_iter_ < kind(C=C, gamma=0.05).fit(X, y).n_iter_


@each_kernel_estimator
def test_a_warm_start_reaches_the_optimum_whatever_changed(kind):
    model = kind(warm_start=True)
    weights = np.random.default_rng(0).integers(3, size=300)
    for shape, sample_weight, parameters in [
        ({}, None, {}),
        ({"seed": 1}, weights, {"gamma": 2}),
        ({"classes": 3}, None, {"C": 50, "nu": 0.6}),
        ({"n": 200, "d": 6}, None, {"kernel": "laplacian"}),
        ({"n": 200, "d": 6}, None, {"kernel": "linear", "C": 0.1}),
    ]:
        X, y = data_for(model, **shape)
        model.set_params(**{k: v for k, v in parameters.items() if k in model.get_params()})
        assert_optimal(model.fit(X + 1, y, sample_weight), X + 1, y, sample_weight)


def test_a_warm_start_to_and_from_a_hard_margin():
    X, y = overlapping(distance=3)
    model = SVC(warm_start=True)
    for C in 1, np.inf, np.inf, 1:
        assert_optimal(model.set_params(C=C).fit(X, y), X, y)


@each_kernel_estimator
@pytest.mark.parametrize("n", [2000, 8000])
def test_a_fit_out_of_time_is_honest_and_can_be_resumed(kind, n):
    X, y = data_for(kind(), n=n)
    with pytest.warns(ConvergenceWarning, match="max_time.*warm_start=True"):
        model = kind(max_time=0, warm_start=True).fit(X, y)
    certificate, verdict = model.certificate_, optimality.check(model, X, y)
    assert certificate.status == "time limit"
    assert verdict.infeasibility < 1e-9
    if "SVR" not in kind.__name__:  # Their public coefficients merge two variables.
        assert abs(verdict.violation - certificate.violation) <= certificate.rounding
    assert_optimal(model.set_params(max_time=None).fit(X, y), X, y)
    optimum = model.certificate_.dual_objective
    assert certificate.dual_objective < optimum < certificate.primal_objective


def test_every_pair_of_classes_gets_some_of_the_time():
    X, y = overlapping(6000, d=8, classes=6, distance=3)
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_time=0).fit(X, y)
    assert model.n_iter_.min() > 0
    assert model.score(X, y) > SVC().fit(X, y).score(X, y) - 0.15


def test_time_that_other_pairs_leave_goes_to_one_that_ran_out(ticking):
    X, y = overlapping(2000, classes=2, distance=0.3)
    X, y = (
        np.r_[X, np.full((2000, 4), 50), np.full((2000, 4), -50)],
        np.r_[y, [2] * 2000, [3] * 2000],
    )
    start = time.perf_counter()
    SVC(C=300, gamma=1, n_jobs=1, max_time=1e9).fit(X, y)
    needed = time.perf_counter() - start
    assert_optimal(SVC(C=300, gamma=1, n_jobs=1, max_time=2 * needed).fit(X, y), X, y)


def test_momentum_keeps_the_sum_when_nearly_every_coefficient_falls_to_zero():
    rng = np.random.default_rng(1205)
    X = rng.normal(size=(n := int(rng.integers(100, 400)), 10))
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=n)
    model = SVR(C=10, epsilon=0, warm_start=True).fit(X, y)
    assert_optimal(model.set_params(C=0.01, epsilon=0.5, gamma=0.002).fit(X, y), X, y)
