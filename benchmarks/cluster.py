"""Time a fit on two workers of one thread against two local threads, and project from it."""

import argparse
import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import delayed
from distributed import Client, LocalCluster

from benchmarks import optimality
from benchmarks.cases import clusters
from benchmarks.tables import print_table
from widemargin import SVC, LinearSVC
from widemargin.cluster.link import Exchange

WORKERS, CHUNKS, FEATURES = 2, 8, 50
PROJECTED_ROWS = 10_000_000
BANDWIDTH = 1.25e9  # bytes a second: 10 Gbit/s at the client


@contextlib.contextmanager
def listening(after: Callable[[list[Exchange]], object] = len) -> Iterator[list[Exchange]]:
    """Collect the exchanges with the workers from the log, and call `after` as each one ends."""
    exchanges, logger = [], logging.getLogger("widemargin.cluster")

    def note(record: logging.LogRecord) -> bool:
        if record.levelno == logging.DEBUG:
            exchanges.append(Exchange(*record.args))
            after(exchanges)
        return False

    logger.setLevel(logging.DEBUG)
    logger.addFilter(note)
    try:
        yield exchanges
    finally:
        logger.removeFilter(note)
        logger.setLevel(logging.NOTSET)


class Run(NamedTuple):
    seconds: float
    exchanges: list[Exchange]

    def total(self, field: str) -> float:
        return sum(getattr(it, field) for it in self.exchanges)

    def rounds(self) -> "Run":
        return Run(0.0, [it for it in self.exchanges if it.name == "play_round"])

    def overhead(self) -> float:
        """The seconds of its exchanges in which the slowest worker was not computing."""
        return self.total("seconds") - self.total("busy")

    def projected(self, growth: float, workers: int) -> list[float]:
        """The seconds for the workers, the client, waiting and traffic, on more rows."""
        traffic = self.total("sent") * workers / WORKERS + self.total("received")
        return [
            self.total("busy") * growth**2 * WORKERS / workers,
            (self.seconds - self.total("seconds")) * growth,
            self.overhead() * growth,
            traffic * growth / BANDWIDTH,
        ]


def timed(model: Any, X: Any, y: np.ndarray) -> Run:
    with listening() as exchanges:
        started = time.perf_counter()
        model.fit(X, y)
        return Run(time.perf_counter() - started, exchanges)


def on_workers(client: Client, X: np.ndarray) -> da.Array:
    parts = np.array_split(X, CHUNKS)
    placed = zip(map(delayed, client.scatter(parts)), parts, strict=True)
    return da.concatenate([da.from_delayed(it, part.shape, X.dtype) for it, part in placed])


def describe(name: str, run: Run, local: Run) -> list[str]:
    steps = run.rounds() if run.rounds().exchanges else run
    count = len(steps.exchanges)
    return [
        name,
        *(f"{it.seconds:.2f}" for it in (local, run)),
        f"**{run.seconds / local.seconds:.2f}x**",
        f"{count} of {len(run.exchanges)}",
        *(f"{steps.total(field) / count / 1e6:.2f}" for field in ("sent", "received")),
        f"{steps.overhead() / count * 1e3:.1f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-check", action="store_true", help="skip the float64 check")
    options = parser.parse_args()
    X, y = clusters(options.rows, FEATURES)(Path())
    spread = {
        "SVC": SVC(n_jobs=WORKERS),
        "SVC, client on one thread": SVC(n_jobs=1),
        "LinearSVC": LinearSVC(n_jobs=WORKERS),
    }
    local = {kind: kind(n_jobs=WORKERS) for kind in (SVC, LinearSVC)}
    where = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **where) as it, Client(it) as client:
        rows, few = on_workers(client, X), slice(None, None, options.rows // 20_000 or 1)
        fits = [(it, rows) for it in spread.values()] + [(it, X) for it in local.values()]
        for model, data in fits:
            model.fit(data[few], y[few])  # to load compiled code
        runs = [[timed(model, data, y) for model, data in fits] for _ in range(options.repeats)]
    best = dict(zip([*spread, *local], map(min, zip(*runs, strict=True)), strict=True))
    table = [describe(name, best[name], best[type(model)]) for name, model in spread.items()]

    model, run = spread["SVC"], best["SVC"]
    print(f"{len(y):,} rows of {FEATURES} features, {len(model.support_):,} support vectors\n")
    header = ["Case", "Local s", "Cluster s", "Ratio", "Rounds of exchanges"]
    print_table([*header, "MB out", "MB back", "Overhead ms"], table)
    print(f"\nA projection for {PROJECTED_ROWS:,} rows, in seconds\n")
    parts = {it: run.projected(PROJECTED_ROWS / options.rows, it) for it in (16, 64)}
    table = [[str(n), *(f"{it:,.0f}" for it in (*each, sum(each)))] for n, each in parts.items()]
    print_table(["Workers", "Workers' sums", "Client", "Overhead", "Traffic", "Total"], table)
    print(f"\nMeasured: {run.total('busy'):.2f} s of the slowest worker's sums,", end=" ")
    print(f"{run.seconds - run.total('seconds'):.2f} s in the client,", end=" ")
    print(f"{run.overhead():.2f} s of overhead,", end=" ")
    print(f"{run.total('sent') / 1e6:.0f} MB out and {run.total('received') / 1e6:.0f} MB back")
    if options.no_check:
        return 0
    print(verdict := optimality.check(model, X, y, direct=False))
    return int(not verdict.holds(model.tol))


if __name__ == "__main__":
    sys.exit(main())
