"""Textbook data sets, and seeded generators of more. Each gives X, and y of -1 and +1."""

from importlib import resources

import numpy as np

from widemargin.arrays import Floats, Indices

__all__ = ["NAMES", "load", "make_bands", "make_clouds", "make_ring"]

NAMES = (
    "ten_points_a",
    "ten_points_b",
    "falling",
    "rising",
    "crossing",
    "six_points",
    "five_on_a_line",
    "eight_points",
)


def load(name: str) -> tuple[Floats, Indices]:
    """One of the worked examples in `NAMES`.

    The first five are draws of `make_bands`; a line separates all of them but "crossing".
    "six_points" is small enough to solve by hand. "five_on_a_line" and "eight_points" need a
    quadratic kernel.
    """
    if name not in NAMES:
        raise ValueError(f"There is no data set {name!r}. Choose from {', '.join(NAMES)}.")
    text = resources.files(__name__).joinpath("worked", f"{name}.csv").read_text("utf-8")
    table = np.loadtxt(text.splitlines(), delimiter=",", skiprows=1)
    return table[:, :-1].copy(), table[:, -1].astype(np.intp)


def make_bands(
    n: int = 200, slopes: tuple[float, float] = (-1, -1), *, seed: int = 0
) -> tuple[Floats, Indices]:
    """Two bands of points with these slopes: class +1 from 1 to 3 above the origin, -1 below."""
    rng, y = np.random.default_rng(seed), _labels(n)
    along = rng.normal(size=n)
    return np.c_[along, np.where(y > 0, *slopes) * along + y * (1 + 2 * rng.random(n))], y


def make_clouds(
    n: int = 160, distance: float = 4, spread: float = 3, *, seed: int = 0
) -> tuple[Floats, Indices]:
    """Normal clouds around (distance, distance) for class +1, and around its negative."""
    y = _labels(n)
    return np.random.default_rng(seed).normal(distance * y[:, None], spread, (n, 2)), y


def make_ring(n: int = 200, *, seed: int = 0) -> tuple[Floats, Indices]:
    """Class +1 in a ring between radii 1.5 and 2, around class -1 in the unit disc."""
    rng, y = np.random.default_rng(seed), _labels(n)
    radius = np.sqrt(np.where(y > 0, rng.uniform(1.5**2, 2**2, n), rng.random(n)))
    angle = rng.uniform(0, 2 * np.pi, n)
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], y


def _labels(n: int) -> Indices:
    if n < 2:
        raise ValueError(f"Two classes need at least 2 points, but n is {n}.")
    return np.where(np.arange(n) < n // 2, 1, -1)
