"""Which values of the parameters to try: those given, or a search from coarse to fine."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Candidate = tuple[Any, ...]  # a value for each axis


class Range(NamedTuple):
    """An axis to explore, whose values are `centre * 2 ** exponent`."""

    centre: float
    first: Sequence[int]  # the exponents of the coarse grid
    lowest: int
    highest: int

    def values(self, exponents: Sequence[float]) -> list[float]:
        return [self.centre * 2.0**it for it in exponents if self.lowest <= it <= self.highest]

    def around(self, value: float, step: int) -> list[float]:
        exponent = round(math.log2(value / self.centre))
        return self.values([exponent - step, exponent, exponent + step])


Axis = Range | Sequence[Any]


def explore(
    axes: Sequence[Axis], evaluate: Callable[[list[Candidate], float], dict[Candidate, float]]
) -> list[Candidate]:
    """The candidates that were scored, in the order of a grid.

    `evaluate(candidates, share)` scores those that it has time for; `share` is roughly their part
    of the whole search. After the first grid, the best candidate's neighbours are tried until it
    has none left, at steps of 4 and then of 2. So a range grows while the best is on its edge.
    """

    def order(candidate: Candidate) -> list[float]:
        return [
            value if isinstance(axis, Range) else list(axis).index(value)
            for axis, value in zip(axes, candidate, strict=True)
        ]

    grid = list(
        itertools.product(*(it.values(it.first) if isinstance(it, Range) else it for it in axes))
    )
    if not any(isinstance(axis, Range) for axis in axes):
        scores = evaluate(list(dict.fromkeys(grid)), 1.0)
        return [candidate for candidate in grid if candidate in scores]

    scores, tried, share = evaluate(list(dict.fromkeys(grid)), 0.5), set(grid), 0.5
    for step in 2, 1:
        while usable := sorted((it for it in scores if not math.isnan(scores[it])), key=order):
            best = max(usable, key=scores.__getitem__)  # A tie goes to the smoother model.
            nearby = (
                axis.around(value, step) if isinstance(axis, Range) else axis
                for axis, value in zip(axes, best, strict=True)
            )
            if not (
                fresh := [it for it in dict.fromkeys(itertools.product(*nearby)) if it not in tried]
            ):
                break
            tried.update(fresh)
            scores |= evaluate(fresh, share / 3)
            share *= 2 / 3
    return sorted(scores, key=order)
