"""The rows of a text file or a spreadsheet, as lists of texts with their row numbers."""

import csv
import itertools
from collections.abc import Iterator
from typing import Any, TypeAlias

import python_calamine

from widemargin.formats.text import open_text, quoted
from widemargin.runtime.files import PathLike
from widemargin.tables.cells import MISSING, TableError
from widemargin.tables.heading import is_number

Record: TypeAlias = tuple[int, list[str]]

_BLOCK = 1 << 16
_LONGEST_CELL = 1 << 24
_END = "\0end"


def _lines(path: PathLike, encoding: str | None) -> Iterator[str]:
    with open_text(path, encoding, "strict") as text:
        try:
            for line in itertools.chain([text.readline().lstrip("\ufeff")], text):
                yield line.replace("\0", "")  # Fixed-width exports pad with these.
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 15) : error.start + 15]
            raise TableError(
                f"{quoted(near.decode(error.encoding, 'replace'))} is not {error.encoding}: use "
                "--encoding, such as cp1252 for Excel's CSV in a Western language"
            ) from None


def detect_delimiter(path: PathLike, encoding: str | None) -> str:
    lines = list(itertools.islice(filter(str.strip, _lines(path, encoding)), 40))
    sample = "".join(lines[: max(3, _BLOCK // 4 // max(map(len, lines), default=1))])
    if not any(other in sample for other in ";\t|"):
        return ","

    import clevercsv  # It takes as long to import as a small table takes to train on.

    dialect = clevercsv.Detector().detect(sample[:_BLOCK], delimiters=[",", ";", "\t", "|"])
    return getattr(dialect, "delimiter", None) or ","


def text_records(
    path: PathLike, encoding: str | None, delimiter: str, quotes: bool | None = None
) -> Iterator[Record]:
    """`quotes` says whether a quote encloses a cell. By default it does, unless that hides rows."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    own: list[str] = []

    def lines() -> Iterator[str]:
        # A quote that never closes swallows the extra last line, and so gives itself away.
        for text in itertools.chain(_lines(path, encoding), [_END]):
            own.append(text)
            yield text

    quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    line = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    raise TableError(f"row {line}, column {len(cells)}: a quote is never closed")
                return
            if len(own) > 1 and quotes is None and _are_rows(own, cells, delimiter):
                place = next(at for at, cell in enumerate(cells, 1) if "\n" in cell)
                raise TableError(
                    f"row {line}, column {place}: a quote joins rows {line} to {reader.line_num} "
                    "into one: use --no-quotes if it is a stray, or --quotes if it is meant"
                )
            own.clear()
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"row {line}: {error}") from None


def _are_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether the lines of one record each have its width, and a number where it has some."""
    places = [at for at, cell in enumerate(cells) if "\n" not in cell and is_number(cell)]

    def fits(row: list[str]) -> bool:
        if len(row) != len(cells):
            return False
        found = [row[at].strip() for at in places]
        return not found or any(is_number(it) or it in ("", *MISSING) for it in found)

    filled = [line.rstrip("\n") for line in lines if line.strip()]
    return len(filled) > 1 and all(
        fits(line.split(delimiter)) or fits(next(csv.reader([line], delimiter=delimiter)))
        for line in filled
    )


def sheet_records(path: PathLike, wanted: str | None) -> tuple[str, Iterator[Record]]:
    """The sheet's name and its rows. By default it is the one with the most cells."""
    try:
        with python_calamine.CalamineWorkbook.from_path(str(path)) as book:
            if wanted is not None and wanted not in book.sheet_names:
                listed = ", ".join(map(repr, book.sheet_names))
                raise TableError(f"there is no sheet {wanted!r}; the sheets are {listed}")
            names = [wanted] if wanted else book.sheet_names
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = max(sheets, key=lambda it: it.height * it.width)
    except python_calamine.CalamineError as error:
        raise TableError(f"it cannot be read as a spreadsheet: {error}") from None
    rows = sheet.iter_rows() if sheet.height else ()
    return sheet.name, enumerate(([_as_text(cell) for cell in row] for row in rows), 1)


def _as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
