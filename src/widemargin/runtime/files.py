"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, whose file takes the place of `path` if the block succeeds."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A device or a pipe, such as /dev/stdout, cannot be replaced.
        return
    final = Path(path).resolve()  # A link keeps pointing at the new contents.
    # The suffix stays last, because some writers choose their format by it.
    temporary = final.with_name(f".partial-{secrets.token_hex(6)}{final.suffix}")
    try:
        temporary.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, temporary)
        yield temporary
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot be written, so that a long job can find out before it starts."""
    file = Path(path)
    if file.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give the name of a file to write")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {file.parent}")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: permission denied")


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that cannot be written, or that is an input or another output."""
    taken = [Path(path) for path in inputs if path is not None]
    for output in (Path(path) for path in outputs if path is not None):
        check_writable(output)
        if any(_same_file(output, other) for other in taken):
            raise ValueError(f"writing {output} would overwrite another file of this command")
        taken.append(output)


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()
