"""Opening files that may be compressed, and reporting a fault in one."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from widemargin.runtime.files import PathLike

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class FormatError(ValueError):
    """A file is not what it should be. The message names it."""


def suffix_of(path: PathLike) -> str:
    """The suffix that names the format, before any that names the compression."""
    file = Path(path)
    return Path(file.stem if file.suffix.lower() in _OPENERS else file).suffix.lower()


@contextlib.contextmanager
def open_text(
    path: PathLike, encoding: str | None = None, errors: str = "replace"
) -> Iterator[TextIO]:
    """By default it is UTF-8, or UTF-16 as Windows saves "Unicode" text."""
    with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as stream:
        try:
            _refuse_archive(path, start := stream.peek(40))
            encoding = encoding or json.detect_encoding(start[:4])
            with io.TextIOWrapper(stream, encoding, errors) as text:
                yield text
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise FormatError(f"{path}: it cannot be read: {error}") from None


def _refuse_archive(path: PathLike, start: bytes) -> None:
    if start.startswith(b"PK\3\4"):
        model = "a widemargin model, for predict, evaluate or inspect"
        kind = model if start[30:40] == b"model.json" else "a ZIP archive"
        raise FormatError(f"{path} is not text but {kind}")


def fault(path: PathLike, line: int, token: str, problem: str) -> FormatError:
    return FormatError(f"{path}, line {line}: {quoted(token)} {problem}")


def quoted(text: str) -> str:
    """For a message, which a long cell must not swamp."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
