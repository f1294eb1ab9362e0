"""The array types that pass between modules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Values: TypeAlias = NDArray[Any]  # float32 or float64, as the precision in use has it
Matrix: TypeAlias = Any  # a 2-D NumPy array or a SciPy CSR matrix


class Chunked(ABC):
    """A matrix whose rows are in chunks on other machines."""

    shape: tuple[int, int]
    heading: Any  # the user's matrix without its rows

    @abstractmethod
    def map(self, function: Callable[..., Any], *columns: Floats) -> list[Any]:
        """`function(chunk, *its part of each column)` for each chunk that has rows."""


def over_chunks(function: Callable[..., Any], X: Matrix, *columns: Floats) -> list[Any]:
    """`Chunked.map`, with a matrix in memory as its own one chunk."""
    return X.map(function, *columns) if isinstance(X, Chunked) else [function(X, *columns)]
