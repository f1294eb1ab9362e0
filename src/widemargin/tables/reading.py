"""A file as data frames whose cells are as they were written, indexed by the file's row numbers."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from widemargin.formats.text import FormatError, open_unicode, suffix_of
from widemargin.runtime.files import PathLike
from widemargin.tables import columns, sources
from widemargin.tables.cells import TableError
from widemargin.tables.heading import find_start
from widemargin.tables.notation import Notation
from widemargin.tables.sources import Record

_SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}
_LIBSVM_LINE = re.compile(r"^[ \t]*[-+.\d]+[ \t]+(qid|\d+):[^\s:,;]+(\s|$)", re.MULTILINE)
_TOTALS = "total", "totals", "total:", "grand total", "sum"
_PART_CELLS, _FEWEST_PART_ROWS, _HEAD_ROWS = 1 << 18, 1024, 100


@dataclass(frozen=True)
class Dialect:
    """What the user said about a file. Whatever is None is found out."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None


@contextlib.contextmanager
def naming(path: PathLike, kind: type[TableError] = TableError) -> Iterator[None]:
    """Put the file's name in front of a fault in its table."""
    try:
        yield
    except kind as error:
        joint = "," if str(error).startswith("row ") else ":"
        raise FormatError(f"{path}{joint} {error}") from None


def format_of(path: PathLike, dialect: Dialect) -> str:
    if Path(path).stat() and not Path(path).is_file():
        raise FormatError(f"{path} is not a regular file")
    named = (name for name, suffixes in _SUFFIXES.items() if suffix_of(path) in suffixes)
    if found := dialect.format or next(named, None):
        return found
    with open_unicode(path) as text:
        return "libsvm" if _LIBSVM_LINE.search(text.read(1 << 16)) else "csv"


class TableFile:
    """Read once, by `parts` or `whole`. With a `layout`, it is for that model."""

    def __init__(
        self,
        path: PathLike,
        dialect: Dialect,
        expected: Collection[str] = (),
        layout: columns.Layout | None = None,
    ) -> None:
        self.has_header, self.notes = True, []
        delimiter = None
        if (kind := format_of(path, dialect)) == "parquet":
            self._parts = _parquet_parts(path)
        else:
            if kind == "xlsx":
                sheet, records = sources.sheet_records(path, dialect.sheet)
                self.notes.append(f"sheet {sheet!r}")
            else:
                encoding = dialect.encoding or sources.detect_encoding(path)
                delimiter = dialect.delimiter or sources.detect_delimiter(path, encoding)
                records = sources.text_records(path, encoding, delimiter)
                self.notes += [
                    f"{encoding.replace('_', '-')} text",
                    f"cells split at {delimiter!r}",
                ]
            self._parts = self._below_heading(records, dialect.header, expected, layout)
        self.notation = Notation(dialect.decimal, delimiter)

    def parts(self) -> Iterator[pd.DataFrame]:
        first = next(self._parts, None)
        if first is None:
            raise TableError("there are no rows of data in it")
        yield first
        yield from self._parts

    def whole(self) -> pd.DataFrame:
        return pd.concat(self.parts())

    def _below_heading(
        self,
        records: Iterator[Record],
        header: bool | None,
        expected: Collection[str],
        layout: columns.Layout | None,
    ) -> Iterator[pd.DataFrame]:
        records = (record for record in records if "".join(record[1]).strip())
        if not (head := list(itertools.islice(records, _HEAD_ROWS))):
            return iter(())
        start, self.has_header = find_start([cells for _, cells in head], expected, header)
        # A few rows of words cannot show that they have no header.
        if header is None and layout and not layout.has_header and not _has_numbers(head):
            self.has_header = False
        if start:
            self.notes.append(f"starting at row {head[start][0]}")
        names = [cell.strip() for cell in head[start][1]]
        if self.has_header:
            names = [name or f"Unnamed: {place}" for place, name in enumerate(names)]
        elif layout and (header is False or not layout.has_header):
            is_padded = not "".join(names[len(layout.names) :])
            names = layout.by_position(len(names[: len(layout.names)] if is_padded else names))
        else:
            self.notes.append("no header, so columns are named by position")
            names = columns.positions(len(names))
        rows = itertools.chain(head[start + self.has_header :], records)
        return _frames(_without_totals(rows), names)


def _without_totals(records: Iterator[Record]) -> Iterator[Record]:
    """A last row of totals would pass for data, and its size would ruin the scaling."""
    n_rows = n_totals = 0
    is_total = False
    for row, cells in records:
        label = next(filter(None, cells)).strip()
        is_total = label.lower() in _TOTALS
        n_rows, n_totals = n_rows + 1, n_totals + is_total
        yield row, cells
    if is_total and n_totals == 1 and n_rows > 2:
        raise TableError(
            f"row {row}: {label!r} starts a row of totals, which is not data: delete it"
        )


def _has_numbers(head: list[Record]) -> bool:
    return any(cell.strip()[:1].isdecimal() for _, cells in head for cell in cells)


def _frames(records: Iterator[Record], names: list[str]) -> Iterator[pd.DataFrame]:
    width = len(names)
    while part := list(itertools.islice(records, _part_length(width))):
        for row, cells in part:
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise TableError(
                        f"row {row}, column {min(len(cells), width) + 1}: the row has "
                        f"{len(cells)} cells, but the table has {width} columns"
                    )
                del cells[width:]
        numbers, rows = zip(*part, strict=True)
        texts = np.array(rows, object)
        by_place = {at: pd.array(texts[:, at], "string[pyarrow]") for at in range(width)}
        yield columns.named(pd.DataFrame(by_place, np.array(numbers)).set_axis(names, axis=1))


def _part_length(width: int) -> int:
    return max(_FEWEST_PART_ROWS, _PART_CELLS // max(1, width))


def _parquet_parts(path: PathLike) -> Iterator[pd.DataFrame]:
    try:
        with Path(path).open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            first = 1
            for batch in file.iter_batches(_part_length(len(file.schema_arrow))):
                frame = batch.to_pandas(ignore_metadata=True, types_mapper=_keep_integers)
                for field in batch.schema:
                    if field.type in (pa.binary(), pa.large_binary()):
                        frame[field.name] = frame[field.name].str.decode("utf-8", "replace")
                yield columns.named(frame.set_axis(range(first, first + len(frame))))
                first += len(frame)
    except pa.ArrowException as error:
        raise TableError(f"it cannot be read as Parquet: {error}") from None


def _keep_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
    """By default, integers with gaps become floats, and long identifiers lose their last digits."""
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None
