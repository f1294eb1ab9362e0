"""`widemargin train`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from widemargin import storage
from widemargin.cli import inputs, printing
from widemargin.estimators import devices
from widemargin.formats import libsvm_data
from widemargin.formats.text import FormatError
from widemargin.runtime.files import check_outputs
from widemargin.tables import cells, columns, job, labelled, reading

_JOB_OPTIONS = (
    *("task", "features", "drop", "numeric", "categorical", "scale", "class_weight"),
    *("probability", "tune", "folds", "group", "seed", "not_missing"),
)
_SVM_OPTIONS = "kernel", "C", "gamma", "degree", "coef0", "epsilon", "max_time", "n_jobs", "device"


class _Data(NamedTuple):
    rows: Any
    target: Any
    test: Any
    notes: list[str]
    first_index: int = 1


def run(settings: Namespace) -> None:
    if settings.test_sheet:
        settings.test = settings.test or settings.data
    check_outputs([settings.output, settings.report], [settings.data, settings.test])
    devices.check(settings.device or "cpu", settings.kernel)
    given, dialect = vars(settings), inputs.dialect_of(settings)
    options = {name: given[name] for name in _JOB_OPTIONS}
    options |= {name: given[name] for name in _SVM_OPTIONS if given[name] is not None}
    missing = [*cells.MISSING, *settings.missing]
    is_sparse = reading.format_of(settings.data, dialect) == "libsvm"
    if settings.test and is_sparse != (reading.format_of(settings.test, dialect) == "libsvm"):
        raise FormatError(f"only one of {settings.data} and {settings.test} is in LIBSVM format")

    with reading.naming(settings.data), reading.naming(settings.test, job.TestTableError):
        data = _read_sparse(settings) if is_sparse else _read_table(settings, dialect)
        options |= {"missing": missing, "test": data.test, "verbose": sys.stderr.isatty()}
        model = job.train(data.rows, data.target, **options)
    if is_sparse:
        model.preparation.first_index = data.first_index
    if settings.output:
        storage.save(model, settings.output)
    if settings.report:
        from widemargin.views.report import report

        reader = model.preparation, getattr(model.svm, "classes_", None)
        own = labelled.read_labelled((data.rows, data.target) if is_sparse else data.rows, *reader)
        test = None
        if data.test is not None:
            test = labelled.held_out(labelled.read_labelled(data.test, *reader), own)[0]
        report(model, own.X, own.y, settings.report, test=test)
    files = {"read_as": data.notes, "output": settings.output, "report": settings.report}
    printing.show(printing.describe_model(model) | files, settings.json)


def _read_sparse(settings: Namespace) -> _Data:
    if settings.target not in (None, "label"):
        raise cells.TableError("a LIBSVM file's target is its label: leave out --target")
    rows, test = libsvm_data.read_rows(settings.data), None
    first = libsvm_data.first_index(rows.X)
    if settings.test:
        held = libsvm_data.read_rows(settings.test)
        test = libsvm_data.shifted(held.X, -first), inputs.labels_of(held)
    X = libsvm_data.shifted(rows.X, -first)
    return _Data(X, inputs.labels_of(rows), test, ["LIBSVM format"], first)


def _read_table(settings: Namespace, dialect: reading.Dialect) -> _Data:
    file = reading.TableFile(settings.data, dialect, [settings.target] if settings.target else [])
    frame, test = file.whole(), None
    names = list(frame.columns)
    if settings.target is None:
        raise cells.TableError(
            f"say which column to predict with --target: {columns.listed(names)}"
        )
    target = columns.select_one(names, settings.target)
    if settings.test:
        with reading.naming(settings.test):
            layout = columns.Layout(tuple(names), target, file.has_header)
            held = reading.TableFile(settings.test, _test_dialect(settings, dialect), names, layout)
            test = held.written(held.whole())
    if not file.has_header:
        frame = frame.set_axis(range(len(names)), axis="columns")
    return _Data(file.written(frame), target, test, (file.notes or ["Parquet"]) + file.skips())


def _test_dialect(settings: Namespace, dialect: reading.Dialect) -> reading.Dialect:
    is_book = reading.format_of(settings.test, dialect) == "xlsx"
    if settings.test_sheet and not is_book:
        raise cells.TableError("--test-sheet needs a spreadsheet")
    if is_book and not settings.test_sheet and Path(settings.test).samefile(settings.data):
        raise cells.TableError("it is the training file too: name a sheet with --test-sheet")
    return replace(dialect, sheet=settings.test_sheet or dialect.sheet)
