"""Timing one contender on one case, in a process of its own."""

import importlib
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import scipy.sparse as sp

from benchmarks import objectives, optimality
from benchmarks.cases import CASES, Case

MODULES = {
    "widemargin": "widemargin",
    "sklearn": "sklearn.svm",
    "sklearnex": "sklearnex.svm",
    "sklearnex-tuned": "sklearnex.svm",  # on dense float32 (text stays sparse), cache_size=2000
}


def takes_part(name: str, case: Case) -> bool:
    """scikit-learn-intelex has only four of the estimators."""
    return "sklearnex" not in name or case.estimator in ("SVC", "NuSVC", "SVR", "NuSVR")


class Result(NamedTuple):
    fit: float  # seconds
    predict: float
    megabytes: float  # the peak over what the process held before fitting
    optimality: optimality.Optimality | None  # of a kernel model
    objective: float | None  # of a linear one


def best_time(call: Callable[[], Any], first: float | None = None, budget: float = 3) -> float:
    """The best of as many runs as fit in `budget` seconds, and of three if they are short."""
    times = [] if first is None else [first]
    while sum(times) < budget or (len(times) < 3 and sum(times) < budget * 10 / 3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if len(times) >= 300:
            break
    return min(times)


class _Contender:
    """Lives in the worker process, between the calls that the parent makes."""

    current: "_Contender"

    def __init__(self, name: str, case_name: str, folder: Path, device: str) -> None:
        if name != "widemargin":  # The check shows how far a peer that gave up had come.
            warnings.simplefilter("ignore")
        case = CASES[case_name]
        self.X, self.y = case.load(folder)
        parameters = dict(case.parameters)
        if device != "cpu":
            parameters["device"] = device
        if name == "sklearnex-tuned":
            narrow = sp.issparse(self.X) and self.X.shape[1] < 5000
            self.X = (self.X.toarray() if narrow else self.X).astype(np.float32)
            parameters["cache_size"] = 2000
        self.model = getattr(importlib.import_module(MODULES[name]), case.estimator)(**parameters)
        shuffled = np.random.default_rng(0).permutation(len(self.y))
        self.queries = self.X[shuffled[: case.n_queries]]
        self.model.fit(self.X[shuffled[:1000]], self.y[shuffled[:1000]]).predict(self.queries)
        _Contender.current = self

    def fit(self) -> None:
        self.model.fit(self.X, self.y)


def _enter(name: str, case_name: str, folder: Path, device: str) -> int:
    _Contender(name, case_name, folder, device)
    return psutil.Process().pid


def _fit_once() -> float:
    start = time.perf_counter()
    _Contender.current.fit()
    return time.perf_counter() - start


def _finish(first: float, checked: bool) -> Result:
    it = _Contender.current
    fit, predict = best_time(it.fit, first), best_time(lambda: it.model.predict(it.queries))
    if not hasattr(it.model, "kernel"):
        return Result(fit, predict, 0.0, None, objectives.primal(it.model, it.X, it.y))
    verdict = optimality.check(it.model, it.X, it.y, direct=False) if checked else None
    return Result(fit, predict, 0.0, verdict, None)


def run(name: str, case_name: str, folder: Path, *, checked: bool, device: str = "cpu") -> Result:
    """Warm up on 1,000 rows, fit once while this process watches the memory, then time."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        process = psutil.Process(worker.submit(_enter, name, case_name, folder, device).result())
        peak = before = process.memory_info().rss
        first = worker.submit(_fit_once)
        while wait([first], timeout=0.005).not_done:
            peak = max(peak, process.memory_info().rss)
        result = worker.submit(_finish, first.result(), checked).result()
    return result._replace(megabytes=(peak - before) / 2**20)
