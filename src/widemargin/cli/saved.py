"""A saved model, and a data file brought into the form that it takes."""

import itertools
import sys
import warnings
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_outlier_detector
from tqdm import tqdm

from widemargin import storage
from widemargin.arrays import Matrix
from widemargin.cli import inputs
from widemargin.formats import libsvm_data
from widemargin.formats.text import FormatError
from widemargin.tables import cells, columns, reading
from widemargin.tables.drift import Drift
from widemargin.tables.model import TableModel
from widemargin.tables.notation import Habits, Notation
from widemargin.tables.preparation import SparsePreparation
from widemargin.tables.targets import CLASSIFICATION, REGRESSION


class Part(NamedTuple):
    """Some rows of a file."""

    written: pd.DataFrame  # the cells as they are in the file
    X: Any  # what the model takes
    features: Any  # what its SVM takes
    target: pd.Series | None


def load(path: str) -> "SavedModel":
    model = storage.load(path)
    return (_Trained if isinstance(model, TableModel) else _Bare)(path, model)


class SavedModel(ABC):
    missing = cells.ONLY_EMPTY  # among the targets

    def __init__(self, path: str, model: Any) -> None:
        self.path, self.model, self.svm = path, model, getattr(model, "svm", model)
        self.classes = getattr(self.svm, "classes_", None)
        if is_outlier_detector(self.svm):
            self.classes = np.array([-1, 1])
        self.task = REGRESSION if self.classes is None else CLASSIFICATION
        self.warnings: list[str] = []

    def read(self, settings: Namespace, *, labelled: bool) -> Iterator[Part]:
        """The data file, a part at a time. Once it is all read, any warnings are given."""
        is_sparse = reading.format_of(settings.data, inputs.dialect_of(settings)) == "libsvm"
        parts = self._sparse_parts(settings) if is_sparse else self._table_parts(settings, labelled)
        with tqdm(
            desc="Predicting", unit=" rows", disable=None, leave=False, delay=1, file=sys.stderr
        ) as bar:
            for part in parts:
                yield part
                bar.update(len(part.written))
        self.warnings += self._drift_warnings()
        for message in self.warnings:
            warnings.warn(f"{settings.data}: {message}", stacklevel=1)

    def _sparse_parts(self, settings: Namespace) -> Iterator[Part]:
        spellings = libsvm_data.written_labels(settings.data)
        for rows in libsvm_data.read_blocks(settings.data):
            written = inputs.labels_of(rows).to_frame()
            if getattr(settings, "id", None):  # Only then is a second reading worth its time.
                written["label"] = list(itertools.islice(spellings, len(written)))
            yield Part(written, *self._from_sparse(rows.X, settings.data), inputs.labels_of(rows))

    def _drift_warnings(self) -> list[str]:
        return []

    @abstractmethod
    def _from_sparse(self, X: Matrix, source: str) -> tuple[Any, Any]:
        """Rows of a LIBSVM file, as the model takes them and as its SVM does."""

    @abstractmethod
    def _table_parts(self, settings: Namespace, labelled: bool) -> Iterator[Part]: ...


class _Trained(SavedModel):
    """A model from `train`, which prepares new rows as it did its own."""

    def __init__(self, path: str, model: TableModel) -> None:
        super().__init__(path, model)
        self._preparation, self._drift = model.preparation, Drift(model.preparation)
        self._is_sparse = isinstance(model.preparation, SparsePreparation)
        if not self._is_sparse:
            self.missing = model.preparation.missing

    def _features(self, taken: Any) -> Matrix:
        self._drift.add(taken)
        return self._preparation.encode(taken)

    def _drift_warnings(self) -> list[str]:
        return self._drift.warnings()

    def _from_sparse(self, X: Matrix, source: str) -> tuple[Any, Any]:
        if not self._is_sparse:
            raise FormatError(
                f"{source} is in LIBSVM format, but the data of {self.path} was a table"
            )
        X = libsvm_data.shifted(X, -self._preparation.first_index)
        return X, self._features(self._preparation.take(X))

    def _table_parts(self, settings: Namespace, labelled: bool) -> Iterator[Part]:
        path, preparation = settings.data, self._preparation
        if self._is_sparse:
            raise FormatError(
                f"{path} is a table, but the data of {self.path} was in LIBSVM format"
            )
        dialect, layout = inputs.dialect_of(settings), preparation.layout
        file = reading.TableFile(path, dialect, layout.names, layout, keep_empty=not labelled)
        notation = file.notation(preparation.habits)
        for written in file.parts():
            X, target = preparation.take(written, notation), None
            if labelled:
                name = columns.select_one(list(written.columns), settings.target or layout.target)
                target = written[name]
                if self.task == REGRESSION:
                    target = preparation.quantities(target, notation)
            yield Part(written, X, self._features(X), target)
        self.warnings += file.doubts()


class _Bare(SavedModel):
    """An estimator that was saved from Python. It gets the numbers as they are."""

    def _from_sparse(self, X: Matrix, source: str) -> tuple[Any, Any]:
        width = self.svm.n_features_in_
        if not libsvm_data.first_index(X) or X.shape[1] > width + 1:
            raise FormatError(f"{source}: {self.path} takes only the indices 1 to {width}")
        X = libsvm_data.shifted(X, -1, width)
        return X, X

    def _table_parts(self, settings: Namespace, labelled: bool) -> Iterator[Part]:
        if labelled and not settings.target:
            raise ValueError(f"{self.path} does not name its target: use --target")
        own = list(getattr(self.svm, "feature_names_in_", ()))
        dialect = inputs.dialect_of(settings)
        file = reading.TableFile(settings.data, dialect, own, keep_empty=not labelled)
        notation = file.notation(Habits())
        for written in file.parts():
            names = list(written.columns)
            name = columns.select_one(names, settings.target) if labelled else None
            if own and dialect.header is not False:
                used = columns.find_all(names, own)
            else:
                used = self._by_position(names, name, getattr(settings, "id", []))
            X = pd.DataFrame(_numbers(written[used], notation), columns=own or None)
            target = written[name] if name else None
            if name and self.task == REGRESSION:
                target = notation.rewrite(written[[name]])[name]
            X = X if own else X.to_numpy()
            yield Part(written, X, X, target)
        self.warnings += file.doubts()

    def _by_position(self, names: list[str], target: str | None, ids: list[str]) -> list[str]:
        """The columns besides the target, and besides the identifiers if there are too many."""
        used, width = [name for name in names if name != target], self.svm.n_features_in_
        if len(used) > width:
            carried = set(columns.select(names, ids))
            used = [name for name in used if name not in carried]
        if len(used) != width:
            remedy = ": name the others with --id" if len(used) > width and not target else ""
            raise cells.TableError(
                f"it has {len(used)} features, but {self.path} takes {width}, by position{remedy}"
            )
        return used


def _numbers(written: pd.DataFrame, notation: Notation) -> Matrix:
    numbers = cells.require_number_block(notation.rewrite(written), cells.USUAL)
    if (gaps := np.isnan(numbers)).any():
        row, place = np.argwhere(gaps)[0]
        problem = "is missing, and this model fills no gaps"
        raise cells.cell_error(written.iloc[:, place], row, problem)
    return numbers
