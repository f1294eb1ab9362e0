"""The scores that a parameter search found."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.interpolate import griddata
from sklearn.pipeline import Pipeline

from widemargin.arrays import Floats
from widemargin.views.plots import style

_SCORE = "mean test score"
_ROOM = 0.6  # around the outermost trials, in natural logarithms


def searched(results: Any, name: str) -> Any:
    """A parameter's value in each trial, under whatever prefix a pipeline gave it."""
    for key, values in results.items():
        if key == f"param_{name}" or (key.startswith("param_") and key.endswith(f"__{name}")):
            return np.array(np.ma.asarray(values).tolist(), object)
    return None


def _search_in(model: Any) -> Any:
    """The search that a model is or holds, or else its innermost estimator."""
    for name in "search_", "regressor_":
        if hasattr(model, name):
            return _search_in(getattr(model, name))
    return _search_in(model[-1]) if isinstance(model, Pipeline) else model


def obstacle(model: Any) -> str:
    """Why there is no search to draw, if there is none."""
    model = _search_in(model)
    if (results := getattr(model, "cv_results_", None)) is None:
        return f"{type(model).__name__} has no cv_results_. Give a fitted search, such as SVCCV."
    if "mean_test_score" not in results and f"mean_test_{model.refit}" not in results:
        return "The search has several scores. Name one with its refit parameter."
    if searched(results, "C") is None:
        return "The search did not vary C."
    return ""


def search(model: Any, *, ax: Any = None) -> Any:
    """Draw a fitted search's mean test score over C and gamma, and mark the best trial.

    The search may end a pipeline, or have tuned a model from `widemargin.train`.
    The trials need not form a grid. Where other parameters vary too, each point shows the best of
    its trials.
    """
    if reason := obstacle(model):
        raise ValueError(reason)
    model = _search_in(model)
    results = model.cv_results_
    name = "mean_test_score" if "mean_test_score" in results else f"mean_test_{model.refit}"
    scores, C = np.asarray(results[name], float), searched(results, "C").astype(float)
    if (gammas := searched(results, "gamma")) is None:
        gammas = np.full(len(C), None)
    if not (usable := np.flatnonzero(np.isfinite(scores) & np.isfinite(C))).size:
        raise ValueError("No trial of the search has both a finite C and a score.")
    best = getattr(model, "best_index_", None)
    if best not in usable:
        best = usable[scores[usable].argmax()]
    tops = {(C[i], gammas[i]): scores[i] for i in usable[np.argsort(scores[usable])]}
    note = "Each point is the best over the other parameters." if len(tops) < len(usable) else ""

    ax = style.flat_axes(ax, (6.4, 4.8))
    ax.set_xscale("log")
    label = f"best: {scores[best]:.4g} at C = {C[best]:.3g}"
    tried = {gamma for _, gamma in tops}
    is_map = len(tried) > 1 and all(isinstance(one, Real) and float(one) > 0 for one in tried)
    if is_map:
        _map(ax, np.array(list(tops), float), np.array(list(tops.values())))
        label += f", gamma = {gammas[best]:.3g}"
    else:
        _lines(ax, tops)
    star = {"marker": "*", "color": style.colour(1), "edgecolors": "white", "clip_on": False}
    ax.scatter(
        C[best], gammas[best] if is_map else scores[best], 300, label=label, zorder=5, **star
    )
    return style.finish(ax, ["C", "gamma" if is_map else _SCORE], [note])


def _map(ax: Any, places: Floats, scores: Floats) -> None:
    ax.set_yscale("log")
    # A few hopeless trials would otherwise leave all the good ones in one colour.
    floor = np.percentile(scores, 30)
    floor = floor if floor < scores.max() else scores.min()
    look = {"cmap": "cividis", "vmin": floor, "vmax": scores.max()}
    logs = np.log(places)
    low, high = logs.min(axis=0) - _ROOM, logs.max(axis=0) + _ROOM
    grid = np.meshgrid(*np.linspace(low, high, 300).T)
    nearest = griddata(logs, scores, tuple(grid), "nearest")  # It invents no score.
    ax.pcolormesh(*np.exp(grid), nearest, rasterized=True, **look)
    dots = ax.scatter(*places.T, 28, scores, edgecolors="white", linewidths=0.7, zorder=3, **look)
    ax.set(xlim=np.exp([low[0], high[0]]), ylim=np.exp([low[1], high[1]]))
    extend = "min" if scores.min() < floor else "neither"
    ax.figure.colorbar(dots, ax=ax, label=_SCORE, extend=extend)


def _lines(ax: Any, tops: dict[tuple[float, Any], float]) -> None:
    for place, gamma in enumerate(sorted({gamma for _, gamma in tops}, key=str)):
        line = sorted((C, score) for (C, own), score in tops.items() if own == gamma)
        value = f"{gamma:.3g}" if isinstance(gamma, Real) else gamma
        look = {"color": style.colour(place), "marker": style.marker(place)}
        ax.plot(*np.transpose(line), label=None if gamma is None else f"gamma = {value}", **look)
