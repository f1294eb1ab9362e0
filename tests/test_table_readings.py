"""Tables that are easy to misread without anyone noticing."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import widemargin
from tests.commands import command_fixture  # noqa: F401

N = 120
A, B = np.random.default_rng(0).normal(size=(2, N)).round(2)
ROWS = pd.DataFrame({"a": A, "b": B, "y": np.where(A + B > 0, "yes", "no")})
SIZES = np.random.default_rng(0).integers(1000, 9000, N)
GERMAN = pd.DataFrame({"w": [f"{it / 1000:.3f}" for it in SIZES], "y": SIZES / 100 + 0.25})


def write(content, name="new.csv"):
    Path(name).write_text(content, "utf-8")


def read(printed):
    return pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False)


def column(model, name):
    return next(it for it in model.summary_["columns"] if it["name"] == name)


@pytest.fixture
def trained(command):
    ROWS.to_csv("data.csv", index=False)
    command("train data.csv -t y --folds 0 -o model")


@pytest.mark.parametrize("delimiter", ["\t", ";"])
@pytest.mark.parametrize("option", ["", "--decimal ,"])
def test_the_model_remembers_the_decimal_mark(command, delimiter, option):
    rows = GERMAN.assign(y=SIZES // 100) if option else GERMAN
    rows.to_csv("data.csv", sep=delimiter, decimal=",", index=False)
    rows[["w"]].to_csv("new.csv", index=False)
    command(f"train data.csv -t y --folds 0 -o model {option}")
    model = widemargin.load("model")
    expected = model.predict(pd.DataFrame({"w": SIZES}))
    np.testing.assert_allclose(expected, rows["y"], atol=8)
    np.testing.assert_allclose(model.predict(rows), expected)
    for name in "data.csv", "new.csv":
        found = read(command(f"predict model {name}"))["prediction"]
        np.testing.assert_allclose(found.astype(float), expected)


def test_a_gap_does_not_turn_three_decimals_into_thousands():
    written = [f"{it / 1000:.3f}".replace(".", ",") for it in SIZES]
    rows = ROWS.assign(w=["NA", *written[1:]])
    model = widemargin.train(rows, "y", decimal=",", folds=0)
    assert model.preparation.numbers_[-1].high == SIZES[1:].max() / 1000


def test_a_files_own_decimal_mark_comes_first(command):
    GERMAN.to_csv("data.csv", sep=";", decimal=",", index=False)
    GERMAN.to_csv("new.csv", index=False)
    command("train data.csv -t y --folds 0 -o model")
    command("predict model new.csv")
    assert "120 of 120 rows are outside the training range" in command.errors


@pytest.mark.parametrize(
    "content",
    [
        'a\tb\tnote\n1\t1\t"big\n-1\t-1\tok\n2\t2\t12"\n-2\t-2\tok\n',
        'a,b,note\n1,1,"\n-1,-1,"\n2,2,ok\n-2,-2,ok\n',
    ],
)
def test_stray_quotes_swallow_no_rows(command, trained, content):
    write(content)
    assert "new.csv, row 2, column 3: a quote joins" in command.fails("predict model new.csv")
    assert len(read(command("predict model new.csv --no-quotes"))) == 4


@pytest.mark.parametrize("mark", ".,")
def test_a_minus_may_follow_its_number(mark):
    written = [f"{abs(it):.2f}{'-' * int(it < 0)}".replace(".", mark) for it in A]
    model = widemargin.train(rows := ROWS.assign(a=written), "y", folds=0)
    assert model.preparation.take(rows)["a"].tolist() == A.tolist()
    with pytest.raises(ValueError, match="is not a finite number"):
        model.predict(rows.assign(a=f"12{mark}-"))


def test_test_rows_that_are_unlike_the_training_rows_get_a_warning(command, trained):
    ROWS.assign(a=A * 1000).to_csv("new.csv", index=False)
    command("train data.csv -t y --test new.csv")
    assert "test rows, column 'a'" in command.errors


def test_a_cell_may_have_several_lines(command, trained):
    write('a,b,note\n1,1,"High Street\nOslo, Norway, Europe"\n-1,-1,ok\n')
    assert len(read(command("predict model new.csv"))) == 2


def test_training_rows_are_not_scored_as_test_rows(command, trained):
    ROWS[::-1].to_csv("new.csv", index=False)
    assert "new.csv: every test row" in command.fails("train data.csv -t y --test new.csv")
    with pd.ExcelWriter("book.xlsx") as book:
        ROWS[:90].to_excel(book, sheet_name="old", index=False)
        ROWS[70:].to_excel(book, sheet_name="new", index=False)
    line = "train book.xlsx -t y --sheet old"
    assert "--test-sheet" in command.fails(f"{line} --test book.xlsx")
    scores = command.json(f"{line} --test-sheet new")["scores"]
    assert (scores["rows"], scores["copies_left_out"]) == (30, 20)


def test_copies_are_held_out_together_and_chance_repeats_are_counted():
    rows = pd.concat([ROWS.assign(y=np.arange(N) % 2)] * 4)
    for data in (rows, "y"), (sp.csr_array(rows[["a", "b"]].to_numpy()), rows["y"]):
        scores = widemargin.train(*data, gamma=50, probability=False).summary_["scores"]
        assert scores["copies_kept_together"] == 3 * N
        assert scores["metrics"]["accuracy"]["value"] < 0.65
    small = pd.DataFrame({"a": A > 0, "b": B > 0, "y": (A > 0) ^ (B > 0)})
    scores = widemargin.train(small, "y").summary_["scores"]
    assert (scores["also_in_training"], scores["metrics"]["accuracy"]["value"]) == (N, 1)


@pytest.mark.parametrize(
    "labels", ["1.1 1.10 1.2", "1,2 1,3 2,3", "None 1 2", "- 1 2", "01 1 2", "$1 €1 1,000"]
)
def test_labels_and_categories_stay_as_written(command, labels):
    y = np.array(labels.split())[np.digitize(A, [-0.5, 0.5])]
    ROWS.assign(c=y, y=y).to_csv("data.csv", index=False)
    command("train data.csv -t y --task classification --categorical c --folds 0 -o model")
    assert read(command("predict model data.csv"))["prediction"].tolist() == y.tolist()
    assert command.json("evaluate model data.csv")["scores"]["metrics"]["accuracy"]["value"] == 1
    assert len(widemargin.load("model").preparation.categories_[0].categories) == 3


def test_the_report_follows_the_threshold(command, trained):
    summary = command.json("evaluate model data.csv --threshold 0.99 --report page.html")
    page = Path("page.html").read_text("utf-8")
    assert "yes when its probability is at least 0.99" in page
    assert f"{summary['scores']['metrics']['accuracy']['value']:.1%}" in page


def test_the_report_leaves_out_copies_of_training_rows(command):
    ROWS[:90].to_csv("data.csv", index=False)
    ROWS[70:].to_csv("new.csv", index=False)
    command("train data.csv -t y --test new.csv --report page.html")
    assert "On 30 rows" in Path("page.html").read_text("utf-8")


def test_options_name_labels_as_written(command):
    rows = ROWS.assign(y=np.where(A > 0, "0,5", "1,5"), c=np.resize(["1", "2", "None"], N))
    rows.to_csv("data.csv", sep=";", decimal=",", index=False)
    command("train data.csv -t y --not-missing None --folds 0 -o model")
    assert "0,5" in command("predict model data.csv --threshold 0.5 --positive 0,5")
    assert column(widemargin.load("model"), "c")["kind"] == "categories"


def test_a_repeated_header_is_no_row(command):
    content = ROWS.to_csv(index=False)
    write(content + "\ufeff" + content)
    summary = command.json("train new.csv -t y --folds 0")
    assert (summary["rows"], summary["read_as"][-1]) == (2 * N, "skipped 1 repeated header")
    assert widemargin.train(read(content * 2), "y", folds=0).summary_["rows"] == 2 * N
    write(content + ROWS[["b", "a", "y"]].to_csv(index=False))
    assert "row 122: the header comes again" in command.fails("train new.csv -t y")


@pytest.mark.parametrize("form", ["{} kg", "R$ {}", "${}"])
def test_numbers_of_one_unit_are_numbers(form):
    counts = np.arange(N) % 8 + 1
    rows = ROWS.assign(c=list(map(form.format, counts)))
    model = widemargin.train(rows, "y", folds=0)
    assert model.preparation.take(rows)["c"].tolist() == counts.tolist()
    for other in "5 lb", "€5":
        with pytest.raises(ValueError, match="row 0, column 'c'"):
            model.predict(rows.assign(c=other))


@pytest.mark.parametrize(
    "cells",
    [[*map(str, B[8:]), *["#DIV/0!", "#VALUE!", "#REF!", "#NUM!"] * 2], ["$5"] * 112 + ["€5"] * 8],
)
def test_odd_cells_among_numbers_are_named(cells):
    with pytest.raises(ValueError, match="row 112, column 'c'"):
        widemargin.train(ROWS.assign(c=cells), "y")


def test_a_name_with_a_digit_is_no_amount():
    model = widemargin.train(ROWS.assign(c=np.resize(["4WD", "None"], N)), "y", folds=0)
    assert column(model, "c")["kind"] == "categories"


def test_a_sweep_is_kept_and_a_serial_number_is_not():
    rows = ROWS.assign(temp=np.arange(N) + 20, customer=np.cumsum(SIZES % 8 + 1))
    model = widemargin.train(rows, "y", folds=0)
    assert [column(model, it)["kind"] for it in ("temp", "customer")] == ["numbers", "left out"]
    model = widemargin.train(rows.assign(y=np.sort(rows["y"])), "y", folds=0)
    assert column(model, "temp")["kind"] == "left out"


def test_an_empty_row_gets_a_prediction(command, trained):
    write("a,b\n1,1\n,\n\n-1,-1\n\n")
    assert len(read(command("predict model new.csv"))) == 3
    assert "skipped 1 blank line" in command.errors
    assert "1 of 3 rows have no value in any column" in command.errors
    assert command.json("evaluate model data.csv")["rows"] == N
    command("train data.csv -t y --features a --folds 0 -o model")
    write('a\n1\n""\n-1\n\n2\n\n')
    assert len(read(command("predict model new.csv"))) == 5


@pytest.mark.parametrize("first", ["1,2,3", "0,1,2", "?,,", ",,"])
def test_a_model_without_a_header_loses_no_first_row(command, first):
    ROWS.to_csv("data.csv", index=False, header=False)
    command("train data.csv -t 3 --folds 0 -o model")
    write(f"{first}\n1,1,1\n2,2,2\n")
    assert len(read(command("predict model new.csv"))) == 3


def test_python_reads_targets_as_training_did():
    rows = ROWS.assign(y=ROWS["y"].where(np.arange(N) % 4 > 0, ROWS["y"].str.upper()))
    model = widemargin.train(rows, "y", folds=0)
    assert model.score(rows, rows["y"]) == model.score(ROWS, ROWS["y"]) > 0.9
    model = widemargin.train(ROWS.assign(y=[None, *(A[1:] > 0).tolist()]), "y", folds=0)
    assert model.predict(ROWS).dtype == bool
    assert widemargin.train(np.c_[A, B, A > 0], -1, folds=0).summary_["target"] == "3"


def test_copied_columns_keep_their_text_and_get_their_own_names(command, trained):
    write("prediction,a,b\nx,1,1\ny,1,2\nSum,-1,-1\n")
    found = read(command("predict model new.csv --id prediction --keep-last-row"))
    assert (list(found), len(found)) == (["input_prediction", "prediction"], 3)
    write("+1 1:1\n# note\n-1 1:-1\n", "rows")
    command("train rows --folds 0 --no-probabilities -o sparse")
    assert read(command("predict sparse rows --id label"))["label"].tolist() == ["+1", "-1"]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("a,b,y\n1,1,1\n0,0,0\n", "evaluate model new", "none of its labels (1, 0)"),
        ("a,b,y\n1,1,1\n0,0,0\n", "train data.csv -t y --test new", "new: none of its labels"),
        ("a,y\n1,NA\n5,EU\n2,EU\n", "train new -t y", "--not-missing NA"),
        ("", "train data.csv -t y --group y", "cannot also name the groups"),
        ("a b y\n1 2 no\n2 1 yes\n", "train new -t y", "--delimiter space"),
        ("1 1:1\n", "svm-predict new model out", "a widemargin model, for predict"),
        ("", "predict model new", "new: there are no rows"),
        ("1:1 2:3\n", "train new", "starts with its label"),
    ],
)
def test_a_message_says_what_to_do(command, trained, content, line, message):
    write(content, "new")
    assert message in command.fails(line)


def test_only_a_libsvm_model_is_sent_to_svm_predict(command, trained):
    assert "svm-predict" not in command.fails("inspect data.csv")
    write("svm_type c_svc\n", "new")
    assert "svm-predict" in command.fails("inspect new")


def test_gamma_has_the_names_that_scikit_learn_gives_it(command, trained):
    summary = command.json("train data.csv -t y --folds 0 --gamma auto")
    assert summary["svm"]["parameters"] == {"kernel": "rbf", "C": 1, "gamma": 0.5}
