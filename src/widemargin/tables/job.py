"""The whole job: from a raw table to a scored model."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from tqdm import tqdm

from widemargin.arrays import Indices, Values
from widemargin.kernels.given import take_rows
from widemargin.tables import cells, columns, scoring, targets
from widemargin.tables.cells import TableError
from widemargin.tables.columns import CATEGORIES, LEFT_OUT, NUMBERS, Decision
from widemargin.tables.fitting import Recipe
from widemargin.tables.model import TableModel
from widemargin.tables.notation import Notation
from widemargin.tables.preparation import Preparation, SparsePreparation, deviation
from widemargin.tables.targets import CLASSIFICATION, REGRESSION

_N_FOLDS = 5
_MOST_ROWS_TO_FOLD = 20_000
_MOST_ROWS_TO_FOLD_A_SEARCH = 1_000
_RARE = 1 / 3  # of the commonest class's rows
_MOST_CLASSES = 1_000

Names = Sequence[str | int] | str | int


class TestTableError(TableError):
    """A fault in the test table, and not in the training one."""


class Labelled(NamedTuple):
    """The rows that have a target."""

    X: Any
    y: Values
    known: Values  # which of the table's rows they are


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
        Rows to score on instead. They are never trained on.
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
    missing = (missing,) if isinstance(missing, str) else tuple(missing)
    overrides = features, drop, numeric, categorical
    if sp.issparse(data):
        if group is not None or any(len(np.atleast_1d(names)) for names in overrides):
            raise TableError("sparse data has no named columns to choose or to group by")
        table = _sparse_table(data, target, scale)
    else:
        table = _dense_table(data, target, group, overrides, missing, scale)

    task, reason = (task, "as asked") if task else targets.choose_task(table.target, missing)
    known, y = targets.read_target(
        table.target if task == REGRESSION else table.labels, task, missing
    )
    _check_target(y, task, str(table.target.name))
    X = take_rows(table.X, np.flatnonzero(known))
    groups = None if table.groups is None else _group_codes(table.groups[known], missing)
    weights = _class_weights(class_weight, y, task)
    scoring_name = "balanced_accuracy" if task == CLASSIFICATION and _has_rare_class(y) else None
    recipe = Recipe(table.preparation, task, svm_parameters, weights, seed, tune, scoring_name)

    if folds is None:
        most = _MOST_ROWS_TO_FOLD_A_SEARCH if tune else _MOST_ROWS_TO_FOLD
        folds = 0 if test is not None else _N_FOLDS if len(y) <= most else 1
    if test is not None:
        test = _test_rows(test, table.preparation, task, y)
    splits = _held_out(y, task, groups, folds, seed)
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
        method, trials = "test rows", [scoring.Trial(test.y, model.predict(test.X), trivial)]
    model.summary_ = {
        "target": table.target.name,
        "task": task,
        "task_reason": reason,
        "rows": len(y),
        "rows_without_target": len(known) - len(y),
        "columns": [{"name": name, **it._asdict()} for name, it in table.decisions.items()],
        "scaled": scale,
        "target_unit": deviation(y) if task == REGRESSION else None,
        "class_weight": "as given" if isinstance(weights, dict) else weights,
        "tuned": tune,
        "seed": seed,
        "baseline": trivial,
        "scores": {"method": method, **scoring.score(trials, task)} if trials else None,
    }
    return model


def labelled_rows(model: TableModel, data: Any) -> Labelled:
    """The rows of a data frame, or of a sparse (X, y), that have the model's target."""
    classes = getattr(model.svm, "classes_", None)
    return _labelled(data, model.preparation, model.summary_["task"], classes)


def _labelled(data: Any, preparation: Any, task: str, classes: Values | None) -> Labelled:
    if isinstance(preparation, SparsePreparation):
        X, column, missing = sp.csr_array(data[0]), pd.Series(data[1], name="label"), ()
    else:
        X, missing = columns.named(data, preparation.layout), preparation.missing
        name = columns.find(X.columns, preparation.layout.target)
        column = X[name] if task == CLASSIFICATION else Notation().rewrite(X[[name]])[name]
    known, y = targets.read_target(column, task, missing, classes)
    return Labelled(take_rows(X, np.flatnonzero(known)), y, known)


def _test_rows(test: Any, preparation: Any, task: str, y: Values) -> Labelled:
    """Read before training, so that a fault in them shows at once."""
    try:
        rows = _labelled(test, preparation, task, np.unique(y) if task == CLASSIFICATION else None)
        if not len(rows.y):
            raise TableError("no test row has a target")
        return rows._replace(X=preparation.take(rows.X)) if hasattr(preparation, "kinds") else rows
    except TableError as error:
        raise TestTableError(str(error)) from None


class _Table(NamedTuple):
    X: Any
    target: pd.Series  # with its numbers in plain notation
    labels: pd.Series  # as written
    groups: pd.Series | None
    decisions: dict[str, Decision]
    preparation: Any


def _sparse_table(X: Any, y: Any, scale: bool) -> _Table:
    if np.shape(y) != (X.shape[0],):
        raise ValueError(f"For a sparse matrix, target must hold {X.shape[0]} values, one a row.")
    if not X.data.any():
        raise TableError("every feature is zero")
    labels = pd.Series(y, name="label")
    return _Table(sp.csr_array(X), labels, labels, None, {}, SparsePreparation(scale=scale))


def _dense_table(
    data: Any,
    target: Any,
    group: Any,
    overrides: Sequence[Names],
    missing: Collection[str],
    scale: bool,
) -> _Table:
    if np.ndim(data) != 2 and not isinstance(data, dict):
        raise TypeError(f"data must be a data frame or a sparse matrix, not {type(data).__name__}.")
    if np.ndim(target):
        raise TypeError("target must be the name of one of the data frame's columns.")
    data = columns.as_frame(data)
    frame, has_header = columns.named(data), not columns.lacks_header(data)
    names = list(frame.columns)

    def as_text(name: Any) -> str:
        # Whole numbers are pandas' labels, which count from 0 where there is no header.
        return str(name if has_header or isinstance(name, str) else name + 1)

    def chosen(wanted: Any) -> list[str]:
        return columns.select(
            names, list(map(as_text, [wanted] if np.isscalar(wanted) else wanted))
        )

    target = columns.select_one(names, as_text(target))
    group = None if group is None else columns.select_one(names, as_text(group))
    features, drop, numeric, categorical = (set(chosen(wanted)) for wanted in overrides)
    decisions = dict.fromkeys(
        set(names) - features if features else (), Decision(LEFT_OUT, "as asked")
    )
    decisions |= dict.fromkeys(numeric, Decision(NUMBERS, "as asked"))
    decisions |= dict.fromkeys(categorical, Decision(CATEGORIES, "as asked"))
    decisions |= dict.fromkeys(drop, Decision(LEFT_OUT, "as asked"))
    decisions |= {group: Decision(LEFT_OUT, "the groups")} if group else {}
    unused = [name for name, it in decisions.items() if it.kind == LEFT_OUT and name != target]
    plain = Notation().rewrite(frame, unused=unused)
    decisions = {
        name: decisions.get(name) or columns.decide(plain[name], missing)
        for name in names
        if name != target
    }
    kinds = {name: it.kind for name, it in decisions.items() if it.kind != LEFT_OUT}
    if not kinds:
        reasons = "; ".join(f"{name!r}: {it.reason}" for name, it in list(decisions.items())[:5])
        remedy = f" ({reasons}): use --numeric or --categorical to keep one" if reasons else ""
        raise TableError(f"there is no column to learn from besides the target{remedy}")
    layout = columns.Layout(tuple(names), target, has_header)
    preparation = Preparation(kinds, layout, missing, scale)
    groups = frame[group] if group else None
    return _Table(
        preparation.take(plain), plain[target], frame[target], groups, decisions, preparation
    )


def _check_target(y: Values, task: str, name: str) -> None:
    n_distinct = len(pd.unique(y))
    if n_distinct < 2:
        found = f"is {y.tolist()[0]!r} in every row" if len(y) else "is empty"
        raise TableError(f"the target, column {name!r}, {found}, so there is nothing to learn")
    if task == CLASSIFICATION and n_distinct > min(_MOST_CLASSES, max(20, len(y) / 2)):
        raise TableError(
            f"the target, column {name!r}, has {n_distinct:,} classes in {len(y):,} rows; the "
            f"limit is {_MOST_CLASSES:,} classes, with two rows each on average"
        )


def _group_codes(column: pd.Series, missing: Collection[str]) -> Indices:
    levels = cells.read_levels(column, missing)
    if (is_empty := levels.positions_in([""]) == 0).any():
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
        _, labels = targets.read_target(pd.Series(list(wanted)), task, (), classes)
        if unknown := set(labels.tolist()) - set(classes.tolist()):
            raise TableError(f"the target has no class {unknown.pop()!r} to weigh")
        given = dict(zip(labels.tolist(), wanted.values(), strict=True))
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
