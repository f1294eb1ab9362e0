"""Writing a number with only the digits that are right."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_NEGLIGIBLE = 1e-5  # An error below this cannot hide a value that a reader would want to see.


@dataclass(frozen=True)
class Writer:
    digits: int  # significant ones, at the most

    def __call__(self, value: float, error: float = 0.0) -> str:
        """The value, which is within `error` of the truth. "≈" marks one that has lost digits."""
        return self._write(float(value), float(error)).replace("-", "−").replace("e−", "e-")

    def _write(self, value: float, error: float) -> str:
        if not math.isfinite(value):
            return "undefined" if math.isnan(value) else "∞" if value > 0 else "-∞"
        if not math.isfinite(error):
            return "unknown"
        if is_zero(value, error):
            return "0"
        for digits in range(self.digits, 0, -1):
            low, high = (f"{value + side * error:.{digits - 1}e}" for side in (-1, 1))
            # A value such as 0.125 sits on the line between two roundings, and either is right.
            if low == high or error < abs(value) * 10.0 ** -(digits + 2):
                text = f"{float(f'{value:.{digits - 1}e}'):.{max(digits, 6)}g}"
                return text if digits == self.digits else f"≈{text}"
        return f"({value:.2g} ± {1.5 * error:.2g})"

    def vector(self, values: Iterable[float], error: float = 0.0) -> str:
        return f"({', '.join(self(value, error) for value in values)})"


def is_zero(value: float, error: float) -> bool:
    return value == 0 or abs(value) <= error <= _NEGLIGIBLE
