"""scikit-learn's own checks of an estimator."""

from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    GradientDescentSVC,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
)


def expected_failures(estimator):
    if isinstance(estimator, NuSVC):
        return {"check_class_weight_classifiers": "Its weights make nu infeasible."}
    if getattr(estimator, "probability", False):
        reason = "Copies of a row fall into different folds."
        return {
            f"check_sample_weight_equivalence_on_{form}_data": reason
            for form in ("dense", "sparse")
        }
    return {}


@parametrize_with_checks(
    [
        SVC(),
        SVC(kernel="linear"),
        SVC(kernel="precomputed"),
        SVC(probability=True),
        NuSVC(),
        SVR(),
        SVR(kernel="linear"),
        NuSVR(),
        OneClassSVM(),
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVC(penalty="l1"),
        LinearSVC(multi_class="crammer_singer"),
        LinearSVR(),
        SVCCV(Cs=[1, 10], gammas=[0.1], cv=2),
        SVRCV(Cs=[1, 10], gammas=[0.1], epsilons=[0.1], cv=2),
        GradientDescentSVC(n_steps=1000),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_check(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:  # It compares to seven digits.
        estimator = clone(estimator).set_params(tol=1e-12)
        if isinstance(estimator, NuSVC):
            estimator.set_params(nu=0.3)
    check(estimator)
