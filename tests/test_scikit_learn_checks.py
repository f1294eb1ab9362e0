"""scikit-learn's own checks of an estimator."""

from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC


@parametrize_with_checks([SVC(), SVC(kernel="linear"), SVC(kernel="precomputed")])
def test_estimator_check(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:  # It compares to seven digits.
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)
