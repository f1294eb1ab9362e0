"""Noticing that new rows are unlike the training rows."""

from collections import Counter
from typing import Any

import numpy as np

from widemargin.arrays import Floats
from widemargin.tables.preparation import Preparation, SparsePreparation

_FEWEST_TO_JUDGE = 5  # values, before most of them can be said to be out of range


class Drift:
    """Counts over the parts of one table, so that each warning comes once."""

    def __init__(self, preparation: Preparation | SparsePreparation) -> None:
        self._preparation, self._n_rows, self._n_blank = preparation, 0, 0
        if isinstance(preparation, SparsePreparation):
            # A rare feature's few training values say little about its range.
            self._places = np.flatnonzero(preparation.centres_)
            self._names = preparation.get_feature_names_out()[self._places].tolist()
            self._lows = preparation.lows_[self._places]
            self._highs = preparation.highs_[self._places]
        else:
            self._names = [it.name for it in preparation.numbers_]
            self._lows = np.array([it.low for it in preparation.numbers_])
            self._highs = np.array([it.high for it in preparation.numbers_])
        self._filled, self._outside = np.zeros((2, len(self._names)), np.intp)
        self._empty: Counter[str] = Counter()
        self._odd: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, taken: Any) -> None:
        """Count some rows, as the preparation's `take` gave them."""
        preparation = self._preparation
        self._n_rows += taken.shape[0]
        if isinstance(preparation, SparsePreparation):
            numbers = taken[:, self._places].toarray()
            self._compare(np.where(numbers != 0, numbers, np.nan))
            return
        numbers, categories = preparation.split(taken)
        gaps = np.isnan(numbers)
        self._empty.update(dict(zip(self._names, gaps.sum(axis=0).tolist(), strict=True)))
        self._compare(numbers)
        is_blank = gaps.all(axis=1)
        for column, levels in zip(preparation.categories_, categories, strict=True):
            self._empty[column.name] += int(levels.is_missing.sum())
            is_blank &= levels.is_missing
            if (unseen := levels.positions_in({"", *column.categories}) < 0).any():
                first = str(taken[column.name].iloc[unseen.argmax()])[:40]
                example = f"a category that training never saw, such as {first!r}"
                self._note(column.name, int(unseen.sum()), example)
        self._n_blank += int(is_blank.sum())

    def _compare(self, numbers: Floats) -> None:
        lows, highs = self._lows, self._highs
        self._filled += (~np.isnan(numbers)).sum(axis=0)
        self._outside += ((numbers < lows) | (numbers > highs)).sum(axis=0)
        # Far is further outside the training range than that range is wide.
        is_far = (numbers < lows - (highs - lows)) | (numbers > highs + (highs - lows))
        for at in np.flatnonzero(is_far.any(axis=0)).tolist():
            far = numbers[is_far[:, at], at]
            example = f"a value far outside {self._range(at)}, such as {far[0]:g}"
            self._note(self._names[at], len(far), example)

    def _range(self, at: int) -> str:
        return f"the training range of {self._lows[at]:g} to {self._highs[at]:g}"

    def _note(self, name: str, count: int, example: str) -> None:
        self._odd[name] += count
        self._examples.setdefault(name, example)

    def warnings(self) -> list[str]:
        found = [
            f"column {name!r}: {count:,} of {self._n_rows:,} rows have {self._examples[name]}"
            for name, count in self._odd.items()
        ]
        found += [
            f"column {name!r}: {count:,} of {self._n_rows:,} rows are outside {self._range(at)}"
            for at, (name, count) in enumerate(zip(self._names, self._outside, strict=True))
            if 2 * count > self._filled[at] >= _FEWEST_TO_JUDGE and count > self._odd[name]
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
            # With one column, a blank row is only a gap.
            if self._n_blank and len(shares) > 1:
                found.append(
                    f"{self._n_blank:,} of {self._n_rows:,} rows have no value in any column in use"
                )
        return found
