"""A file as data frames whose cells are as they were written, indexed by the file's row numbers."""

import contextlib
import itertools
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from widemargin.formats.text import FormatError, counted, open_text, quoted, suffix_of
from widemargin.runtime.files import PathLike
from widemargin.tables import body, columns, heading, parquet, sources
from widemargin.tables.cells import TableError
from widemargin.tables.notation import Habits, Notation, Written
from widemargin.tables.sources import Record

_SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}
_UNREAD_SUFFIXES = ".json", ".jsonl", ".feather", ".arrow", ".npy", ".pkl", ".sav", ".dta"
_LIBSVM_LINE = re.compile(r"^[ \t]*[-+.\d]+[ \t]+(qid|\d+):[^\s:,;]+(\s|$)", re.MULTILINE)
_UNLABELLED_LIBSVM = re.compile(r"\s*(\d+:[-+.\deE]+(\s+|$))+$")
_PART_CELLS, _FEWEST_PART_ROWS, _HEAD_ROWS = 1 << 18, 1024, 100
_WIDE = 500  # columns


@dataclass(frozen=True)
class Dialect:
    """What the user said about a file. Whatever is None is found out."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    quotes: bool | None = None
    keep_last_row: bool = False


@contextlib.contextmanager
def naming(path: PathLike, kind: type[TableError] = TableError) -> Iterator[None]:
    """Put the file's name in front of a fault in its table."""
    try:
        yield
    except kind as error:
        joint = "," if str(error).startswith("row ") else ":"
        raise FormatError(f"{path}{joint} {error}") from None


def format_of(path: PathLike, dialect: Dialect) -> str:
    if not stat.S_ISREG(Path(path).stat().st_mode):
        raise FormatError(f"{path} is not a regular file")
    named = (name for name, suffixes in _SUFFIXES.items() if suffix_of(path) in suffixes)
    if found := dialect.format or next(named, None):
        return found
    if (suffix := suffix_of(path)) in _UNREAD_SUFFIXES:
        raise FormatError(f"{path}: {suffix} files are not read: save it as CSV or Parquet")
    with open_text(path) as text:
        start = text.read(1 << 16)
    if not start:
        raise FormatError(f"{path}: there are no rows of data in it")
    is_libsvm = _LIBSVM_LINE.search(start) or _UNLABELLED_LIBSVM.match(start.partition("\n")[0])
    return "libsvm" if is_libsvm else "csv"


class TableFile:
    """Read once, by `parts` or `whole`. With a `layout`, it is for that model.

    With `keep_empty`, a row of empty cells is a row of missing values.
    """

    def __init__(
        self,
        path: PathLike,
        dialect: Dialect,
        expected: Collection[str] = (),
        layout: columns.Layout | None = None,
        *,
        keep_empty: bool = False,
    ) -> None:
        self.has_header, self.notes = True, []
        self._skipped: Counter[str] = Counter()
        self._doubts: list[str] = []
        self._dialect, self._keep_empty = dialect, keep_empty
        delimiter = None
        if (kind := format_of(path, dialect)) == "parquet":
            self._parts = parquet.parts(path, _part_length)
            self.notes.append("Parquet")
        else:
            if kind == "xlsx":
                sheet, records = sources.sheet_records(path, dialect.sheet)
                self.notes.append(f"sheet {sheet!r}")
            else:
                delimiter = dialect.delimiter or sources.detect_delimiter(path, dialect.encoding)
                records = sources.text_records(path, dialect.encoding, delimiter, dialect.quotes)
                self.notes.append(f"cells split at {delimiter!r}")
            self._parts = self._below_heading(records, expected, layout)
        self._delimiter = delimiter

    def written(self, frame: pd.DataFrame) -> Written:
        return Written(frame, self._dialect.decimal, self._delimiter)

    def notation(self, habits: Habits) -> Notation:
        return Notation(self._dialect.decimal, self._delimiter, habits)

    def parts(self) -> Iterator[pd.DataFrame]:
        n_rows = 0
        for part in self._parts:
            rows = heading.without_repeats(part)
            self._skipped += Counter({"repeated header": len(part) - len(rows)})
            n_rows += len(rows)
            if len(rows):
                yield rows
        if not n_rows:
            raise TableError("there are no rows of data in it")

    def doubts(self) -> list[str]:
        """The rows that were not taken as data, once the file is read."""
        return self._doubts + [f"skipped {counted(n, what)}" for what, n in self._skipped.items()]

    def whole(self) -> pd.DataFrame:
        return pd.concat(self.parts())

    def _below_heading(
        self,
        records: Iterator[Record],
        expected: Collection[str],
        layout: columns.Layout | None,
    ) -> Iterator[pd.DataFrame]:
        records, ahead = itertools.tee(records)
        if not (head := _head(ahead)):
            return iter(())
        start = self._find_start([cells for _, cells in head], expected, layout)
        if start:
            self.notes.append(f"starting at row {head[start][0]}")
        names = self._names(head[start], layout)
        first = head[start][0] + self.has_header if start or self.has_header else 0
        rows: Iterator[Record] = itertools.dropwhile(lambda it: it[0] < first, records)
        if self._keep_empty:
            rows = body.with_empty_rows(rows, len(names), self._skipped)
        else:
            rows = filter(body.is_filled, rows)
        return _frames(rows if self._dialect.keep_last_row else body.without_totals(rows), names)

    def _find_start(
        self, rows: list[list[str]], expected: Collection[str], layout: columns.Layout | None
    ) -> int:
        """The place of the table's first row. This also settles `has_header`."""
        header = self._dialect.header
        start, self.has_header = heading.find_start(rows, expected, header)
        if layout and not layout.has_header and not header:
            # No row may be lost as a title or a header because it is odd.
            start = next(at for at, row in enumerate(rows) if len(row) >= len(rows[start]))
            self.has_header = header is None and heading.starts_with_names(rows[start:])
        if not self._dialect.delimiter and (not layout or len(layout.names) > 2):
            _refuse_spaces(rows[start:], expected)
        return start

    def _names(self, first: Record, layout: columns.Layout | None) -> list[str]:
        header, cells = self._dialect.header, [cell.strip() for cell in first[1]]
        if self.has_header:
            if header is None and not layout and all(map(heading.is_number, cells)):
                self._doubts.append(f"row {first[0]} taken as the header (else use --no-header)")
            return [name or f"Unnamed: {place}" for place, name in enumerate(cells)]
        if layout and (header is False or not layout.has_header):
            is_padded = not "".join(cells[len(layout.names) :])
            return layout.by_position(len(cells[: len(layout.names)] if is_padded else cells))
        self.notes.append("no header, so columns are named by position")
        return columns.positions(len(cells))


def _head(records: Iterator[Record]) -> list[Record]:
    """Enough rows to tell where the table starts. Of a very wide one, a fifth as many will do."""
    filled = filter(body.is_filled, records)
    head = list(itertools.islice(filled, _HEAD_ROWS // 5))
    if sum(len(cells) for _, cells in head) < _WIDE * len(head):
        head += itertools.islice(filled, _HEAD_ROWS - len(head))
    return head


def _refuse_spaces(rows: list[list[str]], expected: Collection[str]) -> None:
    if len(rows[0]) > 1 or columns.folded(rows[0][0]) in map(columns.folded, expected):
        return
    if all(len(row[0].split()) > 1 for row in rows):
        raise TableError("it has one column; if spaces part its cells, use --delimiter space")


def _frames(records: Iterator[Record], names: list[str]) -> Iterator[pd.DataFrame]:
    width = len(names)
    while part := list(itertools.islice(records, _part_length(width))):
        for row, cells in part:
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise TableError(
                        f"row {row}, column {min(len(cells), width) + 1}: the row has "
                        f"{len(cells)} cells, but the table has {width} columns; "
                        f"it starts with {quoted(cells[0])}"
                    )
                del cells[width:]
        numbers, rows = zip(*part, strict=True)
        texts = pa.array(list(itertools.chain.from_iterable(rows)), pa.large_string())
        by_place = {at: pd.arrays.ArrowStringArray(texts[at::width]) for at in range(width)}
        yield columns.named(pd.DataFrame(by_place, np.array(numbers)).set_axis(names, axis=1))


def _part_length(width: int) -> int:
    return max(_FEWEST_PART_ROWS, _PART_CELLS // max(1, width))
