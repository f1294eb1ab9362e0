"""Time the commands as whole processes against LIBSVM's, and score the defaults on raw tables."""

import argparse
import compileall
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import widemargin
from benchmarks.tables import print_table
from widemargin.formats.libsvm_data import read_rows

OURS = [sys.executable, "-m", "widemargin"]
TABLES = [
    ("bank.csv", "y", "balanced_accuracy", []),
    ("titanic_train.csv", "Survived", "accuracy", []),
    ("penguins.csv", "species", "accuracy", []),
    ("penguins.csv", "body_mass_g", "r2", []),
    ("mushrooms.csv", "type", "accuracy", []),
    ("horse-colic.csv", "24", "accuracy", ["--features", "1,2,4-22"]),
]


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The best time, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        start, result = time.perf_counter(), call()
        best = min(best, time.perf_counter() - start)
    return best, result


def process(words: list[Any], repeats: int = 1) -> tuple[float, str]:
    return timed(lambda: subprocess.check_output(list(map(str, words)), text=True), repeats)


def race_programs(data: Path, scratch: Path, libsvm: Path | None) -> None:
    train, test, model, output = (scratch / name for name in ("a9a", "a9a.t", "model", "output"))
    with np.load(data / "a9a.npz") as file:
        X = sp.csr_matrix((file["data"].astype(float), file["indices"], file["indptr"]))
        y, n_train = file["y"], int(file["n_train"])
    dump_svmlight_file(X[:n_train], y[:n_train], str(train), zero_based=False)
    dump_svmlight_file(X[n_train:], y[n_train:], str(test), zero_based=False)
    rows = []
    for name, files, line in (
        ("svm-train", [train, model], -3),
        ("svm-predict", [test, model, output], -1),
    ):
        ours, printed = process([*OURS, name, *files], repeats=4)  # The first may compile.
        cells = [name, f"{ours:.2f}", "-", "-", printed.splitlines()[line], "-"]
        if program := shutil.which(name, path=libsvm):
            theirs, printed = process([program, *files])
            cells[2:4], cells[5] = (
                [f"{theirs:.2f}", f"{theirs / ours:.1f}x"],
                printed.splitlines()[line],
            )
        rows.append(cells)
    rows.append(["--help", f"{process([*OURS, '--help'], repeats=5)[0]:.2f}", *"----"])
    print("\nWhole processes on a9a, in seconds\n")
    print_table(["command", "widemargin", "LIBSVM", "ratio", "our result", "its result"], rows)


def race_readers(scratch: Path) -> None:
    rng, path, rows = np.random.default_rng(0), scratch / "large", []
    X = sp.random(2000, 5000, density=0.01, format="csr", random_state=rng)
    for name, values in {"1": np.ones(X.nnz), "6": X.data.round(6), "16": X.data}.items():
        X.data = values
        dump_svmlight_file(X, rng.choice([-1, 1], X.shape[0]), str(path), zero_based=False)
        path.write_bytes(path.read_bytes() * round(100e6 / path.stat().st_size))
        ours, found = timed(lambda: read_rows(path), 3)
        theirs, expected = timed(lambda: load_svmlight_file(str(path)), 1)
        if not np.array_equal(found.X.data, expected[0].data):
            raise SystemExit("The two readers disagree.")
        rows.append([name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    print("\nReading 100 MB of LIBSVM text, in seconds\n")
    print_table(["digits a value", "widemargin", "load_svmlight_file", "ratio"], rows)


def score_tables(files: Path) -> None:
    tuned = "svmguide1", "label", "accuracy", ["--tune", "--test", files / "svmguide1.t"]
    rows = []
    for name, target, metric, options in [*TABLES, tuned]:
        words = [*OURS, "train", files / name, "--target", target, "--json", *options]
        seconds, printed = process(words)
        score = json.loads(printed)["scores"]["metrics"][metric]
        figures = f"{score['value']:.3f}", f"{score['baseline']:.3f}", f"{seconds:.1f}"
        rows.append([name + ", tuned" * ("--tune" in options), target, metric, *figures])
    print("\n`widemargin train`\n")
    print_table(["file", "target", "metric", "score", "baseline", "seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    parser.add_argument(
        "--libsvm", type=Path, help="the folder of LIBSVM's programs, if not on PATH"
    )
    parser.add_argument("--only", choices=["programs", "reading", "tables"])
    arguments = parser.parse_args()
    compileall.compile_dir(Path(widemargin.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "programs"):
            race_programs(arguments.data, Path(scratch), arguments.libsvm)
        if arguments.only in (None, "reading"):
            race_readers(Path(scratch))
    if arguments.only in (None, "tables"):
        score_tables(arguments.data / "files")


if __name__ == "__main__":
    main()
