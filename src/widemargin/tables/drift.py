"""Noticing that new rows are unlike the training rows."""

from collections import Counter
from typing import Any

import numpy as np

from widemargin.arrays import Values
from widemargin.tables import cells
from widemargin.tables.preparation import Preparation, SparsePreparation

_FEWEST_TO_JUDGE = 5  # values, before most of them can be said to be out of range


def _is_far(values: Values, low: Any, high: Any) -> Values:
    """Further outside the training range than that range is wide."""
    return (values < low - (high - low)) | (values > high + (high - low))


class Drift:
    """Counts over the parts of one table, so that each warning comes once."""

    def __init__(self, preparation: Preparation | SparsePreparation) -> None:
        self._preparation, self._n_rows = preparation, 0
        self._empty: Counter[str] = Counter()
        self._odd: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._filled: Counter[str] = Counter()
        self._outside: Counter[str] = Counter()
        self._ranges: dict[str, str] = {}

    def add(self, X: Any) -> None:
        preparation = self._preparation
        taken = preparation.take(X)
        self._n_rows += taken.shape[0]
        if isinstance(preparation, SparsePreparation):
            # A rare feature's few training values say little about its range.
            places = np.flatnonzero(preparation.centres_)
            common = taken[:, places].tocsc()
            for at, place in enumerate(places):
                name = str(preparation.columns_[place] + preparation.first_index)
                values = common.data[common.indptr[at] : common.indptr[at + 1]]
                self._compare(name, values, preparation.lows_[place], preparation.highs_[place])
            return
        block = taken.iloc[:, : len(preparation.numbers_)].to_numpy(float)
        for number, values in zip(preparation.numbers_, block.T, strict=True):
            self._empty[number.name] += int(np.isnan(values).sum())
            self._compare(number.name, values[~np.isnan(values)], number.low, number.high)
        for category in preparation.categories_:
            levels = cells.read_levels(taken[category.name], preparation.missing)
            self._empty[category.name] += int((levels.positions_in([""]) == 0).sum())
            if (unseen := levels.positions_in({"", *category.categories}) < 0).any():
                first = str(taken[category.name].iloc[unseen.argmax()])[:40]
                example = f"a category that training never saw, such as {first!r}"
                self._note(category.name, int(unseen.sum()), example)

    def _compare(self, name: str, values: Values, low: Any, high: Any) -> None:
        span = self._ranges[name] = f"the training range of {low:g} to {high:g}"
        self._filled[name] += len(values)
        self._outside[name] += int(((values < low) | (values > high)).sum())
        if len(far := values[_is_far(values, low, high)]):
            self._note(name, len(far), f"a value far outside {span}, such as {far[0]:g}")

    def _note(self, name: str, count: int, example: str) -> None:
        self._odd[name] += count
        self._examples.setdefault(name, example)

    def warnings(self) -> list[str]:
        found = [
            f"column {name!r}: {count:,} of {self._n_rows:,} rows have {self._examples[name]}"
            for name, count in self._odd.items()
        ]
        found += [
            f"column {name!r}: {count:,} of {self._n_rows:,} rows are outside {self._ranges[name]}"
            for name, count in self._outside.items()
            if 2 * count > self._filled[name] >= _FEWEST_TO_JUDGE and count > self._odd[name]
        ]
        if isinstance(preparation := self._preparation, Preparation):
            shares = {it.name: it.empty_share for it in preparation.numbers_}
            shares |= {it.name: it.empty_share for it in preparation.categories_}
            found += [
                f"column {name!r} is empty in {count:,} of {self._n_rows:,} rows, "
                f"but in {shares[name]:.0%} of the training rows"
                for name, count in self._empty.items()
                if count > min(shares[name] + 0.5, 0.5 + shares[name] / 2) * self._n_rows
            ]
        return found
