"""From users' Dask arrays and data frames to chunks, and back."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, Future, get_client, rejoin, secede
from distributed.utils import thread_state

from widemargin.arrays import Matrix, Values
from widemargin.cluster.alignment import is_frame, require_alike, share_a_reading, together
from widemargin.cluster.chunks import Chunks
from widemargin.cluster.host import Chunk, checksum
from widemargin.cluster.link import Link


def whole_rows(X: Any) -> Any:
    """A Dask array whose chunks each have all the features."""
    if not (isinstance(X, da.Array) or is_frame(X)):
        raise TypeError(f"X must be a Dask array or data frame, but is a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features, but has {X.ndim}.")
    if is_frame(X):
        return X.to_dask_array()
    if np.isnan(X.shape[1]):
        raise ValueError("The number of features in X is unknown. Call X.compute_chunk_sizes().")
    return X.rechunk({1: -1})


@contextlib.contextmanager
def spread(
    X: Any, columns: list[Any], check: Callable[[Any], Matrix]
) -> Iterator[tuple[Chunks, list[Any]]]:
    """Hold `check` of X's chunks on the workers, and bring `columns`, a value a row, here."""
    client = _client()
    with contextlib.ExitStack() as stack:
        if hasattr(thread_state, "execution_state"):
            secede()  # A fit that is itself a task must leave its thread to those it waits for.
            stack.callback(rejoin)
        departures = _departures(client)
        chunks, found = _submit(client, X, columns, check)
        link = stack.enter_context(contextlib.closing(Link(client, chunks)))
        stack.callback(client.cancel, list(found.values()))
        rows, found = Chunks(link, len(chunks)), client.gather(found)
        values = [found.get(i, it) for i, it in enumerate(columns)]
        # After a loss, Dask reads a source again for whichever of its results went missing.
        is_one_reading = share_a_reading(X, columns) and _departures(client) <= departures
        if any(it is not None for it in columns) and not is_one_reading:
            first = [np.concatenate(rows.map(_stamps)), *values]
            require_alike(first, _reading(X, columns, check, client))
        yield rows, values


def _departures(client: Client) -> set[float]:
    """When workers left the cluster."""
    return {when for when, it in client.get_events("all") if it.get("action") == "remove-worker"}


def _stamps(X: Matrix) -> Values:
    """A chunk's checksum, for each of its rows."""
    return np.full(X.shape[0], checksum(X), np.uint32)


def _reading(
    X: Any, columns: Sequence[Any], check: Callable[[Any], Matrix], client: Client | None = None
) -> list[Any]:
    """The stamps of X and the columns' values, in new tasks that no earlier result can answer."""
    stamps = map_rows(lambda block: _stamps(check(block)), X, np.empty(0, np.uint32))
    return [stamps.compute(scheduler=client)] + [
        _joined(it).compute(scheduler=client) if dask.is_dask_collection(it) else it
        for it in columns
    ]


def _joined(column: Any) -> Any:
    return dask.delayed(np.asarray, pure=False)(column)


def _submit(
    client: Client, X: Any, columns: list[Any], check: Callable[[Any], Matrix]
) -> tuple[list[Future], dict[int, Future]]:
    """Start on the chunks, and on each lazy column. What they are made from is not kept."""
    whole_rows(X)  # It may be refused, and then nothing should have started.
    X, *columns = together(functools.partial(dask.persist, scheduler=client), X, *columns)
    load = dask.delayed(_load, pure=False)
    blocks = whole_rows(X).to_delayed(optimize_graph=False).ravel()
    chunks = client.compute([load(block, check) for block in blocks])
    lazy = {i: it for i, it in enumerate(columns) if dask.is_dask_collection(it)}
    return chunks, {i: client.compute(_joined(it)) for i, it in lazy.items()}


def _load(block: Any, check: Callable[[Any], Matrix]) -> Chunk:
    return Chunk(check(block))


def _client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "Training on a Dask collection needs a cluster, and there is no client. Start one with "
            "`client = distributed.Client()`, or pass `X.compute()` to train in this process."
        ) from None


def map_rows(function: Callable[[Any], Values], X: Any, sample: Values) -> Any:
    """A lazy array of `function` of each chunk. `sample` is what it gives for no rows."""
    X = whole_rows(X)
    return da.blockwise(
        _apply,
        "ik"[: sample.ndim],
        *(X, "ij", dask.delayed(function, pure=False), None, sample, None),
        new_axes=dict(zip("k", sample.shape[1:], strict=False)),
        meta=sample,
    )


def _apply(blocks: list[Any], function: Callable[[Any], Values], empty: Values) -> Values:
    (block,) = blocks
    return function(block) if block.shape[0] else empty


def answers_beside(
    function: Callable[[Any], Values],
    X: Any,
    sample: Values,
    columns: list[Any],
    check: Callable[[Any], Matrix],
) -> list[Any]:
    """What `map_rows` gives and the columns, computed so that their rows agree."""
    if not share_a_reading(X, columns):
        require_alike(_reading(X, columns, check), _reading(X, columns, check))
    if not is_frame(X):
        return together(dask.compute, map_rows(function, X, sample), *columns)

    def answer(part: Any) -> Any:
        return pd.Series(_apply([part.to_numpy()], function, sample))

    return together(dask.compute, X.map_partitions(answer, meta=pd.Series(sample)), *columns)
