"""The forms that data comes in, and data that is wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from tests.support import overlapping
from widemargin import SVC

_rng = np.random.default_rng(0)
X = (_rng.random((300, 100)) < 0.1).astype(float)
y = (X[:, :50].sum(axis=1) > X[:, 50:].sum(axis=1)).astype(int)


def untidy_csr(X):
    """Read-only, with int64 indices in reverse order, and every entry split in two."""
    tidy = sp.csr_array(X[:, ::-1])
    parts = tidy.data.repeat(2) / 2, (X.shape[1] - 1 - tidy.indices).repeat(2), tidy.indptr * 2
    matrix = sp.csr_array((parts[0], *(part.astype(np.int64) for part in parts[1:])), X.shape)
    for part in matrix.data, matrix.indices, matrix.indptr:
        part.flags.writeable = False
    return matrix


FORMS = {
    "csr_matrix": sp.csr_matrix,
    "untidy csr": untidy_csr,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
    "sparse float32": lambda X: sp.csr_array(X, dtype=np.float32),
    "sparse bool": lambda X: sp.csr_array(X, dtype=bool),
    "float32": np.float32,
    "int8": np.int8,
    "bool": np.bool_,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


@pytest.fixture(scope="module")
def reference():
    return SVC(tol=1e-9).fit(X, y)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_dense_model(form, reference):
    expected, model = reference.decision_function(X), SVC(tol=1e-9).fit(form(X), y)
    assert_allclose(model.decision_function(form(X)), expected, atol=1e-7)
    assert_allclose(model.decision_function(X), expected, atol=1e-7)
    assert_allclose(reference.decision_function(form(X)), expected, atol=1e-12)


def test_a_frames_column_names_are_kept_and_checked(reference):
    frame = pd.DataFrame(X).astype({0: bool, 1: np.int8, 2: np.float32}).add_prefix("x")
    model = SVC(tol=1e-9).fit(frame, pd.Series(y, index=frame.index[::-1]))
    assert list(model.feature_names_in_) == list(frame)
    assert_array_equal(model.decision_function(frame), reference.decision_function(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", [pd.Series, pd.DataFrame])
@pytest.mark.parametrize("labels", [[False, True], [2**60, 2**60 + 1], np.int8([3, 4])], ids=str)
def test_labels_from_pandas_keep_their_type(form, labels):
    labels = np.asarray(labels)
    assert_array_equal(SVC().fit(X, form(labels[y])).classes_, labels, strict=True)


def test_a_read_only_memory_map(tmp_path, reference):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(
        SVC(tol=1e-9).fit(mapped, y).decision_function(mapped), reference.decision_function(X)
    )


def test_changing_the_data_later_does_not_change_the_model():
    data = X.copy()
    model = SVC().fit(data, y)
    data[:] = 0
    assert_array_equal(model.decision_function(X), SVC().fit(X, y).decision_function(X))


@pytest.mark.parametrize(
    "labels",
    [
        ["no", "yes"],
        [False, True],
        [-7.0, 3.0],
        np.array(["a", "b"], object),
        np.int8([-128, 127]),
        np.uint64([3, 2**64 - 1]),
        np.float32([-999, 9999]),
        [-(10**9), 0],
    ],
)
def test_any_labels(labels, reference):
    labels = np.asarray(labels)
    predicted = SVC(tol=1e-9).fit(X, labels[y]).predict(X)
    assert_array_equal(predicted, labels[reference.predict(X)], strict=True)


@pytest.mark.parametrize(
    ("parameters", "data", "labels", "message"),
    [
        ({}, [[0], [np.nan]], [0, 1], "X contains NaN"),
        ({}, [[0], [np.inf]], [0, 1], "X contains infinity"),
        ({}, [[0], [1]], [0, np.nan], "y contains NaN"),
        ({}, [[0], [1]], ["a", "a"], "got 1 class: 'a'"),
        ({}, [[0], [1]], [0.5, 1.7], "continuous"),
        ({}, [[0], [1]], [0, 1, 1], "inconsistent numbers of samples"),
        ({}, [0, 1], [0, 1], "Expected 2D array"),
        ({}, np.zeros((30_000, 1)), np.arange(30_000), "30,000 distinct values.*regressor"),
        ({}, [[0, 1], [1, 1e200]], [0, 1], r"variance.*feature 1 reaches 1e\+200.*StandardScaler"),
        ({}, [[0], [1e-200]], [0, 1], "variance.*No feature is larger than 1e-200"),
        (
            {"kernel": "linear"},
            pd.DataFrame({"age": [0, 1e200]}),
            [0, 1],
            "overflow.*feature 'age'",
        ),
        (
            {"kernel": "poly", "degree": 900, "gamma": 9},
            [[0], [9]],
            [0, 1],
            "overflow.*Lower gamma",
        ),
        ({"kernel": "precomputed"}, np.ones((2, 3)), [0, 1], "must be a square matrix"),
        ({"kernel": lambda a, b: np.ones(3)}, [[0], [1]], [0, 1], r"array of shape \(2, 2\)"),
        ({"kernel": lambda a, b: np.full((2, 2), np.nan)}, [[0], [1]], [0, 1], "returned NaN"),
        ({"C": 0}, [[0], [1]], [0, 1], "'C' parameter of SVC"),
        ({"n_jobs": 0}, [[0], [1]], [0, 1], "'n_jobs' parameter of SVC"),
    ],
)
def test_bad_training_input_names_its_cause(parameters, data, labels, message):
    model = SVC(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(data, labels)
    with pytest.raises(NotFittedError):
        model.predict(data)


def test_a_sparse_index_out_of_range_is_refused():
    broken = sp.csr_array(X)
    broken.indices[5] = 10**6
    with pytest.raises(ValueError, match="must be < 100"):
        SVC().fit(broken, y)


def test_a_failed_fit_leaves_the_earlier_model():
    model = SVC().fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="variance"):
        model.fit([[0], [1e200]], ["a", "b"])
    assert_array_equal(model.predict(X), expected)


def test_huge_rows_at_prediction():
    data, labels = overlapping(3000)
    new = data.copy()
    new[1234] = 1e200
    rbf = SVC().fit(data, labels)
    assert_allclose(rbf.decision_function(new)[1234], rbf.intercept_)
    assert_array_equal(rbf.predict(new), rbf.decision_function(new) > 0)
    with pytest.raises(ValueError, match=r"Row 1234 .* overflows"):
        SVC(kernel="poly").fit(data, labels).predict(new)
