"""Threads, processes, interrupts and installations."""

import _thread
import multiprocessing
import os
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import assert_same_model, overlapping, run_python, threads_left
from widemargin import SVC
from widemargin.kernels import sweeps
from widemargin.runtime.threads import Team, usable_cores


def fit(n_jobs=None, n=9000, d=10, classes=2, **parameters):
    return SVC(n_jobs=n_jobs, **parameters).fit(*overlapping(n, d, classes))


@pytest.mark.parametrize(
    "shape", [{}, {"classes": 4}, {"n": 6000, "d": 300, "classes": 3, "cache_size": 90}]
)
def test_the_model_is_the_same_at_any_thread_count(shape):
    alone, together = fit(1, **shape), fit(5, **shape)
    assert_same_model(alone, together)
    X = overlapping(2000, alone.n_features_in_)[0]
    assert_array_equal(alone.decision_function(X), together.decision_function(X))


def test_fits_in_several_threads_and_under_joblib_agree():
    expected = fit()
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(fit, [None, None, 2]))
    for model in models + joblib.Parallel(2)(joblib.delayed(fit)() for _ in range(2)):
        assert_same_model(model, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_after_fork():
    expected = fit(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_model(pool.apply_async(fit, [2]).get(timeout=120), expected)


def test_a_new_process_runs_the_cached_coordinate_descents():
    """Cached code is optimised apart from the code that its first process ran."""
    code = """
        import numpy as np, scipy.sparse as sp
        from widemargin import LinearSVC

        X, y = sp.random(600, 5000, 0.003, "csr", random_state=0), np.arange(600) % 3
        for options in {}, {"multi_class": "crammer_singer"}, {"penalty": "l1"}:
            print(LinearSVC(**options).fit(X, y).certificate_.status)
    """
    for _ in range(2):  # The first may have to compile.
        assert run_python(code).split() == ["optimal"] * 3


def test_the_default_thread_count_respects_limits(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [Team(n_jobs).size for n_jobs in (None, -1, -2, -99, 3, 40)] == [16, 16, 15, 1, 3, 40]
    with joblib.parallel_config(n_jobs=5):
        assert Team(None).size == 5
    with Team(None) as first, Team(None):
        assert first.available() == 8
    for value, expected in ("3", 3), ("4,2", 4), ("", 16), ("0", 16), ("64", 16):
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert Team(None).size == expected


def test_joblibs_workers_do_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.Parallel(2)(joblib.delayed(usable_cores)() for _ in range(2))
    assert max(cores) <= max(1, joblib.cpu_count() // 2)


def test_a_team_uses_its_threads_and_reports_their_failures():
    meeting = threading.Barrier(3, timeout=60)
    with Team(3) as team:
        team.run(lambda _: meeting.wait(), range(3))
        with pytest.raises(ZeroDivisionError):
            team.run(lambda item: team.run(lambda _: 1 / (item - 17), range(4)), range(40))


def test_many_fits_leave_no_threads_or_memory_behind():
    X, y = overlapping(60, classes=3)
    fit(2), SVC().fit(X, y).predict(X)
    threads = threading.active_count()
    tracemalloc.start()
    for _ in range(300):
        SVC().fit(X, y).predict(X)
    fit(2)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert threading.active_count() == threads
    assert held < 500_000


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", ["fit", "decision_function"])
def test_ctrl_c_stops_the_work_and_leaves_the_estimator_usable(method, classes, monkeypatch):
    small, large = overlapping(3000, 20, classes), overlapping(1_000_000, 20, classes, seed=1)
    model = SVC(n_jobs=2).fit(*small)
    expected, threads = model.decision_function(small[0]), threading.active_count()
    sweep, calls = sweeps.dense_sweep, []

    def sweep_and_interrupt(*arguments):
        calls.append(None)
        if len(calls) == 3:
            _thread.interrupt_main()
        time.sleep(0.01)  # so that the count of calls does not depend on how fast they are
        sweep(*arguments)

    monkeypatch.setattr(sweeps, "dense_sweep", sweep_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*large) if method == "fit" else model.decision_function(large[0])
    assert len(calls) < 30
    assert threads_left() == threads
    assert np.array_equal(model.decision_function(small[0]), expected)


def test_without_a_writable_folder_it_compiles_in_memory_and_says_why_on_a_terminal():
    code = """
        import sys
        from numba.core import caching

        def refuse(self):
            raise PermissionError

        caching._CacheLocator.ensure_cache_path = refuse
        sys.stderr = sys.stdout
        sys.stdout.isatty = lambda: True
        from widemargin import SVC
        print(SVC().fit([[0], [1]], [4, 5]).certificate_.status)
    """
    notice, status = run_python(code).splitlines()
    assert "compiling" in notice
    assert status == "optimal"


def test_the_package_and_its_core_import_no_heavy_library():
    code = """
        import sys
        import widemargin.cli.main
        print({"numpy", "numba", "sklearn"} & set(sys.modules))
        import widemargin.training.classification
        print({"sklearn", "matplotlib"} & set(sys.modules))
    """
    assert run_python(code).split() == ["set()", "set()"]


def test_a_later_process_loads_compiled_code_without_the_compiler():
    code = """
        import sys
        from widemargin import SVC
        print(SVC().fit([[0], [1]], [4, 5]).predict([[1]])[0], "numba.np.linalg" in sys.modules)
    """
    run_python(code)  # Now the code is cached, if it was not.
    assert run_python(code).split() == ["5", "False"]
