"""LIBSVM's model files."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TextIO

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.formats import libsvm_data
from widemargin.formats.text import FormatError, fault, open_text
from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.given import PrecomputedKernel
from widemargin.model import KernelModel
from widemargin.runtime.files import PathLike, replacing
from widemargin.runtime.threads import Team

# In the order of the numbers that -s and -t take.
SVM_TYPES = "c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"
KERNEL_TYPES = "linear", "polynomial", "rbf", "sigmoid", "precomputed"
CLASSIFIERS, REGRESSORS = SVM_TYPES[:2], SVM_TYPES[3:]
KERNEL_NAMES = dict(zip(KERNEL_TYPES, ("linear", "poly", *KERNEL_TYPES[2:]), strict=True))
N_MARKS = 10
_PARAMETERS = {
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
_KEYS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)


def make_kernel(
    kernel_type: str, degree: float = 3, gamma: float = 0.0, coef0: float = 0.0
) -> FormulaKernel | PrecomputedKernel:
    if kernel_type == "precomputed":
        return PrecomputedKernel()
    return FormulaKernel(KERNEL_NAMES[kernel_type], gamma, int(degree), coef0)


@dataclass(frozen=True)
class LibsvmModel:
    svm_type: str
    # Its vectors are CSR with column i for index i, or for a precomputed kernel serial numbers.
    model: KernelModel
    labels: Indices | None = None
    laplace_scale: float | None = None  # of a regression's errors
    density_marks: Floats | None = None  # of a one-class model's decision values

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.model.kernel, PrecomputedKernel)

    @property
    def has_probabilities(self) -> bool:
        parts = self.model.sigmoids, self.laplace_scale, self.density_marks
        return any(part is not None for part in parts)

    @functools.cached_property
    def _packed(self) -> tuple[KernelModel, Values]:
        vectors = self.model.vectors
        if self.is_precomputed:
            return replace(self.model, vectors=np.arange(len(vectors))), vectors
        columns = np.unique(vectors.indices)
        return replace(self.model, vectors=libsvm_data.packed(vectors, columns)), columns

    def decisions(self, X: Matrix, team: Team, *, signs_only: bool = False) -> Iterator[Floats]:
        """As `KernelModel.decisions`, for rows of a data file, whatever features they have."""
        model, columns = self._packed
        if not len(model.intercepts):
            return iter([np.empty((0, X.shape[0]))])
        rows = kernel_columns(X, columns) if self.is_precomputed else libsvm_data.packed(X, columns)
        return model.decisions(rows, team, signs_only=signs_only)


def kernel_columns(X: Matrix, serials: Values) -> Floats:
    """The precomputed kernel's values against the training rows with these serial numbers."""
    if serials.max(initial=0) >= X.shape[1]:
        raise ValueError(
            f"the precomputed kernel needs index {serials.max()}, "
            f"but the rows stop at {X.shape[1] - 1}"
        )
    columns, places = np.unique(serials, return_inverse=True)
    return np.ascontiguousarray(libsvm_data.packed(X, columns).toarray()[:, places])


def write_model(it: LibsvmModel, path: PathLike) -> None:
    model, vectors = it.model, it.model.vectors
    name = getattr(model.kernel, "name", "precomputed")
    kernel_type = next(key for key, ours in KERNEL_NAMES.items() if ours == name)
    header = {key: getattr(model.kernel, key) for key in _PARAMETERS.get(kernel_type, ())}
    slopes, offsets = (it.laplace_scale, None) if model.sigmoids is None else model.sigmoids
    header |= {
        "nr_class": 2 if it.labels is None else len(it.labels),
        "total_sv": vectors.shape[0],
        "rho": 0.0 - model.intercepts,
        "label": it.labels,
        "probA": slopes,
        "probB": offsets,
        "prob_density_marks": it.density_marks,
        "nr_sv": None if it.labels is None else model.n_support,
    }
    if it.is_precomputed:
        vectors = sp.csr_array(vectors[:, None])
    with replacing(path) as temporary, temporary.open("w", encoding="ascii", newline="\n") as file:
        file.write(f"svm_type {it.svm_type}\nkernel_type {kernel_type}\n")
        for key, values in header.items():
            if values is not None:
                print(key, *(f"{value:.17g}" for value in np.ravel(values).tolist()), file=file)
        file.write("SV\n")
        libsvm_data.write_rows(file, model.coefficients.T, vectors, _format_for(vectors.data))


def _format_for(values: Values) -> str:
    """An exact format that keeps short values short. Whole numbers are quickest."""
    return "%d" if np.abs(values).max(initial=0) < 1e15 and not (values % 1).any() else "%r"


class _Header:
    def __init__(self, stream: TextIO, path: PathLike) -> None:
        self.path, self.n_lines = path, 0
        self.fields: dict[str, tuple[int, list[str]]] = {}
        while text := stream.readline():
            self.n_lines += 1
            key, *words = text.split() or [""]
            if key == "SV":
                return
            if key and (key not in _KEYS or key in self.fields):
                raise fault(path, self.n_lines, key, "does not belong here in a LIBSVM model")
            self.fields[key] = self.n_lines, words
        raise FormatError(f"{path}: the model is cut short: it has no line 'SV'")

    def _words(self, key: str, count: int) -> tuple[int, list[str]]:
        if key not in self.fields:
            raise FormatError(f"{self.path}: the model has no line {key!r}")
        line, words = self.fields[key]
        if len(words) != count:
            raise fault(self.path, line, key, f"has {len(words)} values, but needs {count}")
        return line, words

    def choice(self, key: str, choices: tuple[str, ...]) -> str:
        line, (word,) = self._words(key, 1)
        if word not in choices:
            raise fault(self.path, line, word, f"is none of {', '.join(choices)}")
        return word

    def numbers(self, key: str, count: int = 1) -> Floats:
        line, words = self._words(key, count)
        return np.array([libsvm_data.number(word, self.path, line) for word in words], float)

    def integers(self, key: str, count: int = 1, least: int = 0) -> Indices:
        values = self.numbers(key, count)
        if (wrong := (values % 1 != 0) | (values < least) | (values >= 2**31)).any():
            line, words = self.fields[key]
            raise fault(self.path, line, words[wrong.argmax()], f"is not a possible {key}")
        return values.astype(np.intp)


def read_model(path: PathLike) -> LibsvmModel:
    """Memory follows the file's length, whatever counts it claims."""
    with open_text(path) as stream:
        header = _Header(stream, path)
        svm_type = header.choice("svm_type", SVM_TYPES)
        kernel_type = header.choice("kernel_type", KERNEL_TYPES)
        n_classes = int(header.integers("nr_class", least=1)[0])
        if svm_type not in CLASSIFIERS and n_classes != 2:
            raise FormatError(f"{path}: nr_class must be 2 for {svm_type}, but is {n_classes}")
        intercepts = 0.0 - header.numbers("rho", math.comb(n_classes, 2))
        rows = _read_vectors(stream, header, max(1, n_classes - 1))

    total, labels = int(header.integers("total_sv")[0]), None
    if total != len(rows.lines):
        raise FormatError(f"{path}: total_sv is {total}, but {len(rows.lines)} vectors follow")
    n_support, sigmoids, scale, marks = np.array([total]), None, None, None
    if svm_type in CLASSIFIERS:
        labels = header.integers("label", n_classes, least=-(2**31))
        n_support = header.integers("nr_sv", n_classes)
        if n_support.sum() != total:
            raise FormatError(f"{path}: nr_sv adds up to {n_support.sum()}, not to {total}")
        if len(set(labels.tolist())) < n_classes:
            raise FormatError(f"{path}: two classes have the same label")
        if {"probA", "probB"} & set(header.fields):
            sigmoids = np.array(
                [header.numbers(key, len(intercepts)) for key in ("probA", "probB")]
            )
    elif svm_type in REGRESSORS and "probA" in header.fields:
        scale = float(header.numbers("probA")[0])
    elif svm_type == "one_class" and "prob_density_marks" in header.fields:
        marks = header.numbers("prob_density_marks", N_MARKS)

    parameters = {
        key: float((header.integers if key == "degree" else header.numbers)(key)[0])
        for key in _PARAMETERS.get(kernel_type, ())
    }
    vectors = serial_numbers(rows, path) if kernel_type == "precomputed" else rows.X
    coefficients = np.ascontiguousarray(rows.leading.T[: n_classes - 1])
    kernel = make_kernel(kernel_type, **parameters)
    model = KernelModel(kernel, vectors, n_support, coefficients, intercepts, sigmoids)
    return LibsvmModel(svm_type, model, labels, scale, marks)


def _read_vectors(stream: TextIO, header: _Header, n_leading: int) -> libsvm_data.Rows:
    blocks = []
    for text, line in libsvm_data.blocks_of(stream, header.n_lines + 1):
        if not text.endswith(b"\n"):
            problem = "its last line does not end (if that line is whole, add a line break)"
            raise FormatError(f"{header.path}: the model is cut short: {problem}")
        blocks.append(libsvm_data.parse(text, header.path, line, n_leading))
    return libsvm_data.joined(blocks or [libsvm_data.parse(b"", header.path, 1, n_leading)])


def serial_numbers(rows: libsvm_data.Rows, path: PathLike) -> Indices:
    """What `0:` says on each line of a precomputed kernel."""
    serials = rows.X[:, :1].toarray().ravel()
    if (wrong := (serials < 1) | (serials >= 2**31) | (serials % 1 != 0)).any():
        token, line = f"0:{serials[wrong.argmax()]:g}", rows.lines[wrong.argmax()]
        raise fault(path, line, token, "is no serial number: a precomputed kernel's count from 1")
    return serials.astype(np.intp)
