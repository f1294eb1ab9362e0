"""svm-train, svm-predict, svm-scale and the Python functions, against the real LIBSVM."""

import ctypes
import io
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from libsvm import svmutil
from libsvm.svm import gen_svm_nodearray, libsvm
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import MinMaxScaler

import widemargin
from tests.commands import command_fixture  # noqa: F401


def problem(svm_type, labels=(5, 2, 9), n=90):
    rng = np.random.default_rng(0)
    classes = np.arange(n) % len(labels)
    X = (0.6 * rng.normal(size=(n, 4)) + np.eye(4)[classes]).round(4) * (rng.random((n, 4)) < 0.9)
    return X, np.array(labels)[classes] if svm_type < 3 else (X @ [1, -2, 0.5, 0] + 3).round(3)


def write(name, X, y, precomputed=False):
    if precomputed:
        X = np.column_stack([np.arange(1, len(X) + 1), X @ X.T + 0.123])
    dump_svmlight_file(X, y, name, zero_based=precomputed)
    y, rows = svmutil.svm_read_problem(name)
    return svmutil.svm_problem(y, rows, isKernel=precomputed), rows


def libsvm_says(path, rows, options=""):
    """From the C library: `svmutil.svm_predict` overruns a buffer for ν-SVC with three classes."""
    model, labels, values = svmutil.svm_load_model(path), [], []
    predict = libsvm.svm_predict_probability if options else libsvm.svm_predict_values
    for row in rows:
        values.append(
            (ctypes.c_double * (model.nr_class if options else math.comb(model.nr_class, 2)))()
        )
        nodes, _ = gen_svm_nodearray(row, isKernel=model.param.kernel_type == 4)
        labels.append(predict(model, nodes, values[-1]))
    return np.array(labels), np.array([list(each) for each in values])


def figures(printed, name):
    return [float(text) for text in re.findall(rf"\b{name} = ([-\d.e]+)", printed)]


@pytest.mark.parametrize("kernel", range(5))
@pytest.mark.parametrize(
    ("svm_type", "labels"),
    [(0, (-1, 1)), (0, (1, 0)), (0, (0, 1)), *((kind, (5, 2, 9)) for kind in range(5))],
)
def test_models_agree_and_pass_both_ways(command, svm_type, labels, kernel):
    X, y = problem(svm_type, labels)
    theirs, rows = write("data", X, y, kernel == 4)
    flags = f"-s {svm_type} -t {kernel} -g 0.1 -r 0.3 -d 2 -c 2 -n 0.7 -e 1e-7 -q"
    svmutil.svm_save_model("theirs", svmutil.svm_train(theirs, flags))
    assert command(f"svm-train {flags} data ours") == ""
    if kernel != 3:  # The sigmoid is indefinite, so it has more than one stationary point.
        expected = libsvm_says("theirs", rows)[1]
        np.testing.assert_allclose(libsvm_says("ours", rows)[1], expected, atol=2e-3)

    for name in "ours", "theirs":
        predicted, values = libsvm_says(name, rows)
        clear = np.abs(values).min(axis=1) > 1e-6
        command(f"svm-predict data {name} out")
        np.testing.assert_allclose(np.loadtxt("out")[clear], predicted[clear], atol=1e-9)

    given = X @ X.T + 0.123 if kernel == 4 else X
    loaded = widemargin.load_libsvm("theirs", n_features=given.shape[1])
    if values.shape[1] == 3:  # Votes that go round in a circle are settled by the classes' order.
        clear &= (values[:, 0] * values[:, 2] < 0) | (values[:, 0] * values[:, 1] > 0)
    np.testing.assert_allclose(loaded.predict(given)[clear], predicted[clear], atol=1e-9)
    widemargin.save_libsvm(loaded, "again")
    np.testing.assert_allclose(libsvm_says("again", rows)[0][clear], predicted[clear], atol=1e-9)


@pytest.mark.parametrize(
    ("svm_type", "labels"), [(0, (0, 1)), (0, (1, 0)), (0, (5, 2, 9, 4)), (1, (5, 2, 9)), (2, (1,))]
)
def test_probabilities_pass_both_ways(command, svm_type, labels):
    X, y = problem(svm_type, labels, n=200)
    theirs, rows = write("data", X, y)
    svmutil.svm_save_model("theirs", svmutil.svm_train(theirs, f"-s {svm_type} -b 1 -q"))
    command(f"svm-train -s {svm_type} -b 1 data ours")
    shares = {name: libsvm_says(name, rows, "-b 1")[1] for name in ("ours", "theirs")}
    assert np.abs(shares["ours"] - shares["theirs"]).mean() < 0.04
    for name, expected in shares.items():
        command(f"svm-predict -b 1 data {name} out")
        heading, *lines = Path("out").read_text().splitlines()
        np.testing.assert_allclose(np.loadtxt(lines)[:, 1:], expected, atol=5e-3)
    if svm_type < 2:
        assert heading == "labels " + " ".join(map(str, labels))
        loaded = widemargin.load_libsvm("theirs")
        assert loaded.classes_.tolist() == sorted(labels)
        by_label = expected[:, np.argsort(labels)]
        np.testing.assert_allclose(loaded.predict_proba(X), by_label, atol=5e-3)


def test_a_regression_has_libsvms_laplace_scale(command):
    theirs, _ = write("data", *problem(3, n=300))
    command("svm-train -s 3 -b 1 data")
    expected = svmutil.svm_train(theirs, "-s 3 -b 1 -q").get_svr_probability()
    scale = svmutil.svm_load_model("data.model").get_svr_probability()
    assert scale == pytest.approx(expected, rel=0.15)
    assert f"sigma={scale:g}" in command("svm-predict -b 1 data data.model out")


@pytest.mark.parametrize("flags", ["-s 0 -w5 3 -w5 2", "-s 1", "-s 2", "-s 3", "-s 4"])
def test_it_prints_libsvms_figures(command, flags):
    write("data", *problem(int(flags[3])))
    flags += " -e 1e-7"
    code = f"import libsvm.svmutil as u; u.svm_train(*u.svm_read_problem('data'), '{flags}')"
    expected = subprocess.check_output([sys.executable, "-c", code], text=True)
    printed = command(f"svm-train {flags} data")
    assert printed.count("optimization finished, #iter = ") == len(figures(expected, "obj")) > 0
    for name in "obj", "rho", "nSV", "nBSV", "nu", "C", "epsilon":
        assert figures(printed, name) == pytest.approx(figures(expected, name), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("svm_type", "labels"), [(0, (1, 2)), (0, (1, 2, 3)), (3, (1, 2))])
def test_cross_validation_is_that_of_separate_fits(command, svm_type, labels):
    X, y = problem(svm_type, labels, n=45)
    write("data", X, y)
    peer = (svm.SVR if svm_type else svm.SVC)(gamma=0.25, tol=1e-6)
    predicted = cross_val_predict(peer, X, y, cv=LeaveOneOut())
    printed = command(f"svm-train -s {svm_type} -e 1e-6 -q -v 999 data")
    expected = {"Cross Validation Accuracy": 100 * np.mean(predicted == y)}
    if svm_type:
        expected = {
            "Cross Validation Mean squared error": np.mean((predicted - y) ** 2),
            "Cross Validation Squared correlation coefficient": np.corrcoef(predicted, y)[0, 1]
            ** 2,
        }
    for name, value in expected.items():
        assert figures(printed, name) == [pytest.approx(value, rel=1e-4)]
    assert not Path("data.model").exists()


def test_missing_features_are_zero_and_extra_ones_count(command):
    X, y = problem(3)
    write("data", X[:, :3], y)
    command("svm-train -s 3 data model")
    for columns in X[:, :2], np.hstack([X, X]):
        _, rows = write("test", columns, y)
        printed = command("svm-predict test model out")
        expected = libsvm_says("model", rows)[0]
        np.testing.assert_allclose(np.loadtxt("out"), expected, atol=1e-9)
        assert f"Mean squared error = {np.mean((expected - y) ** 2):g} (regression)" in printed


def test_one_class_of_rows_gives_a_model_that_libsvm_reads(command):
    _, rows = write("data", *problem(0, (3,), n=5))
    command("svm-train data model")
    assert "only one class" in command.errors
    assert libsvm_says("model", rows)[0].tolist() == [3] * 5


def test_an_estimator_fitted_in_python_predicts_the_same_in_libsvm(command):
    X, y = problem(0)
    _, rows = write("data", X, y)
    model = widemargin.SVC(probability=True, decision_function_shape="ovo").fit(X, y)
    widemargin.save_libsvm(model, "model")
    np.testing.assert_allclose(libsvm_says("model", rows)[1], model.decision_function(X), atol=1e-9)
    shares = libsvm_says("model", rows, "-b 1")[1]
    np.testing.assert_allclose(shares, model.predict_proba(X), atol=5e-3)
    with pytest.raises(ValueError, match="32-bit integers"):
        widemargin.save_libsvm(widemargin.SVC().fit(X, y.astype(str)), "model")
    with pytest.raises(ValueError, match="no kernel 'laplacian'"):
        widemargin.save_libsvm(widemargin.SVC(kernel="laplacian").fit(X, y), "model")


def test_scaling_is_min_max_scaling_with_absent_values_as_zero(command):
    X, y = problem(3)
    write("train", X[:40], y[:40])
    write("test", X[40:], y[40:])
    command("svm-scale -l -2 -u 3 -y 0 1 -s range train")
    printed = command("svm-scale -r range test").encode()
    scaled, labels = load_svmlight_file(io.BytesIO(printed))
    expected = MinMaxScaler((-2, 3)).fit(X[:40]).transform(X[40:])
    np.testing.assert_allclose(scaled.toarray(), expected, rtol=1e-5)
    np.testing.assert_allclose(labels, (y[40:] - y[:40].min()) / np.ptp(y[:40]))


def test_scaling_leaves_out_constants_and_zeros(command):
    Path("data").write_text("1 1:4 2:7 3:1\n-1 1:2 2:7\n1 2:7 3:-2\n")
    assert command("svm-scale -s range data") == "1 1:1 3:1 \n-1 3:0.333333 \n1 1:-1 3:-1 \n"
    assert Path("range").read_text() == "x\n-1 1\n1 0 4\n3 -2 1\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("svm-train -c 0 data", "C <= 0"),
        ("svm-train -c ten data", "-c needs a finite number"),
        ("svm-train -s 7 data", "-s must be from 0 to 4"),
        ("svm-train -s 1 -n 0.9 data", "nu is infeasible"),
        ("svm-train -t 4 data", "no serial number"),
        ("svm-train data data", "would overwrite"),
        ("svm-train absent", "absent: No such file"),
        ("svm-predict -b 1 data model out", "train with -b 1"),
        ("svm-predict data data out", "does not belong here"),
        ("svm-scale -l 2 data", "inconsistent"),
        ("svm-scale -r model data", "not a range file"),
    ],
)
def test_bad_requests_are_refused(command, line, message):
    Path("data").write_text("1 1:1\n1 1:2\n1 1:3\n2 1:4\n")
    command("svm-train data model")
    assert message in command.fails(line)


def test_commands_import_only_what_they_need(tmp_path):
    (tmp_path / "data").write_text("1 1:1\n2 1:4\n")
    code = """if True:
        import sys
        from widemargin.cli import arguments, main
        arguments.build_parser().format_help()
        main.main(["svm-train", "--help"])
        assert "numpy" not in sys.modules
        for line in "svm-train data model", "svm-predict data model out", "svm-scale data":
            assert main.main(line.split()) == 0
        assert not {"sklearn", "matplotlib", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
