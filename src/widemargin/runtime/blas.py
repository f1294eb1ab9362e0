"""Holding BLAS to one thread while ours share out the work."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401 - SciPy has its own BLAS, which must be loaded to be found
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[object] = []
_restore = contextlib.ExitStack()


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """The setting is process-wide, so the last of any overlapping blocks restores it."""
    with _lock:
        if not _holders:
            _restore.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _restore.close()
