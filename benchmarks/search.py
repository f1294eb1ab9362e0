"""Race SVCCV and SVRCV against GridSearchCV, over scikit-learn's estimators and over ours."""

import argparse
import functools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import minmax_scale, scale

import widemargin
from benchmarks.cases import Data, sampled, standardised_regression
from benchmarks.race import best_time
from benchmarks.tables import print_table


def svmguide1(folder: Path) -> Data:
    X, y = load_svmlight_file(folder / "files" / "svmguide1")
    return minmax_scale(X.toarray(), (-1, 1)), y


def standardised(name: str, n_rows: int) -> Callable[[Path], Data]:
    def load(folder: Path) -> Data:
        X, y = sampled(name, n_rows)(folder)
        return scale(X), y

    return load


def powers(first: int, last: int) -> list[float]:
    return [2.0**exponent for exponent in range(first, last + 1, 2)]


CASES = {
    "svmguide1": (svmguide1, "SVC", {"C": powers(-5, 15), "gamma": powers(-15, 3)}),
    "pendigits": (
        standardised("pendigits", 3000),
        "SVC",
        {"C": powers(-3, 11), "gamma": powers(-11, -1)},
    ),
    "usps": (sampled("usps", 3000), "SVC", {"C": powers(-1, 7), "gamma": powers(-11, -5)}),
    "letter": (standardised("letter", 4000), "SVC", {"C": powers(-1, 7), "gamma": powers(-7, -1)}),
    "abalone": (
        standardised_regression("abalone"),
        "SVR",
        {"C": powers(-3, 7), "epsilon": [0.1], "gamma": powers(-7, -1)},
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    folder, rows, worst = parser.parse_args().data, [], 0.0
    for name, (load, kind, grid) in CASES.items():
        X, y = load(folder)
        searches = [
            getattr(widemargin, f"{kind}CV")(**{f"{key}s": it for key, it in grid.items()}),
            GridSearchCV(getattr(svm, kind)(), grid, n_jobs=-1),
            GridSearchCV(getattr(widemargin, kind)(), grid, n_jobs=-1),
        ]
        seconds = []
        for search in searches:
            search.fit(X[::10], y[::10])  # to start the workers and load compiled code
            seconds.append(best_time(functools.partial(search.fit, X, y)))
        ours, theirs = (search.cv_results_["mean_test_score"] for search in searches[:2])
        worst = max(worst, difference := np.abs(ours - theirs).max())
        others = [f"{it:.1f} (**{it / seconds[0]:.1f}x**)" for it in seconds[1:]]
        rows.append([name, str(len(ours)), f"{seconds[0]:.2f}", *others, f"{difference:.4f}"])
    print("Seconds for 5 folds and the last fit, and the largest difference in a mean score\n")
    header = ["Case", "Candidates", "widemargin", "Grid of sklearn", "Grid of ours", "Difference"]
    print_table(header, rows)
    return int(worst > 0.01)


if __name__ == "__main__":
    sys.exit(main())
