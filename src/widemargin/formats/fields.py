"""The fields of a model file: taking them from an object, and checking those that were read."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def fields_of(item: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(item, name) for name in names}


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_floats(array: Any, shape: tuple[int, ...], name: str) -> None:
    is_sparse = sp.issparse(array)
    require(is_sparse or isinstance(array, np.ndarray), f"{name} is not an array")
    require(array.dtype == np.float64 and array.shape == shape, f"{name} is not {shape} floats")
    require(np.isfinite(array.data if is_sparse else array).all(), f"{name} is not finite")
    require(not is_sparse or array.has_canonical_format, f"{name} has its indices out of order")


def require_positions(array: Any, count: int, limit: int, name: str) -> None:
    require(array.dtype.kind == "i" and array.shape == (count,), f"{name} is not {count} integers")
    require(((array >= 0) & (array < limit)).all(), f"{name} is out of range")
