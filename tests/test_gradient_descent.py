"""The textbook's tables for gradient descent."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.objectives import primal
from tests.support import overlapping
from widemargin import SVC, GradientDescentSVC, datasets
from widemargin.solvers.linear import descent


def test_seven_steps_by_hand():
    X, y = datasets.load("ten_points_a")
    start = [-2.8969145466249815, -1.8151508153532574, -0.41215466879117679]
    model = GradientDescentSVC(0.1, 7, init=start).fit(X, y)
    table = [
        start,
        [-2.596915, -1.6012394, 0.5994577],
        [-2.196915, -1.4907564, 1.5880242],
        [-1.996915, -1.1775445, 2.0271628],
        [-1.896915, -0.8563073, 2.2772198],
        [-1.696915, -0.6790379, 2.4998319],
        [-1.596915, -0.5202534, 2.5931501],
        [-1.496915, -0.3614688, 2.6864682],
    ]
    assert_allclose(model.path_, table, atol=6e-7)
    assert_allclose(model.decision_function(X[:3]), [6.8927753, 1.9097113, 0.4360907], atol=1e-7)
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    ("name", "final", "gap", "widest"),
    [
        ("ten_points_a", [-0.193, 0.594131, 0.837960], 1.9475, 1.9512),
        ("ten_points_b", [0.033, 0.752533, 0.990594], 1.6084, 1.7251),
        ("falling", [0.010, 0.945128, 0.973209], 1.4755, 1.4768),
        ("rising", [0.015, -0.954810, 0.981243], 1.4626, 1.4628),
    ],
)
def test_it_finds_a_separator_but_not_the_widest(name, final, gap, widest):
    X, y = datasets.load(name)
    model, hard = GradientDescentSVC().fit(X, y), SVC(kernel="linear", C=np.inf, tol=1e-8).fit(X, y)
    assert model.path_.shape == (10001, 3)
    assert_allclose(model.path_[-1], final, atol=1e-6)
    left = 2 * (y * model.decision_function(X)).min() / np.linalg.norm(model.coef_)
    assert_allclose([left, 2 / np.linalg.norm(hard.coef_)], [gap, widest], atol=6e-5)


def test_classes_that_cross():
    model = GradientDescentSVC().fit(*datasets.load("crossing"))
    assert_allclose(model.path_[-1], [-1.14, 1.25, 2.37], atol=0.01)
    assert model.score(*datasets.load("crossing")) == 0.965


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, np.float32])
def test_the_path_is_plain_numpys(form, monkeypatch):
    monkeypatch.setattr(descent, "_VALUES_PER_CALL", 10_000)
    X, y = overlapping(100)
    X = X.astype(np.float32).astype(float)
    lines, point = np.c_[np.ones(100), X] * (2 * y - 1)[:, None], np.zeros(5)
    model = GradientDescentSVC(0.003, 50, l2=2).fit(form(X), y)
    for iterate, loss in zip(model.path_, model.loss_path_, strict=True):
        assert_allclose(iterate, point, atol=1e-12)
        assert_allclose(loss, np.maximum(1 - lines @ point, 0).sum() + point[1:] @ point[1:])
        point = point + 0.003 * (lines[lines @ point < 1].sum(axis=0) - 2 * np.r_[0, point[1:]])

    thinned = GradientDescentSVC(0.003, 50, l2=2, keep_every=20).fit(form(X), y)
    assert thinned.path_steps_.tolist() == [0, 20, 40, 50]
    assert_array_equal(thinned.path_, model.path_[thinned.path_steps_])


def test_with_a_penalty_it_approaches_the_svm():
    X, y = overlapping(100)
    optimum = primal(SVC(kernel="linear", C=0.5).fit(X, y), X, y) / 0.5
    assert_allclose(GradientDescentSVC(l2=2).fit(X, y).loss_path_[-1], optimum, rtol=1e-3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_steps": 10**9}, "limit of 1 GB. Set keep_every=38"),
        ({"init": [0, 1]}, "intercept and 4 weights"),
        ({"learning_rate": 1, "l2": 10}, "Lower learning_rate"),
    ],
)
def test_bad_parameters_name_their_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        GradientDescentSVC(**parameters).fit(*overlapping())
