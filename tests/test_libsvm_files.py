"""The parsers of LIBSVM's data, range and model files."""

import bz2
import gzip
import io
import math
import re
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from tests.commands import command_fixture  # noqa: F401
from widemargin import load_libsvm
from widemargin.formats import libsvm_data
from widemargin.formats.libsvm_data import parse, read_rows
from widemargin.formats.libsvm_model import read_model
from widemargin.formats.libsvm_ranges import read_ranges
from widemargin.formats.text import FormatError

CLEAN = "1 1:0.5 3:-2\n-1 2:1e-3\n1\n"
MODEL = (
    "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 2\ntotal_sv 2\nrho 0.25\n"
    "label 1 -1\nnr_sv 1 1\nSV\n1 1:1 2:2 \n-1 \n"
)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf", CLEAN.replace("\n", "\r\n").encode()),
        ("cr", CLEAN.replace("\n", "\r").encode()),
        ("bom", CLEAN.encode("utf-8-sig")),
        ("utf16", CLEAN.encode("utf-16")),
        ("spaces", b"\n  1\t1:0.5  3:-2 \n\n \n-1 2:1e-3\t\n1 "),
        ("comments", b"# caf\xe9 1:2\n1 1:0.5 3:-2 # 4:4\n-1 2:1e-3#x\n1\n"),
        ("qid", b"1 qid:7 1:0.5 3:-2\n-1 qid:b 2:1e-3\n1 qid:8\n"),
        ("unsorted", b"+1 3:-2. 1:.5\n-1.0 2:+0.1E-2\n1.0\n"),
        ("data.gz", gzip.compress(CLEAN.encode())),
        ("data.bz2", bz2.compress(CLEAN.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_untidy_files_read_as_the_clean_one(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    rows = read_rows(tmp_path / name)
    assert rows.labels.tolist() == [1, -1, 1]
    assert rows.X.toarray().tolist() == [[0, 0.5, 0, -2], [0, 0, 1e-3, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("1 1:nan", "1:nan"),
        ("1 1:1e999", "1:1e999"),
        ("inf 1:1", "inf"),
        ("1 2:1 1:1 2:5", "2:5"),
        ("1 1:1 7", "7"),
        ("1 1:", "1:"),
        ("1 -1:3", "-1:3"),
        ("1 1:1,5", "1:1,5"),
        ("1:3 2:4", "1:3"),
        ("1 99999999999999999999:1", "99999999999999999999:1"),
        ("1.2 1:1", "1.2"),
    ],
)
def test_a_fault_names_its_file_line_and_token(command, line, token):
    Path("data").write_text(f"1 1:1\n\n{line}\n-1 1:2\n")
    assert f"data, line 3: {token!r}" in command.fails("svm-train data")
    assert not Path("data.model").exists()


def test_an_empty_or_cut_file_is_an_error(command):
    Path("data").write_text("\n# nothing\n")
    assert "data: there are no rows" in command.fails("svm-train data")
    Path("data.gz").write_bytes(gzip.compress(CLEAN.encode() * 50)[:-12])
    assert "data.gz: it cannot be read" in command.fails("svm-train data.gz")


def test_blocks_join_up_and_keep_their_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(libsvm_data, "_BLOCK", 20)
    text = "".join(f"{row} {row + 1}:{row / 7}\n\n" for row in range(30))
    (tmp_path / "data").write_text(text)
    rows, (X, y) = read_rows(tmp_path / "data"), load_svmlight_file(tmp_path / "data")
    assert np.array_equal(rows.X.toarray()[:, 1:], X.toarray())
    assert np.array_equal(rows.labels, y)
    assert rows.lines.tolist() == list(range(1, 60, 2))


@given(
    st.lists(st.tuples(FINITE, st.dictionaries(st.integers(0, 2**31 - 2), FINITE)), min_size=1),
    st.sampled_from(["{!r}", "{:.17e}", "{:+.3f}", "{:.25E}"]),
)
def test_any_rows_read_as_python_reads_them(rows, form):
    lines = [
        " ".join([form.format(label), *(f"{at}:{form.format(it)}" for at, it in row.items())])
        for label, row in rows
    ]
    found = parse("\n".join(lines).encode(), "data")
    assert found.labels.tolist() == [float(form.format(label)) for label, _ in rows]
    entries = [(at, float(form.format(row[at]))) for _, row in rows for at in sorted(row)]
    assert list(zip(found.X.indices, found.X.data, strict=True)) == entries


def test_numbers_round_exactly_even_beside_a_tie():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=4000) * 10.0 ** rng.integers(-40, 40, 4000)).tolist()
    ties = [(Decimal(it) + Decimal(math.nextafter(it, math.inf))) / 2 for it in values]
    texts = [f"{it:.{digits}e}" for it in ties for digits in (14, 15, 16, 17, 18, 19, 22)]
    texts += [str(2**53 + step) for step in range(9)] + ["5e-324", "1.7976931348623157e308"]
    assert parse("\n".join(texts).encode(), "data").labels.tolist() == list(map(float, texts))


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"0123  \n::.-+e#", "qid:", "1 ", " 1:2", "é"]), max_size=14))
def test_any_text_is_refused_or_read_as_scikit_learn_reads_it(pieces):
    text = "".join(pieces).encode()
    try:
        rows = parse(text, "data")
    except FormatError as error:
        assert re.match(r"data, line \d+: '", str(error))  # noqa: PT017
        return
    tidy = []
    for words in filter(None, (line.split(b"#")[0].split() for line in text.splitlines())):
        pairs = [word for word in words[1:] if not word.startswith(b"qid")]
        tidy.append(b" ".join([words[0], *sorted(pairs, key=lambda it: int(it.split(b":")[0]))]))
    X, y = load_svmlight_file(io.BytesIO(b"\n".join(tidy)), zero_based=True)
    assert np.array_equal(rows.labels, y)
    assert (rows.X.indices.tolist(), rows.X.data.tolist()) == (X.indices.tolist(), X.data.tolist())


@pytest.mark.parametrize("kernel", [0, 2])
def test_memory_follows_the_values_and_not_the_indices(command, kernel):
    Path("data").write_text("1 1:1\n-1 2000000000:1\n1 1:2\n-1 2000000000:2\n")
    lines = [f"svm-train -t {kernel} -g 1 data", "svm-predict data data.model out"]
    lines += ["svm-scale -l 0 data", "train data --folds 0 -o m", "predict m data"]
    assert "100% (4/4)" in "".join(map(command, lines))  # This also compiles.
    tracemalloc.start()
    printed = list(map(command, lines))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert printed[-1].split() == ["prediction", "1", "-1", "1", "-1"]


def test_index_0_in_training_only_shifts_nothing(command):
    Path("train").write_text("1 0:0.1 1:1\n2 2:1\n1 1:2\n2 0:0.1 2:2\n")
    Path("test").write_text("1 1:1\n2 2:1\n")
    command("svm-train -c 9 train model")
    assert "(2/2)" in command("svm-predict test model out")
    command("train train --folds 0 -C 9 -o ours")
    assert command("predict ours test").split() == ["prediction", "1", "2"]


def test_a_model_cut_anywhere_is_an_error(tmp_path):
    for length in range(len(MODEL)):
        (tmp_path / "model").write_text(MODEL[:length])
        with pytest.raises(FormatError, match="model"):
            read_model(tmp_path / "model")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("total_sv 2", "total_sv 2000000000", "2 vectors follow"),
        ("nr_class 2", "nr_class 2000000000", "'rho' has 1 values"),
        ("nr_sv 1 1", "nr_sv 1 2", "adds up to 3"),
        ("nr_sv 1 1", "nr_sv 3 -1", "not a possible nr_sv"),
        ("label 1 -1", "label 1 1", "same label"),
        ("gamma 0.5\n", "", "no line 'gamma'"),
        ("c_svc", "svc", "none of c_svc"),
    ],
)
def test_a_model_that_contradicts_itself_is_an_error(tmp_path, old, new, message):
    (tmp_path / "model").write_text(MODEL.replace(old, new))
    with pytest.raises(FormatError, match=message):
        read_model(tmp_path / "model")


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (MODEL, -1),
        (MODEL.split("nr_class")[0] + "nr_class 1\ntotal_sv 0\nrho\nlabel 7\nnr_sv 0\nSV\n", 7),
        (MODEL.split("total")[0] + "total_sv 0\nrho -1\nlabel 4 3\nnr_sv 0 0\nSV\n", 4),
    ],
    ids=["zero vector", "one class", "no vectors"],
)
def test_degenerate_models_load(command, model, label):
    Path("model").write_text(model)
    Path("data").write_text("1\n")
    command("svm-predict data model out")
    assert Path("out").read_text() == f"{label}\n"
    assert load_libsvm("model", n_features=2).predict([[0, 0]]).tolist() == [label]


@pytest.mark.parametrize(
    ("text", "read"), [(MODEL, read_model), ("y\n0 1\n2 5\nx\n-1 1\n1 0 4\n3 2 8\n", read_ranges)]
)
@given(data=st.data())
def test_a_changed_word_never_crashes_a_parser(tmp_path, text, read, data):
    words = re.split(r"(\s)", text)
    word = data.draw(st.sampled_from(["", "0", "-1", "3", "1e99", "nan", "x", "SV", "1:1", "\n"]))
    words[data.draw(st.integers(0, len(words) - 1))] = word
    (tmp_path / "file").write_text("".join(words))
    try:
        assert read(tmp_path / "file")
    except FormatError as error:
        assert str(error).startswith(str(tmp_path / "file"))  # noqa: PT017
