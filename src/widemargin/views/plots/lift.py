"""The data under an explicit map of degree 2, where a plane does what the kernel does."""

import itertools
from typing import Any

import numpy as np
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

from widemargin.arrays import Floats
from widemargin.views.functions import Function
from widemargin.views.plots import style
from widemargin.views.plots.points import MOST_POINTS, draw_marks, draw_points, rows_note
from widemargin.views.plots.window import Window, open_window
from widemargin.views.subject import Subject


def lift(
    model: Any, X: Any, y: Any = None, *, ax: Any = None, features: Any = None, pair: Any = None
) -> Any:
    """Draw the points under a map of degree 2, with the model as the plane that separates them.

    Two features go to (x₁², x₂², √2·x₁x₂), which is the map of the kernel (x·z)². If f has terms
    of degree 1 too, its map has five dimensions, and the three that f uses are drawn: x₁, x₂ and
    f's quadratic part. One feature goes to (x, x²), on flat axes. With `model=None` there is no
    plane. The other parameters are `boundary`'s.
    """
    subject = Subject(model, X, y)
    if subject.is_regressor:
        raise ValueError("A regressor separates nothing. Use plot.curve or plot.surface.")
    function = None if model is None else Function(subject, pair)
    window = open_window(subject, features, min(subject.columns.count, 2), function)
    among = function.rows if function else np.arange(subject.n_rows)
    rows = subject.sample(MOST_POINTS // 2, among[np.isfinite(window.points[among]).all(axis=1)])
    terms = None if function is None else _coefficients(function, window)
    places, labels, plane = _lifted(window.points[rows], window.labels, terms)
    ends = Window(places, labels, np.asarray).limits()

    ax = style.flat_axes(ax) if len(labels) == 2 else style.solid_axes(ax)
    draw_points(ax, subject, rows, places)
    if function and plane is not None:
        (_draw_line if len(labels) == 2 else _draw_plane)(ax, plane, ends)
        draw_marks(ax, subject, function, rows, places)
    if len(labels) == 2:
        x = np.linspace(ends[0, 0], ends[0, 1], 200)
        ax.plot(x, x**2, color="#999999", linewidth=0.8, zorder=1)
    ax.set(**{f"{axis}lim": pair for axis, pair in zip("xyz", ends, strict=False)})
    return style.finish(ax, labels, [window.note, rows_note(subject, rows, len(among))])


def _monomials(x: Floats) -> Floats:
    """The squares, the scaled product if there is one, the features, and 1."""
    product = np.sqrt(2) * x[:, :-1] * x[:, 1:]
    return np.c_[x**2, product, x, np.ones(len(x))]


def _coefficients(function: Function, window: Window) -> Floats:
    """f in terms of `_monomials`. Reading it off f's values sees through any pipeline."""
    grid, values = window.evaluate(function, window.limits(), 49)
    design = _monomials(np.column_stack([axis.ravel() for axis in grid]))
    sizes = abs(design).max(axis=0)
    scaled = np.linalg.lstsq(design / sizes, values.ravel())[0]
    noise = 1e-7 * abs(values).max()
    if abs(design / sizes @ scaled - values.ravel()).max() > noise:
        raise ValueError(
            "The model is no plane under a map of degree 2. "
            'Fit it with kernel="poly" and degree=2, or give model=None for the points alone.'
        )
    return np.where(abs(scaled) > noise, scaled / sizes, 0.0)


def _lifted(
    x: Floats, names: list[str], terms: Floats | None
) -> tuple[Floats, list[str], Floats | None]:
    """The points in the new space, its axes' names, and f there as (weights, intercept)."""
    squares = [f"{name}²" if name.isalnum() else f"({name})²" for name in names]
    monomials = _monomials(x)
    if len(names) == 1:
        return monomials[:, [1, 0]], names + squares, None if terms is None else terms[[1, 0, 2]]
    if terms is None or not terms[3:5].any():
        labels = [*squares, "√2·{}·{}".format(*names)]
        return monomials[:, :3], labels, None if terms is None else terms[[0, 1, 2, 5]]
    if not terms[:3].any():
        labels = [*names, " + ".join(squares)]
        return np.c_[x, (x**2).sum(axis=1)], labels, np.r_[terms[3:5], 0, terms[5]]
    labels = [*names, "quadratic part of f"]
    return np.c_[x, monomials[:, :3] @ terms[:3]], labels, np.r_[terms[3:5], 1, terms[5]]


def _draw_line(ax: Any, plane: Floats, ends: Floats) -> None:
    grid = np.meshgrid(*ends)
    values = plane[0] * grid[0] + plane[1] * grid[1] + plane[2]
    for level in -1, 0, 1:
        style.contour(ax, grid, values, level, style.MARGIN if level else style.BOUNDARY)
    style.key(ax, "boundary, f = 0", style.BOUNDARY)
    style.key(ax, "margins, f = ±1", style.MARGIN)


def _draw_plane(ax: Any, plane: Floats, ends: Floats) -> None:
    """Draw the polygon in which the plane cuts the box, and look at it almost edge on."""
    corners = np.array(list(itertools.product(*ends)))
    values = corners @ plane[:3] + plane[3]
    cuts = np.array(
        [
            corners[i] + values[i] / (values[i] - values[j]) * (corners[j] - corners[i])
            for i, j in itertools.combinations(range(8), 2)
            if (i ^ j).bit_count() == 1 and (values[i] > 0) != (values[j] > 0)
        ]
    )
    if not len(cuts):
        return
    offsets = (cuts - cuts.mean(axis=0)) / np.ptp(ends, axis=1)
    in_plane = offsets @ np.linalg.svd(offsets)[2][:2].T
    polygon = cuts[np.argsort(np.arctan2(*in_plane.T))]
    look = {"facecolor": (0.5, 0.5, 0.5, 0.25), "edgecolor": style.INK, "linewidth": 0.9}
    ax.add_collection3d(Poly3DCollection([polygon], zorder=2, label="plane f = 0", **look))

    normal = plane[:3] * np.ptp(ends, axis=1) / ax.get_box_aspect()
    azimuths, elevation = np.radians(np.arange(-180, 180, 2)), np.radians(16)
    eyes = np.c_[np.cos(azimuths), np.sin(azimuths), np.full(len(azimuths), np.tan(elevation))]
    facing = np.cos(elevation) * eyes @ normal / np.linalg.norm(normal)
    # Looking straight along an axis would flatten the box.
    awkwardness = abs(abs(facing) - 0.12) + 0.1 * abs(np.cos(2 * azimuths))
    ax.view_init(elev=16, azim=np.degrees(azimuths[awkwardness.argmin()]))
