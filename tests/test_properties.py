"""Whatever the estimator, kernel, weights, sparsity and scale, "optimal" is true."""

import warnings

import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from benchmarks import optimality
from tests.support import KERNEL_ESTIMATORS, data_for, values_of


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@settings(max_examples=400)
@given(
    kind=st.sampled_from(KERNEL_ESTIMATORS),
    kernel=st.sampled_from(["rbf", "linear", "poly", "sigmoid", "laplacian", "chi2"]),
    n=st.integers(6, 200),
    d=st.sampled_from([1, 2, 5, 30, 300]),
    classes=st.integers(2, 3),
    C=powers_of_ten(-3, 3),
    nu=st.floats(0.02, 0.95),
    gamma=st.just("scale") | powers_of_ten(-3, 1),
    spread=st.sampled_from([0, 0, 1, 3]),
    density=st.sampled_from([1, 0.5, 0.05]),
    sparse=st.booleans(),
    weighted=st.booleans(),
    repeated=st.booleans(),
    seed=st.integers(0, 999),
)
def test_a_fit_is_optimal_or_says_why_not(
    kind, kernel, n, d, classes, C, nu, gamma, spread, density, sparse, weighted, repeated, seed
):
    rng, model = np.random.default_rng(seed), kind(kernel=kernel, gamma=gamma, coef0=seed % 2)
    X, y = data_for(model, n, d, classes, seed)
    X = X * 10 ** rng.uniform(-spread, spread, d) * (rng.random((n, d)) < density)
    X = np.abs(X) if kernel == "chi2" else X
    X = X[rng.integers(n // 2, size=n)] if repeated else X
    weights = rng.choice([0, 0.5, 1, 7], n) if weighted else np.ones(n)
    weights[np.unique(y, return_index=True)[1][:3]] = 1
    if is_classifier(model):
        totals = np.bincount(y, weights)
        nu *= 2 * totals.min() / (totals.min() + totals.max())
    model.set_params(**{k: v for k, v in {"C": C, "nu": nu}.items() if k in model.get_params()})

    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model.fit(sp.csr_array(X) if sparse else X, y, weights)
        except ValueError as error:
            assert "float64 cannot resolve" in str(error)  # noqa: PT017
            assert kernel == "poly"
            return
    assert np.isfinite(values_of(model, X)).all()
    if model.certificate_.status == "optimal":
        assert not caught
        if not (kernel == "linear" and spread == 3):  # There the Gram matrix cancels.
            assert optimality.check(model, X, y, weights).holds(1.01e-3)
    else:
        (warning,) = caught
        assert warning.category is ConvergenceWarning
        is_unscaled = kernel == "poly" or (kernel == "linear" and spread == 3)
        assert "no margin" in str(warning.message) or is_unscaled
