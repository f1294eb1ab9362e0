"""Platt scaling on held-out rows, and pairwise coupling."""

import itertools
import math
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from tests.support import assert_same_model, overlapping
from widemargin import SVC, NuSVC, voting
from widemargin.solvers import batch
from widemargin.training import calibration, classification
from widemargin.training.platt import fit_sigmoids


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize(("n", "classes"), [(600, 2), (900, 3), (8000, 2)])
def test_probabilities_come_close_to_the_true_ones_and_leave_the_model_alone(kind, n, classes):
    X, y = overlapping(n + 4000, d=2, classes=classes, distance=1)
    centres = np.array([X[y == label].mean(axis=0) for label in range(classes)])
    truth = softmax(-((X[n:, None] - centres) ** 2).sum(axis=2) / 2, axis=1)
    parameters = {"gamma": 0.05, **({} if kind is SVC else {"nu": 0.7})}
    model = kind(probability=True, random_state=0, **parameters).fit(X[:n], y[:n])
    probabilities = model.predict_proba(X[n:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X[n:])), probabilities)
    assert log_loss(y[n:], probabilities) < log_loss(y[n:], truth) + 0.03
    assert_same_model(model, kind(**parameters).fit(X[:n], y[:n]))


def test_a_model_that_only_memorises_is_not_confident():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), rng.integers(2, size=400)
    model = SVC(C=100, gamma=1, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert abs(model.predict_proba(rng.normal(size=(400, 10))) - 0.5).mean() < 0.06


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize(
    ("n", "classes", "C", "kernel"),
    [
        (300, 2, 1, "rbf"),
        (300, 2, 1e4, "rbf"),
        (4500, 2, 10, "rbf"),
        (300, 4, 1, "rbf"),
        (800, 4, 1e4, "rbf"),
        (300, 4, 1, "linear"),
        (300, 4, 1e4, "linear"),
    ],
)
def test_held_out_values_are_those_of_a_fit_without_the_fold(kind, n, classes, C, kernel):
    X, y = overlapping(n, classes=classes)
    parameters = {"gamma": 0.2, "tol": 1e-5, **({"C": C} if kind is SVC else {"nu": 0.7})}
    with (
        patch.object(classification, "calibrated", wraps=calibration.calibrated) as asked,
        patch.object(calibration, "fit_sigmoids", wraps=fit_sigmoids) as fitted,
    ):
        kind(kernel=kernel, probability=True, n_jobs=1, **parameters).fit(X, y)
    (_, _, pairs, (_, fold_of), *_), (values, *_) = asked.call_args.args, fitted.call_args.args
    assert pairs.n_sets == math.comb(classes, 2)
    is_used = np.isin(fold_of[pairs.rows], range(round(3 * len(values) / len(pairs.rows))))
    by_row = np.full(len(pairs.rows), np.nan)
    by_row[is_used] = values
    for start, stop in itertools.pairwise(pairs.starts):
        rows, is_held = pairs.rows[start:stop], fold_of[pairs.rows[start:stop]] == 0
        train, test = rows[~is_held], rows[is_held]
        alone = kind(kernel=kernel, **parameters).fit(X[train], y[train], len(rows) / len(train))
        assert_allclose(-by_row[start:stop][is_held], alone.decision_function(X[test]), atol=2e-3)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("sizes", [[60, 70, 80], [3, 4, 5, 6, 7], [20, 30, 40, 50, 60]], ids=str)
def test_probabilities_leave_the_model_as_it_is(kind, kernel, sizes):
    y = np.repeat(range(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 5)) + 2 * np.eye(5)[y]
    plain, full = (kind(kernel=kernel, probability=it).fit(X, y) for it in (False, True))
    assert_array_equal(full.decision_function(X), plain.decision_function(X))
    assert (full.probA_ < 0).all()


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_many_small_pairs_get_the_sigmoids_that_each_would_alone(kind, monkeypatch):
    y = np.repeat(range(5), [30, 4, 12, 3, 20])  # Two classes are too small to fold.
    X = np.random.default_rng(0).normal(size=(len(y), 5)) + 2 * np.eye(5)[y]
    model = kind(
        probability=True, random_state=0, tol=1e-7, **{"nu": 0.15} if kind is NuSVC else {}
    )
    weights = np.linspace(0.8, 1.2, len(y))
    together = clone(model).fit(X, y, weights)
    monkeypatch.setattr(batch, "most_variables", lambda *_: 0)
    model.fit(X, y, weights)
    assert_allclose([together.probA_, together.probB_], [model.probA_, model.probB_], atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize(("n", "rare"), [(40, 4), (200, 20), (3000, 200)])
@pytest.mark.parametrize("seed", range(3))
def test_a_constant_optimum_gives_every_row_the_classes_shares(kernel, n, rare, seed):
    """A rare class in the midst of a common one has w = 0, whose errors must not count."""
    X, y = np.random.default_rng(seed).normal(size=(n, 1)), np.arange(n) < rare
    X[y] *= 0.3
    model = SVC(kernel=kernel, degree=1, probability=True, random_state=0).fit(X, y)
    assert np.ptp(model.decision_function(X)) < 1e-5
    assert_allclose(model.predict_proba(5 * X)[:, 1], rare / n, atol=0.02)


def test_values_that_vary_little_still_give_probabilities():
    X, y = overlapping(900, classes=3, distance=2)
    model = SVC(C=1e-6, probability=True, random_state=0).fit(X[:450], y[:450] == 0)
    assert np.ptp(model.decision_function(X)) < 1e-3
    assert log_loss(y[450:] == 0, model.predict_proba(X[450:])) < 0.2


def test_random_state_decides_and_threads_do_not():
    X, y = overlapping(3000, classes=3)
    first, again, other = (
        SVC(probability=True, random_state=seed, n_jobs=n_jobs).fit(X, y).predict_proba(X)
        for seed, n_jobs in [(0, 1), (0, 4), (1, 1)]
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (3, 3), (1, 40), (3, 40), (5, 6), (6, 200)])
@pytest.mark.parametrize("distance", [0, 3])
def test_tiny_classes_never_run_against_the_decision_value(kind, sizes, distance):
    y = np.repeat([0, 1], sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + distance * y[:, None]
    model = kind(probability=True, random_state=0, class_weight="balanced").fit(X, y)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (np.diff(probabilities[np.argsort(model.decision_function(X)), 1]) >= 0).all()
    assert model.probA_[0] < 0


def test_class_weights_move_the_boundary_but_not_the_probabilities():
    X, y = overlapping(2000, distance=0.7)
    model = SVC(class_weight={1: 4}, probability=True, random_state=0).fit(X, y)
    assert model.predict(X).mean() > 0.7
    assert abs(model.predict_proba(X)[:, 1].mean() - 0.5) < 0.03


def test_a_class_of_zero_weight_is_improbable():
    X, y = overlapping(classes=4)
    model = SVC(probability=True, random_state=0).fit(X, y, y % 2)
    without = SVC(probability=True, random_state=0).fit(X[y % 2 == 1], y[y % 2 == 1])
    assert_allclose(model.predict_proba(X)[:, 1::2], without.predict_proba(X), atol=1e-5)


def test_probabilities_must_be_asked_for_before_fitting():
    model = SVC().fit(*overlapping())
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(overlapping()[0])


@pytest.mark.parametrize("unit", [1e-8, 1, 1e6])
def test_the_sigmoid_minimises_the_cross_entropy(unit):
    rng = np.random.default_rng(0)
    y, weights = np.repeat([1.0, -1.0], [50, 150]), rng.uniform(1, 3, 200)
    values = y + rng.normal(size=200) + 4
    totals = weights[:50].sum(), weights[50:].sum()
    targets = np.repeat([(totals[0] + 1) / (totals[0] + 2), 1 / (totals[1] + 2)], [50, 150])

    def loss(ab):
        logits = ab[0] * values + ab[1]
        return weights @ (np.logaddexp(0, logits) - (1 - targets) * logits)

    ((slope, offset),) = fit_sigmoids(values * unit, y, weights, np.array([0, len(y)]), np.zeros(1))
    assert_allclose([slope * unit, offset], minimize(loss, [0, 0]).x, rtol=1e-4)


def test_coupling_recovers_a_distribution_from_its_pairwise_odds():
    logits = np.random.default_rng(0).normal(size=(50, 6)) * 3
    decisions = np.array(
        [logits[:, i] - logits[:, j] for i, j in itertools.combinations(range(6), 2)]
    )
    sigmoids = np.array([[-1.0], [0.0]]).repeat(15, axis=1)
    assert_allclose(
        voting.class_probabilities(decisions, sigmoids, 6), softmax(logits, 1), atol=1e-9
    )
    binary = voting.class_probabilities(decisions[:1], sigmoids[:, :1], 2)
    assert_allclose(binary[:, 0], expit(decisions[0]))


def test_probabilities_are_calibrated_at_a_tiny_c():
    X, y = overlapping(4600, distance=0.7)
    tiny, usual = (SVC(C=C, gamma=0.05, probability=True, random_state=0) for C in (1e-3, 1))
    losses = [
        log_loss(y[600:], it.fit(X[:600], y[:600]).predict_proba(X[600:])) for it in (tiny, usual)
    ]
    assert losses[0] < losses[1] + 0.01
