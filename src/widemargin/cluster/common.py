"""What makes a kernel value the same on every machine: one kernel, one centre and one form."""

from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices, Matrix
from widemargin.cluster.chunks import Chunks
from widemargin.cluster.host import Site
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Gram
from widemargin.kernels.points import Points, SparsePoints
from widemargin.runtime.threads import Team


class Sources(NamedTuple):
    """Rows whose kernel values are to be summed."""

    level: int  # of precision
    X: Matrix
    weights: Floats


class CommonKernel(NamedTuple):
    kernel: FormulaKernel
    pattern: Points  # without rows

    @classmethod
    def of(cls, kernel: FormulaKernel, chunks: Chunks) -> Self:
        pattern = kernel.points(sample := chunks.sample())
        if isinstance(pattern, SparsePoints) and pattern.columns is not None:
            pattern.columns = np.unique(np.concatenate([pattern.columns, *chunks.map(_columns)]))
        return cls(kernel, pattern.like(sample[:0]))

    def grams(self, X: Matrix, targets: Points | None = None) -> list[Gram]:
        """These rows against the targets, or against themselves."""
        sources = self.pattern.like(X)
        return self.kernel.between(targets or sources, sources)

    def points(self, site: Site) -> Points:
        return site.chunk.laid_out(lambda X: self.kernel.points(X, like=self.pattern))

    def product(self, targets: Points, rows: Indices, sources: Sources, team: Team) -> Floats:
        """The weighted sum of the sources' kernel values, for these rows of the targets."""
        gram = self.grams(sources.X, targets)[sources.level]
        return gram.product(rows, np.arange(len(sources.weights)), sources.weights, team)


def _columns(X: Matrix) -> Indices:
    return np.unique(X.nonzero()[1])
