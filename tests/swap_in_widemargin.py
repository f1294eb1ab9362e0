"""A pytest plugin that puts our estimators in `sklearn.svm`, for scikit-learn's own tests."""

import sklearn.svm
import sklearn.svm._bounds

import widemargin

for name in sklearn.svm.__all__:
    setattr(sklearn.svm, name, getattr(widemargin, name))
sklearn.svm._bounds.l1_min_c = widemargin.l1_min_c
