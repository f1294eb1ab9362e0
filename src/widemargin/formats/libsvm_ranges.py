"""The ranges by which `svm-scale` maps features, and its file of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Floats, Matrix, Values
from widemargin.formats import libsvm_data
from widemargin.formats.libsvm_data import Rows
from widemargin.formats.scanner import LARGEST_INDEX
from widemargin.formats.text import FormatError, fault, open_text
from widemargin.runtime.files import PathLike, replacing

_BATCH_CELLS = 1 << 20


class Stretch(NamedTuple):
    """The straight line that takes `least` to `lower` and `most` to `upper`."""

    lower: float
    upper: float
    least: Any
    most: Any

    def apply(self, values: Floats, which: Any = ...) -> Floats:
        least, most = np.asarray(self.least)[which], np.asarray(self.most)[which]
        with np.errstate(all="ignore"):
            between = self.lower + (self.upper - self.lower) * (values - least) / (most - least)
        result = np.select([values == least, values == most], [self.lower, self.upper], between)
        if not np.isfinite(result).all():
            bad = values[np.isfinite(result).argmin()]
            raise ValueError(f"{bad:g} cannot be scaled: its range is empty or overflows")
        return result


@dataclass(frozen=True)
class Ranges:
    indices: Values  # of the features that vary, rising
    x: Stretch
    y: Stretch | None

    @classmethod
    def measure(cls, rows: Rows, lower: float, upper: float) -> Self:
        indices = np.unique(rows.X.indices)
        X = libsvm_data.packed(rows.X, indices)
        least, most = (ends.toarray().ravel()[:-1] for ends in (X.min(axis=0), X.max(axis=0)))
        varies = least != most
        return cls(indices[varies], Stretch(lower, upper, least[varies], most[varies]), None)

    def scale(self, rows: Rows) -> Iterator[tuple[Floats, Matrix]]:
        """The labels and features, a batch at a time, since absent values may now have one."""
        X = libsvm_data.packed(rows.X, self.indices)[:, :-1]
        moved = sp.csr_array(self.x.apply(np.zeros(X.shape[1]))[None] != 0)
        labels = self.y.apply(rows.leading.ravel())[:, None] if self.y else rows.leading
        length = max(1, _BATCH_CELLS // (1 + moved.nnz + X.nnz // X.shape[0]))
        for start in range(0, X.shape[0], length):
            part = X[start : start + length]
            # The imaginary part holds a place for each absent value that moves.
            part = part + 1j * moved[np.zeros(part.shape[0], np.intp)]
            entries = self.x.apply(part.data.real, part.indices), self.indices[part.indices]
            part = sp.csr_array((*entries, part.indptr), shape=(part.shape[0], LARGEST_INDEX + 1))
            part.eliminate_zeros()
            yield labels[start : start + length], part


def write_ranges(ranges: Ranges, path: PathLike) -> None:
    x, y = ranges.x, ranges.y
    lines = ["y", f"{y.lower:.17g} {y.upper:.17g}", f"{y.least:.17g} {y.most:.17g}"] if y else []
    lines += ["x", f"{x.lower:.17g} {x.upper:.17g}"]
    features = zip(ranges.indices, x.least, x.most, strict=True)
    lines += [f"{index} {least:.17g} {most:.17g}" for index, least, most in features]
    with replacing(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", "ascii", newline="\n")


def read_ranges(path: PathLike) -> Ranges:
    with open_text(path) as stream:
        lines = [(at, words) for at, text in enumerate(stream, 1) if (words := text.split())]

    def numbers(place: int, count: int) -> list[float]:
        if place >= len(lines):
            raise FormatError(f"{path}: the range file is cut short")
        line, words = lines[place]
        if len(words) != count:
            raise fault(path, line, " ".join(words), f"should be {count} numbers")
        return [libsvm_data.number(word, path, line) for word in words]

    y = Stretch(*numbers(1, 2), *numbers(2, 2)) if lines and lines[0][1] == ["y"] else None
    first = 3 if y else 0
    if len(lines) <= first or lines[first][1] != ["x"]:
        raise FormatError(f"{path}: this is not a range file, which has a line 'x'")
    lower, upper = numbers(first + 1, 2)
    found: dict[float, tuple[float, float]] = {}
    for place in range(first + 2, len(lines)):
        index, least, most = numbers(place, 3)
        if index in found or index % 1 or not 0 <= index <= LARGEST_INDEX or least > most:
            line, words = lines[place]
            raise fault(path, line, " ".join(words), "is not a new index, a minimum and a maximum")
        found[index] = least, most
    varying = sorted((index, *ends) for index, ends in found.items() if ends[0] != ends[1])
    table = np.array(varying).reshape(-1, 3)
    return Ranges(table[:, 0].astype(np.int32), Stretch(lower, upper, table[:, 1], table[:, 2]), y)
