"""The plots show what the model does."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import svm as libsvm
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.drawing import legend, level_lines, marked, no_screen  # noqa: F401
from tests.support import overlapping, wavy
from widemargin import (
    SVC,
    SVR,
    GradientDescentSVC,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    datasets,
    explain,
    plot,
    train,
)

QUADRATIC = {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1, "tol": 1e-8}
CLOUDS, SIDES = datasets.make_clouds(80, 2, 2)


@pytest.mark.parametrize(
    "model",
    [SVC(), NuSVC(), LinearSVC(), GradientDescentSVC(), make_pipeline(StandardScaler(), SVC())],
    ids=repr,
)
def test_the_lines_are_where_f_is_0_and_1_and_the_crosses_where_it_errs(model):
    ax = plot.boundary(model.fit(CLOUDS, SIDES), CLOUDS, SIDES)
    for level in -1, 0, 1:
        (line,) = level_lines(ax, level)
        assert_allclose(model.decision_function(line), level, atol=2e-3)
    assert_array_equal(marked(ax, "misclassified"), CLOUDS[model.predict(CLOUDS) != SIDES])
    assert_array_equal(marked(ax, "+1"), CLOUDS[SIDES > 0])


@pytest.mark.parametrize("weights", [np.ones(80), np.linspace(0.5, 2, 80)])
def test_support_vectors_at_C_are_marked_apart(weights):
    settings = {"kernel": "linear", "class_weight": {1: 2, -1: 1}, "tol": 1e-8}
    peer = libsvm.SVC(**settings).fit(CLOUDS, SIDES, weights)
    alpha = np.zeros(80)
    alpha[peer.support_] = abs(peer.dual_coef_[0])
    at_C = np.isclose(alpha, weights * np.where(SIDES > 0, 2, 1))
    ax = plot.boundary(SVC(**settings).fit(CLOUDS, SIDES, weights), CLOUDS, SIDES)
    assert_array_equal(marked(ax, "support vector at C"), CLOUDS[at_C])
    assert_array_equal(marked(ax, "support vector"), CLOUDS[(alpha > 0) & ~at_C])


def test_other_rows_are_not_taken_for_support_vectors():
    ax = plot.boundary(SVC().fit(CLOUDS, SIDES), CLOUDS[::-1], SIDES[::-1])
    assert not any("support" in label for label in legend(ax))


def test_w_and_the_margin_are_drawn_to_scale():
    X, y = datasets.load("six_points")
    ax = plot.boundary(SVC(kernel="linear", tol=1e-8).fit(X, y), X, y, show_w=True)
    w, width = (np.subtract(one.xy, one.xyann) for one in ax.texts if one.arrow_patch)
    assert_allclose(w / np.linalg.norm(w), np.array([5, -3]) / np.sqrt(34), atol=1e-6)
    assert_allclose(np.linalg.norm(width), 30 / np.sqrt(34), rtol=1e-6)
    assert ax.get_aspect() == 1


@pytest.mark.parametrize(("count", "features"), [(2, None), (2, ["b", "a"]), (4, None)])
def test_w_and_the_margin_are_drawn_where_the_svm_sees_them(count, features):
    X, y = overlapping(80, count)
    X = pd.DataFrame(X * [10, 2e4, 1, 3][:count] + 40, columns=list("abcd")[:count])
    model = make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-8)).fit(X, y)
    ax = plot.boundary(model, X, y, show_w=True, features=features)
    _, width = (np.subtract(one.xy, one.xyann) for one in ax.texts if one.arrow_patch)
    assert_allclose(np.linalg.norm(width), explain(model, X, y).margin, rtol=1e-5)
    assert "after the pipeline's steps" in ax.get_title("left")
    if count == 2:
        assert_allclose(marked(ax, "1"), model[0].transform(X)[y == 1, :: -1 if features else 1])
    else:
        with pytest.raises(ValueError, match="leave out features"):
            plot.boundary(model, X, y, show_w=True, features=["a", "b"])


def test_points_alone_go_on_the_given_axes():
    _, ax = pyplot.subplots()
    assert plot.boundary(None, CLOUDS, SIDES, ax=ax) is ax
    assert legend(ax) == ["−1", "+1"]
    first, second = (one.get_paths()[0].vertices for one in ax.collections)
    assert first.shape != second.shape


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_each_region_holds_what_the_model_calls_that_class(kind):
    X, y = overlapping(90, 2, classes=3, distance=3)
    model = kind().fit(X, y)
    regions = [one for one in plot.boundary(model, X, y).collections if getattr(one, "filled", 0)]
    inside = np.array([region.get_paths()[0].contains_points(X) for region in regions])
    assert np.mean(inside.argmax(axis=0) == model.predict(X)) > 0.98


def test_one_pair_of_several_classes():
    X, y = overlapping(90, 2, classes=3)
    ax = plot.boundary(SVC(gamma=1, tol=1e-6).fit(X, y), X, y, pair=(2, 1))
    alone = libsvm.SVC(gamma=1, tol=1e-6).fit(X[y > 0], y[y > 0])
    assert_allclose(alone.decision_function(level_lines(ax, 1)[0]), 1, atol=5e-3)
    assert len(marked(ax, "0")) == 0


def test_the_frontier_of_one_class():
    model = OneClassSVM(nu=0.2).fit(CLOUDS)
    ax = plot.boundary(model, CLOUDS)
    assert_allclose(model.decision_function(level_lines(ax, 0)[0]), 0, atol=5e-3)
    assert len(marked(ax, "support vector at its bound")) == model.certificate_.n_bounded


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_named_pair_is_a_slice_through_the_medians(frame):
    X, y = overlapping(81, 3)
    table = frame(dict(zip("abc", X.T, strict=True)))
    model = make_pipeline(StandardScaler(), SVC()).fit(table, y)
    ax = plot.boundary(model, table, y, features=["c", "a"])
    c, a = level_lines(ax, 0)[0].T
    on_line = frame({"a": a, "b": np.full(len(a), np.median(X[:, 1])), "c": c})
    assert_allclose(model.decision_function(on_line), 0, atol=2e-3)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    assert "slice" in ax.get_title("left")


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (plot.boundary, {"features": [0, 1]}),
        (plot.boundary, {}),
        (plot.surface, {"features": [0, 1]}),
        (plot.lift, {"features": [0, 1]}),
        (plot.curve, {"feature": 0}),
    ],
)
def test_other_classes_do_not_move_the_view_of_a_pair(draw, options):
    X, y = overlapping(90, 3, classes=3)
    X[y == 2] += 5
    model = SVC(**QUADRATIC).fit(X, y)
    ax, alone = (draw(model, X[rows], y[rows], pair=(0, 1), **options) for rows in (y < 3, y < 2))
    assert ax.get_title("left") == alone.get_title("left")
    assert_allclose(ax.get_xlim() + ax.get_ylim(), alone.get_xlim() + alone.get_ylim())


def test_a_slice_names_the_held_values_that_the_model_uses():
    X, y = wavy(41, 2)
    table = pd.DataFrame({"a": X[:, 0], "id": range(41), "b": X[:, 1], "name": "x"})
    table["sex"] = np.resize(["female", "male", "male"], 41)
    steps = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["sex"]))
    model = make_pipeline(steps, SVR()).fit(table, y)
    ax = plot.curve(model, table, y, feature="a")
    note = " ".join(ax.get_title("left").split())
    assert f"at b={np.median(X[:, 1]):.4g}, sex=male. The points lie off it" in note
    assert_allclose(marked(ax, "each row's own prediction")[:, 1], model.predict(table))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_linear_model_is_projected_at_true_distances(form):
    X, y = overlapping(100, 6)
    model = LinearSVC().fit(form(X), y)
    ax = plot.boundary(model, form(X), y)
    distances = model.decision_function(X[y == 1]) / np.linalg.norm(model.coef_)
    assert_allclose(marked(ax, "1")[:, 0] - level_lines(ax, 0)[0][0, 0], distances, atol=1e-9)
    assert "projection of 6 features" in ax.get_title("left")


@pytest.mark.parametrize("sign", [False, True])
def test_the_surface_has_each_point_at_its_height(sign):
    model = SVC().fit(CLOUDS, SIDES)
    ax = plot.surface(model, CLOUDS, SIDES, sign=sign)
    (points,) = (one for one in ax.collections if one.get_label() == "+1")
    heights = (model.predict if sign else model.decision_function)(CLOUDS[SIDES > 0])
    assert_allclose(points._offsets3d[2], heights)
    assert "plane f = 0" in legend(ax)


def test_the_curve_and_the_intervals_of_the_parabola():
    X, y = datasets.load("five_on_a_line")
    ax = plot.curve(SVC(C=100, **QUADRATIC).fit(X, y), X, y)
    x, f = ax.lines[0].get_data()
    assert_allclose(f, 2 / 3 * x**2 - 16 / 3 * x + 9, atol=1e-6)
    middle = ax.patches[1]
    ends = middle.get_x(), middle.get_x() + middle.get_width()
    assert_allclose(ends, np.sort(np.roots([2 / 3, -16 / 3, 9])), atol=1e-4)
    assert middle.get_label() == "predicted −1"


def test_the_tube_is_in_the_units_of_y():
    X, y = wavy(60, 1)
    scaled = TransformedTargetRegressor(SVR(epsilon=0.2), transformer=StandardScaler())
    for model, width in (LinearSVR(epsilon=0.2), 0.2), (scaled, 0.2 * y.std()):
        fit, low, high = (line.get_xydata() for line in plot.curve(model.fit(X, y), X, y).lines)
        assert_allclose(fit[:, 1], model.predict(fit[:, :1]))
        assert_allclose([(high - fit)[:, 1], (fit - low)[:, 1]], width)


def test_the_tube_that_nu_chose_passes_through_the_free_vectors():
    X, y = wavy(60, 1)
    model = NuSVR(nu=0.3, tol=1e-8).fit(X, y)
    ax = plot.curve(model, X, y)
    free = marked(ax, "support vector")
    width = ax.lines[2].get_ydata()[0] - ax.lines[0].get_ydata()[0]
    assert len(free)
    assert_allclose(abs(free[:, 1] - model.predict(free[:, :1])), width, atol=1e-6)


@pytest.mark.parametrize("coef0", [0, 1])
def test_the_lifted_plane_separates_the_ring_from_the_disc(coef0):
    X, y = datasets.make_ring(60)
    ax = plot.lift(SVC(C=100, **QUADRATIC | {"coef0": coef0}).fit(X, y), X, y)
    drawn = {one.get_label(): one for one in ax.collections}
    disc, ring = (np.transpose(drawn[name]._offsets3d) for name in ("−1", "+1"))
    if not coef0:
        assert_allclose(ring @ ring.T, (X[y > 0] @ X[y > 0].T) ** 2, atol=1e-12)
    plane = drawn["plane f = 0"]  # Matplotlib has no public way to read its corners.
    corners = plane._faces[0] if hasattr(plane, "_faces") else plane._vec[:3].T
    normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    inner, outer = (np.sign((points - corners[0]) @ normal) for points in (disc, ring))
    assert set(inner) == set(-outer) != {-1, 1}


def test_one_feature_is_lifted_to_a_parabola():
    X, y = datasets.load("five_on_a_line")
    ax = plot.lift(SVC(C=100, **QUADRATIC).fit(X, y), X, y)
    assert_array_equal(marked(ax, "−1"), [[4, 16], [5, 25]])
    assert_allclose(level_lines(ax, 0)[0] @ [-16 / 3, 2 / 3], -9, atol=1e-5)


def test_descent_shows_each_step_and_the_widest_line():
    X, y = datasets.load("six_points")
    model = GradientDescentSVC(0.01, 5, init=[-1, 1, -1]).fit(X, y)
    plane, loss = plot.descent(model, X, y)
    lines = level_lines(plane, 0)
    for line, (b, *w) in zip(lines, [(-2 / 15, 1 / 3, -1 / 5), *model.path_], strict=True):
        assert_allclose(line @ w + b, 0, atol=5e-3)
    assert_array_equal(loss.lines[0].get_ydata(), model.loss_path_)


def test_descent_as_a_film_of_classes_that_no_line_separates(tmp_path):
    model = GradientDescentSVC(n_steps=2).fit(CLOUDS, SIDES)
    plot.descent(model, CLOUDS, SIDES, animate=True).save(tmp_path / "a.gif", "pillow", dpi=40)
    with Image.open(tmp_path / "a.gif") as film:
        assert film.n_frames == 3
    assert "soft margin, C = 1" in legend(pyplot.gcf().axes[0])


@pytest.mark.parametrize(("kind", "classes"), [(SVC, 2), (LinearSVC, 2), (LinearSVC, 4)])
def test_margins_put_the_errors_of_each_class_below_zero(kind, classes):
    X, y = overlapping(200, 5, classes)
    model = kind().fit(X, y)
    ax = plot.margins(model, X, y)
    wrong = [np.mean(model.predict(X[y == label]) != label) for label in range(classes)]
    expected = [f"{label}\n({share:.1%} below 0)" for label, share in enumerate(wrong)]
    assert [label.get_text() for label in ax.get_yticklabels()] == expected[::-1]


def test_margins_draw_a_thin_tail_at_its_true_height_with_a_rug():
    x = np.r_[np.full(500, -1.0), np.ones(498), 3, 6][:, None]
    model = SVC(kernel="linear", tol=1e-8).fit(x, x[:, 0] > 0)
    ax = plot.margins(model, x, x[:, 0] > 0)
    bars = ax.patches[0].get_data().values
    assert_allclose(bars[bars > 0] / bars.max(), [1, 1 / 498, 1 / 498])
    assert_allclose(ax.lines[0].get_xdata(), [3, 6], rtol=1e-5)


def test_margins_of_several_classes_count_the_closest_contest():
    X, y = overlapping(150, 3, 3)
    ax = plot.margins(SVC().fit(X, y), X, y)
    contests = libsvm.SVC(decision_function_shape="ovo").fit(X, y).decision_function(X[y == 1])
    lost = np.mean((contests[:, 0] >= 0) | (contests[:, 2] <= 0))
    assert ax.get_yticklabels()[1].get_text() == f"1\n({lost:.1%} below 0)"


def test_many_points_are_sampled_and_a_rare_class_still_shows():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    y = X[:, 0] > 3.3
    ax = plot.boundary(LinearSVC().fit(X, y), X, y)
    assert len(marked(ax, "True")) == y.sum()
    assert 1800 < len(marked(ax, "False")) < 2200
    assert "of the 100,000 rows" in ax.get_title("left")


@pytest.mark.parametrize(
    "grid",
    [
        {"svr__C": [0.1, 1, 10], "svr__gamma": [0.1, 1], "svr__epsilon": [0.1, 0.3]},
        [{"svr__C": [1, 9], "svr__gamma": [1]}, {"svr__C": [3], "svr__gamma": [0.3, 5]}],
        {"svr__C": [0.1, 1, 10]},
        {"svr__C": [0.1, 1], "svr__gamma": ["scale", 0.5]},
    ],
)
def test_the_search_marks_its_best_trial(grid):
    X, y = wavy(60)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVR()), grid, cv=2).fit(X, y)
    ax = plot.search(search)
    is_map = ax.get_yscale() == "log"
    height = search.best_params_["svr__gamma"] if is_map else search.best_score_
    assert_allclose(marked(ax, legend(ax)[-1]), [[search.best_params_["svr__C"], height]])
    assert is_map == (isinstance(grid, list) or len(grid) == 3)
    assert plot.margins(search, X, y).get_xlabel() == "y − f(x)"


@pytest.mark.parametrize("draw", [plot.boundary, plot.surface, plot.lift, plot.margins])
def test_names_stay_text(draw):
    X = pd.DataFrame(CLOUDS, columns=["$x_1$ & 5%", r"$\frac$"])
    y = np.where(SIDES > 0, "<b>", "_$a$")
    ax = draw(SVC(**QUADRATIC).fit(X, y), X, y)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    words = "".join(ElementTree.fromstring(svg.getvalue()).itertext())
    assert all(name in words for name in [*y, *(X.columns if draw is not plot.margins else ())])


@pytest.mark.parametrize(
    ("draw", "model", "options", "complaint"),
    [
        (plot.boundary, SVR(), {}, "regressor has no boundary"),
        (plot.boundary, SVC(), {"show_w": True}, "needs a linear model"),
        (plot.boundary, SVC(), {"features": [0, 5]}, "no column 5"),
        (plot.boundary, SVC(), {"features": [0]}, "shows 2 of the columns"),
        (plot.boundary, SVC(), {"limits": (3, 1)}, "limits must be"),
        (plot.boundary, SVC(), {"pair": (1, 7)}, "7 is not one of the classes"),
        (plot.boundary, libsvm.SVC(), {}, "must be a widemargin estimator"),
        (plot.curve, SVC(), {}, "Name one"),
        (plot.lift, SVC(), {}, "no plane under a map of degree 2"),
        (plot.descent, SVC(), {}, "needs a GradientDescentSVC"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(draw, model, options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        draw(model.fit(CLOUDS, SIDES), CLOUDS, SIDES, **options)
    assert not pyplot.get_fignums()


def test_bad_rows_and_models_are_refused():
    with pytest.raises(NotFittedError):
        plot.boundary(SVC(), CLOUDS, SIDES)
    model = SVC().fit(CLOUDS, SIDES)
    with pytest.raises(ValueError, match="80 rows, but y has 79"):
        plot.boundary(model, CLOUDS, SIDES[1:])
    with pytest.raises(ValueError, match="needs y"):
        plot.margins(model, CLOUDS)
    with pytest.raises(ValueError, match="no cv_results_"):
        plot.search(model)
    with pytest.raises(ValueError, match="3-D axes"):
        plot.surface(model, CLOUDS, SIDES, ax=pyplot.subplots()[1])
    gram = CLOUDS @ CLOUDS.T
    with pytest.raises(ValueError, match="margins works with any model"):
        plot.boundary(SVC(kernel="precomputed").fit(gram, SIDES), gram, SIDES)


def test_a_search_is_found_at_the_end_of_a_pipeline():
    model = make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [0.01, 1]}, cv=2))
    (line,) = plot.search(model.fit(*overlapping())).lines
    assert_allclose(line.get_ydata(), model[-1].cv_results_["mean_test_score"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_models_numbers_are_drawn_as_it_reads_them(frame):
    numbers = (1000 * (CLOUDS + 20)).round()
    cells = {
        "price": [f"{it:,.0f}".replace(",", ".") for it in numbers[:, 0]],
        "weight": [f"{it:.0f} kg" for it in numbers[:, 1]],
    }
    rows = frame(cells | {"side": SIDES})
    model = train(rows, "side", decimal=",", folds=0)
    ax = plot.boundary(model, rows, "side", features=["price", "weight"])
    assert_array_equal(marked(ax, "+1"), numbers[SIDES > 0])
    line = pd.DataFrame(np.concatenate(level_lines(ax, 0)), columns=list(cells))
    assert_allclose(model.decision_function(line), 0, atol=2e-3)
