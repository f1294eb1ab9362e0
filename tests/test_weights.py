"""Sample and class weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

from tests.support import assert_optimal, assert_same_model, overlapping
from widemargin import SVC


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weight_is_a_number_of_copies(class_weight):
    X, y = overlapping(150, classes=3)
    weights = np.random.default_rng(0).integers(0, 3, 150) * (y + 1)
    X[weights == 0] = 1e200
    weighted = SVC(class_weight=class_weight, tol=1e-9).fit(X, y, sample_weight=weights)
    repeated = SVC(class_weight=class_weight, tol=1e-9).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)


def test_support_indices_count_rows_of_zero_weight():
    X, y = overlapping()
    weights = np.arange(300) >= 100
    model = SVC(gamma=0.25, tol=1e-9).fit(X, y, sample_weight=weights)
    assert_array_equal(X[model.support_], model.support_vectors_)
    precomputed = SVC(kernel="precomputed", tol=1e-9).fit(rbf_kernel(X), y, sample_weight=weights)
    assert_allclose(
        precomputed.decision_function(rbf_kernel(X)), model.decision_function(X), atol=1e-7
    )


@pytest.mark.parametrize("absent", [0, 1, 2])
@pytest.mark.parametrize("break_ties", [False, True])
def test_a_class_of_zero_weight_is_kept_but_never_predicted(absent, break_ties):
    X, y = overlapping(classes=3)
    model = SVC(break_ties=break_ties, tol=1e-8).fit(X, y, sample_weight=y != absent)
    without = SVC(tol=1e-8).fit(X[y != absent], y[y != absent])
    assert model.classes_.tolist() == [0, 1, 2]
    assert_array_equal(model.predict(X), without.predict(X))
    assert_optimal(model, X, y, y != absent)


def test_strided_weights():
    X, y = overlapping()
    weights = np.random.default_rng(0).random(600)[::2]
    assert_same_model(SVC().fit(X, y, weights), SVC().fit(X, y, weights.copy()))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, np.nan, 1, 1], "sample_weight contains NaN"),
        ([1, 1, -2, 1], "negative, but is -2 in row 2"),
        ([1, 1, 1], "each of the 4 rows"),
        ([0, 0, 0, 0], "zero in every row"),
        ([1, 1, 0, 0], "classes with a positive weight"),
    ],
)
def test_bad_sample_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        SVC().fit(np.eye(4), [0, 0, 1, 1], sample_weight=weights)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_class_weights(weight):
    with pytest.raises(ValueError, match="class_weight must be finite and not negative"):
        SVC(class_weight={0: weight}).fit(np.eye(4), [0, 0, 1, 1])
