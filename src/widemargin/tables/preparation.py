"""From a raw table to the features of an SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.tables import cells, columns
from widemargin.tables.kinds import CATEGORIES, NUMBERS
from widemargin.tables.notation import Habits, Notation
from widemargin.tables.texts import as_one_block

_MOST_DENSE_CATEGORIES = 200


def deviation(values: Floats) -> float:
    """The standard deviation, or 1 if the values do not vary."""
    return float(_deviations(values[:, None])[0])


def _deviations(block: Floats) -> Floats:
    """Of each column, without its gaps, and safe from overflow."""
    lows, highs = np.nanmin(block, axis=0), np.nanmax(block, axis=0)
    sizes = np.where(lows < highs, np.maximum(-lows, highs), 1.0)
    shrunk = np.where(lows < highs, block, 0.0) / sizes
    return np.where(lows < highs, sizes * np.nanstd(shrunk, axis=0), 1.0)


def _standardisation(block: Floats) -> tuple[Floats, Floats]:
    """Each column's centre and scale. One of nothing but 0 and 1 stays as it is."""
    is_binary = ((block == 0) | (block == 1) | np.isnan(block)).all(axis=0)
    centres, scales = np.nanmean(block, axis=0), _deviations(block)
    return np.where(is_binary, 0.0, centres), np.where(is_binary, 1.0, scales)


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


def _learn_numbers(names: Sequence[str], block: Floats, *, scaled: bool) -> list[NumberColumn]:
    ordered, counts = np.sort(block, axis=0), (~np.isnan(block)).sum(axis=0)
    ordered[:, counts == 0] = 0.0
    places = np.array([0 * counts, (counts - 1) // 2, counts // 2, counts - 1])
    lows, below, above, highs = np.take_along_axis(ordered, places, axis=0)
    centres, scales = np.zeros(len(names)), np.ones(len(names))
    if scaled:
        centres, scales = _standardisation(ordered)
    # Nothing was learnt about an empty column, so it must not count.
    scales[counts == 0], lows[counts == 0], highs[counts == 0] = np.inf, -np.inf, np.inf
    fields = np.c_[1 - counts / len(block), below / 2 + above / 2, centres, scales, lows, highs]
    return [NumberColumn(name, *it) for name, it in zip(names, fields.tolist(), strict=True)]


@dataclass(frozen=True)
class CategoryColumn:
    """A 0/1 feature for each category. Missing is a category, and an unseen one has none."""

    name: str
    empty_share: float
    categories: tuple[str, ...]

    @classmethod
    def learn(cls, name: str, levels: cells.Levels) -> Self:
        return cls(name, float(levels.is_missing.mean()), tuple(sorted(levels.keys)))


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

    def names_of(self, kind: str) -> list[str]:
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

    def take(self, X: Any, notation: Notation | None = None) -> pd.DataFrame:
        """The columns in use, under their training names: numbers as floats, then categories."""
        frame, numeric = columns.named(X, self.layout), self.names_of(NUMBERS)

        def chosen(names: list[str]) -> pd.DataFrame:
            return frame[columns.find_all(frame.columns.tolist(), names)].set_axis(names, axis=1)

        witnesses = [it for it in self.habits.marks if it not in self.kinds and it in frame.columns]
        notation = notation or Notation(habits=self.habits)
        plain = notation.rewrite(chosen(numeric + witnesses), set(witnesses))
        return self.joined(plain.iloc[:, : len(numeric)], chosen(self.names_of(CATEGORIES)))

    def with_plain_numbers(self, X: Any) -> pd.DataFrame:
        """A copy of a data frame, in which the numbers in use are floats as `take` reads them."""
        frame, numeric = columns.as_frame(X), self.names_of(NUMBERS)
        own_names = frame.columns[self._places_in(frame, numeric)]
        numbers = self.take(frame)[numeric].set_axis(own_names, axis="columns")
        return pd.concat([numbers, frame.drop(columns=numbers.columns)], axis=1)[frame.columns]

    def sources_in(self, X: Any) -> Indices:
        """For each feature, the place in X of the column that it comes from."""
        places = self._places_in(X, self.names_of(NUMBERS) + self.names_of(CATEGORIES))
        widths = [1] * len(self.numbers_) + [len(it.categories) for it in self.categories_]
        return places.repeat(widths)

    def _places_in(self, X: Any, wanted: list[str]) -> Indices:
        names = columns.named(X, self.layout).columns
        return names.get_indexer(columns.find_all(names.tolist(), wanted))

    def joined(self, plain: pd.DataFrame, categories: pd.DataFrame) -> pd.DataFrame:
        """As `take`, from numbers that are in plain notation already."""
        block = cells.require_number_block(plain, self.missing)
        numbers = pd.DataFrame(block, columns=plain.columns, copy=False)
        parts = numbers, as_one_block(categories).reset_index(drop=True)
        return pd.concat(parts, axis="columns").set_axis(plain.index)

    def quantities(self, target: pd.Series, notation: Notation | None = None) -> pd.Series:
        """A regression's target in plain notation."""
        notation, name = notation or Notation(habits=self.habits), self.layout.target
        return notation.rewrite(target.to_frame(name))[name].rename(target.name)

    def split(self, taken: pd.DataFrame) -> tuple[Floats, list[cells.Levels]]:
        """The numbers and the categories of what `take` gave."""
        count = len(self.names_of(NUMBERS))
        levels = list(cells.levels_by_column(taken.iloc[:, count:], self.missing))
        return taken.iloc[:, :count].to_numpy(float), levels

    def fit(self, X: Any, y: Any = None) -> Self:
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        return self._features(*self._learn(X))

    def transform(self, X: Any) -> Matrix:
        return self.encode(self.take(X))

    def encode(self, taken: pd.DataFrame) -> Matrix:
        """The features of what `take` gave."""
        return self._features(*self.split(taken))

    def _learn(self, X: Any) -> tuple[Floats, list[cells.Levels]]:
        numbers, levels = self.split(self.take(X))
        self.numbers_ = _learn_numbers(self.names_of(NUMBERS), numbers, scaled=self.scale)
        self.categories_ = list(map(CategoryColumn.learn, self.names_of(CATEGORIES), levels))
        return numbers, levels

    def _features(self, numbers: Floats, levels: list[cells.Levels]) -> Matrix:
        rules = np.array([(it.fill, it.centre, it.scale) for it in self.numbers_]).reshape(-1, 3)
        numbers = (np.where(np.isnan(numbers), rules[:, 0], numbers) - rules[:, 1]) / rules[:, 2]
        places = np.empty((len(numbers), len(self.categories_)), np.intp)
        for at, (column, own) in enumerate(zip(self.categories_, levels, strict=True)):
            places[:, at] = own.positions_in(column.categories)
        starts = np.cumsum([0, *(len(column.categories) for column in self.categories_)])
        is_known = places >= 0
        indices, ends = (places + starts[:-1])[is_known], np.r_[0, is_known.sum(axis=1).cumsum()]
        ones = sp.csr_array((np.ones(len(indices)), indices, ends), shape=(len(places), starts[-1]))
        if starts[-1] > _MOST_DENSE_CATEGORIES:
            return sp.hstack([sp.csr_array(numbers), ones], "csr")
        return np.hstack([numbers, ones.toarray()])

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
            filled = np.flatnonzero(2 * np.diff(used.indptr) > X.shape[0])
            self.centres_[filled], self.scales_[filled] = _standardisation(
                used[:, filled].toarray()
            )
        return self

    def take(self, X: Any) -> Matrix:
        """The columns in use, side by side."""
        entries = sp.coo_array(check_array(X, accept_sparse=True))
        places = pd.Index(self.columns_).get_indexer(pd.Index(entries.col))
        kept = (places >= 0) & (entries.data != 0)
        shape = entries.shape[0], len(self.columns_)
        where = entries.row[kept], places[kept]
        return sp.csr_array((entries.data[kept].astype(np.float64), where), shape=shape)

    def transform(self, X: Any) -> Matrix:
        return self.encode(self.take(X))

    def encode(self, taken: Matrix) -> Matrix:
        """The features of what `take` gave."""
        used = taken - sp.csr_array(self.centres_[None])[np.zeros(taken.shape[0], np.intp)]
        used.data /= self.scales_[used.indices]
        return used

    def get_feature_names_out(self, input_features: Any = None) -> Values:
        return (self.columns_ + self.first_index).astype(str).astype(object)
