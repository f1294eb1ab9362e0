"""The working set, laid out so that vector instructions can scan it."""

from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime import simd
from widemargin.runtime.jit import subroutine
from widemargin.solvers import selection
from widemargin.solvers.qp import QP

N_COUNTS = 7  # `smo` names them.
SPAN = 2  # registers
BARRED = 1e30  # keeps a variable from being picked; an infinity could not be tagged


class WorkingSet(NamedTuple):
    """The chosen variables, and buffers with a *lane* for each. Groups start on whole vectors."""

    choice: selection.Choice
    extremes: Floats
    counts: Indices
    variable: Indices  # -1 for padding
    column: Indices  # in the store
    line: Indices  # where the lane's row starts in `block`; 0 until it is gathered
    before: Floats
    residual: Values  # from the group's offset, in units near the violation, to suit float32
    rise_bar: Values
    fall_bar: Values
    diagonal: Values
    block: Values  # ends with the store itself
    past_beta: Floats  # two rows, for two earlier points
    past_residual: Values
    movers: Indices

    @classmethod
    def of_size(cls, largest: int, n_variables: int, block: Values) -> Self:
        lanes = simd.padded(largest) + simd.WIDEST
        variable, column, line, movers = np.empty((4, lanes), np.intp)
        floats = simd.aligned_empty(6 * lanes, block.dtype).reshape(6, lanes)
        return cls(
            choice=selection.Choice.of_size(lanes, n_variables),
            extremes=np.empty((2, 2)),
            counts=np.zeros(N_COUNTS, np.intp),
            variable=variable,
            column=column,
            line=line,
            before=np.empty(lanes),
            residual=floats[0],
            rise_bar=floats[1],
            fall_bar=floats[2],
            diagonal=floats[3],
            block=block,
            past_beta=np.empty((2, lanes)),
            past_residual=floats[4:],
            movers=movers,
        )

    def suits(self, n_variables: int, block: Values) -> bool:
        return n_variables <= len(self.choice.shortlist) and block.dtype == self.block.dtype


@subroutine
def set_bars(qp: QP, beta: Floats, ws: WorkingSet, lane: int) -> None:
    v = simd.element(ws.variable, lane)
    value = simd.element(beta, v)
    simd.set_element(ws.rise_bar, lane, 0.0 if value < simd.element(qp.upper, v) else BARRED)
    simd.set_element(ws.fall_bar, lane, 0.0 if value > simd.element(qp.lower, v) else BARRED)
