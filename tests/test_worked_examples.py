"""Textbook problems whose answers are known exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from widemargin import SVC, datasets

QUADRATIC = {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1, "tol": 1e-8}
EIGHT, SIDES = datasets.load("eight_points")


def alphas(model):
    alpha = np.zeros(model.shape_fit_[0])
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    return alpha


@pytest.mark.parametrize("C", [2, np.inf])
def test_six_points_and_a_line(C):
    model = SVC(kernel="linear", C=C, tol=1e-8).fit(*datasets.load("six_points"))
    assert_allclose(alphas(model), [0, 17 / 225, 0, 1 / 25, 0, 8 / 225], atol=1e-8)
    assert_allclose(model.coef_, [[1 / 3, -1 / 5]], atol=1e-8)
    assert_allclose(model.intercept_, [-2 / 15], atol=1e-7)
    assert_allclose(2 / np.linalg.norm(model.coef_), 30 / np.sqrt(34), atol=1e-7)
    certificate = model.certificate_
    assert_allclose([certificate.primal_objective, certificate.dual_objective], 17 / 225, atol=1e-7)


def test_a_parabola_on_one_feature():
    model = SVC(C=100, **QUADRATIC).fit(*datasets.load("five_on_a_line"))
    assert_allclose(alphas(model), [0, 5 / 2, 0, 22 / 3, 29 / 6], atol=1e-6)
    z = np.linspace(0, 8, 17)
    assert_allclose(model.decision_function(z[:, None]), 2 / 3 * z**2 - 16 / 3 * z + 9, atol=1e-6)


def test_eight_points_that_no_line_separates():
    model = SVC(C=150, **QUADRATIC).fit(EIGHT, SIDES)
    assert_allclose(alphas(model), [0, 0, 11.65231, 4.10141, 10.30031, 5.45341, 0, 0], atol=1e-5)
    assert_allclose(model.intercept_, [-2.48865], atol=1e-5)
    assert_allclose(model.decision_function([[2, 2]]), [0.21770], atol=1e-5)


def test_the_eight_points_with_one_relabelled():
    model = SVC(C=150, **QUADRATIC).fit(EIGHT, np.where(np.arange(8) == 2, 1, SIDES))
    assert sorted(model.support_) == [1, 4, 5]
    assert_allclose(model.intercept_, [-4.47672], atol=1e-5)


def test_the_quadratic_kernel_is_a_plane_in_the_lifted_space():
    X, y = datasets.make_ring(80)
    lifted = np.c_[X**2, np.sqrt(2) * X.prod(axis=1)]
    kernel = SVC(C=np.inf, **QUADRATIC | {"coef0": 0}).fit(X, y)
    plane = SVC(C=np.inf, kernel="linear", tol=1e-8).fit(lifted, y)
    assert_allclose(kernel.decision_function(X), plane.decision_function(lifted), atol=1e-6)
    assert kernel.score(X, y) == 1


def test_without_free_vectors_the_intercept_is_the_middle_of_its_interval():
    # Both coefficients are at C, so w = 0.03 and b may be anywhere from -1.03 to 0.88.
    model = SVC(kernel="linear", C=0.01).fit([[1], [4]], [-1, 1])
    assert_allclose(model.intercept_, [-0.075])
