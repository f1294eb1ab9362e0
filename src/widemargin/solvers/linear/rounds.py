"""The rules of Newton's method, which `newton.py` and its compiled form `small.py` both follow.

A round minimises the primal with its kinks rounded off over a band. The next is anchored at the β
that this gave, has a narrower band, and starts with a step that predicts its effect.
"""

from widemargin.arrays import Floats
from widemargin.runtime.jit import compiled, subroutine
from widemargin.solvers.linear import losses
from widemargin.solvers.linear.line_search import Position, Step

NARROWING = 0.2  # of the band, in each round
MOST_STEPS = 200  # in one round


@compiled
def drift(box: losses.Box, at: Position, band: float, out: Floats) -> None:
    """How far each β would go if the anchor's free variables stayed free, for the prediction.

    A narrower band throws many of them out, and Newton steps would bring them back one by one.
    """
    losses.respond(box, at.residual, at.anchor, 1e4 * band, out)
    for v in range(len(out)):
        out[v] = 1e4 * (out[v] - at.anchor[v])


@subroutine
def is_over(step: Step, most_gained: float, band: float, unit: float) -> bool:
    """Whether the steps of a round have levelled off. A wide band deserves little accuracy."""
    gain, length, _ = step
    enough = (0.05 if band > 0.01 * unit else 1e-12) * max(most_gained, length * gain)
    return not length or (length > 0.3 and gain < enough)  # A short step says little.
