"""Scores on held-out rows, each beside that of a model that ignores the features."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from widemargin.arrays import Indices, Values
from widemargin.tables.cells import TableError
from widemargin.tables.targets import CLASSIFICATION
from widemargin.training import folds


class Trial(NamedTuple):
    """Rows that a model never saw."""

    truth: Values
    predicted: Values
    trivial: Any  # the commonest class or the mean of the training rows


def trivial_prediction(y: Values, task: str) -> Any:
    if task == CLASSIFICATION:
        return Counter(y.tolist()).most_common(1)[0][0]
    return float(y.mean())


def deal(y: Values, task: str, groups: Indices | None, n_folds: int, seed: int) -> Indices:
    """A fold for each row. Each class or decile is spread evenly, and a group stays together.

    scikit-learn's splitters refuse classes that are all smaller than the number of folds.
    """
    rng = np.random.default_rng(seed)
    if task == CLASSIFICATION:
        strata = np.unique(y, return_inverse=True)[1]
    else:
        strata = np.searchsorted(np.quantile(y, np.arange(1, 10) / 10), y)
    if groups is None:
        return folds.deal(np.arange(len(y)), strata, n_folds, rng)
    groups = np.unique(groups, return_inverse=True)[1]
    if groups.max() < 1:
        raise TableError("all the rows are in one group, so none can be held out")
    # A group goes by its rarest stratum, largest first, to the fold that has least of that.
    sizes, commonness = np.bincount(groups), np.bincount(strata)
    rarest = pd.Series(commonness[strata] * len(commonness) + strata).groupby(groups).min()
    own = rarest.to_numpy() % len(commonness)
    order = rng.permutation(len(sizes))
    held, totals = np.zeros((len(commonness), n_folds)), np.zeros(n_folds)
    fold_of = np.zeros(len(sizes), np.intp)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold = fold_of[group] = np.lexsort((totals, held[own[group]]))[0]
        held[own[group], fold] += sizes[group]
        totals[fold] += sizes[group]
    return fold_of[groups]


def score(trials: Sequence[Trial], task: str) -> dict[str, Any]:
    """Each metric over all the trials' rows, its deviation between trials, and its baseline."""
    measure = _class_metrics if task == CLASSIFICATION else quantity_metrics
    truth = np.concatenate([trial.truth for trial in trials])
    predicted = np.concatenate([trial.predicted for trial in trials])
    kind = object if task == CLASSIFICATION else float
    trivial = np.concatenate([np.full(len(it.truth), it.trivial, kind) for it in trials])
    each = pd.DataFrame([measure(trial.truth, trial.predicted) for trial in trials], dtype=float)
    baselines = measure(truth, trivial)
    scores: dict[str, Any] = {"rows": len(truth), "metrics": {}}
    for name, value in measure(truth, predicted).items():
        spread = each[name].std()
        scores["metrics"][name] = {
            "value": value,
            "spread": None if pd.isna(spread) else float(spread),
            "baseline": baselines[name],
        }
    if task == CLASSIFICATION:
        scores["classes"] = _by_class(truth, predicted)
    return scores


def _by_class(truth: Values, predicted: Values) -> list[dict[str, Any]]:
    rows, called = Counter(truth.tolist()), Counter(predicted.tolist())
    hits = Counter(truth[truth == predicted].tolist())
    return [
        {
            "label": label,
            "rows": rows[label],
            "recall": hits[label] / rows[label],
            "precision": hits[label] / called[label] if called[label] else None,
        }
        for label in sorted(rows, key=lambda label: (isinstance(label, str), label))
    ]


def balanced_accuracy(truth: Values, predicted: Values) -> float:
    """The mean recall. Unlike scikit-learn's, it takes classes that the model never saw."""
    places = pd.factorize(truth)[0]
    return float(np.mean(np.bincount(places, truth == predicted) / np.bincount(places)))


def _class_metrics(truth: Values, predicted: Values) -> dict[str, float | None]:
    return {
        "accuracy": float(np.mean(truth == predicted)),
        "balanced_accuracy": balanced_accuracy(truth, predicted),
    }


def quantity_metrics(truth: Values, predicted: Values) -> dict[str, float | None]:
    return {
        "r2": float(r2_score(truth, predicted)) if np.ptp(truth) else None,
        "rmse": float(root_mean_squared_error(truth, predicted)),
        "mae": float(mean_absolute_error(truth, predicted)),
    }
