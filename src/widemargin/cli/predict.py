"""`widemargin predict`."""

import contextlib
import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import pandas as pd

from widemargin.cli import printing, saved
from widemargin.runtime.files import check_outputs, replacing
from widemargin.tables import columns, reading
from widemargin.tables.predicting import Predictor, write_columns

_OTHER_FORMATS = ".xlsx", ".xls", ".ods", ".parquet", ".pq", ".json", ".gz", ".bz2", ".xz", ".zip"


def run(settings: Namespace) -> None:
    suffix = Path(settings.output or "").suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"predictions are written as .csv or .tsv, not as {suffix}")
    if settings.json and not settings.output:
        raise ValueError("--json needs -o, since both would go to standard output")
    check_outputs([settings.output], [settings.model, settings.data])
    loaded, n_rows = saved.load(settings.model), 0
    predictor = Predictor(loaded.svm, settings.probabilities, settings.threshold, settings.positive)
    with reading.naming(settings.data), _opened(settings.output) as file:
        for part in loaded.read(settings, labelled=False):
            table = predictor.columns(part.features)
            table = _carried(part.written, settings.id, [str(it.name) for it in table]) + table
            write_columns(file, table, "\t" if suffix == ".tsv" else ",", first=not n_rows)
            n_rows += len(part.written)
    if settings.output:
        summary = {"rows": n_rows, "output": settings.output, "warnings": loaded.warnings}
        printing.show(summary | predictor.rule(), settings.json)


def _carried(written: pd.DataFrame, wanted: list[str], taken: list[str]) -> list[pd.Series]:
    """The columns to copy. One whose name is `taken` gets "input_" in front."""
    found = []
    for name in dict.fromkeys(columns.select(list(written.columns), wanted)):
        free = name
        while free in taken:
            free = f"input_{free}"
        taken = [*taken, free]
        found.append(written[name].rename(free))
    return found


@contextlib.contextmanager
def _opened(path: str | None) -> Iterator[TextIO]:
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Windows redirects in its own code page.
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        yield file
