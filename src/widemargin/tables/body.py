"""Which of the records below a header are rows of data."""

from collections import Counter
from collections.abc import Iterator

from widemargin.tables.cells import TableError
from widemargin.tables.sources import Record

_TOTALS = "total", "totals", "total:", "grand total", "sum"


def is_filled(record: Record) -> bool:
    return any(map(str.strip, record[1]))


def with_empty_rows(
    records: Iterator[Record], width: int, skipped: Counter[str]
) -> Iterator[Record]:
    """Empty cells make a row. A blank line does so only among the rows of a single column."""
    blank: list[int] = []
    for record in records:
        row, cells = record
        if not is_filled(record):
            if len(cells) < min(2, width):
                blank.append(row)
                continue
            record = row, [""] * width
        if blank and width == 1:
            yield from ((at, [""]) for at in blank)
        elif blank:
            skipped["blank line"] += len(blank)
        blank.clear()
        yield record


def without_totals(records: Iterator[Record]) -> Iterator[Record]:
    """A last row of totals would pass for data, and its size would ruin the scaling."""
    n_rows = n_totals = 0
    is_total = False
    for row, cells in records:
        if first := next(filter(None, cells), "").strip():
            last, label, is_total = row, first, first.lower() in _TOTALS
            n_rows, n_totals = n_rows + 1, n_totals + is_total
        yield row, cells
    if is_total and n_totals == 1 and n_rows > 2:
        raise TableError(
            f"row {last}: {label!r} starts a row of totals: delete it, or use --keep-last-row"
        )
