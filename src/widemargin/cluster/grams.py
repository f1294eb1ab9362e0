"""The kernel matrix of rows that are on the workers."""

import functools
from collections.abc import Iterator

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.cluster.chunks import Chunks
from widemargin.cluster.common import CommonKernel, Sources
from widemargin.cluster.host import Site
from widemargin.cluster.rounds import ClusterRows
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Gram, Prepared
from widemargin.runtime.threads import Team
from widemargin.solvers.decomposition import LARGEST_SUBSET, RemoteGram, Rows
from widemargin.solvers.effort import Cache, Effort
from widemargin.solvers.qp import QP, Iterate

_LARGEST_MESSAGE = 1 << 25  # bytes of features
_ONE_SUBSET = 3072  # variables. A problem this small has no rounds to share out.
_FEWEST_IN_A_CHUNK = 128  # variables, on average, for each chunk's choice to narrow them down


def cluster_grams(kernel: FormulaKernel, chunks: Chunks, cache: Cache) -> list[Gram]:
    """Like `kernel.grams`."""
    common = CommonKernel.of(kernel, chunks)
    norms, ladder = np.concatenate(chunks.ask(_norms, common)), common.grams(chunks.sample())
    return [ClusterGram(chunks, common, level, it, norms, cache) for level, it in enumerate(ladder)]


class ClusterGram(RemoteGram):
    """One precision. The client knows each row's error factors, so it can judge the rounding."""

    threaded = False  # Each problem has all the workers to itself.

    def __init__(
        self,
        chunks: Chunks,
        common: CommonKernel,
        level: int,
        typical: Gram,
        norms: Floats,
        cache: Cache,
    ) -> None:
        self.chunks, self.common, self.level, self._norms = chunks, common, level, norms
        self.dtype, self.cost = typical.dtype, typical.cost
        self.most_held = cache.total / 2  # bytes
        fitting = int(self.most_held / 2 / chunks.row_bytes)
        self.most_gathered = max(
            min(fitting, int(1.5 * LARGEST_SUBSET)), _FEWEST_IN_A_CHUNK * len(chunks.filled)
        )

    def _here(self, rows: Indices) -> Gram:
        return self.common.grams(self.chunks[rows])[self.level]

    @functools.cached_property
    def _factors(self) -> tuple[Floats, ...]:
        answers = self.chunks.ask(_error_factors, self.common, self.level)
        return tuple(map(np.concatenate, zip(*answers, strict=True)))

    @property
    def target_factors(self) -> Floats:  # type: ignore[override]
        return self._factors[0]

    @property
    def source_factors(self) -> Floats:  # type: ignore[override]
        return self._factors[1]

    def _of_wildest(self, rows: Indices) -> Gram:
        """The matrix of those two rows that decide what this precision is good for."""
        return self._here(rows[[self._norms[rows].argmax(), self.source_factors[rows].argmax()]])

    def is_exact(self) -> bool:
        return self._of_wildest(np.arange(len(self._norms))).is_exact()

    def resolves(self, sources: Indices) -> bool:
        return self._of_wildest(sources).resolves(np.arange(2))

    def prepare(self, targets: Indices) -> Prepared:
        raise TypeError("Rows on a cluster can be stored only once they are gathered.")

    def batches(self, sources: Indices, weights: Floats) -> Iterator[Sources]:
        """The sources with their features, in messages of a bounded size."""
        length = max(1, int(_LARGEST_MESSAGE / self.chunks.row_bytes))
        for start in range(0, len(sources), length):
            self.chunks.trim(self.most_held)
            part = slice(start, start + length)
            yield Sources(self.level, self.chunks[sources[part]], weights[part])

    def product(self, targets: Indices, sources: Indices, weights: Floats, team: Team) -> Floats:
        total = np.zeros(len(targets))
        for batch in self.batches(sources, weights) if len(targets) else ():
            if len(targets) <= _ONE_SUBSET and self.chunks.holds(targets):
                points = self.common.pattern.like(self.chunks[targets])
                total += self.common.product(points, np.arange(len(targets)), batch, team)
            else:
                total += self.chunks.for_each_row(_product, targets, self.common, batch)
        return total

    def gathered(self, qp: QP, *, whole: bool) -> tuple[Gram, QP] | None:
        fewest = max(_ONE_SUBSET, _FEWEST_IN_A_CHUNK * len(self.chunks.filled))
        if len(qp.target) > (min(fewest, self.most_gathered) if whole else self.most_gathered):
            return None
        self.chunks.trim(self.most_held)
        return self._here(qp.rows), qp._replace(rows=np.arange(len(qp.rows)))

    def rows(self, qp: QP, point: Iterate, effort: Effort) -> Rows:
        return ClusterRows(self, qp, point, effort)


def _norms(site: Site, common: CommonKernel) -> Floats:
    return common.points(site).norms


def _error_factors(site: Site, common: CommonKernel, level: int) -> tuple[Floats, Floats]:
    points = common.points(site)
    gram = common.kernel.between(points, points)[level]
    return gram.target_factors, gram.source_factors


def _product(site: Site, common: CommonKernel, sources: Sources, rows: Indices) -> Floats:
    return common.product(common.points(site), rows, sources, site.team)
