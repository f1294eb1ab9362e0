"""Keeping each row with its target and its weight, which meet only by position.

A source may give other rows each time that it is read, as after an unseeded shuffle. So X and its
columns either come from one reading, or must show that a second reading is like the first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd


def is_frame(collection: Any) -> bool:
    return hasattr(type(collection), "to_dask_array")  # A `Delayed` has every attribute.


def together(run: Callable[..., Any], *values: Any) -> list[Any]:
    """Apply `dask.persist` or `dask.compute` to the lazy values, which then share their tasks."""
    results = list(values)
    lazy = [i for i, it in enumerate(values) if dask.is_dask_collection(it)]
    for of_frames in True, False:  # Dask does not optimise arrays and frames in one graph.
        places = [i for i in lazy if is_frame(values[i]) == of_frames]
        for i, result in zip(places, run(*(values[i] for i in places)), strict=True):
            results[i] = result
    return results


def share_a_reading(X: Any, columns: Sequence[Any]) -> bool:
    """Whether `together` reads their source once for all of them."""
    return all(_sources(it) == _sources(X) for it in columns if it is not None)


def _sources(value: Any) -> set[str]:
    """Each array that is taken from a frame is a source of its own, which reads the frame anew."""
    if is_frame(value):
        return {it._name for it in value.expr.walk() if not it.dependencies()}
    if isinstance(value, da.Array):
        return {name for name, needs in value.dask.dependencies.items() if not needs}
    return set()


def require_alike(first: Sequence[Any], second: Sequence[Any]) -> None:
    """Of two readings, each with a checksum for every row of X, then y and the weights."""
    for name, *both in zip(("X", "y", "sample_weight"), first, second, strict=True):
        one, other = (pd.Series(np.ravel(it)) for it in both)
        if not one.equals(other):
            raise ValueError(
                f"{name} came out different when Dask computed it again, so rows could meet the "
                "wrong targets or weights. Seed any shuffle or sample, or call persist() on the "
                "table before taking X and y from it."
            )
