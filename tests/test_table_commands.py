"""train, predict, evaluate and inspect."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import widemargin
from tests.commands import command_fixture  # noqa: F401
from tests.test_tables import customers
from widemargin.tables import reading

ROWS = customers()
CLEAN = ROWS.to_csv(index=False, lineterminator="\n")
GERMAN = ROWS.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
TRAIN = "-t stays --drop spend --folds 0"


def text(content, encoding="utf-8"):
    return lambda path: Path(path).write_bytes(content.encode(encoding))


def predictions(printed):
    return pd.read_csv(io.StringIO(printed))


@pytest.fixture
def trained(command):
    text(CLEAN)("clean.csv")
    command(f"train clean.csv {TRAIN} -o model")


VARIATIONS = {
    "german.csv": text(GERMAN),
    "bom.csv": text(CLEAN, "utf-8-sig"),
    "unicode.txt": text(CLEAN.replace(",", "\t"), "utf-16"),
    "title.csv": text("Who stays\nExported:,today\n\n" + CLEAN),
    "padded_title.csv": text("sep=;\nKunden;;;;;\n;;;;;\n" + GERMAN),
    "gaps.csv": text(CLEAN.replace("\n", "\n\n \n")),
    "spaces.csv": text(CLEAN.replace(",", " , ")),
    "trailing.csv": text(CLEAN.replace("\n", ",\n")),
    "question.csv": text(CLEAN.replace(",,", ",?,")),
    "na.tsv": text(ROWS.to_csv(index=False, sep="\t", na_rep="NA", quoting=csv.QUOTE_ALL)),
    "case.csv": text(CLEAN.replace("Oslo", "OSLO.", 1).replace(",yes", ",Yes", 1)),
    "nul.csv": text(CLEAN.replace("1001", "1001\0")),
    "money.csv": text(ROWS.assign(income=ROWS["income"].map("${:,.2f}".format)).to_csv()),
    "unmarked.txt": text(CLEAN, "utf-16-le"),
    "packed.csv.gz": lambda path: Path(path).write_bytes(gzip.compress(CLEAN.encode())),
    "book.xlsx": lambda path: ROWS.to_excel(path, index=False, startrow=2, startcol=1),
    "columns.parquet": ROWS.to_parquet,
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_variation_gives_the_clean_files_result(command, trained, name):
    expected = command("predict model clean.csv --probabilities")
    VARIATIONS[name](name)
    command(f"train {name} {TRAIN} -o other")
    assert command("predict other clean.csv --probabilities") == expected
    assert command(f"predict model {name} --probabilities") == expected


def test_another_code_page_must_be_named(command):
    text(CLEAN.replace("yes", "остался").replace("ü", "u").replace("ã", "a"), "cp1251")("data.csv")
    assert "use --encoding" in command.fails(f"train data.csv {TRAIN}")
    summary = command.json(f"train data.csv {TRAIN} --encoding cp1251")
    assert summary["svm"]["classes"] == ["no", "остался"]


def test_a_late_byte_of_another_code_page_is_shown(command, trained):
    text(CLEAN.encode("ascii", "ignore").decode() * 9 + CLEAN, "cp1252")("data.csv")
    assert "\ufffd" in (message := command.fails("predict model data.csv"))
    assert "is not utf-8: use --encoding, such as cp1252" in message
    text(GERMAN, "cp1252")("data.csv")
    assert command("predict model data.csv --encoding cp1252") == command("predict model clean.csv")


def test_a_table_without_a_header_has_columns_by_position(command, trained):
    ROWS.to_csv("bare.csv", header=False, index=False)
    ROWS.drop(columns="spend").to_csv("short.csv", header=False, index=False)
    assert command.json("train bare.csv -t 5 --features 2-4 -o by_place")["rows"] == 120
    command("train clean.csv -t spend --drop stays -o by_name")
    expected = command("predict by_name clean.csv")
    assert command("predict by_place bare.csv") == command("predict by_place short.csv") == expected
    assert "no column 'age'" in command.fails("predict by_name bare.csv")
    assert command("predict by_name bare.csv --no-header") == expected


def test_the_command_and_the_function_make_the_same_model(command, trained):
    ROWS[["town", "income", "id", "age"]].to_csv("new.csv", index=False)
    found = predictions(command("predict model new.csv --probabilities"))
    for model in widemargin.load("model"), widemargin.train(ROWS, "stays", drop="spend", folds=0):
        assert found["prediction"].tolist() == model.predict(ROWS).tolist()
        np.testing.assert_allclose(
            found[["probability_no", "probability_yes"]], model.predict_proba(ROWS)
        )


@pytest.mark.parametrize(
    "labels",
    [("TRUE", "FALSE"), ("+1", "-1"), ("01", "02"), ("None", "-"), ("1.0", "0.0"), ("(1)", "5%")],
)
def test_labels_come_back_as_they_were_written(command, labels):
    ROWS.assign(stays=np.where(ROWS["stays"] == "yes", *labels)).to_csv("data.csv", index=False)
    command(f"train data.csv {TRAIN} -o model")
    assert set(command("predict model data.csv").split()) == {"prediction", *labels}
    assert command.json("evaluate model data.csv")["scores"]["metrics"]["accuracy"]["value"] > 0.9


def test_parts_keep_their_order_and_warn_once(command, trained, monkeypatch):
    ROWS.assign(town="Lima", age=None).to_csv("new.csv", index=False)
    whole = command("predict model new.csv --id id")
    monkeypatch.setattr(reading, "_part_length", lambda width: 7)
    assert command("predict model new.csv --id id") == whole
    assert predictions(whole)["id"].tolist() == ROWS["id"].tolist()
    unseen, empty = command.errors.splitlines()
    assert "'town': 120 of 120 rows" in unseen
    assert "'age' is empty in 120" in empty


def test_a_threshold_applies_to_the_probabilities(command, trained):
    for options, positive in ("", "yes"), ("--positive no", "no"):
        found = predictions(
            command(f"predict model clean.csv --probabilities --threshold 0.9 {options}")
        )
        assert (found["prediction"] == positive).equals(found[f"probability_{positive}"] >= 0.9)


def test_formulas_stay_text(command, trained):
    names = ["=1+1", "@SUM(A1)", "-2+3", "\t+cmd", "-7", "a\r=b"]
    ROWS[:6].assign(**{"=id": names}).to_csv("new.csv", index=False, quoting=csv.QUOTE_ALL)
    command("predict model new.csv --id =id -o out.csv")
    expected = ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "-7", "a\n=b"]
    assert pd.read_csv("out.csv")["'=id"].tolist() == expected


def test_evaluate_and_inspect_describe_the_saved_model(command):
    text(CLEAN)("data.csv")
    test = customers(seed=1)
    test.to_csv("test.csv", index=False)
    summary = command.json("train data.csv -t spend --test test.csv -o model")
    expected = metrics.r2_score(test["spend"], widemargin.load("model").predict(test))
    for each in summary, command.json("evaluate model test.csv"), command.json("inspect model"):
        assert each["scores"]["metrics"]["r2"]["value"] == pytest.approx(expected)
    assert "id (identifiers)" in command("inspect model")


def test_libsvm_files_and_bare_estimators(command):
    X, y = ROWS[["income", "spend"]].to_numpy() / 1000, (ROWS["stays"] == "yes").to_numpy(int)
    dump_svmlight_file(X, y, "data", zero_based=False)
    command("train data -o model")
    assert (
        predictions(command("predict model data"))["prediction"].tolist()
        == widemargin.load("model").predict(X).tolist()
    )
    bare = widemargin.LinearSVC().fit(X, y)
    widemargin.save(bare, "bare")
    np.savetxt("data.csv", X, delimiter=",")
    for name in "data", "data.csv":
        assert (
            predictions(command(f"predict bare {name}"))["prediction"].tolist()
            == bare.predict(X).tolist()
        )
    assert command.json("evaluate bare data")["scores"]["metrics"]["accuracy"][
        "value"
    ] == bare.score(X, y)
    assert "LinearSVC" in command("inspect bare")


def test_a_tuned_model_has_a_report(command):
    text(CLEAN)("data.csv")
    summary = command.json("train data.csv -t stays --tune --folds 1 --report page.html -o model")
    assert (summary["scores"]["rows"], summary["tuned"]) == (24, True)
    assert len(widemargin.load("model").search_.cv_results_["params"]) > 9
    assert "balanced accuracy" in Path("page.html").read_text("utf-8")


def changed(row, column, cell):
    lines = [line.split(",") for line in CLEAN.splitlines()]
    lines[row - 1][column] = cell
    return "\n".join(map(",".join, lines))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(9, 2, "12O0"), "bad.csv, row 9, column 'income': '12O0' is not a finite number"),
        (changed(9, 2, "inf"), "bad.csv, row 9, column 'income': 'inf'"),
        (changed(9, 3, "Oslo,Norway"), "bad.csv, row 9, column 7: the row has 7 cells"),
        (changed(9, 5, '"yes'), "bad.csv, row 9, column 6: a quote is never closed"),
        (changed(1, 0, "age"), "bad.csv: two columns are named 'age'"),
        (
            "age;income;town;spend;stays\n3;1,250;a;1;no\n4;2,500;b;1;yes",
            "row 2, column 'income': '1,250' may have",
        ),
        (CLEAN + "Total,1,2,,3,", "bad.csv, row 122: 'Total' starts a row of totals"),
        (CLEAN.splitlines()[0], "bad.csv: there are no rows"),
        ("", "bad.csv: there are no rows"),
    ],
    ids=range(9),
)
def test_a_fault_gets_one_line_and_leaves_outputs_whole(command, trained, content, message):
    text(content)("bad.csv")
    Path("old").write_text("kept")
    for line in (
        f"train bad.csv {TRAIN}",
        "predict model bad.csv",
        "train clean.csv -t stays --test bad.csv",
    ):
        assert message in command.fails(f"{line} -o old")
    assert Path("old").read_text() == "kept"
    assert len(list(Path().iterdir())) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train clean.csv -t stay", "did you mean 'stays'"),
        ("train clean.csv", "--target: the columns are 'id'"),
        ("train clean.csv -t stays -o ./clean.csv", "would overwrite"),
        ("train clean.csv -t stays -o absent/model", "no folder"),
        ("train clean.csv -t town --task regression", "row 2, column 'town'"),
        ("train clean.csv -t stays --epsilon 1", "not a parameter of classification"),
        ("train clean.csv -t stays --class-weight maybe=2", "no class 'maybe'"),
        ("predict model clean.csv -o model", "would overwrite"),
        ("predict clean.csv model", "not a widemargin model"),
        ("predict model clean.csv --threshold 0.5 --positive 1", "neither 'no' nor 'yes'"),
    ],
)
def test_bad_requests_are_refused(command, trained, line, message):
    assert message in command.fails(line)
    assert Path("clean.csv").read_text("utf-8") == CLEAN


@settings(max_examples=40)
@given(st.lists(st.text('ab ,;"\né', max_size=5), min_size=2, max_size=8), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, notes, delimiter):
    rows = [[str(at), f"x{note}", f"{at / 8}"] for at, note in enumerate(notes)]
    with (tmp_path / "data.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["n", "note", "size"], *rows])
    frame = reading.TableFile(tmp_path / "data.csv", reading.Dialect(quotes=True)).whole()
    assert (list(frame.columns), frame.to_numpy().tolist()) == (["n", "note", "size"], rows)


def test_true_and_false_mean_the_same_with_their_type_and_as_text(command):
    rows = ROWS.assign(member=ROWS["spend"] > 4000)
    rows.to_parquet("typed.parquet")
    rows.to_csv("written.csv", index=False)
    rows.to_excel("book.xlsx", index=False)
    command(f"train typed.parquet {TRAIN} -o model")
    expected = command("predict model typed.parquet --probabilities")
    for name in "written.csv", "book.xlsx":
        assert command(f"predict model {name} --probabilities") == expected
    text(changed(9, 2, "TRUE"))("stray.csv")
    command(f"train written.csv {TRAIN} --drop member -o model")
    assert "'TRUE' is not a finite number" in command.fails("predict model stray.csv")


@pytest.mark.parametrize("header", [True, False])
def test_an_estimator_without_names_takes_the_other_columns_in_order(command, header):
    rows = ROWS[["stays", "income", "spend"]]
    X, y = rows[["income", "spend"]].to_numpy(), rows["stays"].to_numpy()
    widemargin.save(bare := widemargin.SVC().fit(X, y), "bare")
    rows.to_csv("data.csv", index=False, header=header)
    scores = command.json("evaluate bare data.csv -t 1")["scores"]
    assert (scores["rows"], scores["metrics"]["accuracy"]["value"]) == (120, bare.score(X, y))
    found = predictions(command("predict bare data.csv --id 1"))
    assert found["prediction"].tolist() == bare.predict(X).tolist()
    assert "3 features, but bare takes 2" in command.fails("predict bare data.csv")


def test_an_estimator_with_names_finds_its_columns(command):
    X = ROWS[["spend", "income"]]
    widemargin.save(bare := widemargin.SVR(C=1000).fit(X, ROWS["id"]), "bare")
    text(GERMAN)("data.csv")
    r2 = command.json("evaluate bare data.csv -t id")["scores"]["metrics"]["r2"]["value"]
    assert r2 == pytest.approx(bare.score(X, ROWS["id"]))
    text(changed(9, 2, ""))("gap.csv")
    assert "row 9, column 'income': '' is missing" in command.fails("predict bare gap.csv")


def test_a_one_class_models_labels_may_be_spelt_in_any_way(command):
    X = ROWS[["income", "spend"]]
    widemargin.save(bare := widemargin.OneClassSVM().fit(X), "bare")
    X.assign(y=np.where(bare.predict(X) > 0, "+1", "-1.0")).to_csv("data.csv", index=False)
    scores = command.json("evaluate bare data.csv -t y")["scores"]
    assert scores["metrics"]["accuracy"]["value"] == 1


def test_a_format_that_is_not_read_is_named(command):
    ROWS.to_json("data.json")
    assert ".json files are not read" in command.fails("train data.json -t stays")


def test_predictions_are_utf_8_on_standard_output_too(command, trained, monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii"))
    command("predict model clean.csv --id town")
    assert predictions(output.buffer.getvalue().decode())["town"].equals(ROWS["town"])
