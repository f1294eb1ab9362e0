"""The colours of a decision function's two sides."""

from matplotlib.colors import TwoSlopeNorm

from widemargin.arrays import Floats
from widemargin.views.functions import Function
from widemargin.views.plots import style


def side_colours(function: Function) -> tuple[str, str]:
    if function.positive is None:
        return style.colour(None), style.colour(0)
    return style.colour(function.negative), style.colour(function.positive)


def side_scale(function: Function, values: Floats) -> TwoSlopeNorm:
    """From values to colours: white at 0, and full strength well beyond the margins."""
    reach = abs(values).max() or 1.0
    if function.subject.has_classes:
        return TwoSlopeNorm(0, -min(3.0, reach), min(3.0, reach))
    return TwoSlopeNorm(0, min(values.min(), -1e-9 * reach), max(values.max(), 1e-9 * reach))
