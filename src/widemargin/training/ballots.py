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
from widemargin.training.functions import Function, Functions
from widemargin.training.tasks import Tasks
from widemargin.training.trainer import Trainer

_BATCH_CELLS = 1 << 22


class _Entries(NamedTuple):
    """The coefficients of some new functions, for one fold after another."""

    starts: list[int]
    functions: Indices  # numbered through the pairs of each step
    rows: Indices
    values: Floats

    def of_fold(self, fold: int) -> tuple[Indices, Indices, Floats]:
        part = slice(self.starts[fold], self.starts[fold + 1])
        return self.functions[part], self.rows[part], self.values[part]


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
        self._entries: dict[tuple[int, int], _Entries] = {}  # by step and first pair
        self._weights: list[dict[int, Function]] = [{} for _ in range(n_folds)]  # by function

    def add(self, pairs: Indices, step: int, tasks: Tasks, folds: Crowd) -> None:
        """Take the latest functions of these pairs, which are the sets of `tasks`."""
        self._intercepts[:, step, pairs] = folds.intercepts.reshape(-1, len(pairs))
        if not len(folds.changed):
            return
        is_new, functions = np.zeros(tasks.n_tasks, bool), step * self._is_new.shape[2] + pairs
        is_new[folds.changed] = True
        self._is_new[:, step, pairs] = is_new.reshape(-1, len(pairs))
        for index, solved in folds.solved.items():
            if is_new[index] and solved.solution.weights is not None:  # Its terms would cancel.
                fold, own = divmod(index, len(pairs))
                self._weights[fold][functions[own]], is_new[index] = solved.function(), False
        n_rows, sizes = len(tasks.y), np.diff(tasks.starts)
        folds_lost, lost = np.divmod(np.flatnonzero((folds.values > 0) != (tasks.y > 0)), n_rows)
        self._has_lost[folds_lost, tasks.rows[lost]] = True
        is_term = (folds.coefficients != 0) & is_new.reshape(-1, len(pairs)).repeat(sizes, axis=1)
        cells = is_term.ravel().nonzero()[0]
        starts, own = cells.searchsorted(np.arange(0, is_term.size + 1, n_rows)), cells % n_rows
        terms = functions.repeat(sizes)[own], tasks.rows[own], folds.coefficients.take(cells)
        self._entries[step, pairs[0]] = _Entries(starts.tolist(), *terms)

    def count(
        self, fold: int, n_steps: int, test: Indices, *, wants_values: bool
    ) -> list[tuple[Floats | None, Indices]]:
        """For each of a fold's first models, the classes' scores if wanted, and the winners."""
        is_new, intercepts = self._is_new[fold, :n_steps], self._intercepts[fold, :n_steps]
        contested = np.flatnonzero(self._has_lost[fold, test] | wants_values)
        if not len(contested):
            return [(None, self._labels[test])] * n_steps
        # Many values of C change nothing, and a pair's last function stands.
        places = np.maximum.accumulate((is_new.cumsum() - 1).reshape(is_new.shape) * is_new)
        sum_for = self._summer(fold, places, test)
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

    def _summer(self, fold: int, places: Indices, test: Indices) -> Callable[[Indices], Floats]:
        """From some of the test rows to each new function's values, without its intercept.

        `places` says which of those belongs to each step and pair.
        """
        trainer, entries = self._trainer, sorted(self._entries.items())
        parts = [it.of_fold(fold) for (step, _), it in entries if step < len(places)]
        functions, rows, weights = map(np.concatenate, zip(*parts, strict=True))
        is_used = np.bincount(rows) > 0
        sources, positions = is_used.nonzero()[0], (is_used.cumsum() - 1)[rows]
        shape = len(sources), places.max() + 1
        terms = Terms.of_entries(shape, positions, places.take(functions), weights)
        gram = trainer.grams[0]
        rounding = gram.worst_rounding(sources, terms).max() * gram.target_factors[test].max()
        if not (gram.resolves(sources) and rounding < trainer.tol):
            gram = most_exact(trainer.grams)
        direct = {places.flat[at]: it for at, it in self._weights[fold].items() if at < places.size}
        primal = trainer.weights(Functions.of(list(direct.values()))) if direct else None

        def sum_for(rows: Indices) -> Floats:
            sums = gram.sums(rows, sources, terms, trainer.team)
            if primal is not None:
                sums[list(direct)] = sp.coo_array(primal @ trainer.X[rows].T).toarray()
            return sums

        return sum_for
