"""`widemargin.train` on data frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics, svm
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from widemargin import train
from widemargin.tables import cells, scoring, texts
from widemargin.tables.notation import Notation


def customers(n=120, seed=0):
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, n).astype(float), rng.normal(4000, 1500, n).round(2)
    town = rng.choice(["Zürich", "São Paulo", "Oslo"], n)
    spend = (age * 30 + income / 2 + 900 * (town == "Oslo") + rng.normal(0, 150, n)).round(1)
    age[5::17] = np.nan
    columns = {"id": np.arange(n) + 1001, "age": age, "income": income, "town": town}
    return pd.DataFrame({**columns, "spend": spend, "stays": np.where(spend > 3700, "yes", "no")})


def peer_preparation():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer((numbers, ["age", "income"]), (OneHotEncoder(), ["town"]))


def decisions(model):
    return {it["name"]: (it["kind"], it["reason"]) for it in model.summary_["columns"]}


def test_it_is_the_usual_pipeline_and_scores_test_rows_as_scikit_learn_does():
    rows, test = customers().dropna(), customers(seed=1)
    before = rows.copy()
    model = train(rows, "stays", drop="spend", test=test, tol=1e-7)
    peer = make_pipeline(peer_preparation(), svm.SVC(tol=1e-7)).fit(rows, rows["stays"])
    np.testing.assert_allclose(
        model.decision_function(test), peer.decision_function(test), atol=1e-4
    )
    truth, predicted, scores = test["stays"], peer.predict(test), model.summary_["scores"]
    expected = metrics.balanced_accuracy_score(truth, predicted)
    assert scores["metrics"]["balanced_accuracy"]["value"] == pytest.approx(expected)
    assert scores["metrics"]["accuracy"]["baseline"] == np.mean(truth == rows["stays"].mode()[0])
    recalls = metrics.recall_score(truth, predicted, average=None)
    assert [it["recall"] for it in scores["classes"]] == pytest.approx(recalls)
    pd.testing.assert_frame_equal(rows, before)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_regression_is_that_of_the_scaled_target_in_any_unit(unit):
    rows = customers().dropna()
    regressor = TransformedTargetRegressor(svm.SVR(tol=1e-7), transformer=StandardScaler())
    peer = make_pipeline(peer_preparation(), regressor).fit(rows, rows["spend"])
    model = train(rows.assign(spend=rows["spend"] * unit), "spend", drop="stays", folds=0)
    np.testing.assert_allclose(model.predict(rows) / unit, peer.predict(rows), atol=5)


def test_columns_are_typed_and_each_choice_can_be_overridden():
    rows = customers().assign(
        note=[f"said {at} things" for at in range(120)],
        day=pd.date_range("2020-01-01", periods=120).astype(str),
        year=np.arange(1900, 2020),
        shop_id=np.arange(120) % 4,
        same="x",
        nothing=np.nan,
    )
    rows.loc[:2, "stays"] = None
    model = train(rows, "stays", folds=0)
    kinds = {name: kind for name, (kind, _) in decisions(model).items()}
    assert [name for name in kinds if kinds[name] == "numbers"] == [
        "age",
        "income",
        "spend",
        "year",
    ]
    assert [name for name in kinds if kinds[name] == "categories"] == ["town", "shop_id"]
    assert (model.summary_["rows"], model.summary_["rows_without_target"]) == (117, 3)
    model = train(rows, "stays", numeric="id", categorical="note", drop="2-3", folds=0)
    assert list(model.preparation.kinds)[:2] == ["id", "town"]
    assert decisions(model)["note"] == ("categories", "as asked")


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (np.arange(120) % 3, "classification"),
        (np.arange(120) % 20, "classification"),
        (np.arange(120) % 2 / 2, "classification"),
        (np.arange(120) % 3 / 2, "regression"),
        (np.arange(120) ** 2 // 400, "regression"),
    ],
)
def test_the_task_follows_the_target(values, task):
    assert train(customers().assign(y=values), "y", folds=0).summary_["task"] == task


def test_a_rare_class_is_balanced_unless_told_otherwise():
    rows = customers().assign(y=lambda it: it["spend"] > 5000)
    assert train(rows, "y", folds=0).svm.class_weight == "balanced"
    assert train(rows, "y", folds=0, class_weight=None).svm.class_weight is None
    assert train(rows, "y", folds=0, class_weight={"TRUE": 3}).svm.class_weight_.tolist() == [1, 3]


@pytest.mark.parametrize("tune", [False, True])
def test_noise_scores_as_noise_when_copies_are_grouped(tune):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(60, 12)), columns=list("abcdefghijkl"))
    rows = pd.concat([people.assign(y=np.arange(60) % 2, person=np.arange(60))] * 3)

    def accuracy(**options):
        summary = train(rows, "y", tune=tune, C=9, **options).summary_
        return summary["scores"]["metrics"]["accuracy"]["value"]

    assert accuracy(drop="person") < 0.65
    rows["a"] += rng.normal(0, 0.01, len(rows))
    assert accuracy(drop="person") > 0.9
    assert accuracy(group="person") < 0.65


def test_tuning_finds_what_the_defaults_miss_and_minds_a_rare_class():
    x = np.random.default_rng(0).uniform(0, 30, 500)
    rows = pd.DataFrame({"x": x, "y": np.sin(x) > 0.8})
    plain, tuned = (train(rows, "y", tune=tune, folds=1) for tune in (False, True))
    scores = [
        it.summary_["scores"]["metrics"]["balanced_accuracy"]["value"] for it in (plain, tuned)
    ]
    assert scores[0] < 0.75 < 0.9 < scores[1]
    assert tuned.search_.scoring == "balanced_accuracy"


def test_folds_are_stratified_shuffled_and_seeded():
    y = np.repeat([0, 1], [90, 10])
    first, again, other = (scoring.deal(y, "classification", None, 5, seed) for seed in (0, 0, 1))
    assert np.bincount(first[y == 1]).tolist() == [2] * 5
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_class_of_one_row_counts_as_missed():
    rows = customers()
    rows.loc[0, "stays"] = "maybe"
    assert train(rows, "stays").summary_["scores"]["classes"][0]["recall"] == 0


def test_frames_without_names_and_from_polars_give_the_same_model():
    rows = customers()
    expected = train(rows, "spend", folds=0).predict(rows)
    bare = rows.set_axis(range(6), axis=1)
    model = train(bare, 4, folds=0)
    for table in bare, bare.drop(columns=4), bare.drop(columns=4).to_numpy():
        assert np.array_equal(model.predict(table), expected)
    polars = pl.from_pandas(rows)
    assert np.array_equal(train(polars, "spend", folds=0).predict(polars), expected)


def test_sparse_data_and_many_categories_stay_sparse():
    X = sp.random(200, 5000, density=0.002, format="csr", random_state=0) * 50
    features = train(X, np.arange(200) % 2, folds=0).preparation.transform(X)
    assert (features.nnz, features.max()) == (X.nnz, 1)
    rows = pd.DataFrame({"code": [f"c{at % 300}" for at in range(900)], "y": np.arange(900) % 2})
    assert train(rows, "y", folds=0).preparation.transform(rows).nnz == 900


def test_columns_read_together_are_as_each_is_alone(monkeypatch):
    rows = customers().astype(str).assign(fee=lambda it: "$" + it["spend"], gap="NA")
    together = train(rows, "stays", folds=0)
    monkeypatch.setattr(texts, "_BATCH_CELLS", 1)
    alone = train(rows, "stays", folds=0)
    assert decisions(alone) == decisions(together)
    assert alone.preparation.numbers_ == together.preparation.numbers_
    assert alone.preparation.categories_ == together.preparation.categories_


def test_prediction_warns_of_rows_unlike_training():
    model = train(customers(), "stays", folds=0)
    for change, message in [
        ({"age": np.nan}, "'age' is empty"),
        ({"income": 1e6}, "'income'.*far outside"),
        ({"town": "Lima"}, "never saw, such as 'Lima'"),
    ]:
        with pytest.warns(UserWarning, match=message):
            model.predict(customers().assign(**change))


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
    st.sampled_from(["{}", " {} ", "${}", "{} €"]),
)
def test_numbers_are_read_in_any_notation(cents, marks, form):
    written = [f"{it / 100:,.2f}".translate(str.maketrans(",.", marks)) for it in cents]
    frame = Notation().rewrite(pd.DataFrame({"x": [form.format(text) for text in written]}))
    assert cells.require_numbers(frame["x"]).tolist() == [it / 100 for it in cents]


@given(st.lists(st.text("0123.,-+e%() $", max_size=7), min_size=1, max_size=3))
def test_any_cell_is_a_number_a_word_or_an_error_that_names_it(written):
    try:
        values = cells.require_numbers(Notation().rewrite(pd.DataFrame({"x": written}))["x"])
    except cells.TableError as error:
        assert "column 'x'" in str(error)  # noqa: PT017
    else:
        assert np.isfinite(values).tolist() == [any(map(str.isdigit, text)) for text in written]


def test_the_category_type_holds_whatever_the_cells_spell():
    rows = customers().assign(zone=np.arange(120) % 30 * 7, kind=np.arange(120) % 12 * 10)
    typed = rows.astype({"id": "category", "zone": "category", "kind": "category"})
    model = train(typed, "kind", folds=0)
    assert (decisions(model)["zone"][0], decisions(model)["id"][0]) == ("categories", "left out")
    asked = train(rows, "kind", task="classification", categorical="zone", folds=0)
    np.testing.assert_array_equal(model.decision_function(rows), asked.decision_function(typed))
    assert decisions(train(typed, "kind", numeric="zone", folds=0))["zone"][0] == "numbers"


def test_a_number_can_stand_for_a_gap():
    rows = customers()
    expected = train(rows, "spend", folds=0).predict(rows)
    coded = rows.fillna({"age": -999})
    for missing in -999, [-999, "NA"]:
        model = train(coded, "spend", missing=missing, features=None, folds=0)
        np.testing.assert_array_equal(model.predict(coded), expected)


def test_fitting_again_drops_the_old_fits_scores():
    model, later = train(customers(), "stays", tune=True, folds=1), customers(seed=1)
    assert {"summary_", "search_"} <= set(vars(model))
    assert not {"summary_", "search_"} & set(vars(model.fit(later, later["stays"])))


SPARSE, LABELS = sp.random(40, 5, density=0.6, format="csr", random_state=0), np.arange(40) % 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: train(rows, None), "target must be the name of a column"),
        (lambda rows: train(rows[:1], "stays"), "two rows or more, but the table has 1"),
        (lambda rows: train(rows, "stays", folds=2.5), "'folds' parameter of train must be"),
        (lambda rows: train(rows, "spend", C="big"), "'C' parameter of SVR must be"),
        (lambda rows: train(rows, "stays", test="test.csv"), "(?s)it is a str.*the test rows"),
        (lambda rows: train(rows, "stays", folds=0).predict(rows.iloc[0]), "it is a Series"),
        (lambda _: train(SPARSE, LABELS, test=SPARSE), r"must be a pair \(X, y\)"),
        (lambda _: train(SPARSE, LABELS, test=(2 * SPARSE, LABELS[:9])), r"40 rows.*\(9,\)"),
        (lambda _: train(SPARSE, LABELS, folds=0).predict(np.ones(5)), "Expected 2D array"),
    ],
    ids=range(9),
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(customers())
