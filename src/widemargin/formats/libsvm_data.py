"""LIBSVM's data files: on each line, a label and then `index:value` for each feature."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Indices, Matrix, Values
from widemargin.formats.scanner import LARGEST_INDEX, scan
from widemargin.formats.text import FormatError, fault, open_text
from widemargin.runtime.files import PathLike

_BLOCK = 1 << 22  # characters
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Rows(NamedTuple):
    leading: Floats  # the numbers before the features: a label, or a vector's coefficients
    X: Matrix  # CSR. Column i is index i as written, so no file shifts another's columns.
    lines: Indices

    @property
    def labels(self) -> Floats:
        return self.leading[:, 0]


def read_rows(path: PathLike) -> Rows:
    return joined(list(read_blocks(path)))


def read_blocks(path: PathLike) -> Iterator[Rows]:
    """The file's rows, a few megabytes at a time."""
    n_rows = 0
    with open_text(path) as stream:
        for text, line in blocks_of(stream, 1):
            if len((rows := parse(text, path, line)).lines):
                n_rows += len(rows.lines)
                yield rows
    if not n_rows:
        raise FormatError(f"{path}: there are no rows in it")


def written_labels(path: PathLike) -> Iterator[str]:
    """Each row's label as the file spells it."""
    with open_text(path) as stream:
        for line in stream:
            yield from line.partition("#")[0].split(maxsplit=1)[:1]


def blocks_of(stream: TextIO, line: int) -> Iterator[tuple[bytes, int]]:
    """Whole lines, and the number of the first."""
    while text := (stream.read(_BLOCK) + stream.readline()).encode():
        yield text, line
        line += _count(text, b"\n")


def _count(text: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def parse(text: bytes, path: PathLike, first_line: int = 1, n_leading: int = 1) -> Rows:
    text += b"" if text.endswith(b"\n") else b"\n"
    most_rows = min(_count(text, b"\n"), len(text) // (2 * n_leading)) + 1
    leading, lines = np.empty((most_rows, n_leading)), np.empty(most_rows, np.intp)
    starts, values = np.zeros(most_rows + 1, np.intp), np.empty(_count(text, b":"))
    indices, cursor = np.empty(len(values), np.int32), np.array([0, first_line, 0], np.intp)
    while True:
        scan(np.frombuffer(text, np.uint8), cursor, leading, lines, starts, indices, values)
        at, line, row = cursor.tolist()
        if at == len(text):
            break
        end = text.index(b"\n", at)
        if tokens := text[at:end].decode().partition("#")[0].split():
            leading[row], own_indices, own_values = _parse_line(tokens, n_leading, path, line)
            lines[row], starts[row + 1] = line, starts[row] + len(own_indices)
            own = slice(starts[row], starts[row + 1])
            indices[own], values[own] = own_indices, own_values
        cursor[:] = end + 1, line + 1, row + bool(tokens)
    X = _matrix(values[: starts[row]], indices[: starts[row]], starts[: row + 1])
    if not X.has_canonical_format:
        X.sort_indices()
        owners = np.repeat(np.arange(row), np.diff(X.indptr))
        if len(repeats := np.flatnonzero((np.diff(X.indices) == 0) & (np.diff(owners) == 0))):
            token = f"{X.indices[repeats[0]]}:{X.data[repeats[0] + 1]:g}"
            raise fault(path, lines[owners[repeats[0]]], token, "repeats an index of its line")
        X.has_canonical_format = True
    return Rows(leading[:row], X, lines[:row])


def _parse_line(
    tokens: list[str], n_leading: int, path: PathLike, line: int
) -> tuple[list[float], list[int], list[float]]:
    """The slow reader, for what the fast one leaves: faults, and numbers that are hard to round."""
    if ":" in tokens[0]:
        problem = "is not a finite number: a line starts with its label, or 0 if that is unknown"
        raise fault(path, line, tokens[0], problem)
    leading = [number(token, path, line) for token in tokens[:n_leading]]
    if len(leading) < n_leading:
        raise fault(path, line, tokens[-1], f"ends a line that needs {n_leading} coefficients")
    indices, values = [], []
    for token in tokens[n_leading:]:
        index, _, value = token.partition(":")
        if not (value and re.fullmatch(r"qid|\+?[0-9]+", index)):
            raise fault(path, line, token, "is not of the form index:value")
        if index != "qid":
            if float(index) > LARGEST_INDEX:
                raise fault(path, line, token, f"has an index past the limit, {LARGEST_INDEX:,}")
            indices.append(int(float(index)))
            values.append(number(value, path, line, token))
    return leading, indices, values


def number(text: str, path: PathLike, line: int, token: str | None = None) -> float:
    if not (_NUMBER.fullmatch(text) and math.isfinite(value := float(text))):
        problem = "does not hold a finite number" if token else "is not a finite number"
        raise fault(path, line, token or text, problem)
    return value


def _matrix(values: Floats, indices: Values, starts: Values) -> Matrix:
    starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
    shape = len(starts) - 1, int(indices.max(initial=0)) + 1
    return sp.csr_array((values, indices, starts), shape=shape)


def joined(blocks: Sequence[Rows]) -> Rows:
    if len(blocks) == 1:
        return blocks[0]
    leading, matrices, lines = zip(*blocks, strict=True)
    return Rows(np.concatenate(leading), stacked(matrices), np.concatenate(lines))


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """One below another, as wide as the widest."""
    width = max(X.shape[1] for X in matrices)
    return sp.vstack([shifted(X, 0, width) for X in matrices], "csr")


def shifted(X: Matrix, by: int, width: int | None = None) -> Matrix:
    """X with its columns moved right. Any that would fall off the left are dropped."""
    if by < 0 and X.indices.min(initial=-by) < -by:
        return shifted(X[:, -by:], 0, width)
    shape = X.shape[0], max(1, X.shape[1] + by) if width is None else width
    return sp.csr_array((X.data, X.indices + by if by else X.indices, X.indptr), shape=shape)


def first_index(X: Matrix) -> int:
    """0 if some row has index 0, or else 1, as is usual."""
    return int(X.indices.min(initial=1))


def packed(X: Matrix, columns: Values) -> Matrix:
    """These columns of X side by side, and in one more the length of all the others.

    Lengths and products with rows that lie in `columns` are unchanged, and memory follows the
    values however large the indices are.
    """
    ends = np.append(columns, -1)
    places = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
    is_other, shape = ends[places] != X.indices, (X.shape[0], len(ends))
    if not is_other.any():
        return sp.csr_array((X.data, places, X.indptr), shape=shape)
    places[is_other] = len(columns)
    values = np.where(is_other, np.square(X.data * is_other), X.data)
    result = sp.csr_array((values, places, X.indptr.copy()), shape=shape)
    result.sum_duplicates()
    result.data[result.indices == len(columns)] **= 0.5
    return result


def write_rows(stream: TextIO, leading: Floats, X: Matrix, value_format: str = "%.17g") -> None:
    """Column i is written as index i."""
    head, entry = "%.17g " * leading.shape[1], f"%d:{value_format} "
    for first, last in itertools.pairwise(_batch_ends(X)):
        part = X[first:last]
        items: list[float] = [0.0] * (2 * part.nnz)
        items[::2], items[1::2] = part.indices.tolist(), part.data.tolist()
        spans = itertools.pairwise(part.indptr.tolist())
        stream.write(
            "".join(
                (head + entry * (stop - start) + "\n") % (*numbers, *items[2 * start : 2 * stop])
                for numbers, (start, stop) in zip(leading[first:last].tolist(), spans, strict=True)
            )
        )


def _batch_ends(X: Matrix) -> list[int]:
    length = max(1, (1 << 16) * X.shape[0] // max(1, X.nnz, X.shape[0]))
    return [*range(0, X.shape[0], length), X.shape[0]]
