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
from sklearn.preprocessing import OneHotEncoder

from tests.support import data_for, overlapping, wavy
from widemargin import SVC, SVR, GradientDescentSVC, LinearSVC, OneClassSVM, report
from widemargin.views import page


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
    precision, recall, _, counts = metrics.precision_recall_fscore_support(truth, predicted)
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
    assert ["R²", f"{model.score(X[:50], y[:50]):.4g}", "0"] in written.rows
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


def test_rows_of_a_class_that_training_lacked_are_counted(tmp_path):
    X, y = overlapping(60, classes=3)
    model = LinearSVC().fit(X[y < 2], y[y < 2])
    assert "20 more rows" in Page(report(model, X, y, tmp_path / "a.html")).words


def test_a_model_that_was_fitted_elsewhere_claims_no_certificate(tmp_path):
    X, y = overlapping(60)
    model = SVC().fit(X, y)
    del model.certificate_
    written = Page(report(model, X, y, tmp_path / "a.html"))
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
