"""What can go wrong on a cluster: bad rows, rows that change, interruptions and lost workers."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from benchmarks.cluster import listening
from tests.cluster import SMALL_CACHE, chunked, held, rounds, started
from tests.support import (
    assert_optimal,
    overlapping,
)
from widemargin import SVC, SVR, LinearSVC, LinearSVR

SQUARED = "squared_epsilon_insensitive"


@pytest.fixture(scope="module", autouse=True)
def client():
    with started() as client:
        yield client


def restless_table():
    """Its rows come in another order each time that it is read. Column y equals column x."""

    def read(part, columns=("x", "y", "weight")):
        values = np.random.default_rng(part).normal(size=100)
        return pd.DataFrame({"x": values, "y": values, "weight": 1.0}).sample(frac=1)[list(columns)]

    return dd.from_map(read, range(3), meta=read(0))


def sliced_array(table):
    both = table.to_dask_array()
    return both[:, :1], both[:, 1]


@pytest.mark.parametrize(
    "take",
    [
        lambda it: (it[["x"]], it.y, it.weight),
        lambda it: (it.shuffle("x")[["x"]], it.shuffle("x").y),
        lambda it: (2 * it[it.x < 1][["x"]] - it.x.mean(), it[it.x < 1].y),
        sliced_array,
        lambda it: ((held := it.persist())[["x"]].values, held.y.values),
    ],
)
def test_rows_and_targets_from_one_reading_of_a_source_that_changes(take):
    data = take(restless_table())
    assert LinearSVR(loss=SQUARED).fit(*data).score(*data) > 0.99


@pytest.mark.parametrize(
    ("take", "culprit"),
    [
        (lambda it: (it[["x"]].values, it.y.values), "X"),
        (lambda it: (it[["x"]], it.y.to_dask_array()), "X"),
        (lambda it: (it[["x"]], it.y.compute()), "X"),
        (lambda it: (it[["x"]], it.y, np.arange(300)), "X"),
        (lambda it: (it[["x"]].persist(), it.y), "y"),
        (lambda it: ((held := it.persist())[["x"]], held.y, abs(it.x).values), "sample_weight"),
    ],
)
def test_separate_readings_of_a_source_that_changes_are_refused(take, culprit):
    data = take(restless_table())
    model = LinearSVR(loss=SQUARED).fit(data[0].compute(), np.arange(300))
    for use in model.score, model.fit:
        with pytest.raises(ValueError, match=f"^{culprit} came out different.*persist"):
            use(*data)


def test_bad_data_is_refused_and_leaves_nothing_behind(client):
    X, y = overlapping(400)
    spoilt, huge = X.copy(), X.copy()
    spoilt[250, 1], huge[-1, 2] = np.nan, 1e200
    failures = []  # They keep the frames of the fits alive, as an interactive session does.
    for model, data, message in [
        (SVC(), (chunked(spoilt), y), "(?s)NaN.*chunk 2 of X"),
        (LinearSVC(), (chunked(huge), y), r"feature 2 reaches 1e\+200"),
        (SVC(kernel="poly", gamma=1), (chunked(huge), y), r"feature 2 reaches 1e\+200"),
        (SVC(kernel="chi2", gamma=1), (chunked(np.r_[abs(X[:-1]), -abs(X[-1:])]), y), "Negative"),
        (SVC(), (chunked(X), y[1:]), "inconsistent numbers of samples"),
        (SVC(), (chunked(X), None), "requires y"),
        (SVR(), (chunked(X), chunked(spoilt[:, 1])), "y contains NaN"),
        (SVC(), (chunked(X), y, chunked(-X[:, 0])), "must not be negative"),
        (SVC(), (chunked(X[:, 0]), y), "two dimensions"),
        (SVC(), (chunked(X)[:0], y[:0]), "no rows"),
        (SVC(C=np.inf, kernel="linear"), (chunked(X), y), "cannot be separated"),
    ]:
        with pytest.raises(ValueError, match=message) as failure:
            model.fit(*data)
        failures.append(failure)
        assert not hasattr(model, "n_features_in_")
    assert not held(client)


def test_an_interrupted_fit_leaves_only_what_the_user_holds(client):
    def interrupt(exchanges):
        if len(rounds(exchanges)) == 2:
            raise KeyboardInterrupt

    X, y = overlapping(4000)
    rows = chunked(X).persist()
    with listening(interrupt), pytest.raises(KeyboardInterrupt) as failure:
        SVC().fit(rows, y)
    assert_optimal(SVC().fit(rows, y), X, y)
    client.cancel(rows)
    assert not held(client), failure


def killer(client, name, count):
    """A listener that kills a worker's process after so many exchanges of this name."""
    killed = []

    def kill(exchanges):
        if not killed and [it.name for it in exchanges].count(name) == count:
            killed.append(max(client.run(os.getpid).values()))
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    client.wait_for_workers(2, timeout=120)
    return kill, killed


def test_a_fit_goes_on_when_a_worker_dies(client):
    X, y = overlapping(6000)
    whole = SVC(cache_size=SMALL_CACHE).fit(chunked(X), y)
    kill, killed = killer(client, "play_round", 6)
    with listening(kill):
        model = SVC(cache_size=SMALL_CACHE).fit(chunked(X), y)
    assert killed[0] not in client.run(os.getpid).values()
    assert_optimal(model, X, y)
    assert model.n_iter_[0] < 1.2 * whole.n_iter_[0]  # It did not start again.
    assert not held(client)


def test_a_linear_fit_goes_on_when_a_worker_dies(client):
    X, y = overlapping(2000)
    whole = LinearSVC().fit(chunked(X), y)
    kill, killed = killer(client, "gram", 2)
    with listening(kill):
        assert_array_equal(LinearSVC().fit(chunked(X), y).coef_, whole.coef_)
    assert killed


def test_rows_that_change_when_they_are_recomputed_end_the_fit(client):
    X, _ = overlapping(4000)
    noisy = chunked(X).map_blocks(lambda it: it + np.random.default_rng().normal(size=it.shape))
    with listening(killer(client, "play_round", 1)[0]), pytest.raises(RuntimeError, match="differ"):
        SVC().fit(noisy, noisy[:, 0] > 0)


def test_a_worker_that_dies_between_the_targets_and_the_rows_is_noticed(client, tmp_path):
    def die_once(part):
        if len(part) == 100 and not (mark := tmp_path / "died").exists():
            mark.touch()
            os._exit(1)
        return part

    table = restless_table()
    client.wait_for_workers(2, timeout=120)
    with pytest.raises(ValueError, match="came out different"):
        LinearSVR(loss=SQUARED).fit(table[["x"]].map_partitions(die_once), table.y)
