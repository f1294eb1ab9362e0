"""Where a table starts, below any title, and whether its first row holds names."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from widemargin.tables.cells import MISSING
from widemargin.tables.columns import folded

_NUMBER_LIKE = re.compile(r"[-+−(]?\W?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\W{0,2}")


def find_start(
    rows: Sequence[list[str]], expected: Collection[str], has_header: bool | None
) -> tuple[int, bool]:
    """The place of the header or else of the first row of data, and whether it is a header.

    `rows` are the first that are not blank, and `expected` are names that a header would have.
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    names = {folded(name) for name in expected if not name.isdecimal()}
    if has_header is not False and names:
        hits = [len(names & set(map(folded, row))) for row in rows]
        place = max(range(len(rows)), key=lambda at: (hits[at], filled[at]))
        if hits[place]:
            return place, True
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    usual = sorted(filled)[len(filled) // 2]
    place = next(
        at
        for at, row in enumerate(rows)
        if (len(row) >= width and 2 * filled[at] > usual)
        or (len(row) >= width and _is_number(next(filter(None, row))))
        or at == len(rows) - 1
    )
    if has_header is None:
        has_header = _looks_like_names(rows[place], rows[place + 1 :])
    return place, has_header


def _is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell))


def _looks_like_names(first: list[str], others: Sequence[list[str]]) -> bool:
    if len(first) > 2 and first in (
        [str(at + start) for at in range(len(first))] for start in (0, 1)
    ):
        return True
    numbers = list(filter(_is_number, first))
    if len(set(numbers)) < len(numbers):
        return False
    if len(numbers) > 1 and all(re.fullmatch("(19|20)[0-9][0-9]", cell) for cell in numbers):
        years = sorted(map(int, numbers))
        if years[-1] - years[0] < len(years):
            return True
    recurs = False
    for place, name in enumerate(first):
        below = [row[place] for row in others if place < len(row)]
        below = [cell for cell in below if cell and cell not in MISSING]
        if not name or name in MISSING or not any(map(str.isalpha, name)) or _is_number(name):
            continue
        if name in below:
            recurs = True
        elif below and 2 * sum(map(_is_number, below)) > len(below):
            return True  # A word stands above numbers.
    return not recurs and not numbers
