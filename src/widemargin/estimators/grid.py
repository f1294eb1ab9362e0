"""Cross-validating candidates for C, epsilon and gamma, with all the work that they can share."""

import copy
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import devices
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
    weights: list[Floats]  # each split's, without the classes' own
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
        trainer, everything = self._trainer(None, self.weights[0]), list(range(len(self.splits)))
        # If its values are cheap, the first kernel's folds are more use apart than sharing them.
        is_cheap = self.n_classes <= 2 and self.deadline == np.inf and trainer.grams[0].cost < 1
        jobs = []
        for gamma in gammas:
            # "scale" depends on the training rows, so each split has its own kernel.
            apart = gamma == "scale" or (is_cheap and gamma == gammas[0])
            jobs += [(gamma, [place]) for place in everything] if apart else [(gamma, everything)]
        found: dict[Candidate, dict[int, Score]] = {candidate: {} for candidate in candidates}

        def run(job: tuple[Any, list[int]]) -> None:
            (gamma, places), own = job, by_gamma[job[0]]
            part = share * len(own) / len(candidates) * len(places) / len(everything)
            for place, scores in zip(
                places, self._score_paths(gamma, places, own, part), strict=True
            ):
                for candidate, score in zip(own, scores, strict=False):
                    found[candidate][place] = score

        # With more classes, it is their pairs that share out the threads.
        at_once = trainer.threads_for([len(self.y)] * len(jobs)) if self.n_classes <= 2 else 1
        self.team.run(run, jobs, at_once)
        for candidate, scores in found.items():
            if len(scores) == len(everything):
                self.scores[candidate] = [scores[place] for place in everything]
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
        kernel = devices.placed(kernel, model.device)
        return Trainer(self.X, kernel, model.tol, *limits, self.cache, self.team, self.progress)

    def _score_paths(
        self, gamma: Any, places: list[int], candidates: list[Candidate], share: float
    ) -> list[list[Score]]:
        """For each of these splits, the scores of as many candidates as there is time for."""
        if time.perf_counter() > self.deadline:
            return [[] for _ in places]
        reductions = [
            Classification(float(C)) if self.n_classes else Regression(float(C), float(epsilon))
            for C, epsilon, _ in candidates
        ]
        splits = [self.splits[place] for place in places]
        try:
            trainer = self._trainer(gamma, self.weights[places[0]])
            rows = hold_out(
                trainer,
                reductions,
                splits,
                self.y,
                self.n_classes,
                lambda done: self.progress.advance(done * share),
            )
        except ScaleError:
            return [[Score(np.nan)] * len(candidates) for _ in places]
        return [
            self.scorer.score(place, [row[column] for row in rows])
            for column, place in enumerate(places)
        ]
