"""Many small pairs of classes, solved as arrays, give what each would alone."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold

from tests.support import assert_optimal, assert_same_model
from widemargin import SVC, SVCCV, NuSVC
from widemargin.solvers import precision

SIZES = [9, 14, 6, 11, 20, 7, 12]


def small_classes(sizes=SIZES, d=6):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(range(len(sizes)), sizes))
    return rng.normal(size=(len(y), d)) + 3 * rng.normal(size=(len(sizes), d))[y] / d**0.5, y


def in_form(form):
    """The rows, their labels, and the kernel's parameters."""
    X, y = small_classes(d=400 if form in ("wide", "sparse") else 6)
    if form == "sparse":
        return sp.csr_array(X * (abs(X) > 1.8)), y, {}
    if form == "precomputed":
        return rbf_kernel(X), y, {"kernel": "precomputed"}
    return X, y, {"kernel": {"function": rbf_kernel, "linear": "linear"}.get(form, "rbf")}


FORMS = "dense", "wide", "sparse", "linear", "function", "precomputed"


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_solved_in_a_batch_to_the_optimum(kind, form, monkeypatch):
    X, y, options = in_form(form)
    weights = np.linspace(0.8, 1.2, len(y))
    monkeypatch.delattr(precision, "solve")
    options |= {"nu": 0.3} if kind is NuSVC else {}
    one, three = (kind(**options, n_jobs=n).fit(X, y, weights) for n in (1, 3))
    assert_optimal(one, X, y, weights)
    assert_same_model(one, three)


def test_each_pair_has_the_certificate_of_its_own_problem():
    X, y = small_classes()
    weights = (y != 2) * 1.0
    model = SVC(gamma=0.2, tol=1e-7).fit(X, y, weights)
    whole = pickle.loads(pickle.dumps(model.certificate_))
    assert whole == model.certificate_
    assert list(whole.pairs) == list(itertools.combinations([0, 1, 3, 4, 5, 6], 2))
    assert (
        whole.bound == whole.pairs[whole.pair].bound == max(it.bound for it in whole.pairs.values())
    )
    assert [it.n_steps for it in whole.pairs.values()] == [n for n in model.n_iter_ if n]
    for pair, proof in whole.pairs.items():
        alone = SVC(gamma=0.2, tol=1e-7).fit(X[np.isin(y, pair)], y[np.isin(y, pair)]).certificate_
        assert (proof.n_support, proof.n_bounded) == (alone.n_support, alone.n_bounded)
        assert_allclose(proof.dual_objective, alone.dual_objective, rtol=1e-9)
        assert {type(proof.status), type(proof.violation), type(proof.n_steps)} == {str, float, int}


def test_the_worst_pair_is_one_that_fell_short():
    X, y = small_classes()
    needed = SVC().fit(X, y).n_iter_
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(max_iter=int(np.median(needed))).fit(X, y)
    assert model.certificate_.status == "iteration limit"
    assert {it.status for it in model.certificate_.pairs.values()} == {"optimal", "iteration limit"}


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_warm_start_reaches_the_optimum_of_the_new_c(kernel):
    X, y = small_classes()
    model = SVC(kernel=kernel, warm_start=True).fit(X, y)
    assert not model.fit(X, y).n_iter_.any()
    assert_optimal(model.set_params(C=4).fit(X, y), X, y)


@pytest.mark.parametrize(("kernel", "unit"), [("rbf", 1), ("linear", 1), ("linear", 300)])
def test_a_search_goes_on_when_some_tasks_leave_their_batch(kernel, unit):
    """One fold lacks a class, and unscaled pairs need the linear solvers."""
    X, y = small_classes([*SIZES, 1])
    X[y < 2] *= unit
    Cs, shared = [0.01, 1, 100], {"kernel": kernel, "tol": 1e-7}
    cv, gammas = KFold(3), {"gammas": [0.2]} if kernel == "rbf" else {}
    ours = SVCCV(Cs=Cs, cv=cv, **gammas, **shared).fit(X, y)
    grid = GridSearchCV(SVC(gamma=0.2, **shared), {"C": Cs}, cv=cv).fit(X, y)
    assert_array_equal(*(it.cv_results_["mean_test_score"].round(12) for it in (ours, grid)))
