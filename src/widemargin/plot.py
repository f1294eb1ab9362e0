"""Pictures of a fitted model, on Matplotlib. Each takes `ax=`, and returns what it drew on."""

from widemargin.views.plots.boundary import boundary
from widemargin.views.plots.curve import curve
from widemargin.views.plots.descent import descent
from widemargin.views.plots.lift import lift
from widemargin.views.plots.margins import margins
from widemargin.views.plots.search import search
from widemargin.views.plots.surface import surface

__all__ = ["boundary", "curve", "descent", "lift", "margins", "search", "surface"]
