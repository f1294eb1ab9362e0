"""The decorators through which all code is compiled."""

import contextlib
import functools
import gc
import inspect
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime, compiled code cannot allocate, and so threads never contend
# for the reference counts of the arrays that they share.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function, *, reorder_sums: bool = False) -> Function:
    """Compile a loop that Python calls. It releases the GIL and is cached on disk."""
    # Numba names its cache files after the function and watches that one source file.
    function.__qualname__ += f"_{_checksum_of_callees(function.__module__):08x}"
    fastmath = {"reassoc", "contract"} if reorder_sums else False
    dispatcher = numba.njit(nogil=True, fastmath=fastmath, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # If no folder is writable, compile in memory.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def compiled_reduction(function: Function) -> Function:
    """Like `compiled`, but sums may be reordered so that they vectorise."""
    return compiled(function, reorder_sums=True)


def subroutine(function: Function) -> Function:
    """Mark a function that only compiled code calls."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A subroutine that is pasted into its callers, which spares compiling its callees again."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def by_kind(versions: dict[type, Function]) -> Function:
    """An `inlined` subroutine with a version for each class of named tuple that may come first."""

    def either(*arguments: Any) -> Any:
        return versions[type(arguments[0])](*arguments)

    def choose(*kinds: Any) -> Function:
        return versions[kinds[0].instance_class]

    either.__module__ = next(iter(versions.values())).__module__  # for the checksum
    overload(either, _OPTIONS, strict=False, inline="always")(choose)
    return cast(Function, either)


class _Cache(caching.FunctionCache):
    """Loads compiled code without first importing all of Numba's compiler, as Numba's would."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # the symbols that cached code may call
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _is_ours(item: object) -> bool:
    return getattr(inspect.getmodule(item), "__name__", "").startswith("widemargin.")


@functools.cache
def _checksum_of_callees(module_name: str) -> int:
    files = sorted(inspect.getfile(sys.modules[name]) for name in _imported_by(module_name))
    return zlib.crc32(b"".join(Path(file).read_bytes() for file in files))


@functools.cache
def _imported_by(module_name: str) -> frozenset[str]:
    """Our modules that this one can reach through what it imports."""
    items = filter(_is_ours, vars(sys.modules[module_name]).values())
    direct = {getattr(inspect.getmodule(item), "__name__", "") for item in items} - {module_name}
    return frozenset(direct).union(*map(_imported_by, direct))


class _WhileCompiling(event.Listener):
    """Explains the first pause, once, to a person at a terminal, and keeps it short."""

    has_explained, depth, was_collecting = False, 0, False

    def on_start(self, started: Any) -> None:
        if not _is_ours(started.data["dispatcher"].py_func):
            return
        if not self.has_explained and sys.stderr is not None and sys.stderr.isatty():
            message = "widemargin: compiling for this processor; later runs reuse the result."
            print(message, file=sys.stderr)
        if self.depth == 0:  # Looking for garbage would take a tenth of the compiler's time.
            self.was_collecting = gc.isenabled()
            gc.disable()
        self.has_explained, self.depth = True, self.depth + 1

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended.data["dispatcher"].py_func):
            self.depth -= 1
            if self.depth == 0 and self.was_collecting:
                gc.enable()


event.register("numba:compile", _WhileCompiling())
