"""The whole job: from a raw table to a scored model."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from tqdm import tqdm

from widemargin.arrays import Indices, Values
from widemargin.kernels.given import take_rows
from widemargin.tables import cells, intake, repeats, scoring, targets
from widemargin.tables.cells import TableError
from widemargin.tables.drift import warnings_about
from widemargin.tables.fitting import Recipe
from widemargin.tables.intake import Names
from widemargin.tables.labelled import Labelled, held_out, read_labelled
from widemargin.tables.model import TableModel
from widemargin.tables.notation import Written
from widemargin.tables.preparation import deviation
from widemargin.tables.targets import CLASSIFICATION, REGRESSION
from widemargin.tables.texts import trimmed

_N_FOLDS = 5
_MOST_ROWS_TO_FOLD = 20_000
_MOST_ROWS_TO_FOLD_A_SEARCH = 1_000
_RARE = 1 / 3  # of the commonest class's rows
_MOST_CLASSES = 1_000


class TestTableError(TableError):
    """A fault in the test table, and not in the training one."""


def train(
    data: Any,
    target: Any,
    *,
    task: str | None = None,
    features: Names = (),
    drop: Names = (),
    numeric: Names = (),
    categorical: Names = (),
    missing: Collection[str] = cells.MISSING,
    not_missing: Collection[str] = (),
    decimal: str | None = None,
    scale: bool = True,
    class_weight: Mapping[Any, float] | str | None = "auto",
    probability: bool = True,
    tune: bool = False,
    folds: int | None = None,
    test: Any = None,
    group: str | int | None = None,
    seed: int = 0,
    verbose: bool = False,
    **svm_parameters: Any,
) -> TableModel:
    """Prepare a raw table, score an SVM on held-out rows, and fit it to all of them.

    Parameters
    ----------
    data : data frame or sparse matrix
        The training rows. A row without a target is dropped.
    target : str, or array-like for a sparse matrix
        The name of the column to predict, or the targets themselves.
    task : {"classification", "regression"}, default=None
        By default it is chosen from the target.
    features, drop : list of str
        Use only these columns, or leave these out.
    numeric, categorical : list of str
        Use these columns as numbers or as categories, whatever they look like.
    missing : list of str
        The texts, besides an empty one, that stand for a missing value.
    not_missing : list of str
        Texts that are values, though they would count as missing.
    decimal : {".", ","}, default=None
        The decimal mark, for a text like 1,234 in a table that does not show it.
    scale : bool, default=True
        Whether to standardise the numbers.
    class_weight : "auto", "balanced", dict or None, default="auto"
        "auto" is "balanced" if a class has under a third of the commonest one's rows.
    probability : bool, default=True
        Whether a classifier can give probabilities.
    tune : bool, default=False
        Whether to search for C and gamma. The scores come from rows that the search never saw.
    folds : int, default=None
        The number of folds: by default 5, or 1 for large data. 1 holds out a fifth of the rows,
        and 0 scores nothing.
    test : data frame, or (X, y) for a sparse matrix, default=None
        Rows to score on instead. They are never trained on, and copies of training rows are
        left out.
    group : str, default=None
        A column, such as a patient's number, whose rows must be held out together.
    seed : int, default=0
        Seeds the folds.
    verbose : bool, default=False
        Whether to show a progress bar.
    **svm_parameters
        For `SVC` or `SVR`. A regression's C and epsilon are for a target scaled to deviation 1.

    Returns
    -------
    model : TableModel
        It predicts from raw tables. `summary_` holds the decisions and the scores.
    """
    if task not in (None, CLASSIFICATION, REGRESSION):
        raise ValueError(f"task must be {CLASSIFICATION!r} or {REGRESSION!r}; got {task!r}.")
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}; got {seed}.")
    if folds is not None and (folds < 0 or test is not None):
        raise ValueError("folds must be 0 or more, and cannot be combined with test rows.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    gaps = cells.Missing.of(missing, not_missing)
    overrides = features, drop, numeric, categorical
    if sp.issparse(data):
        if group is not None or any(len(np.atleast_1d(names)) for names in overrides):
            raise TableError("sparse data has no named columns to choose or to group by")
        table = intake.sparse_table(data, target, scale)
    else:
        data = data if isinstance(data, Written) else Written(data, decimal)
        test = test if test is None or isinstance(test, Written) else Written(test, decimal)
        has_labels = task == CLASSIFICATION
        table = intake.dense_table(
            data, target, group, overrides, gaps, scale, has_labels=has_labels
        )

    task, reason = (task, "as asked") if task else targets.choose_task(table.target, gaps)
    known, y = targets.read_target(table.target if task == REGRESSION else table.labels, task, gaps)
    markers = sorted(set(trimmed(table.labels[~known]).to_pylist()) - {""})
    _check_target(y, task, str(table.target.name), markers)
    X = take_rows(table.X, np.flatnonzero(known))
    identities, are_copies = repeats.identities(X, y)
    groups = identities if are_copies else None
    if table.groups is not None:
        groups = _group_codes(table.groups[known], gaps)
    weights = _class_weights(class_weight, y, task)
    scoring_name = "balanced_accuracy" if task == CLASSIFICATION and _has_rare_class(y) else None
    recipe = Recipe(table.preparation, task, svm_parameters, weights, seed, tune, scoring_name)

    if folds is None:
        most = _MOST_ROWS_TO_FOLD_A_SEARCH if tune else _MOST_ROWS_TO_FOLD
        folds = 0 if test is not None else _N_FOLDS if len(y) <= most else 1
    splits = _held_out(y, task, groups, folds, seed)
    if test is not None:
        test, counts = _test_rows(test, table.preparation, task, Labelled(X, y))
    elif are_copies and table.groups is None:
        counts = {"copies_kept_together": len(y) - len(pd.unique(identities))}
    else:
        twins = (np.isin(identities[held], identities[~held]).sum() for held in splits)
        counts = {"also_in_training": int(sum(twins))}
    with tqdm(desc="Training", total=len(splits) + 1, unit="fit", disable=not verbose) as bar:
        trials = []
        for held in splits:
            trials.append(_try_without(held, recipe, X, y, groups))
            bar.update()
        model = recipe.fit(X, y, groups, probability=probability)
        bar.update()

    trivial = scoring.trivial_prediction(y, task)
    method = f"{len(splits)}-fold cross-validation" if len(splits) > 1 else "one held-out split"
    if test is not None:
        for message in warnings_about(model.preparation.take(test.X), model.preparation):
            warnings.warn(f"in the test rows, {message}", stacklevel=2)
        method, trials = "test rows", [scoring.Trial(test.y, model.predict(test.X), trivial)]
    model.summary_ = {
        "target": table.target.name,
        "task": task,
        "task_reason": reason,
        "rows": len(y),
        "rows_without_target": len(known) - len(y),
        "missing_labels": markers if task == CLASSIFICATION else [],
        "columns": [{"name": name, **it._asdict()} for name, it in table.decisions.items()],
        "scaled": scale,
        "target_unit": deviation(y) if task == REGRESSION else None,
        "class_weight": "as given" if isinstance(weights, dict) else weights,
        "tuned": tune,
        "seed": seed,
        "baseline": trivial,
        "scores": {"method": method, **counts, **scoring.score(trials, task)} if trials else None,
    }
    return model


def _test_rows(
    test: Any, preparation: Any, task: str, training: Labelled
) -> tuple[Labelled, dict[str, int]]:
    """Read before training, so that a fault in them shows at once."""
    classes = np.unique(training.y) if task == CLASSIFICATION else None
    try:
        return held_out(read_labelled(test, preparation, classes), training)
    except TableError as error:
        raise TestTableError(str(error)) from None


def _check_target(y: Values, task: str, name: str, markers: list[str]) -> None:
    n_distinct = len(pd.unique(y))
    if n_distinct < 2:
        found = f"is {y.tolist()[0]!r} in every row" if len(y) else "is empty"
        hint = f"; if {markers[0]!r} is a label, use --not-missing {markers[0]}" if markers else ""
        raise TableError(
            f"the target, column {name!r}, {found}, so there is nothing to learn{hint}"
        )
    if task == CLASSIFICATION and n_distinct > min(_MOST_CLASSES, max(20, len(y) / 2)):
        raise TableError(
            f"the target, column {name!r}, has {n_distinct:,} classes in {len(y):,} rows; the "
            f"limit is {_MOST_CLASSES:,} classes, with two rows each on average"
        )


def _group_codes(column: pd.Series, missing: cells.Missing) -> Indices:
    levels = cells.read_levels(column, missing)
    if (is_empty := levels.is_missing).any():
        raise cells.cell_error(column, int(is_empty.argmax()), "is missing, but names the group")
    return levels.codes


def _has_rare_class(y: Values) -> bool:
    counts = np.unique(y, return_counts=True)[1]
    return bool(counts.min() < _RARE * counts.max())


def _class_weights(wanted: Any, y: Values, task: str) -> Any:
    if task == REGRESSION:
        if wanted not in ("auto", None):
            raise TableError("class weights are for classification, but the task is regression")
        return None
    classes = np.unique(y)
    if isinstance(wanted, Mapping):
        labels = targets.as_classes(list(wanted), classes)
        if unknown := set(labels) - set(classes.tolist()):
            raise TableError(f"the target has no class {unknown.pop()!r} to weigh")
        given = dict(zip(labels, wanted.values(), strict=True))
        return dict.fromkeys(classes.tolist(), 1.0) | given
    if wanted == "auto":
        return "balanced" if _has_rare_class(y) else None
    return wanted


def _held_out(y: Values, task: str, groups: Indices | None, folds: int, seed: int) -> list[Values]:
    """For each split, which rows it holds out."""
    if not folds:
        return []
    fold_of = scoring.deal(y, task, groups, _N_FOLDS if folds == 1 else min(folds, len(y)), seed)
    return [fold_of == fold for fold in np.unique(fold_of)[:folds]]


def _try_without(
    held: Values, recipe: Recipe, X: Any, y: Values, groups: Indices | None
) -> scoring.Trial:
    kept, trivial = np.flatnonzero(~held), scoring.trivial_prediction(y[~held], recipe.task)
    if (y[kept] == y[kept[0]]).all():  # The split took away all but one value.
        return scoring.Trial(y[held], y[kept[:1]].repeat(held.sum()), trivial)
    model = recipe.fit(
        take_rows(X, kept), y[kept], None if groups is None else groups[kept], probability=False
    )
    return scoring.Trial(y[held], model.predict(take_rows(X, np.flatnonzero(held))), trivial)
