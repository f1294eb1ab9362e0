"""Names for the array types that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Values: TypeAlias = NDArray[Any]  # float32 or float64, as the precision in use has it
Matrix: TypeAlias = Any  # a 2-D NumPy array or a SciPy CSR matrix
