"""`widemargin train`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from widemargin import storage
from widemargin.cli import inputs, printing
from widemargin.estimators import devices
from widemargin.formats import libsvm_data
from widemargin.formats.text import FormatError
from widemargin.runtime.files import check_outputs
from widemargin.tables import cells, columns, intake, job, reading
from widemargin.tables.cells import TableError
from widemargin.tables.labelled import HeldOut

_JOB_OPTIONS = "class_weight", "probability", "tune", "folds", "seed"
_SVM_OPTIONS = "kernel", "C", "gamma", "degree", "coef0", "epsilon", "max_time", "n_jobs", "device"


class _Data(NamedTuple):
    table: intake.Table
    test: HeldOut | None
    notes: list[str]  # how the file was read


def run(settings: Namespace) -> None:
    if settings.test_sheet:
        settings.test = settings.test or settings.data
    check_outputs([settings.output, settings.report], [settings.data, settings.test])
    devices.check(settings.device or "cpu", settings.kernel)
    given = vars(settings)
    options = {name: given[name] for name in _JOB_OPTIONS}
    svm_parameters = {name: given[name] for name in _SVM_OPTIONS if given[name] is not None}
    with reading.naming(settings.data):
        table, test, notes = _read(settings)
        model = job.run(table, test, svm_parameters, verbose=sys.stderr.isatty(), **options)
    if settings.output:
        storage.save(model, settings.output)
    if settings.report:
        from widemargin.views.report import report

        report(model, *table.rows, settings.report, test=test.rows if test else None)
    files = {"read_as": notes, "output": settings.output, "report": settings.report}
    printing.show(printing.describe_model(model) | files, settings.json)


def _read(settings: Namespace) -> _Data:
    missing = cells.Missing.of([*cells.MISSING, *settings.missing], settings.not_missing)
    given = {name: getattr(settings, name) for name in intake.Choices._fields}
    choices = intake.Choices(**given)._replace(missing=missing)
    dialect = inputs.dialect_of(settings)
    is_sparse = reading.format_of(settings.data, dialect) == "libsvm"
    if settings.test and is_sparse != (reading.format_of(settings.test, dialect) == "libsvm"):
        raise FormatError(f"only one of {settings.data} and {settings.test} is in LIBSVM format")
    return _read_sparse(settings, choices) if is_sparse else _read_table(settings, choices, dialect)


def _read_sparse(settings: Namespace, choices: intake.Choices) -> _Data:
    if settings.target not in (None, "label"):
        raise TableError("a LIBSVM file's target is its label: leave out --target")
    rows, test = libsvm_data.read_rows(settings.data), None
    first = libsvm_data.first_index(rows.X)
    X = libsvm_data.shifted(rows.X, -first)
    table = intake.sparse_table(X, inputs.labels_of(rows), choices, first)
    if settings.test:
        with reading.naming(settings.test):
            rows = libsvm_data.read_rows(settings.test)
            test = table.test_rows((libsvm_data.shifted(rows.X, -first), inputs.labels_of(rows)))
    return _Data(table, test, ["LIBSVM format"])


def _read_table(settings: Namespace, choices: intake.Choices, dialect: reading.Dialect) -> _Data:
    file = reading.TableFile(settings.data, dialect, [settings.target] if settings.target else [])
    frame, test = file.whole(), None
    if settings.target is None:
        listed = columns.listed(frame.columns)
        raise TableError(f"say which column to predict with --target: {listed}")
    if not file.has_header:
        frame = frame.set_axis(range(frame.shape[1]), axis="columns")
    table = intake.dense_table(file.written(frame), settings.target, choices)
    if settings.test:
        with reading.naming(settings.test):
            layout, dialect = table.preparation.layout, _test_dialect(settings, dialect)
            held = reading.TableFile(settings.test, dialect, layout.names, layout)
            test = table.test_rows(held.written(held.whole()))
    return _Data(table, test, file.notes + file.doubts())


def _test_dialect(settings: Namespace, dialect: reading.Dialect) -> reading.Dialect:
    is_book = reading.format_of(settings.test, dialect) == "xlsx"
    if settings.test_sheet and not is_book:
        raise TableError("--test-sheet needs a spreadsheet")
    if is_book and not settings.test_sheet and Path(settings.test).samefile(settings.data):
        raise TableError("it is the training file too: name a sheet with --test-sheet")
    return replace(dialect, sheet=settings.test_sheet or dialect.sheet)
