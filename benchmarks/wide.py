"""Race on generated inputs of many shapes and settings, each for about a second."""

import argparse
import functools
import importlib
import importlib.util
import statistics
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import datasets
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import widemargin
from benchmarks import objectives, optimality, race
from benchmarks.cases import Case, Data
from benchmarks.tables import print_table

SEED = 4  # Change it for inputs that nothing was tuned to.
MOST_FOR_SKLEARN = 30_000  # rows for a kernel SVM, past which it takes minutes


def classes(
    rows: int,
    features: int,
    count: int = 2,
    form: Callable[[Any], Any] = np.asarray,
    **options: Any,
) -> Callable[[Path], Data]:
    def generate(_: Path) -> Data:
        shape = {
            "n_informative": min(features, max(8, features // 4), 30),
            "n_redundant": 0,
            "n_classes": count,
            "n_clusters_per_class": 1 if count > 4 else 2,
        }
        X, y = datasets.make_classification(
            rows, features, **shape | {"flip_y": 0.02} | options, random_state=SEED
        )
        return form(scale(X)), y

    return generate


def surface(rows: int, features: int) -> Callable[[Path], Data]:
    def generate(_: Path) -> Data:
        X, y = datasets.make_friedman1(rows, features, noise=1, random_state=SEED)
        return scale(X), scale(y)

    return generate


def scattered(rows: int, features: int, per_row: int, count: int = 2) -> Callable[[Path], Data]:
    def generate(_: Path) -> Data:
        rng = np.random.default_rng(SEED)
        X = sp.random(rows, features, per_row / features, "csr", random_state=rng)
        return X, (X @ rng.normal(size=(features, count))).argmax(axis=1)

    return generate


USUAL = classes(10_000, 20)
KERNEL = {
    "100 rows": Case(classes(100, 10)),
    "150 rows, 3 classes": Case(classes(150, 8, 3)),
    "100 rows, SVR": Case(surface(100, 10), {}, "SVR"),
    "1,000 rows": Case(classes(1000, 20)),
    "10,000 rows": Case(USUAL),
    "50,000 rows": Case(classes(50_000, 20)),
    "2 features": Case(classes(20_000, 2)),
    "2,000 features": Case(classes(3000, 2000)),
    "20,000 features, 300 rows": Case(classes(300, 20_000)),
    "100,000 sparse features": Case(scattered(3000, 100_000, 100)),
    "10 classes": Case(classes(5000, 30, 10)),
    "100 classes of 100": Case(classes(10_000, 30, 100)),
    "100 classes of 20": Case(classes(2000, 30, 100)),
    "40 classes of 10, probabilities": Case(classes(400, 30, 40), {"probability": True}),
    "40 classes of 10, precomputed": Case(
        classes(400, 30, 40, rbf_kernel), {"kernel": "precomputed"}
    ),
    "20 sparse classes of 100": Case(scattered(2000, 100_000, 100, 20)),
    "classes far apart": Case(classes(20_000, 10, 4, class_sep=6, flip_y=0)),
    "a class of 1%": Case(
        classes(20_000, 20, weights=[0.99], flip_y=0), {"class_weight": "balanced"}
    ),
    "C=0.01": Case(USUAL, {"C": 0.01}),
    "C=100": Case(classes(10_000, 10, flip_y=0.1), {"C": 100}),
    "C=10,000": Case(classes(4000, 10, flip_y=0.1), {"C": 10_000}),
    "gamma=1e-5": Case(USUAL, {"gamma": 1e-5}),
    "gamma=10": Case(USUAL, {"gamma": 10}),
    "poly": Case(USUAL, {"kernel": "poly"}),
    "sigmoid": Case(USUAL, {"kernel": "sigmoid"}),
    "linear": Case(USUAL, {"kernel": "linear"}),
    "linear, 20 classes": Case(classes(4000, 20, 20, class_sep=2), {"kernel": "linear"}),
    "precomputed": Case(classes(4000, 20, form=rbf_kernel), {"kernel": "precomputed"}),
    "float32": Case(classes(10_000, 20, form=np.float32)),
    "data frame": Case(classes(10_000, 20, form=pd.DataFrame)),
    "NuSVC": Case(USUAL, {}, "NuSVC"),
    "SVR": Case(surface(7000, 37), {}, "SVR"),
    "SVR, C=100": Case(surface(3000, 10), {"C": 100}, "SVR"),
    "NuSVR": Case(surface(7000, 10), {}, "NuSVR"),
    "OneClassSVM": Case(USUAL, {}, "OneClassSVM"),
}
LINEAR = {
    "100 rows": Case(classes(100, 10), {}, "LinearSVC"),
    "2,000 rows": Case(classes(2000, 20), {}, "LinearSVC"),
    "500,000 rows": Case(classes(500_000, 20), {}, "LinearSVC"),
    "2 features": Case(classes(20_000, 2), {}, "LinearSVC"),
    "2,000 features": Case(classes(3000, 2000), {}, "LinearSVC"),
    "100,000 sparse features": Case(scattered(20_000, 100_000, 50), {}, "LinearSVC"),
    "100 classes": Case(classes(5000, 30, 100), {}, "LinearSVC"),
    "a class of 1%": Case(classes(20_000, 20, weights=[0.99], flip_y=0), {}, "LinearSVC"),
    "C=0.01": Case(USUAL, {"C": 0.01}, "LinearSVC"),
    "C=10,000": Case(USUAL, {"C": 10_000}, "LinearSVC"),
    "hinge": Case(USUAL, {"loss": "hinge"}, "LinearSVC"),
    "L1": Case(classes(10_000, 100), {"penalty": "l1"}, "LinearSVC"),
    "L1, 150 rows, 3 classes": Case(classes(150, 10, 3), {"penalty": "l1"}, "LinearSVC"),
    "L1, wide": Case(scattered(2000, 20_000, 50), {"penalty": "l1"}, "LinearSVC"),
    "L1, wide, C=100": Case(scattered(2000, 20_000, 50), {"penalty": "l1", "C": 100}, "LinearSVC"),
    "Crammer-Singer": Case(classes(2000, 30, 5), {"multi_class": "crammer_singer"}, "LinearSVC"),
    "float32": Case(classes(10_000, 20, form=np.float32), {}, "LinearSVC"),
    "data frame": Case(classes(10_000, 20, form=pd.DataFrame), {}, "LinearSVC"),
    "LinearSVR": Case(surface(10_000, 20), {}, "LinearSVR"),
    "LinearSVR, 100 rows": Case(surface(100, 10), {}, "LinearSVR"),
}


def timed(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """The seconds of `fit`, and of `predict` on up to 5,000 rows."""
    calls = functools.partial(model.fit, X, y), functools.partial(model.predict, X[:5000])
    fit, predict = (race.best_time(call, budget=0.3) for call in calls)
    return fit, predict


def peers_times(case: Case, X: Any, y: Any) -> tuple[float, float, Any]:
    """The faster peer's seconds for each method, and the last peer's model."""
    times: list[tuple[float, float]] = []
    for name in "sklearnex", "sklearn":
        if name == "sklearnex" and not (
            race.takes_part(name, case) and importlib.util.find_spec(name)
        ):
            continue
        if times and len(y) > MOST_FOR_SKLEARN:
            continue
        model = getattr(importlib.import_module(race.MODULES[name]), case.estimator)(
            **case.parameters
        )
        with warnings.catch_warnings(action="ignore"):
            times.append(timed(model, X, y))
    fit, predict = np.min(times, axis=0)
    return fit, predict, model


def race_all(cases: dict[str, Case], n_jobs: int | None) -> bool:
    """Print the table of these cases, and say whether every fit reached the optimum."""
    rows, ratios, all_hold = [], [], True
    for name, case in cases.items():
        X, y = case.load(Path())
        ours = getattr(widemargin, case.estimator)(**case.parameters, n_jobs=n_jobs)
        ours.fit(X, y).predict(X[:5000])  # to compile
        (fit, predict), (peer_fit, peer_predict, peer) = timed(ours, X, y), peers_times(case, X, y)
        ratios.append((peer_fit / fit, peer_predict / predict))
        if hasattr(ours, "kernel"):
            holds = optimality.check(ours, X, y, direct=False).holds(2 * ours.tol)
            proofs = ours.certificate_.pairs.values() or [ours.certificate_]
            last = f"{sum(it.n_kernel_values for it in proofs) / len(y) / len(ours.support_):.1f}"
        else:
            excess = objectives.primal(peer, X, y) / objectives.primal(ours, X, y) - 1
            holds, last = excess > -1e-4, f"{max(excess, 0):.2%}"
        all_hold &= holds
        row = [
            name,
            f"{1000 * fit:,.1f}",
            f"**{ratios[-1][0]:.1f}x**",
            f"{ratios[-1][1]:.1f}x",
        ]
        rows.append([*row, last if holds else "NOT THE OPTIMUM"])
        print(*rows[-1], file=sys.stderr)
    last_title = "Values over floor" if hasattr(ours, "kernel") else "Peer's excess"
    print_table(["Case", "`fit`, ms", "`fit` ratio", "`predict` ratio", last_title], rows)
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print("\nGeometric means: {:.1f}x for `fit`, {:.1f}x for `predict`\n".format(*means))
    return all_hold


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="run only cases with this in the name")
    parser.add_argument("--only", choices=["kernel", "linear"])
    parser.add_argument("--n-jobs", type=int, help="our threads; the peers keep their defaults")
    arguments, all_hold = parser.parse_args(), True
    for kind, cases in ("kernel", KERNEL), ("linear", LINEAR):
        chosen = {name: case for name, case in cases.items() if arguments.match in name}
        if chosen and arguments.only in (None, kind):
            all_hold &= race_all(chosen, arguments.n_jobs)
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
