"""From a raw table to the features of an SVM."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.tables import cells, columns
from widemargin.tables.notation import Habits, Notation

_MOST_DENSE_CATEGORIES = 200


def deviation(values: Floats) -> float:
    """The standard deviation, safe from overflow, or 1 if the values do not vary."""
    if values.min() == values.max():
        return 1.0
    size = float(np.abs(values).max())
    return size * float((values / size).std())


@dataclass(frozen=True)
class NumberColumn:
    """One feature: (value - centre) / scale, where a missing value is `fill`."""

    name: str
    empty_share: float
    fill: float
    centre: float
    scale: float
    low: float
    high: float

    @classmethod
    def learn(cls, name: str, values: Floats, *, scaled: bool) -> Self:
        known = np.sort(values[~np.isnan(values)])
        empty_share = 1 - len(known) / len(values)
        if not len(known):  # Nothing was learnt about it, so it must not count.
            return cls(name, empty_share, 0.0, 0.0, math.inf, -math.inf, math.inf)
        low, below, above, high = known[[0, (len(known) - 1) // 2, len(known) // 2, -1]].tolist()
        fill = below / 2 + above / 2
        if not scaled or ((known == 0) | (known == 1)).all():
            return cls(name, empty_share, fill, 0.0, 1.0, low, high)
        return cls(name, empty_share, fill, float(known.mean()), deviation(known), low, high)

    def encode(self, values: Floats) -> Floats:
        return (np.where(np.isnan(values), self.fill, values) - self.centre) / self.scale


@dataclass(frozen=True)
class CategoryColumn:
    """A 0/1 feature for each category. Missing is a category, and an unseen one has none."""

    name: str
    empty_share: float
    categories: tuple[str, ...]

    @classmethod
    def learn(cls, name: str, levels: cells.Levels) -> Self:
        empty_share = float((levels.positions_in([""]) == 0).mean())
        return cls(name, empty_share, tuple(sorted(levels.keys)))

    def encode(self, levels: cells.Levels) -> Matrix:
        places = levels.positions_in(self.categories)
        rows = np.flatnonzero(places >= 0)
        shape = len(places), len(self.categories)
        return sp.csr_array((np.ones(len(rows)), (rows, places[rows])), shape=shape)


class Preparation(TransformerMixin, BaseEstimator):
    """Fills and scales a table's numbers and encodes its categories. Columns are found by name.

    `kinds` says of each column to use whether it holds "numbers" or "categories". The features are
    those of `numbers_` and then those of `categories_`.
    """

    def __init__(
        self,
        kinds: Mapping[str, str],
        layout: columns.Layout,
        missing: cells.Missing = cells.USUAL,
        scale: bool = True,
        habits: Habits | None = None,
    ) -> None:
        self.kinds, self.layout, self.missing, self.scale = kinds, layout, missing, scale
        self.habits = habits or Habits()

    def _names(self, kind: str) -> list[str]:
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

    def take(self, X: Any, notation: Notation | None = None) -> pd.DataFrame:
        """The columns in use, under their training names, with the numbers first and as floats."""
        frame, numeric = columns.named(X, self.layout), self._names(columns.NUMBERS)
        present = dict.fromkeys(frame.columns)

        def chosen(names: list[str]) -> pd.DataFrame:
            return frame[[columns.find(present, it) for it in names]].set_axis(names, axis=1)

        witnesses = [it for it in self.habits.marks if it in present and it not in self.kinds]
        notation = notation or Notation(habits=self.habits)
        plain = notation.rewrite(chosen(numeric + witnesses), witnesses)
        numbers = cells.require_number_block(plain.iloc[:, : len(numeric)], self.missing)
        taken = pd.DataFrame(numbers, columns=numeric, copy=False)
        others = chosen(self._names(columns.CATEGORIES)).reset_index(drop=True)
        return pd.concat([taken, others], axis="columns").set_axis(frame.index)

    def quantities(self, target: pd.Series, notation: Notation | None = None) -> pd.Series:
        """A regression's target in plain notation."""
        notation, name = notation or Notation(habits=self.habits), self.layout.target
        return notation.rewrite(target.to_frame(name))[name].rename(target.name)

    def fit(self, X: Any, y: Any = None) -> Self:
        frame, numeric = self.take(X), self._names(columns.NUMBERS)
        self.numbers_ = [
            NumberColumn.learn(name, values, scaled=self.scale)
            for name, values in zip(numeric, frame[numeric].to_numpy(float).T, strict=True)
        ]
        self.categories_ = [
            CategoryColumn.learn(name, cells.read_levels(frame[name], self.missing))
            for name in self._names(columns.CATEGORIES)
        ]
        return self

    def transform(self, X: Any) -> Matrix:
        frame = self.take(X)
        numbers = frame.iloc[:, : len(self.numbers_)].to_numpy(float, copy=True)
        for place, column in enumerate(self.numbers_):
            numbers[:, place] = column.encode(numbers[:, place])
        blocks = [
            column.encode(cells.read_levels(frame[column.name], self.missing))
            for column in self.categories_
        ]
        if sum(block.shape[1] for block in blocks) > _MOST_DENSE_CATEGORIES:
            return sp.hstack([sp.csr_array(numbers), *blocks], "csr")
        return np.hstack([numbers, *(block.toarray() for block in blocks)])

    def get_feature_names_out(self, input_features: Any = None) -> Values:
        names = [column.name for column in self.numbers_] + [
            f"{column.name}={category or '(missing)'}"
            for column in self.categories_
            for category in column.categories
        ]
        return np.array(names, object)


class SparsePreparation(TransformerMixin, BaseEstimator):
    """Scales a sparse matrix and keeps it sparse. Columns that training never saw are dropped.

    A column that is mostly filled is standardised. Any other is shrunk into [-1, 1] if it must be.
    `first_index` is the index that column 0 has in a LIBSVM file.
    """

    def __init__(self, first_index: int = 1, scale: bool = True) -> None:
        self.first_index, self.scale = first_index, scale

    def fit(self, X: Any, y: Any = None) -> Self:
        X = sp.csr_array(X, dtype=np.float64)
        self.columns_: Indices = np.unique(X.indices[X.data != 0]).astype(np.intp)
        used = self.take(X).tocsc()
        self.lows_: Floats = used.min(axis=0).toarray().ravel()
        self.highs_: Floats = used.max(axis=0).toarray().ravel()
        self.centres_, self.scales_ = np.zeros(used.shape[1]), np.ones(used.shape[1])
        if self.scale:
            self.scales_ = np.maximum(1, np.maximum(-self.lows_, self.highs_))
            for place in np.flatnonzero(2 * np.diff(used.indptr) > X.shape[0]):
                column = NumberColumn.learn("", used[:, [place]].toarray().ravel(), scaled=True)
                self.centres_[place], self.scales_[place] = column.centre, column.scale
        return self

    def take(self, X: Any) -> Matrix:
        """The columns in use, side by side."""
        entries = sp.coo_array(X if sp.issparse(X) else np.asarray(X, np.float64))
        places = pd.Index(self.columns_).get_indexer(pd.Index(entries.col))
        kept = (places >= 0) & (entries.data != 0)
        shape = entries.shape[0], len(self.columns_)
        where = entries.row[kept], places[kept]
        return sp.csr_array((entries.data[kept].astype(np.float64), where), shape=shape)

    def transform(self, X: Any) -> Matrix:
        used = self.take(X)
        used = used - sp.csr_array(self.centres_[None])[np.zeros(used.shape[0], np.intp)]
        used.data /= self.scales_[used.indices]
        return used

    def get_feature_names_out(self, input_features: Any = None) -> Values:
        return (self.columns_ + self.first_index).astype(str).astype(object)
