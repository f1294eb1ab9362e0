"""Our model file's container: a ZIP of one JSON document and the raw arrays that it names.

Reading builds only numbers, texts, lists, mappings and arrays, and no more of them than the file's
own length pays for. docs/model-files.md describes the format.
"""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin import __version__
from widemargin.arrays import Values
from widemargin.formats.fields import require
from widemargin.formats.text import FormatError
from widemargin.runtime.files import PathLike, replacing

FORMAT, VERSION = "widemargin-model", 1
_DOCUMENT = "model.json"
_DTYPES = {"bool", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_MOST_CHARACTERS = 1 << 28  # in an array of texts, which pads each to the longest
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def write(content: Any, path: PathLike) -> None:
    writer = _Writer()
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    text = json.dumps(document | {"model": writer.encode(content)}, allow_nan=False)
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        # Members carry no date, so that the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in writer.arrays.items():
            little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            archive.writestr(zipfile.ZipInfo(name), little.reshape(-1).view(np.uint8).data)


def read(path: PathLike) -> Any:
    with Path(path).open("rb") as file:
        if not (start := file.read(8)).startswith(b"PK"):
            is_libsvm = start == b"svm_type"
            hint = "; LIBSVM's models need svm-predict or load_libsvm" if is_libsvm else ""
            raise FormatError(f"{path} is not a widemargin model{hint}")
        try:
            with zipfile.ZipFile(file) as archive:
                reader = _Reader(archive, Path(path).stat().st_size)
                document = json.loads(archive.read(_DOCUMENT))
                require(document["format"] == FORMAT, "it has another format")
                if document["version"] <= VERSION:
                    return reader.decode(document["model"])
        except (*DAMAGE, zipfile.BadZipFile, RuntimeError, EOFError, OSError) as error:
            raise damaged(path, error) from None
    raise FormatError(
        f"{path} has format version {document['version']}, but widemargin {__version__} reads "
        f"only up to {VERSION}: upgrade widemargin"
    )


def damaged(path: PathLike, error: Exception) -> FormatError:
    detail = f"it lacks {error}" if isinstance(error, KeyError) else error
    return FormatError(f"{path} is damaged, or is not a widemargin model: {detail}")


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Values] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range):
            return {"$": "tuple", "items": self.encode(list(value))}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != "$" for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return {"$": "mapping", "items": self.encode([list(pair) for pair in value.items()])}
        if sp.issparse(value):
            kind = "csr_array" if isinstance(value, sp.sparray) else "csr_matrix"
            parts = {name: getattr(value.tocsr(), name) for name in ("data", "indices", "indptr")}
            return {"$": kind, **self.encode(parts | {"shape": list(value.shape)})}
        if isinstance(value, np.ma.MaskedArray):
            parts = {"data": value.data, "mask": np.ma.getmaskarray(value)}
            return {"$": "masked", **self.encode(parts)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU" and value.ndim == 1:
            kind = "objects" if value.dtype.kind == "O" else "texts"
            return {"$": kind, "items": self.encode(value.tolist())}
        if isinstance(value, np.ndarray) and value.dtype.name in _DTYPES:
            name = f"arrays/{len(self.arrays)}"
            self.arrays[name] = value
            return {"$": "array", "member": name, "dtype": value.dtype.name, "shape": value.shape}
        raise TypeError(f"A model file cannot hold {value!r:.60}: it holds only data.")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, length: int) -> None:
        members = archive.infolist()
        require(all(it.compress_type == zipfile.ZIP_STORED for it in members), "it is compressed")
        claimed = sum(max(it.file_size, it.compress_size) for it in members)
        require(claimed <= length, "it claims more bytes than it has")
        self._archive = archive
        self._used: set[str] = set()

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {key: self.decode(item) for key, item in value.items()}
        match kind := fields.pop("$", None):
            case None:
                return fields
            case "float":
                return float(fields["value"])
            case "tuple":
                return tuple(fields["items"])
            case "mapping":
                return dict(fields["items"])
            case "objects":
                return np.fromiter(fields["items"], object)
            case "texts":
                items = [str(item) for item in fields["items"]]
                size = len(items) * max(map(len, items), default=0)
                require(size <= _MOST_CHARACTERS, "its labels are too long")
                return np.array(items, str)
            case "masked":
                return np.ma.MaskedArray(fields["data"], fields["mask"])
            case "array":
                return self._array(**fields)
            case "csr_array" | "csr_matrix":
                parts = fields["data"], fields["indices"], fields["indptr"]
                X = getattr(sp, kind)(parts, shape=tuple(fields["shape"]))
                X.check_format()  # The compiled loops trust the indices.
                require((np.diff(X.indptr) >= 0).all(), "a sparse matrix has its rows out of order")
                return X
        raise ValueError(f"it holds something called {kind!r}")

    def _array(self, member: str, dtype: str, shape: list[int]) -> Values:
        require(dtype in _DTYPES, f"{member} has the type {dtype!r}")
        require(all(type(size) is int and size >= 0 for size in shape), f"{member} has no shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        require(size == self._archive.getinfo(member).file_size, f"{member} has the wrong length")
        require(member not in self._used, f"{member} is used twice")
        self._used.add(member)
        little = np.frombuffer(self._archive.read(member), np.dtype(dtype).newbyteorder("<"))
        return little.astype(dtype).reshape(shape)
