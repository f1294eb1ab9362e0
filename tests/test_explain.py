"""The worked solution, against exact answers and the equations that it claims to solve."""

import pickle
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import data_for, overlapping, values_of
from widemargin import (
    SVC,
    SVR,
    GradientDescentSVC,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    datasets,
    explain,
    train,
)
from widemargin.views.worked.digits import Writer

QUADRATIC = {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}


def solve(model, X, y, **options):
    return explain(model.fit(X, y), X, y, **options)


@pytest.mark.parametrize("C", [2, np.inf])
def test_six_points_are_polished_to_their_exact_answer(C):
    X, y = datasets.load("six_points")
    model = SVC(kernel="linear", C=C, tol=0.1).fit(X, y)
    before = pickle.dumps(model)
    solution = explain(model, X, y)
    assert pickle.dumps(model) == before
    assert_array_equal(solution.hessian[0], [116, 94, 58, -84, -50, -34])
    assert_allclose(solution.alpha, np.array([0, 17, 0, 9, 0, 8]) / 225, atol=1e-12)
    assert_allclose([*solution.w, solution.margin], [1 / 3, -1 / 5, 30 / np.sqrt(34)], rtol=1e-11)
    assert solution.b_from_free == pytest.approx(dict.fromkeys([1, 3, 5], -2 / 15), rel=1e-10)
    assert_allclose([solution.primal_objective, solution.dual_objective], 17 / 225, rtol=1e-10)
    assert solution.roles.tolist() == ["outside the margin", "on the margin"] * 3
    assert solution.formula == "f(x) = 0.3333 x₁ − 0.2 x₂ − 0.1333"


@pytest.mark.parametrize("digits", [4, 8, 15])
def test_every_digit_of_the_parabola_is_right(digits):
    solution = solve(SVC(C=100, **QUADRATIC), *datasets.load("five_on_a_line"), digits=digits)
    printed = re.fullmatch(r"f\(x\) = ≈?(\S+) x² − ≈?(\S+) x \+ ≈?(\S+)", solution.formula).groups()
    for text, exact in zip(printed, [Fraction(2, 3), Fraction(16, 3), 9], strict=True):
        assert Fraction(text) == round(exact, len(text.partition(".")[2]))
    assert len(printed[0]) >= min(digits, 7) + 2


def exact_optimum(X, y, C, alpha):
    """w and b in fractions, given which rows are free and which are at C."""
    X, C = np.vectorize(Fraction)(X), Fraction(C)
    free, pull = np.flatnonzero((alpha > 0) & (alpha < C)), C * y.astype(object) * (alpha == C)
    ones = np.full(len(free), Fraction(1))
    system = np.vstack(
        [np.c_[X[free] @ X[free].T, ones, y[free] - X[free] @ (pull @ X)], [*ones, 0, -sum(pull)]]
    )
    for i in range(len(system)):
        pivot = i + np.flatnonzero(system[i:, i])[0]
        system[[i, pivot]] = system[[pivot, i]]
        row = system[i] / system[i, i]
        system -= np.outer(system[:, i], row)
        system[i] = row
    return *((pull @ X) + system[:-1, -1] @ X[free]), system[-1, -1]


@pytest.mark.parametrize("C", [0.5, 1000.0])
@pytest.mark.parametrize("scales", [(1, 1, 1), (0.01, 1, 300)])
@pytest.mark.parametrize("seed", range(3))
def test_printed_digits_agree_with_exact_arithmetic(seed, scales, C):
    X, y = overlapping(40, 3, seed=seed, distance=0.7)
    X, y = X * scales + 5, 2 * y - 1
    solution = solve(SVC(kernel="linear", C=C), X, y, digits=15)
    printed = re.findall(r"([−+]? ?≈?[\d.]+(?:e-\d+)?)(?: x|$)", solution.formula)
    for text, exact in zip(printed, exact_optimum(X, y, C, solution.alpha), strict=True):
        written = Decimal(text.translate(str.maketrans("−", "-", " ≈")))
        assert abs(Fraction(written) - exact) <= Fraction(10) ** written.as_tuple().exponent / 2


@pytest.mark.parametrize("kind", [SVC, OneClassSVM])
def test_an_expanded_polynomial_is_the_decision_function(kind):
    X, y = overlapping(40, 2)
    model = kind(kernel="poly", degree=3, gamma=0.5, coef0=2, tol=1e-10).fit(X, y)
    code = explain(model, X, y, digits=8).formula.removeprefix("f(x) = ").replace("≈", "")
    code = re.sub(r"(\d) x", r"\1*x", code).translate(
        str.maketrans({"−": "-", "·": "*", "²": "**2", "³": "**3", "₁": "1", "₂": "2"})
    )
    values = eval(code, {"x1": X[:, 0], "x2": X[:, 1]})
    assert_allclose(values, model.decision_function(X), atol=1e-3)


def test_roles_and_slack_follow_libsvm_with_weights():
    X, y = overlapping(120, 3)
    weights, settings = np.arange(120) % 3 + 1.0, {"gamma": 0.3, "class_weight": {0: 2, 1: 1}}
    model = SVC(**settings).fit(X, y, weights)
    solution = explain(model, X, y, sample_weight=weights)
    peer = libsvm.SVC(tol=1e-9, **settings).fit(X, y, weights)
    margins = (2 * y - 1) * peer.decision_function(X)
    assert_allclose(solution.slack, np.maximum(0, 1 - margins), atol=1e-5)
    assert_allclose(solution.alpha[peer.support_], abs(peer.dual_coef_[0]), atol=1e-3)
    names = ["misclassified", "inside the margin", "on the margin", "outside the margin"]
    assert solution.roles.tolist() == [names[i] for i in np.digitize(margins, [0, 0.9999, 1.0001])]
    with pytest.raises(ValueError, match="sample_weight"):
        explain(model, X, y)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="linear"),
        NuSVC(),
        LinearSVC(),
        LinearSVC(loss="hinge", intercept_scaling=3),
    ],
    ids=repr,
)
def test_alpha_and_the_hessian_give_the_objectives(model, form):
    X, y = overlapping(60, 3)
    solution = solve(model, form(X), y)
    alpha = solution.alpha
    dual = alpha.sum() - alpha @ solution.hessian @ alpha / 2
    assert_allclose([solution.dual_objective, solution.primal_objective], dual, rtol=1e-8)
    if solution.w is not None:
        assert_allclose(solution.w, (alpha * (2 * y - 1)) @ X, atol=1e-8)


@pytest.mark.parametrize(
    "model", [SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM(), LinearSVC(), LinearSVR()], ids=repr
)
def test_the_reasons_add_up_to_the_prediction(model):
    X, y = data_for(model, 70)
    X = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(StandardScaler(), clone(model).set_params(tol=1e-8))
    solution = solve(model, X, y)
    reasons = solution.why(X.iloc[5][::-1])
    assert reasons.value == pytest.approx(values_of(model, X)[5], abs=1e-5)
    assert (np.diff(abs(reasons.contributions)) <= 0).all()
    assert set(reasons.rows) == set(np.flatnonzero(solution.alpha))
    assert f"row {reasons.rows[0]} " in str(reasons)
    assert "70 rows" in str(solution)
    assert "±" not in str(solution)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel])
def test_a_pair_of_classes_is_its_own_problem(kernel):
    X, y = overlapping(90, 4, classes=3)
    y, rows = np.array(list("abc"))[y], np.flatnonzero(y != 1)
    seen = rbf_kernel(X) if kernel == "precomputed" else X
    solution = solve(SVC(kernel=kernel, gamma=0.25), seen, y, pair=("a", "c"))
    alone = libsvm.SVC(gamma=0.25, tol=1e-9).fit(X[rows], y[rows])
    assert_array_equal(solution.rows, rows)
    assert_allclose(solution.values, alone.decision_function(X[rows]), atol=1e-5)
    assert_allclose(abs(solution.hessian), rbf_kernel(X[rows]), atol=1e-12)
    assert solution.why(seen[rows[3]]).value == pytest.approx(solution.values[3])
    assert "y is −1 for a and +1 for c" in str(solution)


def test_one_class_against_the_rest():
    X, y = overlapping(90, 4, classes=3)
    model = LinearSVC(class_weight={0: 1, 1: 2, 2: 3}, tol=1e-9).fit(X, y)
    assert_allclose(explain(model, X, y, pair=(2, "rest")).w, model.coef_[2], atol=1e-6)


def test_a_guess_is_checked_row_by_row():
    solution = solve(SVC(kernel="linear"), *datasets.load("six_points"))
    guess = solution.check([1, -1], -1.4, [[6, 3], [3, 2]], [1, -1])
    assert_allclose(guess.margins, [1.6, 0.4])
    assert guess.roles.tolist() == ["outside the margin", "inside the margin"]
    assert not guess.is_feasible
    assert solution.check([1 / 3, -1 / 5], -2 / 15).is_feasible
    with pytest.raises(ValueError, match="2 finite numbers"):
        solution.check([1, 2, 3], 0)


def test_the_steps_of_descent_are_those_that_it_took():
    X, y = datasets.load("ten_points_a")
    model = GradientDescentSVC(0.1, 7, l2=0.3, init=[-2.9, -1.8, -0.4])
    solution = solve(model, X, y)
    for number in range(1, 8):
        step = solution.step(number)
        assert_allclose(step.after, model.path_[number])
        assert_allclose(step.total, sum(y[i] * np.r_[1, X[i]] for i in step.violating))
    with pytest.raises(ValueError, match="no step 8"):
        solution.step(8)


def test_a_large_model_gets_a_summary_that_claims_no_false_digit():
    X, y = datasets.make_clouds(5001, 2)
    solution = solve(SVC(kernel="linear", tol=0.01), X, y)
    exact = SVC(kernel="linear", tol=1e-10).fit(X, y)
    assert not solution.is_polished
    assert len(str(solution).splitlines()) < 30
    text = re.search(r"margin = 2/‖w‖ [=≈] (\S+)", str(solution))[1]
    assert float(text) == round(2 / np.linalg.norm(exact.coef_), len(text.partition(".")[2]))
    with pytest.raises(ValueError, match="limit is 5,000 rows"):
        _ = solution.hessian


@pytest.mark.parametrize(
    "model", [SVC(), SVR(), LinearSVC(), GradientDescentSVC(n_steps=9)], ids=repr
)
def test_rows_other_than_the_training_rows_are_refused(model):
    X, y = overlapping(50)
    model.fit(X, y)
    for rows, targets in (X[:40], y[:40]), (X + 1, y), (X, 1 - y):
        with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
            explain(model, rows, targets)


def test_a_problem_without_this_dual_is_refused():
    with pytest.raises(ValueError, match="only with penalty='l2'"):
        solve(LinearSVC(penalty="l1"), *overlapping(50))


def test_names_stay_text_in_a_notebook():
    X, y = datasets.load("six_points")
    X, y = pd.DataFrame(X, columns=["<b>", "$x_1$ & 5%"]), np.where(y > 0, "<i>", "no")
    html = solve(SVC(kernel="linear"), X, y)._repr_html_()
    assert all(name in html for name in ["&lt;b&gt;", "&lt;i&gt;", "$x_1$ &amp; 5%"])
    assert not re.search("<[bi]>", html)


@given(st.floats(0.01, 1e4), st.floats(1e-9, 10), st.floats(-1, 1))
def test_written_digits_hold_for_any_value_within_the_error(value, error, shift):
    text, truth = Writer(4)(value, error), value + shift * error
    if "±" in text:
        centre, radius = map(float, text.strip("()").split(" ± "))
        assert abs(truth - centre) <= radius
    else:
        written = float(text.lstrip("≈"))
        sure = [float(f"{truth:.{digits}e}") for digits in ([0, 1, 2] if "≈" in text else [3])]
        assert written in sure or abs(written - truth) < 5.1e-4 * 10 ** np.floor(np.log10(value))


def test_the_formula_names_rows_by_their_places_in_the_table():
    table = pd.DataFrame({"x": [9.5, 0.5, 1.5, 2.5, 3.5], "y": [None, "a", "a", "b", "b"]})
    solution = explain(train(table, "y", folds=0, probability=False), table, "y")
    assert re.findall(r"row (\d)", solution.formula) == list("1234")
