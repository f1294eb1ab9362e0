"""The working set, laid out so that vector instructions can scan it."""

from typing import NamedTuple

from widemargin.arrays import Floats, Indices, Values
from widemargin.runtime import simd
from widemargin.runtime.jit import subroutine
from widemargin.solvers import selection
from widemargin.solvers.qp import QP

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


@subroutine
def set_bars(qp: QP, beta: Floats, ws: WorkingSet, lane: int) -> None:
    v = simd.element(ws.variable, lane)
    value = simd.element(beta, v)
    simd.set_element(ws.rise_bar, lane, 0.0 if value < simd.element(qp.upper, v) else BARRED)
    simd.set_element(ws.fall_bar, lane, 0.0 if value > simd.element(qp.lower, v) else BARRED)
