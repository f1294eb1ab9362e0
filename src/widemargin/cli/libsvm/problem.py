"""A data file and LIBSVM's flags as a problem for our solvers."""

import math
import sys
import warnings
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices
from widemargin.cli.libsvm.flags import Settings
from widemargin.formats import libsvm_data, libsvm_model
from widemargin.formats.libsvm_model import CLASSIFIERS, KERNEL_TYPES, REGRESSORS, SVM_TYPES
from widemargin.formats.text import FormatError, fault
from widemargin.model import MOST_CLASSES, KernelModel
from widemargin.runtime.threads import Team
from widemargin.solvers.effort import Cache
from widemargin.solvers.ledger import Ledger
from widemargin.training import folds, reductions
from widemargin.training.classification import Pairs, train_classifier
from widemargin.training.cross_validation import Split, hold_out
from widemargin.training.progress import Progress
from widemargin.training.single import train_single
from widemargin.training.trainer import Fitted, Trainer

_SPLITS_AT_ONCE = 20  # Each has a weight for every row.


class Problem:
    def __init__(self, path: str, settings: Settings) -> None:
        self.settings, self.svm_type = settings, SVM_TYPES[settings.svm_type]
        self.reduction = _reduction(self.svm_type, settings)
        self.rows = rows = libsvm_data.read_rows(path)
        gamma = settings.gamma or 1 / max(1, rows.X.shape[1] - 1)
        kernel_type = KERNEL_TYPES[settings.kernel_type]
        self.kernel = libsvm_model.make_kernel(kernel_type, settings.degree, gamma, settings.coef0)
        self.serials = None
        if kernel_type == "precomputed":
            self.serials = libsvm_model.serial_numbers(rows, path)
            self.X = libsvm_model.kernel_columns(rows.X, self.serials)
        else:
            self.X = libsvm_data.packed(rows.X, np.unique(rows.X.indices))

        self.weights, self.labels = np.ones(len(rows.lines)), None
        self.classes: Indices = np.zeros(len(rows.lines), np.intp)
        self.targets = rows.labels if self.svm_type in REGRESSORS else np.zeros(len(rows.lines))
        if self.svm_type in CLASSIFIERS:
            self.labels, self.classes = _classes(rows, path)
            self.weights = _class_factors(self.labels, self.svm_type, settings)[self.classes]
            counts = np.bincount(self.classes)
            largest = 2 * counts.min() / (counts.min() + counts.max())
            if self.svm_type == "nu_svc" and settings.nu > largest * (1 + 1e-12):
                raise ValueError(f"specified nu is infeasible: the most it can be is {largest:g}")

    def _trainer(self, team: Team, progress: Progress, *, revisited: bool = False) -> Trainer:
        limits = self.settings.tolerance, sys.maxsize, math.inf
        cache = Cache(self.settings.cache, revisited=revisited)
        return Trainer(self.X, self.kernel, *limits, cache, team, progress)

    def train(self, team: Team, progress: Progress) -> Fitted:
        """The model's vectors come as a model file has them."""
        trainer, probability = self._trainer(team, progress), self.settings.probability
        if self.labels is None:
            fitted = train_single(trainer, self.reduction, self.targets, self.weights)
        elif len(self.labels) == 1:
            sigmoids = np.empty((2, 0)) if probability else None
            arrays = np.zeros(1, np.intp), np.empty((0, 0)), np.empty(0), sigmoids
            fitted = Fitted(
                KernelModel(self.kernel, None, *arrays), np.empty(0, np.intp), Ledger(0)
            )
        else:
            pairs = Pairs(self.classes, len(self.labels), self.weights)
            calibration = pairs.calibration(np.ones(len(self.weights)), np.random.default_rng(0))
            fitted = train_classifier(
                trainer, self.reduction, pairs, calibration if probability else None
            )
        rows = sp.csr_array(self.rows.X) if self.serials is None else self.serials
        return fitted._replace(
            model=replace(fitted.model, vectors=rows[fitted.support], primal=None)
        )

    def held_out(self, n_folds: int, team: Team) -> Floats:
        """What is predicted for each row by a model that was trained without its fold."""
        n_rows = len(self.weights)
        if n_rows < 2:
            raise ValueError("cross-validation needs two rows or more")
        if self.labels is not None and len(self.labels) == 1:
            return self.rows.labels
        n_folds, rng = min(n_folds, n_rows), np.random.default_rng(0)
        fold_of = folds.deal(np.arange(n_rows), self.classes, n_folds, rng)
        trainer = self._trainer(team, Progress("", visible=False), revisited=True)
        predicted = np.empty(n_rows)
        y = self.targets if self.labels is None else self.classes
        n_classes = 0 if self.labels is None else len(self.labels)
        for first in range(0, n_folds, _SPLITS_AT_ONCE):
            masks = (fold_of == it for it in range(first, min(n_folds, first + _SPLITS_AT_ONCE)))
            splits = [Split(self.weights * ~held, np.flatnonzero(held)) for held in masks]
            (results,) = hold_out(trainer, [self.reduction], splits, y, n_classes)
            for split, result in zip(splits, results, strict=True):
                if result.shortfall:
                    warnings.warn(f"a fold is not optimal: {result.shortfall.status}", stacklevel=1)
                values = result.values if self.labels is None else self.labels[result.winners]
                predicted[split.test] = values
        return np.where(predicted > 0, 1.0, -1.0) if self.svm_type == "one_class" else predicted


def _reduction(svm_type: str, it: Settings) -> reductions.Reduction:
    faults = {
        "gamma < 0": it.gamma < 0,
        "cache_size <= 0": it.cache <= 0,
        "eps <= 0": it.tolerance <= 0,
        "C <= 0": it.cost <= 0 and svm_type in ("c_svc", *REGRESSORS),
        "nu <= 0 or nu > 1": not 0 < it.nu <= 1 and svm_type in ("nu_svc", "one_class", "nu_svr"),
        "p < 0": it.epsilon < 0 and svm_type == "epsilon_svr",
        "a class weight < 0": any(weight < 0 for _, weight in it.weights),
    }
    if any(faults.values()):
        raise ValueError(", ".join(text for text, found in faults.items() if found))
    return {
        "c_svc": reductions.Classification(it.cost),
        "nu_svc": reductions.NuClassification(it.nu),
        "one_class": reductions.OneClass(it.nu),
        "epsilon_svr": reductions.Regression(it.cost, it.epsilon),
        "nu_svr": reductions.NuRegression(it.cost, it.nu),
    }[svm_type]


def _classes(rows: libsvm_data.Rows, path: str) -> tuple[Indices, Indices]:
    """The labels in LIBSVM's order, and each row's place among them."""
    if (wrong := (rows.labels % 1 != 0) | (np.abs(rows.labels) >= 2**31)).any():
        token, line = f"{rows.labels[wrong.argmax()]:.15g}", rows.lines[wrong.argmax()]
        raise fault(
            path, line, token, "is not a class, which is a 32-bit integer; -s 3 is regression"
        )
    labels, firsts, classes = np.unique(rows.labels, return_index=True, return_inverse=True)
    if len(labels) > MOST_CLASSES:
        raise FormatError(
            f"{path}: there are {len(labels):,} classes, and the limit is {MOST_CLASSES:,}; "
            "-s 3 is regression"
        )
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(firsts)
    return labels[order].astype(np.intp), np.argsort(order)[classes]


def _class_factors(labels: Indices, svm_type: str, settings: Settings) -> Floats:
    factors = np.ones(len(labels))
    if settings.weights and svm_type == "nu_svc":
        warnings.warn("-w has no effect on nu-SVC, as in LIBSVM", stacklevel=1)
        return factors
    for label, weight in settings.weights:
        if label not in labels:
            warnings.warn(f"class label {label} specified in weight is not found", stacklevel=1)
        factors[labels == label] *= weight
    if np.count_nonzero(factors) < min(2, len(labels)):
        raise ValueError("-w must leave two classes with a positive weight")
    return factors
