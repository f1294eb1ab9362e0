"""The linear models under test, and the independent checks of their optima."""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from benchmarks.objectives import primal
from widemargin import LinearSVC, LinearSVR

MODELS = {
    "squared hinge": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
    "l1": LinearSVC(penalty="l1"),
    "crammer-singer": LinearSVC(multi_class="crammer_singer"),
    "absolute error": LinearSVR(),
    "tube": LinearSVR(epsilon=0.3),
    "squared tube": LinearSVR(epsilon=0.3, loss="squared_epsilon_insensitive"),
}


each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


each_l2_model = pytest.mark.parametrize(
    "model", [MODELS[name] for name in MODELS if name != "l1"], ids=[n for n in MODELS if n != "l1"]
)


def clarabel_optimum(model, X, y):
    """The least objective for two classes or a regression, as a QP in (w, b, slack)."""
    n, d = X.shape
    centre, scale = X.mean(axis=0), np.maximum(X.std(axis=0), 1)
    lines = np.c_[(X - centre) / scale, np.ones(n)]  # The same problem, in units that suit it.
    penalty = np.diag(np.r_[scale**-2.0, 0])
    if hasattr(model, "intercept_scaling"):
        intercept = np.r_[-centre / scale, 1] / model.intercept_scaling
        penalty += np.outer(intercept, intercept)
    if hasattr(model, "epsilon"):
        lines, needs = np.r_[lines, -lines], np.r_[y, -y] - model.epsilon
    else:
        lines, needs = lines * np.where(y > 0, 1, -1)[:, None], np.ones(n)
    m, squared = len(needs), "squared" in getattr(model, "loss", "")
    options = clarabel.DefaultSettings()
    options.verbose = False
    result = clarabel.DefaultSolver(
        sp.triu(sp.block_diag([penalty, 2 * model.C * squared * sp.eye(m)]), format="csc"),
        np.r_[np.zeros(d + 1), np.full(m, model.C * (not squared))],
        sp.bmat([[sp.csc_matrix(-lines), -sp.eye(m)], [None, -sp.eye(m)]], "csc"),
        np.r_[-needs, np.zeros(m)],
        [clarabel.NonnegativeConeT(2 * m)],
        options,
    ).solve()
    assert "Solved" in str(result.status)
    return result.obj_val


def assert_certified(model, X, y, sample_weight=None):
    certificates = model.certificate_.pairs.values() or [model.certificate_]
    assert {it.status for it in certificates} == {"optimal"}
    assert all(it.duality_gap <= model.tol * it.primal_objective for it in certificates)
    claimed = sum(it.primal_objective for it in certificates)
    assert_allclose(primal(model, X, y, sample_weight), claimed, rtol=1e-6)


def word_counts(n):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n), rng.zipf(1.7, n).clip(max=100) * 30)
    X = sp.csr_array((np.ones(len(rows)), (rows, rng.zipf(1.3, len(rows)) % 20_000)))
    return X, rng.integers(2, size=n)
