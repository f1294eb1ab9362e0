"""The HTML report."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from tests.drawing import marked, no_screen  # noqa: F401
from tests.support import data_for, overlapping, wavy
from tests.test_tables import customers
from widemargin import (
    SVC,
    SVR,
    GradientDescentSVC,
    LinearSVC,
    OneClassSVM,
    explain,
    load_libsvm,
    plot,
    report,
    save_libsvm,
    train,
)
from widemargin.views import page
from widemargin.views.importance import shuffled_drops
from widemargin.views.subject import Subject


class Page(HTMLParser):
    """A written report, as its tags, its words, its tables' rows and its pictures' words."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.words, self.rows, self.pictures = [], "", [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "tr":
            self.rows.append([])
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            texts = ElementTree.fromstring(base64.b64decode(source)).iterfind(".//{*}text")
            self.pictures.append(["".join(text.itertext()) for text in texts])

    def handle_data(self, data):
        self.words += data
        if self.tags[-1:] in (["td"], ["th"]) and data.strip():
            self.rows[-1].append(data)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_raw_table_with_awkward_names(tmp_path, frame):
    rng = np.random.default_rng(0)
    kind, noise = rng.choice(["a", "b", "c"], 120), rng.normal(size=120)
    noise[::7] = np.nan
    X = frame({"$x_1$ & 5%": noise, "<b>": kind.tolist(), "日本": rng.normal(size=120)})
    y = np.where(kind == "a", "<script>", "_no")
    steps = (SimpleImputer(), ["$x_1$ & 5%", "日本"]), (OneHotEncoder(sparse_output=False), ["<b>"])
    model = make_pipeline(make_column_transformer(*steps), SVC()).fit(X, y)
    written = Page(report(model, X, y, tmp_path / "a.html", title="<i>"))
    assert not {"b", "i", "script", "link", "a"} & set(written.tags)
    assert "120 rows that the model was trained on" in written.words
    assert ["<script>", str(sum(kind == "a")), "100.0%", "100.0%"] in written.rows
    bars = [text for text in written.pictures[0] if text in list(X.columns)]
    assert bars[0] == "<b>"
    assert "<script>" in written.pictures[1]


def test_held_out_scores_agree_with_scikit_learn(tmp_path):
    X, y = overlapping(300, classes=3)
    grid = {"C": [1, 10], "gamma": [0.1, 1]}
    model, test = GridSearchCV(SVC(), grid, cv=2).fit(X[:200], y[:200]), (X[200:], y[200:])
    written = Page(report(model, X[:200], y[:200], tmp_path / "a.html", test=test))
    truth, predicted = test[1], model.predict(test[0])
    precision, recall, _, counts = metrics.precision_recall_fscore_support(
        truth, predicted, average=None
    )
    for i, confusions in enumerate(metrics.confusion_matrix(truth, predicted)):
        assert [str(i), str(counts[i]), f"{recall[i]:.1%}", f"{precision[i]:.1%}"] in written.rows
        assert [str(i), *(str(count or "·") for count in confusions)] in written.rows
    balanced = metrics.balanced_accuracy_score(truth, predicted)
    assert ["balanced accuracy", f"{balanced:.1%}", "33.3%"] in written.rows
    assert "100 rows held out" in written.words
    assert "mean test score" in written.pictures[-1]
    assert str(model.best_estimator_.certificate_) in written.words


def test_a_regression_gets_residuals_and_its_curve(tmp_path):
    X, y = wavy(80, 1)
    model = SVR().fit(X, y)
    written = Page(report(model, X[:50], y[:50], tmp_path / "a.html"))
    assert ["R²", f"{model.score(X[:50], y[:50]):.3f}", "0.000"] in written.rows
    assert "actual − predicted" in written.pictures[0]
    assert "tube, f ± ε" in written.pictures[2]
    assert "not the training set" in written.words


@pytest.mark.parametrize(
    ("model", "form", "n_pictures"),
    [
        (OneClassSVM(), np.asarray, 3),
        (GradientDescentSVC(n_steps=20), np.asarray, 4),
        (LinearSVC(penalty="l1"), sp.csr_array, 3),
        (LinearSVC(), lambda X: sp.hstack([sp.csr_array(X), sp.csr_array((60, 3000))]), 1),
        (SVC(kernel="precomputed"), lambda X: X @ X.T, 1),
    ],
)
def test_each_model_gets_the_plots_that_suit_it(tmp_path, model, form, n_pictures):
    X, y = data_for(model, 60)
    path = report(model.fit(form(X), y), form(X), y, tmp_path / "a.html")
    assert len(Page(path).pictures) == n_pictures
    assert not re.search(r"https?://|url\(", path.read_text("utf-8"))


@pytest.mark.parametrize(("held_out", "n_unseen"), [(False, 1), (True, 40)])
def test_rows_of_a_class_that_training_lacked_are_errors(tmp_path, held_out, n_unseen):
    X, y = overlapping(120, classes=3)
    known = X[y < 2], y[y < 2]
    y[y == 2] += np.arange(40) % n_unseen
    model = LinearSVC().fit(*known)
    rows, test = (known, (X, y)) if held_out else ((X, y), None)
    written = Page(report(model, *rows, tmp_path / "a.html", test=test))
    scores = {row[0]: row[1:] for row in written.rows}
    balanced = metrics.recall_score(y, model.predict(X), average="macro")
    assert scores["accuracy"][0] == f"{model.score(X, y):.1%}"
    assert scores["balanced accuracy"][0] == f"{balanced:.1%}"
    assert ["2 (never seen)", str(40 // n_unseen), "0.0%", "–"] in written.rows
    assert "never saw have 40 rows" in written.words


def test_given_predictions_are_scored_and_their_rule_is_stated(tmp_path):
    X, y = overlapping(60)
    model, path = SVC().fit(X, y), tmp_path / "a.html"
    strict = (model.decision_function(X) > 1).astype(int)
    written = Page(report(model, X, y, path, predictions=strict, rule="1 if f > 1"))
    assert np.mean(strict == y) != model.score(X, y)
    assert written.rows[1][:2] == ["accuracy", f"{np.mean(strict == y):.1%}"]
    assert "this rule: 1 if f > 1." in written.words
    with pytest.raises(ValueError, match="60 rows, but predictions has 59"):
        report(model, X, y, path, predictions=strict[1:])
    with pytest.raises(ValueError, match="none were given"):
        report(model, X, y, path, rule="1 if f > 1")
    with pytest.raises(ValueError, match="missing labels"):
        report(model, X, np.r_[np.nan, y[1:]], path)


@pytest.mark.parametrize("target", ["label", "amount"])
def test_every_view_of_a_table_model_takes_its_training_frame(tmp_path, target):
    X, y = overlapping(60, 2)
    table = pd.DataFrame(X, columns=["a", "b"])
    labels = np.where(y, np.resize(["Yes", "Yes", "YES"], 60), "no").astype(object)
    table[target] = labels if target == "label" else [f"${value:.2f}" for value in X[:, 0] + 9]
    table.loc[[0, 7], target] = [None, "?"]
    model = train(table, target, folds=0, probability=False)
    given = model, table, table[target]
    written = Page(report(*given, tmp_path / "a.html", predictions=model.predict(table)))
    solution, note = explain(*given), "Left out: 2 rows with no target."
    assert "58 rows that the model was trained on" in written.words
    assert "never s" not in written.words
    assert solution.rows.tolist() == [row for row in range(60) if row not in (0, 7)]
    assert set(solution.b_from_free) <= set(solution.rows)
    for text in written.words, str(solution), plot.margins(*given).get_title("left"):
        assert note in " ".join(text.split())
    if target == "label":
        assert len(marked(ax := plot.boundary(*given), "Yes")) == np.delete(y, [0, 7]).sum()
        assert (ax.get_xlabel(), ax.get_title("left")) == ("a", note)


def test_a_sparse_table_model_leaves_out_rows_with_no_target(tmp_path):
    X, y = wavy(40)
    X, y[3] = sp.csr_array(X), np.nan
    written = Page(report(train(X, y, folds=0), X, y, tmp_path / "a.html"))
    assert "1 row with no target" in written.words


@pytest.mark.parametrize("kind", [SVC(), SVC(kernel="linear"), SVR(), OneClassSVM()], ids=repr)
def test_a_model_from_a_libsvm_file(tmp_path, kind):
    X, y = data_for(kind, 60)
    save_libsvm(kind.fit(X, y), tmp_path / "model")
    own = Page(report(kind, X, y, tmp_path / "a.html"))
    written = Page(report(load_libsvm(tmp_path / "model"), sp.csr_array(X), y, tmp_path / "a.html"))
    assert written.rows == own.rows
    assert len(written.pictures) == len(own.pictures)
    assert "fitted elsewhere" in written.words
    assert "If the model was trained on them" in written.words


def test_a_failure_leaves_the_old_page(tmp_path, monkeypatch):
    X, y = overlapping(40)
    model, path = SVC().fit(X, y), tmp_path / "a.html"
    path.write_text("old")
    with pytest.raises(FileNotFoundError, match="no folder"):
        report(model, X, y, tmp_path / "missing" / "a.html")
    monkeypatch.setattr(page.Picture, "html", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report(model, X, y, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sp.csr_array])
def test_a_wide_tables_shortlist_has_the_columns_that_matter(form):
    X = np.random.default_rng(0).normal(size=(600, 130))
    X, y = form(X), X[:, 3] - X[:, 64] + X[:, 129] > 0
    drops = shuffled_drops(Subject(SVC().fit(X, y), X, y), metrics.accuracy_score)
    assert len(drops.columns) == 40
    assert set(drops.columns[np.argsort(drops.values.mean(axis=1))[-3:]]) == {3, 64, 129}


@pytest.mark.parametrize("n_codes", [3, 250], ids=["dense", "sparse"])
def test_shuffling_a_tables_features_is_shuffling_its_cells(n_codes):
    rows = customers(600).assign(code=[f"c{at % n_codes}" for at in range(600)])
    model = train(rows, "spend", folds=0)
    through_cells = make_pipeline(FunctionTransformer(), model)
    direct, expected = (
        shuffled_drops(Subject(it, rows, "spend"), metrics.r2_score).values
        for it in (model, through_cells)
    )
    np.testing.assert_allclose(direct, expected, atol=1e-9)
    assert direct.any(axis=1).tolist() == [name not in ("id", "spend") for name in rows]
