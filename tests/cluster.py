"""A real cluster of worker processes, and ways to watch it."""

import contextlib
import logging
import time

import dask
import dask.array as da
import scipy.sparse as sp
from distributed import Client, LocalCluster

from benchmarks.cluster import listening

SMALL_CACHE = 0.125  # MB. A few thousand rows then take many rounds, some of them nested.


@contextlib.contextmanager
def started(n_workers=2, **options):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": logging.CRITICAL}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # for its HTTP routes
    with (
        # On a busy machine, the cluster would give up on a worker that is starting again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(n_workers=n_workers, dashboard_address=None, **settings | options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def chunked(X, n_chunks=4):
    length = -(-X.shape[0] // n_chunks)
    if not sp.issparse(X):
        return da.from_array(X, (length, *X.shape[1:]))
    parts = [X[start : start + length] for start in range(0, X.shape[0], length)]
    return da.concatenate([da.from_delayed(dask.delayed(it), it.shape, meta=X[:0]) for it in parts])


def held(client):
    """The keys of all that the workers hold, once they have had time to drop it."""
    for _ in range(200):
        found = client.run(lambda dask_worker: [*dask_worker.data, *dask_worker.state.actors])
        if not (keys := [key for each in found.values() for key in each]):
            break
        time.sleep(0.05)
    return keys


def rounds(exchanges):
    return [it for it in exchanges if it.name == "play_round"]


def fit_in_rounds(model, X, y, sample_weight=None, n_chunks=4):
    with listening() as exchanges:
        model.fit(chunked(X, n_chunks), y, sample_weight)
    assert len(rounds(exchanges)) > 1
    return model
