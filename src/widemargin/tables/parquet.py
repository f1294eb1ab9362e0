"""A Parquet file as data frames, indexed by row numbers from 1."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from widemargin.runtime.files import PathLike
from widemargin.tables import columns
from widemargin.tables.cells import TableError


def parts(path: PathLike, length_for_width: Callable[[int], int]) -> Iterator[pd.DataFrame]:
    try:
        with Path(path).open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            first = 1
            for batch in file.iter_batches(length_for_width(len(file.schema_arrow))):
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
