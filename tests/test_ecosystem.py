"""The estimators inside scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import KERNEL_ESTIMATORS, data_for, overlapping, values_of
from widemargin import SVC, GradientDescentSVC, LinearSVC, LinearSVR, OneClassSVM

KINDS = [*KERNEL_ESTIMATORS, LinearSVC, LinearSVR, GradientDescentSVC]
SUPERVISED = [kind for kind in KINDS if kind is not OneClassSVM]
CLASSIFIERS = [kind for kind in KINDS if is_classifier(kind())]


@pytest.mark.parametrize("kind", KINDS)
def test_a_pipeline_on_a_data_frame_survives_clone_and_pickle(kind):
    X, y = data_for(kind())
    frame = pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), kind()).fit(frame, y)
    assert pipeline[-1].feature_names_in_.tolist() == list("abcd")
    for copy in pickle.loads(pickle.dumps(pipeline)), clone(pipeline).fit(frame, y):
        assert_array_equal(values_of(copy, frame), values_of(pipeline, frame))
    with pytest.raises(ValueError, match="feature names"):
        pipeline[-1].predict(frame[list("dcba")])


@pytest.mark.parametrize("kind", [kind for kind in SUPERVISED if kind is not GradientDescentSVC])
def test_a_search_routes_weights_to_the_estimator(kind):
    X, y = data_for(kind())
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = GridSearchCV(model, {"tol": [1e-3, 1e-4]}, cv=3).fit(X, y, sample_weight=weights)
    expected = kind(**search.best_params_).fit(X, y, weights)
    assert_array_equal(values_of(search, X), values_of(expected, X))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("wrap", [CalibratedClassifierCV, OneVsRestClassifier, BaggingClassifier])
def test_classifiers_in_wrappers(kind, wrap):
    X, y = overlapping(classes=3 if wrap is OneVsRestClassifier else 2, distance=4)
    assert wrap(kind()).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("kind", [kind for kind in KINDS if is_regressor(kind())])
def test_regressors_in_bagging(kind):
    X = overlapping()[0]
    assert BaggingRegressor(kind(), random_state=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9


@pytest.mark.parametrize("kind", SUPERVISED)
def test_recursive_feature_elimination_keeps_the_features_that_matter(kind):
    X = np.random.default_rng(0).normal(size=(200, 6))
    y = X[:, 1] - X[:, 4] if is_regressor(kind()) else X[:, 1] > X[:, 4]
    model = kind(kernel="linear") if kind in KERNEL_ESTIMATORS else kind()
    assert RFE(model, n_features_to_select=2).fit(X, y).get_support(True).tolist() == [1, 4]


def test_cross_validation_slices_a_precomputed_kernel():
    X, y = overlapping()
    given = cross_val_score(SVC(kernel="precomputed"), X @ X.T, y)
    assert_allclose(given, cross_val_score(SVC(kernel="linear"), X, y))
