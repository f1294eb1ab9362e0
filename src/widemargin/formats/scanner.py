"""The fast reader of LIBSVM lines. It stops at any line of which it is not sure."""

from fractions import Fraction

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime.jit import compiled, subroutine

LARGEST_INDEX = 2**31 - 2
_NEWLINE, _SPACE, _TAB, _HASH, _COLON, _PLUS, _MINUS, _POINT, _ZERO, _E, _Q, _I, _D = (
    b"\n \t#:+-.0eqid"
)
_REACH = 250  # of exponents, so that no product below overflows or is subnormal
_FULL = 10**17  # A mantissa this large takes no more digits.


def _power_of_ten(exponent: int) -> tuple[float, float]:
    exact = Fraction(10) ** exponent
    return float(exact), float(exact - Fraction(float(exact)))


_POWERS = np.array([_power_of_ten(exponent) for exponent in range(-_REACH, _REACH + 1)])


@subroutine
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to `value`, so that products of halves are exact."""
    spread = 134217729.0 * value
    high = spread - (spread - value)
    return high, value - high


@subroutine
def _nearest(mantissa: int, exponent: int, truncated: bool) -> float:
    """The float nearest to mantissa · 10^exponent, or NaN if the rounding is too close to call."""
    if abs(exponent) > _REACH:
        return np.nan
    high = float(mantissa)
    if mantissa < 2**53 and abs(exponent) <= 22:  # Both are exact, so there is one rounding.
        power = _POWERS[_REACH + abs(exponent), 0]
        return high / power if exponent < 0 else high * power
    power, power_rest = _POWERS[_REACH + exponent, 0], _POWERS[_REACH + exponent, 1]
    product, (a, b), (c, d) = high * power, _halves(high), _halves(power)
    rest = a * c - product + a * d + b * c + b * d
    rest += high * power_rest + (mantissa - np.int64(high)) * power
    doubt = product * 1e-28
    lowest = product + (rest - doubt)
    return lowest if lowest == product + (rest + doubt + truncated * power) else np.nan


@subroutine
def _byte(text: Values, at: int) -> int:
    return np.int64(text[np.uintp(at)])  # type: ignore[return-value]  # Unsigned skips a test.


@subroutine
def _whole(text: Values, at: int) -> tuple[int, int]:
    """The number that some digits spell, or -1, and where they end."""
    start, value = at, 0
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        value, at = min(10 * value + _byte(text, at) - _ZERO, _FULL), at + 1
    return value if at > start else -1, at


@subroutine
def _number(text: Values, at: int) -> tuple[float, int]:
    """The number that starts here, or NaN, and where it ends."""
    sign = _byte(text, at)
    at += sign in (_MINUS, _PLUS)
    mantissa = exponent = n_digits = after_point = 0
    truncated = False
    while True:
        byte = _byte(text, at)
        if _ZERO <= byte <= _ZERO + 9:
            digit = byte - _ZERO
            n_digits += 1
            if mantissa < 9 * _FULL:
                mantissa, exponent = 10 * mantissa + digit, exponent - after_point
            else:
                exponent, truncated = exponent + 1 - after_point, truncated or digit > 0
        elif byte == _POINT and not after_point:
            after_point = 1
        else:
            break
        at += 1
    if byte | 32 == _E:
        exponent_sign = _byte(text, at + 1)
        written, at = _whole(text, at + 1 + (exponent_sign in (_MINUS, _PLUS)))
        exponent += -written if exponent_sign == _MINUS else written
        n_digits *= written >= 0
    if not n_digits or _byte(text, at) not in (_SPACE, _NEWLINE, _TAB, _HASH):
        return np.nan, at
    value = _nearest(mantissa, exponent, truncated)
    return -value if sign == _MINUS else value, at


@compiled
def scan(
    text: Values,
    cursor: Indices,
    leading: Floats,
    lines: Indices,
    starts: Indices,
    indices: Values,
    values: Floats,
) -> None:
    """Read lines into the arrays. `cursor` holds the offset, line and row at which it stops.

    `text` ends with a newline. The arrays have a place for each colon and for each full row.
    """
    at, line, row = cursor[0], cursor[1], cursor[2]
    while at < len(text):
        n_leading, entry = 0, starts[row]
        while _byte(text, at) != _NEWLINE:
            byte = _byte(text, at)
            if byte in (_SPACE, _TAB):
                at += 1
            elif byte == _HASH:
                while _byte(text, at) != _NEWLINE:
                    at += 1
            elif n_leading < leading.shape[1]:
                value, at = _number(text, at)
                if np.isnan(value):
                    return
                leading[row, n_leading] = value
                n_leading += 1
            elif byte == _Q and _byte(text, at + 1) == _I and _byte(text, at + 2) == _D:
                if _byte(text, at + 3) != _COLON:
                    return
                value, at = _number(text, at + 4)
                if np.isnan(value):
                    return
            else:
                index, at = _whole(text, at)
                if not 0 <= index <= LARGEST_INDEX or _byte(text, at) != _COLON:
                    return
                value, at = _number(text, at + 1)
                if np.isnan(value):
                    return
                indices[entry], values[entry] = index, value
                entry += 1
        if n_leading == leading.shape[1]:
            lines[row], starts[row + 1] = line, entry
            row += 1
        elif n_leading:
            return
        at, line = at + 1, line + 1
        cursor[0], cursor[1], cursor[2] = at, line, row
