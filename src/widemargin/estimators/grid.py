"""Cross-validating candidates for C, epsilon and gamma, with all the work that they can share."""

import copy
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.scoring import Score, Scorer
from widemargin.runtime.threads import Team
from widemargin.solvers.effort import Cache
from widemargin.solvers.solution import ScaleError
from widemargin.training.cross_validation import Split, hold_out
from widemargin.training.lattice import Candidate
from widemargin.training.progress import Progress
from widemargin.training.reductions import Classification, Regression
from widemargin.training.trainer import Trainer


@dataclass
class Grid:
    """Scores candidates (C, epsilon, gamma). A parameter that does not apply is None."""

    template: KernelEstimator
    X: Matrix
    y: Floats | Indices
    n_classes: int  # 0 for a regression
    weights: Floats  # without the classes' own
    splits: list[Split]
    scorer: Scorer
    deadline: float
    cache: Cache
    team: Team
    progress: Progress
    scores: dict[Candidate, list[Score]] = field(default_factory=dict)
    ran_out: bool = False

    def evaluate(self, candidates: list[Candidate], share: float) -> dict[Candidate, float]:
        """The mean score of each candidate that there is time for."""
        by_gamma: dict[Any, list[Candidate]] = {}
        for candidate in sorted(candidates, key=lambda it: (it[1] or 0, it[0])):
            by_gamma.setdefault(candidate[2], []).append(candidate)
        # The narrowest kernels take longest, so threads start on them, unless time is short.
        gammas = sorted(by_gamma, key=lambda it: -it if isinstance(it, int | float) else 0)
        if self.deadline < np.inf:
            gammas = [gammas[i] for i in np.argsort(abs(np.arange(len(gammas)) - len(gammas) // 2))]
        at_once = 1  # With more classes, it is their pairs that share out the threads.
        if self.n_classes <= 2:
            at_once = self._trainer(gammas[0], self.weights).threads_for(
                [len(self.y)] * len(gammas)
            )

        def evaluate_gamma(gamma: Any) -> None:
            part = share * len(by_gamma[gamma]) / len(candidates)
            self._evaluate_paths(
                gamma, by_gamma[gamma], lambda it: self.progress.advance(it * part)
            )

        self.team.run(evaluate_gamma, gammas, at_once)
        self.ran_out |= any(it not in self.scores for it in candidates)
        return {
            it: float(np.mean([score.value for score in self.scores[it]]))
            for it in candidates
            if it in self.scores
        }

    def _trainer(self, gamma: Any, weights: Floats) -> Trainer:
        model = copy.copy(self.template)
        model.gamma = 1.0 if gamma is None else gamma
        kernel, limits = model._make_kernel(self.X, weights), (sys.maxsize, self.deadline)
        return Trainer(self.X, kernel, model.tol, *limits, self.cache, self.team, self.progress)

    def _evaluate_paths(
        self, gamma: Any, candidates: Sequence[Candidate], done: Callable[[float], None]
    ) -> None:
        if time.perf_counter() > self.deadline:
            return
        reductions = [
            Classification(float(C)) if self.n_classes else Regression(float(C), float(epsilon))
            for C, epsilon, _ in candidates
        ]
        everything, by_split = list(range(len(self.splits))), []
        # "scale" depends on the training rows, so each split has its own kernel.
        groups = [[place] for place in everything] if gamma == "scale" else [everything]
        try:
            for group in groups:
                splits = [self.splits[place] for place in group]
                trainer = self._trainer(gamma, self.weights * (splits[0].weights > 0))
                rows = hold_out(
                    trainer,
                    reductions,
                    splits,
                    self.y,
                    self.n_classes,
                    lambda it: done(it / len(groups)),
                )
                for column, place in enumerate(group):
                    by_split.append(self.scorer.score(place, [row[column] for row in rows]))
        except ScaleError:
            by_split = [[Score(np.nan)] * len(candidates)] * len(self.splits)
        for candidate, scores in zip(candidates, zip(*by_split, strict=False), strict=False):
            self.scores[candidate] = list(scores)
