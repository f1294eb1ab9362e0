"""`svm-scale`."""

import sys
import warnings
from dataclasses import replace

import numpy as np

from widemargin.cli.libsvm.flags import Settings
from widemargin.formats import libsvm_data
from widemargin.formats.libsvm_ranges import Ranges, Stretch, read_ranges, write_ranges
from widemargin.runtime.files import check_outputs


def run(settings: Settings) -> None:
    (data,), y_limits = settings.files, settings.limit
    if settings.lower >= settings.upper or (y_limits and y_limits[0] >= y_limits[1]):
        raise ValueError("inconsistent lower/upper specification")
    if settings.save and settings.restore:
        raise ValueError("cannot use -r and -s simultaneously")
    check_outputs([settings.save], [data])
    rows = libsvm_data.read_rows(data)
    if settings.restore:
        ranges = read_ranges(settings.restore)
        own = Ranges.measure(rows, 0, 1).indices
        if len(unseen := np.setdiff1d(own, ranges.indices)):
            warnings.warn(
                f"{len(unseen)} features of {data}, such as index {unseen[0]}, are not in "
                f"{settings.restore}, and are scaled to 0",
                stacklevel=1,
            )
    else:
        ranges = Ranges.measure(rows, settings.lower, settings.upper)
    if y_limits and not ranges.y:
        lower, upper = y_limits
        ranges = replace(ranges, y=Stretch(lower, upper, rows.labels.min(), rows.labels.max()))
    if settings.save:  # First, since the reader of the output may stop early.
        write_ranges(ranges, settings.save)

    n_values = 0
    for labels, X in ranges.scale(rows):
        libsvm_data.write_rows(sys.stdout, labels, X, "%g")
        n_values += X.nnz
    if n_values > rows.X.nnz:
        warnings.warn(
            f"scaling turned {rows.X.nnz} non-zeros into {n_values}; "
            "if most values are zeros, -l 0 keeps them so",
            stacklevel=1,
        )
