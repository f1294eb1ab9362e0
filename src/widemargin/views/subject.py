"""What a view looks at: the SVM inside a model, and some rows as that SVM sees them."""

import copy
import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import validation
from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.descent import GradientDescentSVC
from widemargin.estimators.linear import LinearEstimator
from widemargin.formats.text import counted
from widemargin.kernels.given import count_rows, take_rows
from widemargin.tables.labelled import read_targets
from widemargin.tables.model import TableModel
from widemargin.tables.preparation import Preparation
from widemargin.views.columns import Columns, as_rows, dense, symbol

_WORK = 2e8  # kernel values on few features: a fraction of a second
_MOST_COLUMNS_TO_PROBE = 500


def layers(model: Any) -> list[Any]:
    """The model, the estimator that it wraps, and so on down to the SVM."""
    if not isinstance(model, Pipeline) and hasattr(model, "fit"):
        check_is_fitted(model)
    if isinstance(model, KernelEstimator | LinearEstimator | GradientDescentSVC):
        return [model]
    if isinstance(model, Pipeline):
        return [model, *layers(model[-1])]
    for name in "best_estimator_", "regressor_":
        if hasattr(model, name):
            return [model, *layers(getattr(model, name))]
    kind = type(model)
    raise TypeError(
        "The model must be a widemargin estimator, or a pipeline or a search that ends in one, "
        f"but it is a {kind.__module__}.{kind.__name__}."
    )


class Subject:
    """A fitted model with rows X and targets y. With no model, y holds classes or is None.

    A table model's rows that have no target are left out, as they were in training. `positions`
    says where the others were among the `n_given`.
    """

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        self.model, self.X = model, as_rows(X)
        self.layers = [] if model is None else layers(model)
        target = y if isinstance(y, str) else getattr(y, "name", None)
        if isinstance(y, str):
            given = Columns(self.X)
            y = given.values(given.find(y))
        self.svm: Any = copy.copy(self.layers[-1]) if self.layers else None
        if self.svm is not None:  # `prepare` checks the names, and hands on plain arrays.
            vars(self.svm).pop("feature_names_in_", None)
        self.is_regressor = self.svm is not None and is_regressor(self.svm)
        self.has_classes = y is not None if self.svm is None else is_classifier(self.svm)
        self.has_kernel = isinstance(self.svm, KernelEstimator)
        # A model read from LIBSVM's file has its function, and no record of its training.
        self.is_imported = self.has_kernel and not hasattr(self.svm, "certificate_")
        self.n_given = count_rows(self.X) if self.X.shape else 0
        if not self.n_given:
            raise ValueError("X has no rows.")
        self.positions = np.arange(self.n_given)
        self._table = next((it for it in self.layers if isinstance(it, TableModel)), None)
        if self._table and isinstance(preparation := self._table.preparation, Preparation):
            target = preparation.layout.target
            if preparation is self.steps[0] and hasattr(self.X, "columns"):
                self.X = preparation.with_plain_numbers(self.X)
        self.target_name = str(target or "y")
        self.y: Any = self._read_targets(y) if self.has_classes or self.is_regressor else None
        self.n_rows = len(self.positions)

    def _read_targets(self, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self.svm).__name__} needs y, the targets of these rows.")
        y = self.one_for_each_row(y, "y")
        if self._table:
            read = read_targets(y, self._table.preparation, getattr(self.svm, "classes_", None))
            y, self.positions = read.y, np.flatnonzero(read.known)
            if not len(y):
                raise ValueError("No row has a target.")
            if len(y) < self.n_given:
                self.X = take_rows(self.X, self.positions)
        return validation.check_quantities(y) if self.is_regressor else y

    def one_for_each_row(self, values: Any, name: str) -> Any:
        """Of a value for each row that was given, those of the rows that are kept."""
        values = column_or_1d(np.asarray(values))
        if len(values) != self.n_given:
            raise ValueError(f"X has {self.n_given:,} rows, but {name} has {len(values):,}.")
        return values[self.positions]

    @property
    def left_out_note(self) -> str:
        count = self.n_given - self.n_rows
        return f"Left out: {counted(count, 'row')} with no target." if count else ""

    @functools.cached_property
    def columns(self) -> Columns:
        return Columns(self.X)

    @functools.cached_property
    def steps(self) -> list[Any]:
        """The transformers that come before the SVM."""
        pipelines = (layer for layer in self.layers if isinstance(layer, Pipeline))
        steps = (step for pipeline in pipelines for _, step in pipeline.steps[:-1])
        return [step for step in steps if hasattr(step, "transform")]

    def prepare(self, X: Any) -> Matrix:
        """Rows like X's, as the SVM sees them."""
        for step in self.steps:
            X = step.transform(X)
        if self.svm is None:
            return validation.canonical(check_array(X, **validation.ARRAY_RULES))
        if callable(getattr(self.svm, "kernel", None)):
            return X
        checked = validate_data(self.layers[-1], X, reset=False, **validation.ARRAY_RULES)
        return validation.canonical(checked)

    @functools.cached_property
    def Z(self) -> Matrix:
        return self.prepare(self.X)

    @functools.cached_property
    def used_columns(self) -> list[int]:
        """X's columns, less those whose differences a pipeline hides from the SVM."""
        columns, every = self.columns, list(range(self.columns.count))
        if not self.steps or sp.issparse(self.X) or columns.count > _MOST_COLUMNS_TO_PROBE:
            return every
        # Copies of the first row, in each of which one column takes another of its values.
        sources = [columns.unlike_rows(index) for index in every]
        changed, source = np.repeat(every, list(map(len, sources))), np.concatenate(sources)
        cells = {i: columns.values(i)[np.r_[0, np.where(changed == i, source, 0)]] for i in every}
        Z = dense(self.prepare(columns.build(cells)))
        return np.unique(changed[(Z[1:] != Z[0]).any(axis=1)]).tolist()

    @functools.cached_property
    def features_by_column(self) -> Matrix | None:
        """For a table's model, a row for each column of X, with a 1 for each feature it makes."""
        if len(self.steps) != 1 or not isinstance(self.steps[0], Preparation):
            return None
        sources = self.steps[0].sources_in(self.X)
        entries = np.ones(len(sources)), (sources, np.arange(len(sources)))
        return sp.csr_array(entries, shape=(self.columns.count, len(sources)))

    def feature_names(self) -> list[str]:
        """The names of Z's columns. Those that a pipeline made and cannot name are z₁, z₂, ..."""
        names = [self.columns.name(index) for index in range(self.columns.count)]
        try:
            for step in self.steps:
                names = list(map(str, step.get_feature_names_out(names)))
        except (AttributeError, ValueError):
            count = self.Z.shape[1]
            return [symbol(index, count).replace("x", "z") for index in range(count)]
        return names

    @functools.cached_property
    def classes(self) -> Any:
        return np.unique(self.y) if self.svm is None else self.svm.classes_

    @functools.cached_property
    def class_names(self) -> list[str]:
        classes = self.classes.tolist()
        return ["−1", "+1"] if classes == [-1, 1] else [str(label) for label in classes]

    @property
    def is_multiclass(self) -> bool:
        return self.has_classes and len(self.classes) > 2

    def places(self, labels: Any) -> Indices:
        """The position of each label among the classes."""
        place_of = {label: place for place, label in enumerate(self.classes.tolist())}
        try:
            return np.array([place_of[label] for label in np.asarray(labels, object)], np.intp)
        except KeyError as error:
            known = ", ".join(map(repr, list(place_of)[:20]))
            raise ValueError(f"{error.args[0]!r} is not one of the classes: {known}.") from None

    @functools.cached_property
    def labels(self) -> Indices:
        return self.places(self.y) if self.has_classes else np.zeros(self.n_rows, np.intp)

    def convert_targets(self, values: Floats, *, to_user: bool) -> Floats:
        """Go between the user's quantities and the ones that the SVM learnt."""
        for layer in self.layers[:: -1 if to_user else 1]:
            if isinstance(layer, TransformedTargetRegressor):
                scaler = layer.transformer_
                convert = scaler.inverse_transform if to_user else scaler.transform
                values = np.asarray(convert(values.reshape(-1, 1))).reshape(values.shape)
        return values

    @functools.cached_property
    def is_training_set(self) -> bool | None:
        """Whether the support vectors are in their places. A linear estimator keeps none."""
        if not self.has_kernel or self.is_imported:
            return None
        if self.svm.shape_fit_[0] != self.n_rows:
            return False
        if not (kept := self.svm.support_vectors_).shape[0]:
            return None
        # A pipeline's `transform` may round differently from its `fit_transform`.
        return bool(abs(self.Z[self.svm.support_] - kept).max() <= 1e-6 * abs(kept).max())

    def affordable(self, fewest: int, most: int) -> int:
        """How many rows the model can decide while someone waits for a picture."""
        width = getattr(self.svm, "n_features_in_", 1)
        is_summed = self.has_kernel and self.svm.kernel != "linear"
        n_vectors = len(self.svm.support_) if is_summed else 0
        n_classes = len(self.classes) if self.has_kernel and self.is_multiclass else 0
        cost = n_vectors * (1 + (width + n_classes) / 30) + 10 * width + 20 * n_classes**2
        return int(np.clip(_WORK / cost, fewest, most))

    def sample(self, most: int, among: Indices | None = None) -> Indices:
        """About `most` rows, the same each time, in which a rare class still shows."""
        rows = np.arange(self.n_rows) if among is None else among
        if len(rows) <= most:
            return rows
        counts = np.bincount(labels := self.labels[rows])
        fewest = most / 10 / np.count_nonzero(counts)
        shares = np.maximum(most / len(rows), fewest / np.maximum(counts, 1))
        return rows[np.random.default_rng(0).random(len(rows)) < shares[labels]]

    def predict(self, Z: Matrix) -> Any:
        predicted = self.svm.predict(Z)
        return self.convert_targets(predicted, to_user=True) if self.is_regressor else predicted

    def take(self, rows: Indices) -> Matrix:
        return take_rows(self.Z, rows)
