"""Data and assertions that several test modules use."""

import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import is_regressor

from benchmarks import optimality
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

KERNEL_ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
each_kernel_estimator = pytest.mark.parametrize("kind", KERNEL_ESTIMATORS)


def overlapping(n=300, d=4, classes=2, seed=0, distance=1.5):
    """Gaussian clouds that overlap, so that some coefficients are free and some at C."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    centres = rng.normal(size=(classes, d))
    centres *= distance / np.linalg.norm(centres - centres.mean(0), axis=1, keepdims=True)
    return rng.normal(size=(n, d)) + (centres - centres.mean(0))[y], y


def wavy(n=300, d=3, seed=0):
    """A smooth function with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] / 2 + 0.3 * rng.normal(size=n)


def documents(model, n=400, width=5000, classes=3):
    rng = np.random.default_rng(0)
    X = sp.random_array((n, width), density=20 / width, random_state=rng, format="csr")
    X = sp.hstack([X, sp.csr_array((points := data_for(model, n, classes=classes))[0])], "csr")
    return X, points[1]


def data_for(estimator, n=300, d=4, classes=2, seed=0):
    return wavy(n, d, seed) if is_regressor(estimator) else overlapping(n, d, classes, seed)


def values_of(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def assert_optimal(model, X, y, sample_weight=None):
    """The model says that it is optimal, and an independent computation agrees."""
    assert model.certificate_.status == "optimal"
    verdict = optimality.check(model, X, y, sample_weight)
    assert verdict.holds(model.tol * 1.001 + 1e-13), verdict
    return verdict


def assert_same_model(first, second):
    for name in "support_", "dual_coef_", "intercept_", "n_iter_":
        np.testing.assert_array_equal(
            *(optimality.dense(getattr(model, name)) for model in (first, second)), err_msg=name
        )


def threads_left():
    """Ctrl-C can come while a helper is starting, and then nothing has waited for it to end."""
    for thread in threading.enumerate():
        if thread.name.startswith("widemargin"):
            thread.join(2)
    return threading.active_count()


def run_python(code, **options):
    """Run code in a new interpreter, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
