"""The general QP, against Clarabel and plain NumPy."""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

from tests.support import assert_optimal, wavy
from widemargin import SVR
from widemargin.kernels.formulas import FormulaKernel
from widemargin.runtime.threads import Team
from widemargin.solvers import batch, precision, selection, smo, stack
from widemargin.solvers.effort import Cache, Effort
from widemargin.solvers.linear.schedule import Schedule, shuffle
from widemargin.solvers.newton import newton_step
from widemargin.solvers.precision import solve
from widemargin.solvers.qp import QP, Iterate


def random_problem(n_rows, per_row, n_groups, seed=0):
    """Rows, their kernel, a QP with uneven bounds, and a feasible start that is not zero."""
    rng = np.random.default_rng(seed)
    X, n = rng.normal(size=(n_rows, 3)), n_rows * per_row
    lower, upper = -rng.uniform(0, 3, n), rng.uniform(0, 3, n)
    row_of = np.concatenate([rng.permutation(n_rows) for _ in range(per_row)])
    starts = np.array([0, n] if n_groups == 1 else [0, n // 3, n])
    qp = QP(rng.normal(size=n), lower, upper, row_of, np.arange(n_rows), starts)
    return X, rbf_kernel(X, gamma=0.5), qp, rng.uniform(lower, upper)


def group_matrix(qp):
    group = np.repeat(np.arange(len(qp.group_starts) - 1), np.diff(qp.group_starts))
    return (group == np.unique(group)[:, None]).astype(float)


def clarabel_optimum(K, qp, start):
    n, groups = len(start), group_matrix(qp)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    result = clarabel.DefaultSolver(
        sp.csc_matrix(np.triu(K[np.ix_(qp.row_of, qp.row_of)])),
        -qp.target,
        sp.csc_matrix(np.vstack([groups, np.eye(n), -np.eye(n)])),
        np.concatenate([groups @ start, qp.upper, -qp.lower]),
        [clarabel.ZeroConeT(len(groups)), clarabel.NonnegativeConeT(2 * n)],
        settings,
    ).solve()
    return -result.obj_val, result.z[: len(groups)]


@pytest.mark.parametrize("megabytes", [0.1, 100], ids=["subsets", "stored"])
@pytest.mark.parametrize("n_groups", [1, 2])
@pytest.mark.parametrize("per_row", [1, 2])
def test_the_optimum_is_clarabels(per_row, n_groups, megabytes):
    X, K, qp, start = random_problem(240 // per_row, per_row, n_groups)
    effort = Effort(Team(), Cache(megabytes), 1e-7, 10**9)
    beta, _, offsets, _, certificate, *_ = solve(
        FormulaKernel("rbf", 0.5).grams(X), qp, start, effort
    )
    objective, expected_offsets = clarabel_optimum(K, qp, start)

    assert certificate.status == "optimal"
    assert ((qp.lower <= beta) & (beta <= qp.upper)).all()
    assert_allclose(group_matrix(qp) @ (beta - start), 0, atol=1e-11)
    by_row = np.bincount(qp.row_of, beta)
    assert_allclose(qp.target @ beta - by_row @ K @ by_row / 2, objective, rtol=1e-7)
    assert_allclose(
        [certificate.dual_objective, certificate.primal_objective], objective, rtol=1e-6
    )  # Rows far from the margin keep their values from float32.
    assert_allclose(offsets, expected_offsets, atol=1e-4)


def test_survey_and_select_match_sorting():
    _, K, qp, beta = random_problem(200, 2, 2)
    beta = np.choose(np.arange(400) % 5, [beta, qp.lower, qp.lower, qp.upper, qp.upper])
    point, extremes = Iterate(beta, K @ np.bincount(qp.row_of, beta)), np.empty((2, 2))
    residual = qp.target - point.f[qp.row_of]
    violation, n_free = selection.survey(qp, point, extremes)
    choice = selection.Choice.of_size(400, 400)
    selection.select(qp, point, extremes, n_free, selection.Wish(n_free, 7, np.inf, 0.0, 0), choice)

    assert n_free == 80
    for group, inside in enumerate(group_matrix(qp).astype(bool)):
        rising, falling = inside & (beta < qp.upper), inside & (beta > qp.lower)
        top, bottom = residual[rising].max(), residual[falling].min()
        assert extremes[group].tolist() == [top, bottom]
        chosen = np.isin(
            range(400), choice.members[choice.starts[group] : choice.starts[group + 1]]
        )
        assert chosen[rising & falling].all()
        assert chosen.sum() == (rising & falling).sum() + 2 * 7
        for side, lag in (
            (rising & ~falling, top - residual),
            (falling & ~rising, residual - bottom),
        ):
            assert (side & chosen).sum() == 7
            grade = 1 / 8 * lag[side & ~chosen].min() + (top - bottom) / 8000
            assert lag[side & chosen].max() < lag[side & ~chosen].min() + grade
    assert violation == (extremes[:, 0] - extremes[:, 1]).max()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_add_rows_matches_a_matrix_product(dtype):
    rng = np.random.default_rng(0)
    values, f = rng.normal(size=(30, 192)).astype(dtype), rng.normal(size=192)
    slots, weights = rng.permutation(30)[:19], rng.normal(size=19)
    expected = f + weights @ values[slots].astype(float)
    smo.add_rows(values, slots, weights, f)
    assert_allclose(f, expected, atol=1e-13)


@pytest.mark.parametrize("n_groups", [1, 2])
def test_a_newton_step_levels_the_variables_that_stay_free(n_groups):
    _, K, qp, start = random_problem(64, 1, n_groups)
    point, everything = Iterate(start.copy(), K @ np.bincount(qp.row_of, start)), np.arange(64)
    newton_step(
        qp, point, smo.Store(K, everything, everything, everything), everything, np.empty(4096)
    )

    assert_allclose(point.f, K @ np.bincount(qp.row_of, point.beta), atol=1e-11)
    assert_allclose(group_matrix(qp) @ (point.beta - start), 0, atol=1e-11)
    free = (qp.lower < point.beta) & (point.beta < qp.upper)
    assert 5 < free.sum() < 60
    for inside in group_matrix(qp).astype(bool):
        assert np.ptp((qp.target - point.f[qp.row_of])[free & inside]) < 1e-9


def test_momentum_saves_most_steps_where_the_kernel_is_ill_conditioned():
    X, y = wavy(1500, 4)
    model = SVR(C=100, gamma=0.3).fit(X, y)
    assert_optimal(model, X, y)
    assert abs(model.dual_coef_.sum()) < 1e-10
    assert model.n_iter_ < svm.SVR(C=100, gamma=0.3).fit(X, y).n_iter_ / 3


@pytest.mark.parametrize("megabytes", [1, 100], ids=["rows dropped", "rows kept"])
@pytest.mark.parametrize("n_groups", [1, 2])
@pytest.mark.parametrize("per_row", [1, 2])
def test_a_batch_of_problems_on_other_rows_has_clarabels_optima(per_row, n_groups, megabytes):
    X, K, _, _ = random_problem(200, 1, 1)
    sizes, qps, starts, expected = np.array([30, 90, 7, 61]), [], [], []
    for seed, n_rows in enumerate(sizes):
        _, _, qp, start = random_problem(n_rows, per_row, n_groups, seed)
        qps.append(qp._replace(rows=np.random.default_rng(seed).permutation(200)[:n_rows]))
        starts.append(start)
        expected.append(clarabel_optimum(K[np.ix_(qps[-1].rows, qps[-1].rows)], qp, start)[0])
    all_sums = np.array([group_matrix(qp) @ start for qp, start in zip(qps, starts, strict=True)])
    grams, effort = (
        FormulaKernel("rbf", 0.5).grams(X),
        Effort(Team(), Cache(megabytes), 1e-6, 10**9),
    )
    stacked = QP(*map(np.concatenate, zip(*qps, strict=True)))
    together = batch.Batch(grams, 1, stacked, all_sums, sizes, effort)
    together.start_at(1, starts[1])
    together.solve(np.arange(4))

    assert (together.progress == stack.PROVEN).any()
    solutions = [together.solution(index) for index in range(4)]
    assert {it.certificate.status for it in solutions} == {"optimal"}
    assert_allclose([it.certificate.dual_objective for it in solutions], expected, rtol=1e-6)
    for qp, sums, solution in zip(qps, all_sums, solutions, strict=True):
        assert_allclose(group_matrix(qp) @ solution.beta, sums, atol=1e-11)
        f = K[np.ix_(qp.rows, qp.rows)] @ np.bincount(qp.row_of, solution.beta)
        assert_allclose(solution.f, f, atol=1e-6)


@pytest.mark.parametrize("n_groups", [1, 2])
def test_a_point_that_has_lost_a_sum_is_not_certified(n_groups, monkeypatch):
    X, _, qp, start = random_problem(60, 1, n_groups)
    original = precision.descend

    def leak(gram, qp, point, *rest):
        """Solve exactly, but with one variable moved off its group's sum."""
        point.beta[-1] = (point.beta[-1] + qp.lower[-1]) / 2 if point.beta[-1] > 0 else qp.upper[-1]
        point.f[:] = gram.product(qp.rows, *qp.by_row(point.beta), Team())
        monkeypatch.undo()
        return original(gram, qp, point, *rest)

    monkeypatch.setattr(precision, "descend", leak)
    effort = Effort(Team(), Cache(100), 1e-3, 10**9)
    certificate = solve(FormulaKernel("rbf", 0.5).grams(X), qp, start, effort).certificate
    assert certificate.bound <= 1e-3
    assert certificate.status == "stalled"


def test_random_numbers_do_not_overflow():
    """Numba leaves that undefined. Uncompiled, NumPy's integers warn of it."""
    order = np.arange(500)
    shuffle(Schedule(order, np.array([500, 2**31 - 1, 0]), np.zeros(2), 0.0))
    assert_array_equal(np.sort(order), np.arange(500))
    assert abs(np.corrcoef(order, np.arange(500))[0, 1]) < 0.15
    lots = [selection._lot(v, np.int64(10**9)) for v in np.arange(0, 2**31, 2**20 + 1)]
    assert np.bincount(np.array(lots) // 128, minlength=8).min() > len(lots) / 10
