"""The benchmark's cases: public data sets from a folder, and generated ones."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale

Data = tuple[Any, np.ndarray]
FASHION_FILES = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


@dataclass(frozen=True)
class Case:
    load: Callable[[Path], Data]
    parameters: dict[str, Any] = field(default_factory=dict)
    estimator: str = "SVC"
    n_queries: int = 5000


def stored(name: str, prepare: Callable[[Any], Any] = lambda X: X) -> Callable[[Path], Data]:
    """The training rows of `name`.npz, which holds X and y, or a CSR matrix's parts and y."""

    def load(folder: Path) -> Data:
        with np.load(folder / f"{name}.npz") as file:
            if "X" in file:
                X = file["X"].astype(np.float64)
            else:
                parts = file["data"].astype(np.float64), file["indices"], file["indptr"]
                X = sp.csr_matrix(parts, shape=file["shape"])
            n_train = int(file.get("n_train", X.shape[0]))
            return prepare(X[:n_train]), file["y"][:n_train]

    return load


def standardised_regression(name: str) -> Callable[[Path], Data]:
    def load(folder: Path) -> Data:
        X, y = stored(name, scale)(folder)
        return X, scale(y.astype(np.float64))

    return load


def sampled(name: str, n_rows: int) -> Callable[[Path], Data]:
    def load(folder: Path) -> Data:
        X, y = stored(name)(folder)
        rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
        return X[rows], y[rows]

    return load


def tf_idf(counts: Any) -> Any:
    return TfidfTransformer().fit_transform(counts).sorted_indices()


def heart_scale(folder: Path) -> Data:
    X, y = datasets.load_svmlight_file(folder / "files" / "heart_scale")
    return X.toarray(), y


def all_of_fashion(folder: Path) -> Data:
    """Fashion-MNIST's training files, as its makers publish them."""
    images, labels = (gzip.decompress((folder / name).read_bytes()) for name in FASHION_FILES)
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return X / 255, np.frombuffer(labels, np.uint8, offset=8)


def clusters(n_rows: int, n_features: int, n_classes: int = 2) -> Callable[[Path], Data]:
    def generate(_: Path) -> Data:
        X, y = datasets.make_classification(
            n_rows,
            n_features,
            n_informative=min(n_features - 2, 12),
            n_classes=n_classes,
            class_sep=1.5,
            random_state=0,
        )
        return scale(X), y

    return generate


def documents(_: Path) -> Data:
    """8,000 bags of 80 words from a Zipf vocabulary, in which each of 4 topics favours its own."""
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=8000)
    words = rng.zipf(1.2, size=(8000, 80))
    words = np.where(rng.random(words.shape) < 0.1, words * 4 + y[:, None], words) % 50_000
    rows = np.repeat(np.arange(8000), 80)
    return tf_idf(sp.csr_matrix((np.ones(words.size), (rows, words.ravel())))), y


STORED = {
    "a9a": Case(stored("a9a"), {"C": 1, "gamma": 1 / 123}),
    "a9a-c32": Case(stored("a9a"), {"C": 32, "gamma": 2**-7}),
    "w8a": Case(stored("w8a"), {"C": 10, "gamma": 0.05}),
    "ijcnn1": Case(stored("ijcnn1"), {"C": 32, "gamma": 2}),
    "cod-rna": Case(stored("cod_rna_std"), {"C": 10}),
    "letter": Case(stored("letter", scale), {"C": 10}),
    "fashion": Case(stored("fashion", lambda X: X / 255), {"C": 10}),
    "usps-poly": Case(stored("usps"), {"C": 10, "kernel": "poly", "coef0": 1}),
    "news20-rbf": Case(stored("news20", tf_idf), {"C": 10, "gamma": 1}),
    "housing-svr": Case(standardised_regression("cal_housing"), {"C": 10}, "SVR"),
    "cpu-nusvr": Case(standardised_regression("cpusmall"), {"C": 10}, "NuSVR"),
    "ijcnn1-nu": Case(sampled("ijcnn1", 20_000), {"nu": 0.1, "gamma": 2}, "NuSVC"),
    "cod-rna-oneclass": Case(stored("cod_rna_std"), {"nu": 0.1}, "OneClassSVM"),
    "a9a-linear": Case(stored("a9a"), {"kernel": "linear"}),
    "a9a-linearsvc": Case(stored("a9a"), {}, "LinearSVC"),
    "fashion-linearsvc": Case(stored("fashion", lambda X: X / 255), {"C": 0.1}, "LinearSVC"),
    "news20-linearsvc": Case(stored("news20", tf_idf), {}, "LinearSVC"),
    "a9a-hinge": Case(stored("a9a"), {"loss": "hinge"}, "LinearSVC"),
    "news20-hinge": Case(stored("news20", tf_idf), {"loss": "hinge"}, "LinearSVC"),
    "a9a-l1": Case(stored("a9a"), {"penalty": "l1"}, "LinearSVC"),
    "news20-l1": Case(stored("news20", tf_idf), {"penalty": "l1"}, "LinearSVC"),
    "usps-crammer": Case(stored("usps"), {"multi_class": "crammer_singer"}, "LinearSVC"),
    "housing-linearsvr": Case(standardised_regression("cal_housing"), {}, "LinearSVR"),
    "cpu-linearsvr2": Case(
        standardised_regression("cpusmall"),
        {"loss": "squared_epsilon_insensitive", "epsilon": 0.1},
        "LinearSVR",
    ),
    "heart-tiny": Case(heart_scale, n_queries=1),
}

GENERATED = {
    "made-tiny": Case(clusters(300, 12), n_queries=1),
    "made-tall": Case(clusters(40_000, 20)),
    "made-wide": Case(clusters(6000, 500)),
    "made-classes": Case(clusters(15_000, 30, n_classes=12), {"C": 10}),
    "made-text": Case(documents, {"C": 10, "gamma": 1}),
}

# Run only when named: the peers take many minutes.
LARGE = {
    "made-50k": Case(clusters(50_000, 50)),
    "made-500k": Case(clusters(500_000, 50)),
    "made-1m": Case(clusters(1_000_000, 50)),
    "fashion-60k": Case(all_of_fashion, {"C": 10}),
}
GPU_GOALS = {"fashion-60k": 2.0, "made-1m": 20.0}  # seconds on an H100

CASES = STORED | GENERATED | LARGE
