"""From features to the columns of a file of predictions."""

import csv
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from widemargin.arrays import Matrix
from widemargin.tables import targets
from widemargin.tables.texts import matches, trimmed


class Predictor:
    """With a `threshold`, a row is of the `positive` class if its probability is that or more."""

    def __init__(
        self,
        svm: Any,
        probabilities: bool = False,
        threshold: float | None = None,
        positive: str | None = None,
    ) -> None:
        self._svm, self._probabilities, self._threshold = svm, probabilities, threshold
        self.classes = getattr(svm, "classes_", None)
        if (probabilities or threshold is not None) and not hasattr(svm, "predict_proba"):
            cause = "is no classifier" if self.classes is None else "was trained without them"
            raise ValueError(f"there are no probabilities, because the model {cause}")
        if positive is not None and threshold is None:
            raise ValueError("--positive needs --threshold")
        self._place = 1
        if threshold is not None and self.classes is not None:
            labels = self.classes.tolist()
            if len(labels) != 2:
                raise ValueError(f"a threshold needs two classes, but the model has {len(labels)}")
            if positive is not None:
                found = targets.as_classes([positive], self.classes)
                if found not in ([label] for label in labels):
                    raise ValueError(f"{positive!r} is neither {labels[0]!r} nor {labels[1]!r}")
                self._place = labels.index(found[0])

    def rule(self) -> dict[str, Any]:
        if self._threshold is None:
            return {}
        return {"threshold": self._threshold, "positive": self._svm.classes_[self._place]}

    def columns(self, features: Matrix) -> list[pd.Series]:
        """The predictions, and then each class's probability if those are wanted."""
        if self.classes is None or (self._threshold is None and not self._probabilities):
            return [pd.Series(self._svm.predict(features), name="prediction")]
        shares = self._svm.predict_proba(features)
        if self._threshold is None:
            labels = self._svm.predict(features)
        else:
            is_positive = shares[:, self._place] >= self._threshold
            labels = self.classes[np.where(is_positive, self._place, 1 - self._place)]
        return [pd.Series(labels, name="prediction")] + [
            pd.Series(shares[:, place], name=f"probability_{label}")
            for place, label in enumerate(self.classes if self._probabilities else ())
        ]


def write_columns(file: TextIO, table: Sequence[pd.Series], delimiter: str, *, first: bool) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    if first:
        writer.writerow(_inert(pd.Series([column.name for column in table])))
    writer.writerows(zip(*map(_inert, table), strict=True))


def _inert(column: pd.Series) -> list[Any]:
    """The cells, with a quote before any that a spreadsheet would run as a formula."""
    if column.dtype.kind == "f" and not column.hasnans:
        return column.tolist()
    texts = trimmed(column)
    is_formula = matches(texts, r"(?s)^([=@＝＠]|[-+－＋].)")
    is_formula &= ~matches(texts, r"^[-+][0-9.,]+([eE][-+]?[0-9]+)?$")
    marked = pc.replace_substring_regex(texts, "^", "'", max_replacements=1)
    texts = pc.if_else(is_formula, marked, texts)
    # The csv module quotes a cell that has a line feed, but not one with only a carriage return.
    return pc.replace_substring_regex(texts, "\r\n?", "\n").to_pylist()
