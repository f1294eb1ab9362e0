"""The votes of every pair of classes on held-out rows, for many models at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin import voting
from widemargin.arrays import Floats, Indices
from widemargin.kernels.gram import Terms, most_exact
from widemargin.training.classification import Pairs
from widemargin.training.crowd import Crowd
from widemargin.training.solved import Expansion
from widemargin.training.tasks import Task
from widemargin.training.trainer import Trainer

_BATCH_CELLS = 1 << 22


class _Entries(NamedTuple):
    """The coefficients of one fold after another."""

    starts: list[int]
    rows: Indices
    values: Floats

    def of_fold(self, fold: int) -> tuple[Indices, Floats]:
        part = slice(self.starts[fold], self.starts[fold + 1])
        return self.rows[part], self.values[part]


class Ballots:
    """Collects each pair's function, for each step of a path and each fold.

    A pair gives its own rows' values for free. A row whose class wins all of its pairs needs no
    others, and most rows are such.
    """

    def __init__(self, trainer: Trainer, pairs: Pairs, n_steps: int, n_folds: int) -> None:
        self._trainer, self._labels, self._n_classes = trainer, pairs.labels, len(pairs.counts)
        shape = n_folds, n_steps, len(pairs.classes)
        self._intercepts, self._is_new = np.zeros(shape), np.zeros(shape, bool)
        self._has_lost = np.zeros((n_folds, len(pairs.labels)), bool)  # at any step
        self._entries: dict[tuple[int, int], _Entries] = {}  # by step and pair
        self._weights: dict[tuple[int, int, int], Floats] = {}  # any w that was found directly

    def add(self, pair: int, step: int, task: Task, folds: Crowd) -> None:
        self._intercepts[:, step, pair] = folds.intercepts
        self._is_new[folds.changed, step, pair] = True
        if not len(folds.changed):
            return
        fold, column = np.divmod(np.flatnonzero((folds.values > 0) != (task.y > 0)), len(task.y))
        self._has_lost[fold, task.rows[column]] = True
        cells = np.flatnonzero(folds.coefficients != 0)
        starts = cells.searchsorted(np.arange(0, folds.values.size + 1, len(task.y))).tolist()
        rows = task.rows.take(cells % len(task.y))
        self._entries[step, pair] = _Entries(starts, rows, folds.coefficients.take(cells))
        for at, solved in folds.solved.items():
            if solved.solution.weights is not None:
                self._weights[at, step, pair] = solved.scale * solved.solution.weights

    def count(
        self, fold: int, n_steps: int, test: Indices, *, wants_values: bool
    ) -> list[tuple[Floats | None, Indices]]:
        """For each of a fold's first models, the classes' scores if wanted, and the winners."""
        is_new, intercepts = self._is_new[fold, :n_steps], self._intercepts[fold, :n_steps]
        contested = np.flatnonzero(self._has_lost[fold, test] | wants_values)
        if not len(contested):
            return [(None, self._labels[test])] * n_steps
        sum_for = self._summer(fold, np.argwhere(is_new).tolist(), test)
        # Many values of C change nothing, and a pair's last function stands.
        places = np.maximum.accumulate((is_new.cumsum() - 1).reshape(is_new.shape) * is_new)
        scores = np.empty((n_steps, len(test) * wants_values, self._n_classes))
        winners = np.tile(self._labels[test], (n_steps, 1))
        length = max(64, _BATCH_CELLS // places.size)
        for start in range(0, len(contested), length):
            part = contested[start : start + length]
            sums = sum_for(test[part])
            for step in range(n_steps):
                values = sums[places[step]] + intercepts[step, :, None]
                winners[step, part] = voting.winners(values, self._n_classes)
                if wants_values:
                    scores[step, part] = voting.class_scores(values, self._n_classes)
        return [(scores[i] if wants_values else None, winners[i]) for i in range(n_steps)]

    def _summer(
        self, fold: int, functions: list[list[int]], test: Indices
    ) -> Callable[[Indices], Floats]:
        """From some of the test rows to each function's values there, without its intercept."""
        trainer = self._trainer
        parts = [self._entries[step, pair].of_fold(fold) for step, pair in functions]
        if self._weights:
            found = (self._weights.get((fold, step, pair)) for step, pair in functions)
            primal = trainer.weights(
                [Expansion(*it, w) for it, w in zip(parts, found, strict=True)]
            )
            if primal is not None:
                return lambda rows: sp.coo_array(primal @ trainer.X[rows].T).toarray()
        rows, weights = map(np.concatenate, zip(*parts, strict=True))
        outputs = np.repeat(np.arange(len(parts)), [len(it) for it, _ in parts])
        is_used = np.bincount(rows) > 0
        sources, positions = is_used.nonzero()[0], (is_used.cumsum() - 1)[rows]
        terms = Terms.of_entries((len(sources), len(functions)), positions, outputs, weights)
        gram = trainer.grams[0]
        rounding = gram.worst_rounding(sources, terms).max() * gram.target_factors[test].max()
        if not (gram.resolves(sources) and rounding < trainer.tol):
            gram = most_exact(trainer.grams)
        return lambda rows: gram.sums(rows, sources, terms, trainer.team)
