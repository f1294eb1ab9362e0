"""`save` and `load`."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import widemargin as wm
from widemargin.runtime.files import replacing

KEPT = Path(__file__).parent / "saved_models"
METHODS = "predict", "decision_function", "predict_proba"
# Arithmetic, since a random generator's stream may change between versions of NumPy.
X = (np.arange(1, 25)[:, None] ** 2 * [3, 5, 7] % 23 - 8).clip(0) / 8
LABELS, QUANTITIES = np.array(["a", "b", "ç"])[X.argmax(axis=1)], X @ [1, -2, 0.5]
FRAME = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "w": np.where(X[:, 2] > 0.5, "high", "low")})
FRAME.loc[3, "u"] = np.nan
INPUTS = {"dense": X, "sparse": sp.csr_array(X), "gram": X @ X.T, "frame": FRAME}
INPUTS["named"] = pd.DataFrame(X, columns=["p", "q", "r"])
KINDS = {
    "svc": ("named", lambda X: wm.SVC(probability=True, class_weight={"a": 2}).fit(X, LABELS)),
    "svc_linear": ("sparse", lambda X: wm.SVC(kernel="linear").fit(X, LABELS == "a")),
    "svc_precomputed": ("gram", lambda X: wm.SVC(kernel="precomputed", C=np.inf).fit(X, LABELS)),
    "nu_svc": ("dense", lambda X: wm.NuSVC(nu=0.2, kernel="poly", coef0=1).fit(X, LABELS)),
    "svr": ("dense", lambda X: wm.SVR(kernel="laplacian").fit(X, QUANTITIES)),
    "svr_without_vectors": ("dense", lambda X: wm.SVR(epsilon=99).fit(X, QUANTITIES)),
    "nu_svr": ("sparse", lambda X: wm.NuSVR().fit(X, QUANTITIES)),
    "one_class": ("dense", lambda X: wm.OneClassSVM(nu=0.3).fit(X)),
    "linear_svc": ("dense", lambda X: wm.LinearSVC().fit(X, LABELS).sparsify()),
    "linear_svr": ("dense", lambda X: wm.LinearSVR(fit_intercept=False).fit(X, QUANTITIES)),
    "descent": ("dense", lambda X: wm.GradientDescentSVC(0.1, 5).fit(X, LABELS == "a")),
    "svc_cv": ("dense", lambda X: wm.SVCCV(Cs=[1, 4], gammas=1, cv=KFold(2)).fit(X, LABELS)),
    "svr_cv": ("dense", lambda X: wm.SVRCV(Cs=2, gammas=1, epsilons=1, cv=2).fit(X, QUANTITIES)),
    "table": ("frame", lambda X: wm.train(X.assign(y=LABELS), "y")),
    "table_tuned": (
        "frame",
        lambda X: wm.train(X.assign(y=QUANTITIES), "y", tune=True, C=1, epsilon=0.1, folds=0),
    ),
    "table_sparse": ("sparse", lambda X: wm.train(X, LABELS, folds=0)),
}


def answers(model, rows):
    return {name: getattr(model, name)(rows).tolist() for name in METHODS if hasattr(model, name)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_comes_back_exact_to_the_bit(tmp_path, kind):
    form, fit = KINDS[kind]
    model = fit(INPUTS[form])
    wm.save(model, tmp_path / "first")
    loaded = wm.load(tmp_path / "first")
    assert type(loaded) is type(model)
    assert answers(loaded, INPUTS[form]) == answers(model, INPUTS[form])
    assert {name for name in vars(model) if name.endswith("_")} <= set(vars(loaded))
    assert getattr(loaded, "certificate_", None) == getattr(model, "certificate_", None)
    wm.save(loaded, tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_still_open(kind):
    """Never write these files again: they stand for the ones that users have."""
    expected = json.loads((KEPT / "version_1" / "answers.json").read_text())[kind]
    found = answers(wm.load(KEPT / "version_1" / f"{kind}.model"), INPUTS[KINDS[kind][0]])
    assert set(found) >= set(expected)
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, atol=1e-9)
        else:
            assert found[name] == values


def rewritten(kind, path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(KEPT / "version_1" / f"{kind}.model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.update(version=2), "upgrade widemargin"),
        (lambda it: it["model"].update(kind="os.system"), "knows no model"),
        (lambda it: it["model"]["model"]["vectors"].update(shape=[10**9] * 2), "wrong length"),
        (lambda it: it["model"]["model"]["vectors"].update(dtype="object"), "has the type"),
        (lambda it: it["model"]["model"]["coefficients"]["shape"].reverse(), "coefficients is not"),
        (lambda it: it["model"]["attributes"]["classes"]["items"].pop(), "n_support is not"),
        (lambda it: it["model"]["parameters"].update(C=-1), "'C' parameter"),
    ],
)
def test_a_file_that_is_wrong_is_refused(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        wm.load(rewritten("svc", tmp_path / "model", change))


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "model") as temporary:
        temporary.write_text("new") / 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_pickles_and_compressed_members_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(wm.SVC()))
    with pytest.raises(ValueError, match="not a widemargin model"):
        wm.load(tmp_path / "pickle")
    with pytest.raises(ValueError, match="compressed"):
        wm.load(rewritten("svc", tmp_path / "model", lambda _: None, zipfile.ZIP_DEFLATED))


@settings(max_examples=200)
@given(st.data())
def test_damage_is_noticed_or_harmless(tmp_path, data):
    original = KEPT / "version_1" / "nu_svr.model"
    content = bytearray(original.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    (tmp_path / "model").write_bytes(content[: data.draw(st.sampled_from([place, None]))])
    try:
        model = wm.load(tmp_path / "model")
    except ValueError as error:
        assert str(tmp_path / "model") in str(error)  # noqa: PT017
    else:
        assert answers(model, X) == answers(wm.load(original), X)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: wm.SVC(), NotFittedError, "not fitted"),
        (lambda: wm.SVC(kernel=lambda a, b: a @ b.T).fit(X, LABELS), TypeError, "holds no code"),
        (lambda: make_pipeline(wm.SVC()).fit(X, LABELS), TypeError, "widemargin.train"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, make, error, message):
    (tmp_path / "model").write_text("old")
    with pytest.raises(error, match=message):
        wm.save(make(), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
