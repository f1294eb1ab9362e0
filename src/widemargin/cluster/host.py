"""What lives on a worker during a fit."""

import asyncio
import pickle
import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from distributed import get_worker

from widemargin.arrays import Matrix, Values
from widemargin.runtime import blas
from widemargin.runtime.threads import Team


def _arrays(X: Matrix) -> tuple[Values, ...]:
    return (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,)


def checksum(X: Matrix) -> int:
    total = 0
    for array in _arrays(X):
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


class Chunk:
    """Some rows of the data. It is a task's result, so Dask can spill, move and recompute it."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.checksum = X, checksum(X)
        self.nbytes = sum(it.nbytes for it in _arrays(X))
        self._layout: Any = None

    def __sizeof__(self) -> int:
        return self.nbytes

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_layout": None}

    def laid_out(self, lay_out: Callable[[Matrix], Any]) -> Any:
        """The form in which this fit reads the rows. It is kept until they leave memory."""
        if self._layout is None:
            self._layout = lay_out(self.X)
        return self._layout


class Site(NamedTuple):
    """What a function that is sent to a chunk has to work with."""

    chunk: Chunk
    state: dict[Any, Any]  # lasts from call to call, unless the worker is lost
    team: Team


class Host:
    """The actor that runs functions on one worker's chunks."""

    def __init__(self) -> None:
        self._states: dict[str, dict[Any, Any]] = {}

    async def call(self, common: bytes, jobs: bytes) -> bytes:
        """Return the checksum and the answer of each chunk that is here, and the time taken.

        This is a coroutine because only the worker's event loop may read its store.
        """
        worker, loop, started = get_worker(), asyncio.get_running_loop(), time.perf_counter()
        (function, shared), answers = pickle.loads(common), {}

        def answer(key: str, chunk: Chunk, own: tuple[Any, ...]) -> None:
            state = self._states.setdefault(key, {})
            with Team(worker.state.nthreads) as team, blas.single_threaded():
                with np.errstate(all="ignore"):
                    result = function(Site(chunk, state, team), *shared, *own)
                answers[key] = chunk.checksum, result

        for key, own in pickle.loads(jobs).items():
            if key in worker.data:
                # That executor has one thread, so fits that overlap take turns with the cores.
                pool, chunk = worker.executors["actor"], worker.data[key]
                await loop.run_in_executor(pool, answer, key, chunk, own)
        return pickle.dumps((answers, time.perf_counter() - started), pickle.HIGHEST_PROTOCOL)
