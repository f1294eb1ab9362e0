"""What probabilities, a single thread and the first fit of a process cost."""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sklearn.base import clone

import widemargin
from benchmarks.cases import CASES, GENERATED, STORED
from benchmarks.race import best_time
from benchmarks.tables import print_table

FIRST_FIT = """
import time
import numpy as np
from widemargin import SVC
X = np.random.default_rng(0).normal(size=(5000, 10))
start = time.perf_counter()
SVC().fit(X, X[:, 0] + X[::-1, 1] > 0)
print(time.perf_counter() - start)
"""


def first_fits() -> list[float]:
    """The seconds of a small fit in a new process, with nothing compiled and then again."""
    with tempfile.TemporaryDirectory() as folder:
        command, variables = [sys.executable, "-c", FIRST_FIT], {"NUMBA_CACHE_DIR": folder}
        return [
            float(subprocess.check_output(command, env=os.environ | variables)) for _ in range(2)
        ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.costs", description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="the data folder; without it, cases are generated"
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="as for `python -m benchmarks`")
    arguments, rows = parser.parse_args(), []
    folder = arguments.data
    for name in arguments.cases or (STORED if folder else GENERATED):
        if (case := CASES[name]).estimator not in ("SVC", "NuSVC"):
            continue
        X, y = case.load(folder)
        model = getattr(widemargin, case.estimator)(**case.parameters, random_state=0)
        plain, *others = (
            best_time(functools.partial(clone(model).set_params(**change).fit(X, y).fit, X, y))
            for change in ({}, {"probability": True}, {"n_jobs": 1})
        )
        rows.append([name, *(f"{seconds / plain:.1f}x" for seconds in others)])
    print("The time of `fit`, over its time with the defaults\n")
    print_table(["Case", "`probability=True`", "`n_jobs=1`"], rows)
    print(
        "\nA first fit takes {:.1f} s after installing, and {:.2f} s in later processes.".format(
            *first_fits()
        )
    )


if __name__ == "__main__":
    main()
