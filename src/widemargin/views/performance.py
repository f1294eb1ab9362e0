"""The report's scores: for classes, for quantities, or for a one-class model."""

from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from widemargin.arrays import Indices
from widemargin.tables.scoring import balanced_accuracy, quantity_metrics
from widemargin.views.document import Block, Heading, Paragraph, Table
from widemargin.views.page import Picture
from widemargin.views.plots import scores
from widemargin.views.subject import Subject

_MOST_IN_MATRIX = 30
_METRIC_NAMES = {"r2": "R²", "rmse": "root mean squared error", "mae": "mean absolute error"}


def performance(subject: Subject, predicted: Any) -> list[Block]:
    if subject.has_classes:
        return _of_classes(subject, predicted)
    if subject.is_regressor:
        return _of_quantities(subject, predicted)
    outside = predicted < 0
    return [
        Paragraph(f"{outside.sum():,} of them ({outside.mean():.1%}) are outside the frontier.")
    ]


def recorded_performance(model: Any) -> list[Block]:
    """The scores on unseen rows that `widemargin.train` measured, if it made the model."""
    if not (recorded := getattr(model, "summary_", {}).get("scores")):
        return []
    lines = [
        [_METRIC_NAMES.get(name, name.replace("_", " "))]
        + [_figure(it[key], name) for key in ("value", "spread", "baseline")]
        for name, it in recorded["metrics"].items()
    ]
    return [
        Heading("Expected scores on new rows"),
        Paragraph(f"Measured in training, on {recorded['rows']:,} rows: {recorded['method']}."),
        Table(["score", "model", "spread between folds", "trivial guess"], lines, [0]),
    ]


def _of_classes(subject: Subject, predicted: Any) -> list[Block]:
    classes = subject.classes.tolist()
    place_of = {it: i for i, it in enumerate(dict.fromkeys(classes + subject.y.tolist()))}
    names = subject.class_names + [f"{it} (never seen)" for it in list(place_of)[len(classes) :]]
    truth = np.array([place_of[it] for it in subject.y.tolist()])
    answers = subject.places(predicted)
    matrix = confusion_matrix(truth, answers, labels=range(len(names)))
    hits, actual, called = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    overall = [
        ["accuracy", _share(hits.sum(), actual.sum()), _share(actual.max(), actual.sum())],
        [
            "balanced accuracy",
            f"{balanced_accuracy(truth, answers):.1%}",
            _share(1, np.count_nonzero(actual)),
        ],
    ]
    each = [
        [name, f"{actual[i]:,}", _share(hits[i], actual[i]), _share(hits[i], called[i])]
        for i, name in enumerate(names)
    ]
    return [
        Table(["score", "model", "always the commonest class"], overall, [0]),
        Paragraph(
            "Recall is the share of a class that the model finds. "
            "Precision is the share of its calls for that class that are right."
        ),
        Table(["class", "rows", "recall", "precision"], each, [0]),
        *_confusions(names, matrix[:, : len(classes)]),
    ]


def _confusions(names: list[str], matrix: Indices) -> list[Block]:
    if len(names) <= _MOST_IN_MATRIX:
        lines = [[names[i], *(f"{n:,}" if n else "·" for n in row)] for i, row in enumerate(matrix)]
        return [
            Paragraph("The confusion matrix:"),
            Table(["true ↓  predicted →", *names[: matrix.shape[1]]], lines, [0]),
        ]
    errors = matrix * (1 - np.eye(len(matrix), matrix.shape[1], dtype=np.intp))
    order = np.argsort(-errors, axis=None)[:_MOST_IN_MATRIX]
    worst = zip(*np.unravel_index(order, errors.shape), strict=True)
    lines = [[names[i], names[j], f"{errors[i, j]:,}"] for i, j in worst if errors[i, j]]
    return [
        Paragraph("The commonest confusions:"),
        Table(["true class", "predicted as", "rows"], lines, [0, 1]),
    ]


def _of_quantities(subject: Subject, predicted: Any) -> list[Block]:
    y = subject.y
    both = [quantity_metrics(y, guess) for guess in (predicted, np.full(len(y), y.mean()))]
    lines = [[name, *(_figure(it[key], key) for it in both)] for key, name in _METRIC_NAMES.items()]
    return [
        Table(["score", "model", "always the mean"], lines, [0]),
        Picture(
            "Residuals. A curve or a fan in them is structure that the model has missed.",
            lambda ax: scores.residuals(y, predicted, subject.target_name, ax=ax),
            (7, 4),
        ),
    ]


def _figure(value: float | None, metric: str) -> str:
    form = {"r2": "z.3f", "rmse": ".4g", "mae": ".4g"}.get(metric, ".1%")
    return "–" if value is None else format(value, form)


def _share(part: Any, whole: Any) -> str:
    return f"{part / whole:.1%}" if whole else "–"
