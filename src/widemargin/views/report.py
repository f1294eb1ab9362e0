"""A model's report: one HTML page of its scores, its columns, its plots and its certificate."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from widemargin.estimators import validation
from widemargin.estimators.descent import GradientDescentSVC
from widemargin.formats.text import counted
from widemargin.kernels.given import take_rows
from widemargin.runtime.files import PathLike, check_writable, replacing
from widemargin.tables.scoring import balanced_accuracy
from widemargin.views import importance
from widemargin.views.columns import is_missing
from widemargin.views.document import Block, Heading, Lines, Paragraph
from widemargin.views.page import Picture, page
from widemargin.views.performance import performance, recorded_performance
from widemargin.views.plots import scores, search, window
from widemargin.views.plots.boundary import boundary
from widemargin.views.plots.curve import curve
from widemargin.views.plots.descent import descent
from widemargin.views.plots.margins import height, margins
from widemargin.views.subject import Subject

_MOST_BARS = 20


def report(
    model: Any,
    X: Any,
    y: Any,
    path: PathLike,
    *,
    test: Any = None,
    title: str | None = None,
    predictions: Any = None,
    rule: str | None = None,
) -> Path:
    """Write one self-contained HTML page about a fitted model, and return its path.

    Parameters
    ----------
    model : fitted estimator
        It may be inside a pipeline or a search.
    X, y : array-like, sparse matrix or data frame
        The rows to draw, and to score unless there is a `test`. A one-class model's y is None.
    path : str or path
        The file to write. It is replaced only when the page is complete.
    test : (X, y), default=None
        Held-out rows, for the scores and the columns' importance.
    title : str, default=None
        The page's heading.
    predictions : array-like, default=None
        What to score in place of `model.predict`: one for each row of `test`, or else of X.
    rule : str, default=None
        How the `predictions` were made, such as "yes if its probability is 0.9 or more".
    """
    check_writable(path)
    if model is None:
        raise ValueError("report needs a fitted model, but the model is None.")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise ValueError("test must be a pair (X, y) of held-out rows and their targets.")
    if rule is not None and predictions is None:
        raise ValueError("rule describes predictions, but none were given.")
    given = Subject(model, X, y)
    whole = given if test is None or (test[0] is X and test[1] is y) else Subject(model, *test)
    drawn = _of_known_classes(given)
    scored = drawn if whole is given else _of_known_classes(whole)
    remarks = [
        _which_rows(whole, is_held_out=test is not None and test[0] is not X),
        whole.left_out_note,
        _unseen_note(whole.n_rows - scored.n_rows),
        "" if predictions is None else _rule_note(rule),
    ]
    blocks: list[Block] = [
        Lines(_settings(drawn.svm)),
        *_units_note(model),
        *recorded_performance(model),
        Heading("Scores"),
        Paragraph(" ".join(filter(None, remarks))),
        *performance(whole, _predicted(whole, predictions)),
        Heading("Which columns matter"),
        *_columns(scored),
        Heading("The model"),
        *_pictures(drawn, scored),
        Heading("Certificate"),
        *_certificate(drawn),
    ]
    text = page(title or _title(given), blocks)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", errors="replace")
    return Path(path)


def _of_known_classes(subject: Subject) -> Subject:
    """The rows that have a side of the boundary to be on."""
    if not subject.has_classes:
        return subject
    classes, labels = set(subject.classes.tolist()), subject.y.tolist()
    if any(map(is_missing, set(labels))):
        raise ValueError("y has missing labels. Leave those rows out.")
    known = np.flatnonzero([label in classes for label in labels])
    if len(known) in (0, subject.n_rows):  # With none, the error that follows names the classes.
        return subject
    return Subject(subject.model, take_rows(subject.X, known), subject.y[known])


def _predicted(subject: Subject, predictions: Any) -> Any:
    if predictions is None:
        return subject.predict(subject.Z)
    predictions = subject.one_for_each_row(predictions, "predictions")
    return predictions if subject.has_classes else validation.check_quantities(predictions)


def _unseen_note(count: int) -> str:
    if not count:
        return ""
    return (
        f"Classes that the model never saw have {counted(count, 'row')}. Such rows count as errors "
        "here, and are left out of the sections below."
    )


def _rule_note(rule: str | None) -> str:
    source = f"follow this rule: {rule.rstrip('.')}" if rule else "were given to the report"
    return f"The predictions scored here {source}. Other sections show the model's own predictions."


def _title(subject: Subject) -> str:
    target = subject.target_name
    return type(subject.svm).__name__ + (" report" if target == "y" else f" for {target}")


def _settings(svm: Any) -> str:
    """The estimator as it prints, with its long numbers rounded."""
    return re.sub(r"(?<==)\d+\.\d{7,}(e-\d+)?", lambda it: f"{float(it[0]):.4g}", repr(svm))


def _units_note(model: Any) -> list[Block]:
    if not (unit := getattr(model, "summary_", {}).get("target_unit")):
        return []
    words = "C and epsilon are in the target's own units here. Training takes and prints them"
    return [Paragraph(f"{words} divided by its deviation, {unit:.4g}.")]


def _which_rows(subject: Subject, *, is_held_out: bool) -> str:
    count, warning = counted(subject.n_rows, "row"), "expect lower scores on new rows."
    if subject.is_training_set:
        return f"On the {count} that the model was trained on: {warning}"
    if is_held_out:
        return f"On {count} held out from training."
    if subject.is_training_set is None:
        return f"On the {count} given to the report. If the model was trained on them, {warning}"
    return f"On the {count} given to the report, which are not the training set as it was fitted."


def _columns(subject: Subject) -> list[Block]:
    if getattr(subject.svm, "kernel", None) == "precomputed" or len(subject.X.shape) != 2:
        return [Paragraph("The model sees its rows only through a kernel, so it has no columns.")]
    if (count := subject.columns.count) > importance.MOST_COLUMNS:
        return [Paragraph(f"Not measured: {count:,} columns are over {importance.MOST_COLUMNS:,}.")]
    score = _r_squared if subject.is_regressor else balanced_accuracy
    measure = "R²" if subject.is_regressor else "balanced accuracy"
    if subject.y is None:
        measure = "agreement with its own answers"
    chosen, drops, n_rows = importance.shuffled_drops(subject, score)
    order = np.argsort(-drops.mean(axis=1), kind="stable")
    if not len(top := order[drops[order].any(axis=1)][:_MOST_BARS]):
        return [Paragraph(f"No single column changes the {measure} when it is shuffled.")]
    names = [subject.columns.name(index) for index in chosen[top]]
    some = f"The {len(top)} of {count:,} columns that count most. " if len(top) < count else ""
    if len(chosen) < count:
        some += f"Only the {len(chosen)} that move the decision values most were scored. "
    caption = (
        f"{some}Each was shuffled {importance.N_SHUFFLES} times, on {n_rows:,} of the rows "
        "scored above; the lines show the range. Columns that can stand in for each other look "
        "less important than they are."
    )
    size = 7, 1.0 + 0.26 * len(top)
    return [
        Picture(caption, lambda ax: scores.importances(names, drops[top], measure, ax=ax), size)
    ]


def _r_squared(truth: Any, predicted: Any) -> float:
    return float(r2_score(truth, predicted)) if len(truth) > 1 else np.nan


def _pictures(subject: Subject, scored: Subject) -> Iterator[Block]:
    given = subject.model, subject.X, subject.y
    can_draw = not window.obstacle(subject)
    if can_draw and window.evident_columns(subject, 1):
        if not subject.is_multiclass:
            yield Picture("The model along its one feature.", lambda ax: curve(*given, ax=ax))
    elif can_draw and not subject.is_regressor and subject.Z.shape[1] > 1:
        yield Picture(
            "The rows, over the regions that the model assigns.", lambda ax: boundary(*given, ax=ax)
        )
        if isinstance(subject.svm, GradientDescentSVC):
            yield Picture("The line as descent moved it.", lambda ax: descent(*given, ax=ax))
    wrong = "in error" if subject.has_classes else "outliers"
    caption = f"How far the scored rows are from the boundary. Those to the left of it are {wrong}."
    if subject.is_regressor:
        caption = "The errors against the tube. Those inside it cost nothing."
    yield Picture(
        caption, lambda ax: margins(scored.model, scored.X, scored.y, ax=ax), (7, height(scored))
    )
    if not search.obstacle(subject.model):
        caption = "The cross-validated score of each setting that the search tried."
        yield Picture(caption, lambda ax: search.search(subject.model, ax=ax))


def _certificate(subject: Subject) -> list[Block]:
    if subject.is_imported:
        return [Paragraph("The model was fitted elsewhere, and came without one.")]
    if isinstance(svm := subject.svm, GradientDescentSVC):
        return [
            Paragraph(f"Descent proves no optimum. Its last loss was {svm.loss_path_[-1]:.6g}.")
        ]
    return [
        Paragraph("The optimum lies between the two objectives, so their gap bounds what is lost."),
        Lines(str(svm.certificate_)),
    ]
