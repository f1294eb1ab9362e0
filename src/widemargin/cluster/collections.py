"""From users' Dask arrays and data frames to chunks, and back."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, Future, get_client, rejoin, secede
from distributed.utils import thread_state

from widemargin.arrays import Matrix, Values
from widemargin.cluster.chunks import Chunks
from widemargin.cluster.host import Chunk
from widemargin.cluster.link import Link


def _is_frame(collection: Any) -> bool:
    return hasattr(type(collection), "to_dask_array")  # A `Delayed` has every attribute.


def whole_rows(X: Any) -> Any:
    """A Dask array whose chunks each have all the features."""
    if not (isinstance(X, da.Array) or _is_frame(X)):
        raise TypeError(f"X must be a Dask array or data frame, but is a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features, but has {X.ndim}.")
    if _is_frame(X):
        return X.to_dask_array()
    if np.isnan(X.shape[1]):
        raise ValueError("The number of features in X is unknown. Call X.compute_chunk_sizes().")
    return X.rechunk({1: -1})


def _together(run: Callable[..., Any], *values: Any) -> list[Any]:
    """Apply `dask.persist` or `dask.compute` to the lazy values.

    Apart, X and y would each repeat a shuffle that they share, and end up in different orders.
    """
    results = list(values)
    lazy = [i for i, it in enumerate(values) if dask.is_dask_collection(it)]
    for is_frame in True, False:  # Dask does not optimise arrays and frames in one graph.
        places = [i for i in lazy if _is_frame(values[i]) == is_frame]
        for i, result in zip(places, run(*(values[i] for i in places)), strict=True):
            results[i] = result
    return results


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
        chunks, found = _submit(client, X, columns, check)
        link = stack.enter_context(contextlib.closing(Link(client, chunks)))
        stack.callback(client.cancel, list(found.values()))
        rows, found = Chunks(link, len(chunks)), client.gather(found)
        yield rows, [found.get(i, it) for i, it in enumerate(columns)]


def _submit(
    client: Client, X: Any, columns: list[Any], check: Callable[[Any], Matrix]
) -> tuple[list[Future], dict[int, Future]]:
    """Start on the chunks, and on each lazy column. What they are made from is not kept."""
    whole_rows(X)  # It may be refused, and then nothing should have started.
    X, *columns = _together(functools.partial(dask.persist, scheduler=client), X, *columns)
    load, join = (dask.delayed(it, pure=False) for it in (_load, np.asarray))
    chunks = client.compute([load(block, check) for block in whole_rows(X).to_delayed().ravel()])
    lazy = {i: it for i, it in enumerate(columns) if dask.is_dask_collection(it)}
    return chunks, {i: client.compute(join(it)) for i, it in lazy.items()}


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
    function: Callable[[Any], Values], X: Any, sample: Values, *columns: Any
) -> list[Any]:
    """What `map_rows` gives and the columns, computed so that their rows agree."""
    if not _is_frame(X):
        return _together(dask.compute, map_rows(function, X, sample), *columns)

    def answer(part: Any) -> Any:
        return pd.Series(_apply([part.to_numpy()], function, sample))

    return _together(dask.compute, X.map_partitions(answer, meta=pd.Series(sample)), *columns)
