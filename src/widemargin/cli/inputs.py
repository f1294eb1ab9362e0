"""What the commands that read a data file share."""

import dataclasses
from argparse import Namespace

import pandas as pd

from widemargin.formats import libsvm_data
from widemargin.tables import reading


def dialect_of(settings: Namespace) -> reading.Dialect:
    names = [field.name for field in dataclasses.fields(reading.Dialect)]
    return reading.Dialect(**{name: getattr(settings, name) for name in names})


def labels_of(rows: libsvm_data.Rows) -> pd.Series:
    return pd.Series(rows.labels, rows.lines, name="label")
