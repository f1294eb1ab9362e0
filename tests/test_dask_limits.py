"""Dask input without a cluster, and on one that is short of memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin
from tests.cluster import chunked, held, started
from tests.support import overlapping, run_python
from widemargin import SVC, SVCCV, GradientDescentSVC, LinearSVC, LinearSVR


def unreadable():
    return da.from_delayed(dask.delayed(pytest.fail)("X was read"), (4, 4), float)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(), "there is no client"),
        (LinearSVC(), "there is no client"),
        (SVC(kernel="precomputed"), "not supported on a Dask cluster. Use a built-in kernel"),
        (SVC(kernel=np.inner), "Use a built-in kernel"),
        (SVC(device="cuda"), "Use device='cpu'"),
        (SVC(C=-1), "'C' parameter"),
        (LinearSVC(loss="hinge"), "Use loss='squared_hinge'"),
        (LinearSVC(penalty="l1"), "Use penalty='l2'"),
        (LinearSVC(multi_class="crammer_singer"), "Use multi_class='ovr'"),
        (LinearSVR(), "Use loss='squared_epsilon_insensitive'"),
        (GradientDescentSVC(), "Use LinearSVC"),
        (SVCCV(), "Use GridSearchCV"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_a_row_is_read(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(unreadable(), [0, 1, 0, 1])


@pytest.mark.parametrize("as_frame", [False, True])
def test_what_needs_rows_in_memory_does_not_collect_them(as_frame, tmp_path):
    X, y = overlapping()
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model, table_model = SVC().fit(X, y), widemargin.train(table, "y", folds=0, probability=False)
    rows = dd.from_dask_array(unreadable()) if as_frame else unreadable()
    for use in (
        lambda: widemargin.train(rows, 0),
        lambda: table_model.predict(rows),
        lambda: widemargin.l1_min_c(rows, y),
        lambda: widemargin.explain(model, rows, y),
        lambda: widemargin.plot.boundary(model, rows, y),
        lambda: widemargin.report(model, rows, y, tmp_path / "report.html"),
    ):
        with pytest.raises(ValueError, match=r"not supported on a Dask cluster.*X\.compute"):
            use()


def test_a_delayed_value_is_not_taken_for_an_array():
    X, y = overlapping()
    with pytest.raises(TypeError, match="Dask array or data frame, but is a Delayed"):
        SVC().fit(X, y).predict(dask.delayed(X))


def test_arrays_of_a_persisted_frame_keep_their_rows_together():
    X, y = overlapping()
    table = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 3)
    table = table.map_partitions(lambda part: part.sample(frac=1)).persist()
    model = LinearSVC().fit(X, y)
    assert model.score(table.drop(columns="y").values, table.y.values) == model.score(X, y)


@pytest.mark.parametrize("model", [SVC(), LinearSVC(), GradientDescentSVC(n_steps=50)])
def test_predicting_needs_no_cluster(model):
    X, y = overlapping()
    model.fit(X, y)
    assert_array_equal(model.predict(chunked(X)).compute(), model.predict(X))


def test_other_input_does_not_import_dask():
    code = """
        import sys, widemargin
        X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
        for model in widemargin.SVC(), widemargin.LinearSVC(), widemargin.SVCCV(Cs=1, cv=2):
            model.fit(X, y).score(X, y)
        print([name for name in sys.modules if name.startswith(("dask", "distributed"))])
    """
    assert run_python(code).strip() == "[]"


def test_a_linear_model_from_chunks_that_spill_to_disk(tmp_path):
    X = da.random.default_rng(0).normal(size=(40_000, 50), chunks=(5000, 50))
    y = X[:, 0] + X[:, 1] ** 3 > 0
    limits = {"target": 0.001, "spill": False, "pause": False, "terminate": False}
    with (
        dask.config.set({f"distributed.worker.memory.{name}": it for name, it in limits.items()}),
        started(1, memory_limit=5e9, local_directory=tmp_path) as client,
    ):
        model = LinearSVC(tol=1e-8).fit(X, y)
        (traffic,) = client.run(
            lambda dask_worker: dict(dask_worker.data.cumulative_metrics)
        ).values()
        assert traffic["disk-read", "bytes"] > 2 * X.nbytes
        assert not held(client)
    assert_allclose(model.coef_, LinearSVC(tol=1e-8).fit(*dask.compute(X, y)).coef_, atol=1e-7)
