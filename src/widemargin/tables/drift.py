"""Noticing that new rows are unlike the training rows."""

from collections import Counter
from typing import Any

import numpy as np

from widemargin.arrays import Values
from widemargin.tables import cells
from widemargin.tables.preparation import Preparation, SparsePreparation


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

    def add(self, X: Any) -> None:
        preparation = self._preparation
        taken = preparation.take(X)
        self._n_rows += taken.shape[0]
        if isinstance(preparation, SparsePreparation):
            lows, highs = preparation.lows_[taken.indices], preparation.highs_[taken.indices]
            # A rare feature's few training values say little about its range.
            far = _is_far(taken.data, lows, highs) & (preparation.centres_[taken.indices] != 0)
            for place in np.unique(taken.indices[far]):
                name = str(preparation.columns_[place] + preparation.first_index)
                values = taken.data[far & (taken.indices == place)]
                self._note_far(name, values, preparation.lows_[place], preparation.highs_[place])
            return
        block = taken.iloc[:, : len(preparation.numbers_)].to_numpy(float)
        for number, values in zip(preparation.numbers_, block.T, strict=True):
            self._empty[number.name] += int(np.isnan(values).sum())
            far = _is_far(values, number.low, number.high)
            self._note_far(number.name, values[far], number.low, number.high)
        for category in preparation.categories_:
            levels = cells.read_levels(taken[category.name], preparation.missing)
            self._empty[category.name] += int((levels.positions_in([""]) == 0).sum())
            if (unseen := levels.positions_in({"", *category.categories}) < 0).any():
                first = str(taken[category.name].iloc[unseen.argmax()])[:40]
                example = f"a category that training never saw, such as {first!r}"
                self._note(category.name, int(unseen.sum()), example)

    def _note_far(self, name: str, values: Values, low: Any, high: Any) -> None:
        if len(values):
            example = f"a value far outside the training range of {low:g} to {high:g}"
            self._note(name, len(values), f"{example}, such as {values[0]:g}")

    def _note(self, name: str, count: int, example: str) -> None:
        self._odd[name] += count
        self._examples.setdefault(name, example)

    def warnings(self) -> list[str]:
        found = [
            f"column {name!r}: {count:,} of {self._n_rows:,} rows have {self._examples[name]}"
            for name, count in self._odd.items()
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
