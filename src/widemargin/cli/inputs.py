"""A command's model and data files, brought into the form that the other needs."""

import dataclasses
import itertools
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from tqdm import tqdm

from widemargin import storage
from widemargin.formats import libsvm_data
from widemargin.formats.text import FormatError
from widemargin.tables import cells, columns, reading
from widemargin.tables.drift import Drift
from widemargin.tables.kinds import NUMBERS
from widemargin.tables.model import TableModel
from widemargin.tables.preparation import Preparation, SparsePreparation
from widemargin.tables.targets import CLASSIFICATION, REGRESSION


def dialect_of(settings: Namespace) -> reading.Dialect:
    names = [field.name for field in dataclasses.fields(reading.Dialect)]
    return reading.Dialect(**{name: getattr(settings, name) for name in names})


def labels_of(rows: libsvm_data.Rows) -> pd.Series:
    return pd.Series(rows.labels, rows.lines, name="label")


class Part(NamedTuple):
    """Some rows of a file."""

    written: pd.DataFrame  # the cells as they are in the file
    X: Any  # what the model takes
    features: Any  # what its SVM takes
    target: pd.Series | None


class SavedModel:
    """A model from `train`, or a bare estimator, which gets its numbers as they are."""

    def __init__(self, path: str) -> None:
        self.path, self.model = path, storage.load(path)
        self.is_bare = not isinstance(self.model, TableModel)
        self.svm = self.model if self.is_bare else self.model.svm
        self.summary: dict[str, Any] = getattr(self.model, "summary_", {})
        has_classes = is_classifier(self.svm) or hasattr(self.svm, "score_samples")
        self.task = CLASSIFICATION if has_classes else REGRESSION
        preparation = getattr(self.model, "preparation", None)
        self.missing = getattr(preparation, "missing", cells.ONLY_EMPTY)
        self.warnings: list[str] = []
        self._drift = Drift(preparation) if preparation else None

    def read(self, settings: Namespace, target: str | None = None) -> Iterator[Part]:
        """The data file, a part at a time. With `target`, even an empty one, it has labels."""
        path, dialect = settings.data, dialect_of(settings)
        preparation = None if self.is_bare else self.model.preparation
        is_sparse = reading.format_of(path, dialect) == "libsvm"
        if preparation and is_sparse != isinstance(preparation, SparsePreparation):
            this, that = ("a table", "in LIBSVM format")[:: -1 if is_sparse else 1]
            raise FormatError(f"{path} is {this}, but the data of {self.path} was {that}")
        if is_sparse:
            parts = self._sparse_parts(path, as_written=bool(getattr(settings, "id", None)))
        else:
            parts = self._table_parts(path, dialect, target)
        with tqdm(
            desc="Predicting", unit=" rows", disable=None, leave=False, delay=1, file=sys.stderr
        ) as bar:
            for part in parts:
                yield part
                bar.update(len(part.written))
        self.warnings += self._drift.warnings() if self._drift else []
        for message in self.warnings:
            warnings.warn(f"{path}: {message}", stacklevel=1)

    def _features(self, taken: Any) -> Any:
        if self._drift:
            self._drift.add(taken)
        return self.model.preparation.encode(taken)

    def _sparse_parts(self, path: str, *, as_written: bool) -> Iterator[Part]:
        spellings = libsvm_data.written_labels(path)
        for rows in libsvm_data.read_blocks(path):
            if self.is_bare:
                width = self.svm.n_features_in_
                if not libsvm_data.first_index(rows.X) or rows.X.shape[1] > width + 1:
                    raise FormatError(f"{path}: {self.path} takes only the indices 1 to {width}")
                X = features = libsvm_data.shifted(rows.X, -1, width)
            else:
                X = libsvm_data.shifted(rows.X, -self.model.preparation.first_index)
                features = self._features(self.model.preparation.take(X))
            written = labels_of(rows).to_frame()
            if as_written:
                written["label"] = list(itertools.islice(spellings, len(written)))
            yield Part(written, X, features, labels_of(rows))

    def _table_parts(
        self, path: str, dialect: reading.Dialect, target: str | None
    ) -> Iterator[Part]:
        preparation = self._preparation_for_table(target)
        layout = preparation.layout
        file = reading.TableFile(path, dialect, layout.names, layout, keep_empty=target is None)
        notation = file.written().notation(preparation.habits)
        for written in file.parts():
            X, names, labels = preparation.take(written, notation), list(written.columns), None
            if target is not None:
                labels = written[columns.select_one(names, target or layout.target)]
                if self.task == REGRESSION:
                    labels = preparation.quantities(labels, notation)
            if self.is_bare:
                used = [columns.find(names, name) for name in preparation.kinds]
                X = self._bare_features(X, written[used])
            yield Part(written, X, X if self.is_bare else self._features(X), labels)
        self.warnings += file.skips()

    def _preparation_for_table(self, target: str | None) -> Preparation:
        if not self.is_bare:
            return self.model.preparation
        if target == "":
            raise ValueError(f"{self.path} does not name its target: use --target")
        has_names = hasattr(self.svm, "feature_names_in_")
        names = (
            list(self.svm.feature_names_in_)
            if has_names
            else columns.positions(self.svm.n_features_in_)
        )
        layout = columns.Layout(
            (*names, target or str(len(names) + 1)), target or str(len(names) + 1), has_names
        )
        return Preparation(dict.fromkeys(names, NUMBERS), layout)

    def _bare_features(self, X: pd.DataFrame, written: pd.DataFrame) -> Any:
        if (gaps := X.isna().to_numpy()).any():
            row, place = np.argwhere(gaps)[0]
            raise cells.cell_error(
                written.iloc[:, place], row, "is missing, and this model fills no gaps"
            )
        return X if hasattr(self.svm, "feature_names_in_") else X.to_numpy()
