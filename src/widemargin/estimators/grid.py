"""Cross-validating candidates for C, epsilon and gamma, with all the work that they can share."""

import copy
import itertools
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.estimators import dask_input, devices
from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.scoring import Score, Scorer
from widemargin.runtime.threads import Team
from widemargin.solvers.effort import Cache
from widemargin.solvers.solution import ScaleError
from widemargin.training.cross_validation import Grid as Paths
from widemargin.training.cross_validation import Split, hold_out
from widemargin.training.lattice import Candidate
from widemargin.training.progress import Progress
from widemargin.training.reductions import Classification, Regression
from widemargin.training.schedule import threads_for
from widemargin.training.trainer import Trainer


@dataclass
class _Learner:
    template: KernelEstimator
    X: Matrix
    y: Floats | Indices
    n_classes: int  # 0 for a regression
    wants_values: bool
    deadline: float
    cache: Cache
    team: Team
    progress: Progress

    def trainer(self, gamma: Any, weights: Floats) -> Trainer:
        model = copy.copy(self.template)
        model.gamma = 1.0 if gamma is None else gamma
        kernel, limits = model._make_kernel(self.X, weights), (sys.maxsize, self.deadline)
        kernel = devices.placed(kernel, model.device)
        return Trainer(self.X, kernel, model.tol, *limits, self.cache, self.team, self.progress)

    def paths(
        self, candidates: list[Candidate], weights: Floats, splits: list[Split], share: float
    ) -> Paths | None:
        """Train as many of one gamma's candidates as there is time for. None is for overflow."""
        if time.perf_counter() > self.deadline:
            return []
        reductions = [
            Classification(float(C)) if self.n_classes else Regression(float(C), float(epsilon))
            for C, epsilon, _ in candidates
        ]
        try:
            return hold_out(
                self.trainer(candidates[0][2], weights),
                reductions,
                splits,
                self.y,
                self.n_classes,
                lambda done: self.progress.advance(done * share),
                wants_values=self.wants_values,
            )
        except ScaleError:
            return None


@dataclass
class Grid(_Learner):
    """Scores candidates (C, epsilon, gamma). A parameter that does not apply is None."""

    weights: list[Floats]  # each split's, without the classes' own
    splits: list[Split]
    scorer: Scorer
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
        everything = list(range(len(self.splits)))
        found: dict[Candidate, dict[int, Score]] = {candidate: {} for candidate in candidates}

        def share_of(gamma: Any, places: list[int]) -> float:
            return share * len(by_gamma[gamma]) / len(candidates) * len(places) / len(everything)

        def record(gamma: Any, places: list[int], paths: Paths | None) -> None:
            for column, place in enumerate(places):
                scores = [Score(np.nan, overflowed=True)] * len(by_gamma[gamma])
                if paths is not None:
                    scores = self.scorer.score(place, [row[column] for row in paths])
                for candidate, score in zip(by_gamma[gamma], scores, strict=False):
                    found[candidate][place] = score

        def run(job: tuple[Any, list[int]]) -> None:
            (gamma, places), splits = job, [self.splits[place] for place in job[1]]
            weights = self.weights[places[0]]
            record(*job, self.paths(by_gamma[gamma], weights, splits, share_of(*job)))

        if dask_input.is_joblib_backend():
            tasks = list(itertools.product(gammas, everything))
            for paths, (gamma, place) in zip(self._on_cluster(tasks, by_gamma), tasks, strict=True):
                record(gamma, [place], paths)
                self.progress.advance(share_of(gamma, [place]))
        else:
            self.team.run(run, *self._jobs(gammas))
        for candidate, scores in found.items():
            if len(scores) == len(everything):
                self.scores[candidate] = [scores[place] for place in everything]
        self.ran_out |= any(it not in self.scores for it in candidates)
        return {
            it: float(np.mean([score.value for score in self.scores[it]]))
            for it in candidates
            if it in self.scores
        }

    def _jobs(self, gammas: list[Any]) -> tuple[list[tuple[Any, list[int]]], int]:
        """Each gamma with the splits that share its kernel, and how many to run at once."""
        trainer, everything = self.trainer(None, self.weights[0]), list(range(len(self.splits)))
        # If its values are cheap, the first kernel's folds are more use apart than sharing them.
        is_cheap = self.n_classes <= 2 and self.deadline == np.inf and trainer.grams[0].cost < 1
        jobs = []
        for gamma in gammas:
            # "scale" depends on the training rows, so each split has its own kernel.
            apart = gamma == "scale" or (is_cheap and gamma == gammas[0])
            jobs += [(gamma, [place]) for place in everything] if apart else [(gamma, everything)]
        # With more classes, it is their pairs that share out the threads.
        return jobs, threads_for(trainer, [len(self.y)] * len(jobs)) if self.n_classes <= 2 else 1

    def _on_cluster(
        self, jobs: list[tuple[Any, int]], by_gamma: dict[Any, list[Candidate]]
    ) -> Iterator[Paths | None]:
        """The paths of each gamma on each split, each from a task of joblib's back end."""
        deadline = time.time() + self.deadline - time.perf_counter()
        data = self.template, self.X, self.y, self.n_classes, self.wants_values, deadline
        return joblib.Parallel(-1, batch_size=1, return_as="generator")(
            joblib.delayed(_as_task)(*data, by_gamma[gamma], self.weights[at], *self.splits[at])
            for gamma, at in jobs
        )


def _as_task(
    template: KernelEstimator,
    X: Matrix,
    y: Floats | Indices,
    n_classes: int,
    wants_values: bool,
    deadline: float,  # by the wall clock, which machines share
    candidates: list[Candidate],
    weights: Floats,
    *split: Any,
) -> Paths | None:
    """A worker runs one task on each of its threads, so this uses no others."""
    deadline += time.perf_counter() - time.time()
    cache, progress = Cache(template.cache_size, revisited=True), Progress("", visible=False)
    learner = _Learner(template, X, y, n_classes, wants_values, deadline, cache, Team(1), progress)
    return learner.paths(candidates, weights, [Split(*split)], 0.0)
