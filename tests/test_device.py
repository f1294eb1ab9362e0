"""`device="cuda"`. A test that takes `gpu` runs on a mock of CuPy, and on a GPU if there is one."""

import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris

import widemargin
from tests import mock_cupy
from tests.support import (
    assert_optimal,
    data_for,
    each_kernel_estimator,
    overlapping,
    run_python,
    values_of,
    wavy,
)
from tests.test_kernels import KERNELS, stored_block, twin
from widemargin import SVC, SVCCV, SVR, SVRCV, OneClassSVM
from widemargin.cli.main import main
from widemargin.estimators.devices import placed
from widemargin.kernels import device_grams
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Terms
from widemargin.runtime import gpu as runtime
from widemargin.runtime.threads import Team

NONLINEAR = [kernel for kernel in KERNELS if kernel.name != "linear"]


@pytest.fixture
def mock(monkeypatch):
    cupy = mock_cupy.MockCupy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx", cupy)
    monkeypatch.setattr(mock_cupy.Array, "__matmul__", lambda a, b: cupy.matmul(a, b))
    runtime._opened.cache_clear()
    yield cupy
    runtime._opened.cache_clear()


@pytest.fixture(params=["mock", "real"])
def gpu(request):
    """A function that puts a user's array on the device."""
    if request.param == "mock":
        request.getfixturevalue("mock")
        return mock_cupy.UsersArray
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("there is no GPU")
    return cupy.asarray


on_gpu = pytest.mark.usefixtures("gpu")


@pytest.fixture
def small_tiles(monkeypatch):
    sizes = {"_TILE": 40_000, "_TILE_SOURCES": 100, "_DOWNLOAD": 5000, "_WHOLE_BLOCK": 0}
    for name, size in sizes.items():
        monkeypatch.setattr(device_grams, name, size)


def remove_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


def on_cpu(model):
    return clone(model).set_params(device="cpu")


def assert_within_allowances(kernel, X):
    rng = np.random.default_rng(1)
    rows, sources = rng.permutation(len(X))[:150], rng.permutation(len(X))[:101]
    weights, exact = rng.normal(size=101), twin(kernel, X.astype(float), X.astype(float))
    for gram in placed(kernel, "cuda").grams(X):
        allowance = gram.roundoff * np.outer(gram.source_factors[rows], gram.target_factors[rows])
        assert (abs(stored_block(gram, rows) - exact[np.ix_(rows, rows)]) <= allowance).all()
        errors = gram.product(rows, sources, weights, Team()) - exact[rows][:, sources] @ weights
        assert (abs(errors) <= gram.rounding(rows, sources, weights)[0]).all()


@on_gpu
@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("kernel", NONLINEAR, ids=str)
@pytest.mark.parametrize(("d", "dtype"), [(1, np.float64), (31, np.float32), (31, np.float64)])
def test_blocks_and_products_are_within_their_allowances(kernel, d, dtype):
    X = np.random.default_rng(0).normal(size=(203, d)).astype(dtype)
    assert_within_allowances(kernel, np.maximum(X, 0) if kernel.name == "chi2" else X)


@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
def test_the_allowances_hold_for_a_product_summed_in_one_run(mock, name):
    rng = np.random.default_rng(0)
    X = rng.random((8, 1500))[np.arange(160) % 8] + 0.01 * rng.normal(size=(160, 1500))
    runtime.open_gpu("cuda")
    mock.in_one_run = True
    assert_within_allowances(FormulaKernel(name, 0.01 if name == "rbf" else 0.002, 3), X)


@on_gpu
def test_float32_values_are_summed_in_float64():
    gram = placed(FormulaKernel("rbf"), "cuda").grams(np.zeros((3, 2)))[0]
    assert gram.dtype is np.float32
    assert gram.product(np.arange(1), np.arange(3), np.array([1e9, 1, -1e9]), Team()) == 1


@on_gpu
@pytest.mark.usefixtures("small_tiles")
def test_several_sums_at_once_for_new_rows():
    kept, new = overlapping(370)[0], overlapping(500, seed=1)[0]
    weights = sp.coo_array(sp.random(370, 7, 0.3, random_state=0).toarray() * np.tri(370, 7, -99))
    terms = Terms.of_entries(weights.shape, *np.array(weights.coords, int), weights.data)
    for gram in placed(KERNELS[0], "cuda").against(kept).grams_for(new)[1:]:
        sums = gram.sums(np.arange(500), np.arange(370), terms, Team())
        assert_allclose(sums.T, twin(KERNELS[0], new, kept) @ weights, atol=1e-13)


@on_gpu
@each_kernel_estimator
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "laplacian", "chi2"])
def test_every_kind_and_kernel_reaches_the_cpus_optimum(kind, kernel):
    gamma = 0.01 if kernel == "sigmoid" else "scale"
    model = kind(kernel=kernel, gamma=gamma, coef0=0.1, tol=1e-6, device="cuda")
    X, y = data_for(model, n=150, classes=3)
    X, weights = abs(X) if kernel == "chi2" else X, np.arange(150) % 3 + 0.0
    assert_optimal(model.fit(X, y, weights), X, y, weights)
    if kernel != "sigmoid":  # That one is not convex.
        expected = values_of(on_cpu(model).fit(X, y, weights), X)
        assert_allclose(values_of(model, X), expected, atol=1e-3)


@on_gpu
@pytest.mark.parametrize(("kind", "classes"), [(SVC, 2), (SVC, 4), (SVR, 0)])
def test_subproblems_on_threads_in_float32(kind, classes):
    model = kind(cache_size=4, n_jobs=3, device="cuda")
    X, y = data_for(model, n=4000, d=10, classes=classes)
    assert_optimal(model.fit(X.astype(np.float32), y), X.astype(np.float32), y)
    assert model.certificate_.precision == "float32"
    predicted = model.predict(X)
    assert_allclose(predicted, model.set_params(device="cpu").predict(X), atol=1e-10)


def hard_problems():
    X, y = overlapping(400, distance=0.8)
    first, sides = (np.arange(400) == 0)[:, None], (-1) ** np.arange(400)[:, None]
    yield pytest.param(X, y, {"C": 1e5, "gamma": 1e-3}, id="huge C")
    yield pytest.param(*overlapping(3500, distance=0.8), {"C": 1e3, "gamma": 1e-2}, id="large C")
    yield pytest.param(X + 1e8, y, {"gamma": 0.5}, id="offset")
    yield pytest.param(*load_breast_cancer(return_X_y=True), {"gamma": 0.01}, id="unscaled")
    for size in 1e6, 1e10, 1e200:
        yield pytest.param(np.where(first, size, X), y, {"gamma": 0.5}, id=f"outlier {size:g}")
    for size in 1e3, 1e7:
        yield pytest.param(X + size * sides, y, {"C": 10, "gamma": 0.5}, id=f"clusters {size:g}")
    for gamma in 1e4, 1e12:
        twins = np.r_[X[:200], X[:200] + X[200:] / np.sqrt(4 * gamma)]
        yield pytest.param(twins, y, {"C": 10, "gamma": gamma}, id=f"gamma {gamma:g}")
    for unit in 1e-100, 1e25:
        yield pytest.param(X * unit, y, {}, id=f"unit {unit:g}")
    for copies, C in (100, 1e6), (300, 20):
        flipped = np.repeat(y[:20], copies) ^ (np.random.default_rng(0).random(20 * copies) < 0.3)
        yield pytest.param(np.repeat(X[:20], copies, 0), flipped, {"C": C}, id=f"{copies} copies")
    for kernel in "rbf", "poly", "sigmoid":
        parameters = {"kernel": kernel, "C": 10}
        yield pytest.param(np.r_[X, X], np.r_[y, 1 - y], parameters, id=f"opposites {kernel}")
        yield pytest.param(0 * X, y, parameters, id=f"zeros {kernel}")
    yield pytest.param(X, y, {"C": np.inf, "gamma": 3}, id="hard margin")
    yield pytest.param(X, np.arange(400) < 2, {"C": 1e-3}, id="rare class")


@on_gpu
@pytest.mark.parametrize(("X", "y", "parameters"), list(hard_problems()))
def test_hard_problems(X, y, parameters):
    model = SVC(**parameters, device="cuda").fit(X, y)
    assert_optimal(model, X, y)
    values = model.decision_function(X)
    assert_allclose(values, model.set_params(device="cpu").decision_function(X), atol=1e-5)


@on_gpu
def test_extreme_polynomials_and_impossible_margins():
    X, y = load_iris(return_X_y=True)
    assert SVC(kernel="poly", degree=8, gamma=1000, device="cuda").fit(X, y).score(X, y) == 1
    for kernel in "poly", "sigmoid":
        with pytest.raises(ValueError, match=r"feature 2 reaches 6\.9e\+100"):
            SVC(kernel=kernel, gamma="auto", device="cuda").fit(X * [1, 1, 1e100, 1], y)
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(C=np.inf, device="cuda").fit(np.r_[X, X[:1]], np.r_[y, 1])


@on_gpu
def test_new_rows_that_overflow():
    X, y = overlapping()
    far = np.full((1, 4), 1e308)
    model = SVC(device="cuda").fit(X, y)
    assert model.decision_function(far) == model.intercept_
    with pytest.raises(ValueError, match="Row 0 has values so large"):
        SVC(kernel="poly", device="cuda").fit(X, y).predict(far)


@on_gpu
def test_rows_on_a_frontier_are_inliers_in_any_batch():
    X = overlapping(200)[0]
    model = OneClassSVM(nu=0.05, gamma=1, device="cuda").fit(X)
    frontier = X[model.support_[model.dual_coef_[0] < 1]]
    assert len(frontier) > 20
    assert (model.predict(frontier) == 1).all()
    assert all(model.predict(row[None]) == 1 for row in frontier)


@on_gpu
def test_a_model_without_support_vectors():
    X, y = wavy()
    model = SVR(epsilon=100, device="cuda").fit(X, y)
    assert_array_equal(model.predict(X), np.full(len(X), model.intercept_[0]))


@on_gpu
def test_probabilities_and_warm_starts():
    X, y = overlapping(classes=3)
    model = SVC(probability=True, random_state=0, warm_start=True, tol=1e-5, device="cuda")
    expected = on_cpu(model).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-3)
    assert_optimal(model.set_params(C=3).fit(X, y), X, y)


@pytest.mark.parametrize(("kind", "classes"), [(SVCCV, 2), (SVCCV, 3), (SVRCV, 0)])
def test_searches_score_as_on_the_cpu(gpu, kind, classes):
    search = kind(Cs=[1, 10], gammas=[0.1, "scale"], cv=3, tol=1e-5, device="cuda")
    X, y = data_for(search, n=200, classes=classes)
    scores = search.fit(gpu(X), gpu(y)).cv_results_["mean_test_score"]
    assert_allclose(scores, on_cpu(search).fit(X, y).cv_results_["mean_test_score"], atol=1e-4)
    assert search.best_estimator_.device == "cuda"


@pytest.mark.parametrize("kind", [SVC, SVCCV])
def test_no_kernel_value_comes_from_the_cpu(mock, monkeypatch, kind):
    for name in "pack_panels", "sparse_sweep", "lookup_sweep":
        monkeypatch.delattr(f"widemargin.kernels.sweeps.{name}")
    X, y = overlapping(100, classes=3)
    settings = {"Cs": [1], "gammas": [0.2]} if kind is SVCCV else {}
    assert kind(**settings, probability=True, device="cuda:1").fit(X, y).score(X, y) > 0.7
    assert mock.devices_used == {1}


@on_gpu
def test_sparse_rows_are_made_dense_unless_that_is_absurd():
    X, y = overlapping(d=30)
    X = sp.csr_array(X * (abs(X) > 1.5))
    model = SVC(device="cuda").fit(X, y)
    assert_optimal(model, X, y)
    assert sp.issparse(model.support_vectors_)
    assert_allclose(model.decision_function(X), model.decision_function(X.toarray()))
    X.resize(300, 10**7)
    with pytest.raises(ValueError, match=r"would take 24\.0 GB. Use device='cpu'"):
        model.fit(X, y)


def test_arrays_on_the_gpu_are_accepted_and_results_are_numpy(gpu):
    (X, y), weights = overlapping(), np.linspace(1, 2, 300)
    model = SVC(device="cuda").fit(gpu(X), gpu(y), gpu(weights))
    assert_optimal(model, X, y, weights)
    predicted = model.predict(gpu(X))
    assert type(predicted) is np.ndarray
    assert_array_equal(predicted, model.predict(X))


def test_rows_cross_once_and_tiles_are_bounded(mock, small_tiles):
    X, y = overlapping(600, d=7, classes=3)
    runtime.open_gpu("cuda")
    mock.products.clear()
    model = SVC(tol=1e-8, n_jobs=3, device="cuda").fit(X, y)
    assert mock.uploads.count(X.shape) == 1
    mock.downloads.clear()
    for _ in range(3):
        model.decision_function(X[:50])
    assert mock.uploads.count(model.support_vectors_.shape) == 1
    assert max(rows for rows, _ in mock.downloads) <= 3  # sums, and no kernel values
    assert max(max(a * b, b * c, a * c) for a, b, c in mock.products) <= device_grams._TILE


def test_a_small_problems_values_cross_in_one_trip(mock):
    X, y = overlapping(500)
    SVC(device="cuda").fit(X, y)
    assert [shape for shape in mock.downloads[1:] if shape[0] > 1] == [(500, 500)]


@on_gpu
def test_a_model_opens_and_predicts_without_a_gpu(tmp_path, monkeypatch):
    X, y = overlapping(classes=3)
    model = SVC(device="cuda").fit(X, y)
    values, pickled = model.decision_function(X), pickle.dumps(model)
    widemargin.save(model, tmp_path / "model")
    assert b"device" not in zipfile.ZipFile(tmp_path / "model").read("model.json")
    assert pickle.loads(pickled).device == "cuda"

    remove_cupy(monkeypatch)
    with pytest.raises(ValueError, match="needs CuPy"):
        model.predict(X)
    with pytest.warns(UserWarning, match="needs CuPy.*now has device='cpu'"):
        unpickled = pickle.loads(pickled)
    for opened in unpickled, widemargin.load(tmp_path / "model"):
        assert_allclose(opened.decision_function(X), values, atol=1e-12)
    assert pickle.loads(pickle.dumps(clone(model))).device == "cuda"  # as joblib's workers get it


@pytest.mark.parametrize("kind", [SVC, OneClassSVM, SVRCV])
def test_an_absent_device_is_an_error_before_the_data_is_looked_at(mock, monkeypatch, kind):
    def refused(device, reason):
        with pytest.raises(ValueError, match=reason):
            kind(device=device).fit(None, None)

    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    refused("gpu", "must be 'cpu', 'cuda' or 'cuda:N'")
    refused("cuda:2", "no device 'cuda:2': CUDA finds 2")
    mock.cuda.runtime.getDeviceCount = no_driver
    refused("cuda", "CUDA finds none: cudaErrorInsufficientDriver")
    remove_cupy(monkeypatch)
    refused("cuda", r"pip install 'widemargin\[gpu\]'")


def test_tf32_is_refused(mock, monkeypatch):
    for mock.tf32, setting in (True, "0"), (False, "1"):
        monkeypatch.setenv("CUPY_TF32", setting)
        with pytest.raises(ValueError, match="TF32"):
            SVC(device="cuda").fit(*overlapping())


@pytest.mark.parametrize("kernel", ["linear", "precomputed", np.inner])
def test_kernels_that_a_gpu_cannot_help_are_refused(mock, kernel):
    with pytest.raises(ValueError, match="runs only on the CPU"):
        SVC(kernel=kernel, device="cuda").fit(np.eye(4), [0, 1, 0, 1])


def test_the_command_line(mock, tmp_path, capsys):
    X, y = overlapping(100)
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    words = ["train", str(tmp_path / "data.csv"), "-t", "y", "-o", str(tmp_path / "model")]
    assert main([*words, "--device", "cuda:1"]) == 0
    assert mock.devices_used == {1}
    assert widemargin.load(tmp_path / "model").svm.device == "cpu"
    assert main([*words, "--device", "cuda:7"]) == 1
    assert "no device 'cuda:7'" in capsys.readouterr().err


def test_the_cpu_imports_nothing_of_the_gpu():
    code = """
        import sys
        from widemargin import SVC

        SVC().fit([[0], [1]], [0, 1]).predict([[2]])
        print([name for name in sys.modules if name.endswith(("cupy", ".gpu", "device_grams"))])
    """
    assert run_python(code).strip() == "[]"
