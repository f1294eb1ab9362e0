"""The independent check must itself tell right from wrong."""

import pytest
from sklearn import svm

from benchmarks import optimality
from tests.support import data_for, overlapping


@pytest.mark.parametrize("classes", [2, 3])
def test_it_accepts_scikit_learns_optimum_and_nothing_near_it(classes):
    X, y = overlapping(classes=classes)
    assert optimality.check(svm.SVC().fit(X, y), X, y).holds(1e-3)
    assert optimality.check(svm.SVC(tol=0.05).fit(X, y), X, y).violation > 0.01

    shifted = svm.SVC().fit(X, y)
    shifted.intercept_[-1] += 0.01
    assert optimality.check(shifted, X, y).intercept_error > 0.009

    assert optimality.check(svm.SVC().fit(X, y).set_params(C=0.999), X, y).infeasibility > 1e-4


@pytest.mark.parametrize("kind", [svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM])
def test_it_does_so_for_the_other_kinds(kind):
    X, y = data_for(kind())
    assert optimality.check(kind().fit(X, y), X, y).holds(1.1e-3)
    assert optimality.check(kind(tol=0.1).fit(X, y), X, y).violation > 0.01

    shifted = kind().fit(X, y)
    shifted.intercept_[-1] += 0.02
    assert optimality.check(shifted, X, y).intercept_error > 0.009

    if kind in (svm.SVR, svm.NuSVR):
        assert optimality.check(shifted, X, y).intercept_error == pytest.approx(0.02, abs=0.0011)

    other = {"C": 0.999} if kind is svm.SVR else {"nu": 0.501 if kind is svm.NuSVC else 0.499}
    assert optimality.check(kind().fit(X, y).set_params(**other), X, y).infeasibility > 1e-4
