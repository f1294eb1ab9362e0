"""Kernel matrices that are whole in memory."""

import numpy as np

from widemargin.arrays import Indices, Values
from widemargin.kernels import shortcuts, sweeps
from widemargin.kernels.gram import Gram, Prepared
from widemargin.kernels.points import read_only
from widemargin.runtime import simd
from widemargin.runtime.threads import Team


class LookupGram(Gram):
    """K(source j, target i) is `values[lines[j], columns[i]]`."""

    dtype, cost, has_shortcut = np.float64, 2.0, True

    def __init__(self, values: Values, lines: Indices, columns: Indices) -> None:
        self.values, self.lines, self.columns = read_only(values), lines, columns
        self.target_factors, self.source_factors = np.ones(len(columns)), np.ones(len(lines))

    def prepare(self, targets: Indices) -> Prepared:
        values, columns = self.values, self.columns[targets]

        def sweep(sources: Indices, start: int, stop: int, sink: sweeps.Sink, column: int) -> None:
            sweeps.lookup_sweep(values, self.lines[sources], columns[start:stop], sink, column)

        def shortcut(sink: sweeps.Sink) -> shortcuts.Lookup:
            assert values.flags.c_contiguous
            return shortcuts.Lookup(values, self.lines, self.columns, columns, *sink[:2])

        return Prepared(sweep, len(targets), shortcut)


class Table(LookupGram):
    """A float64 gram's values, all computed at once. Many small blocks would cost far more."""

    def __init__(self, gram: Gram, rows: Indices, team: Team) -> None:
        """It is for these `rows` alone, and keeps them in this order."""
        values = np.empty((len(rows), simd.padded(len(rows))))
        gram.write_square(gram.prepare(rows), rows, values, team)
        place = np.zeros(len(gram.source_factors), np.intp)
        place[rows] = np.arange(len(rows))
        super().__init__(values, place, place)
        self.target_factors, self.source_factors = gram.target_factors, gram.source_factors
        self._gram = gram

    @property
    def roundoff(self) -> float:
        return self._gram.roundoff

    def drift(self, count: int, reach: float) -> float:
        return self._gram.drift(count, reach)

    def is_exact(self) -> bool:
        return self._gram.is_exact()

    def resolves(self, sources: Indices) -> bool:
        return self._gram.resolves(sources)
