"""The whole job: from a raw table to a scored model."""

import warnings
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from tqdm import tqdm

from widemargin.arrays import Indices, Values
from widemargin.tables import cells, intake, repeats, scoring, targets
from widemargin.tables.cells import TableError
from widemargin.tables.fitting import Recipe
from widemargin.tables.intake import Names, Table
from widemargin.tables.labelled import HeldOut, Labelled
from widemargin.tables.model import TableModel
from widemargin.tables.notation import Written
from widemargin.tables.preparation import deviation
from widemargin.tables.targets import CLASSIFICATION, REGRESSION

_N_FOLDS = 5
_MOST_ROWS_TO_FOLD = 20_000
_MOST_ROWS_TO_FOLD_A_SEARCH = 1_000
_RARE = 1 / 3  # of the commonest class's rows
_CONSTRAINTS = {
    "task": [StrOptions({CLASSIFICATION, REGRESSION}), None],
    "decimal": [StrOptions({".", ","}), None],
    "folds": [Interval(Integral, 0, None, closed="left"), None],
    "group": [str, Integral, None],
    "seed": [Interval(Integral, 0, 2**32, closed="left")],
}


def train(
    data: Any,
    target: Any,
    *,
    task: str | None = None,
    features: Names = (),
    drop: Names = (),
    numeric: Names = (),
    categorical: Names = (),
    missing: Collection[str | float] = cells.MISSING,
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
    missing : list of str or numbers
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
    validate_parameter_constraints(_CONSTRAINTS, locals(), "train")
    gaps = cells.Missing.of(missing, not_missing)
    choices = intake.Choices(task, features, drop, numeric, categorical, group, gaps, scale)
    if sp.issparse(data):
        if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
            raise TypeError("For a sparse matrix, test must be a pair (X, y).")
        table = intake.sparse_table(data, target, choices)
    elif isinstance(target, str | Integral):
        table = intake.dense_table(Written(data, decimal), target, choices)
        test = None if test is None else Written(test, decimal)
    else:
        raise TypeError("target must be the name of a column of data. Put y in the table first.")
    try:
        held_out = None if test is None else table.test_rows(test)
    except (TypeError, ValueError) as error:
        error.add_note("This is about the test rows.")
        raise
    return run(
        table,
        held_out,
        svm_parameters,
        class_weight=class_weight,
        probability=probability,
        tune=tune,
        folds=folds,
        seed=seed,
        verbose=verbose,
    )


def run(
    table: Table,
    test: HeldOut | None,
    svm_parameters: dict[str, Any],
    *,
    class_weight: Any,
    probability: bool,
    tune: bool,
    folds: int | None,
    seed: int,
    verbose: bool,
) -> TableModel:
    """`train`, once its tables are taken in."""
    if test and folds is not None:
        raise ValueError("folds cannot be combined with test rows: give one or the other.")
    (X, y), task = table.rows, table.task
    weights = _class_weights(class_weight, y, task)
    tuned_for = "balanced_accuracy" if task == CLASSIFICATION and _has_rare_class(y) else None
    recipe = Recipe(table.preparation, task, svm_parameters, weights, seed, tune, tuned_for)

    identities, are_copies = repeats.identities(X, y)
    groups_copies = are_copies and table.groups is None
    groups = identities if groups_copies else table.groups
    if folds is None:
        most = _MOST_ROWS_TO_FOLD_A_SEARCH if tune else _MOST_ROWS_TO_FOLD
        folds = _N_FOLDS if len(y) <= most else 1
    splits = [] if test or not folds else _splits(y, task, groups, folds, seed)
    with tqdm(desc="Training", total=len(splits) + 1, unit="fit", disable=not verbose) as bar:
        trials = []
        for held in splits:
            trials.append(_try_without(held, recipe, table.rows, groups))
            bar.update()
        model = recipe.fit(X, y, groups, probability=probability)
        bar.update()

    trivial = scoring.trivial_prediction(y, task)
    if test:
        predicted, drift = model.predict_and_compare(test.rows.X)
        for message in drift:
            warnings.warn(f"in the test rows, {message}", stacklevel=3)
        trials = [scoring.Trial(test.rows.y, predicted, trivial)]
        how = {"method": "test rows", **test.counts}
    else:
        how = _describe_splits(splits, identities, groups_copies)
    model.summary_ = table.summary | {
        "target_unit": deviation(y) if task == REGRESSION else None,
        "class_weight": "as given" if isinstance(weights, dict) else weights,
        "tuned": tune,
        "seed": seed,
        "baseline": trivial,
        "scores": how | scoring.score(trials, task) if trials else None,
    }
    return model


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


def _splits(y: Values, task: str, groups: Indices | None, folds: int, seed: int) -> list[Values]:
    """For each split, which rows it holds out."""
    fold_of = scoring.deal(y, task, groups, _N_FOLDS if folds == 1 else min(folds, len(y)), seed)
    return [fold_of == fold for fold in np.unique(fold_of)[:folds]]


def _describe_splits(
    splits: list[Values], identities: Indices, groups_copies: bool
) -> dict[str, Any]:
    method = f"{len(splits)}-fold cross-validation" if len(splits) > 1 else "one held-out split"
    if groups_copies:
        n_copies = len(identities) - len(pd.unique(identities))
        return {"method": method, "copies_kept_together": n_copies}
    twins = (np.isin(identities[held], identities[~held]).sum() for held in splits)
    return {"method": method, "also_in_training": int(sum(twins))}


def _try_without(
    held: Values, recipe: Recipe, rows: Labelled, groups: Indices | None
) -> scoring.Trial:
    (X, y), test = rows.where(~held), rows.where(held)
    trivial = scoring.trivial_prediction(y, recipe.task)
    if (y == y[0]).all():  # The split took away all but one value.
        return scoring.Trial(test.y, y[:1].repeat(len(test.y)), trivial)
    model = recipe.fit(X, y, None if groups is None else groups[~held], probability=False)
    return scoring.Trial(test.y, model.predict(test.X), trivial)
