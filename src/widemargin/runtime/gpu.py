"""A CUDA device, through CuPy: all that the array API standard leaves out."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from widemargin.arrays import Values

DeviceArray: TypeAlias = Any

_AT_ONCE = 2  # threads: one prepares a tile while the other's is computed
_PROBE_ROWS = 512


class DeviceError(ValueError):
    """The device that was asked for cannot be used."""


def open_gpu(name: str) -> "Gpu":
    """The device "cuda:N", or for "cuda" the one that is current in this thread."""
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise DeviceError(f"device must be 'cpu', 'cuda' or 'cuda:N', but is {name!r}.")
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"device={name!r} needs CuPy: pip install 'widemargin[gpu]'. ({error})"
        ) from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(f"device={name!r} needs a GPU, and CUDA finds none: {error}") from error
    index = int(match[1] or cupy.cuda.runtime.getDevice())
    if index >= count:
        raise DeviceError(f"There is no device {name!r}: CUDA finds {count}, numbered from 0.")
    return _opened(index)


def to_host(data: Any) -> Any:
    """A NumPy copy of an array that is on a GPU. Anything else is returned as it is."""
    if not hasattr(data, "__cuda_array_interface__"):
        return data
    import cupy

    return cupy.asnumpy(data)


class Gpu:
    """Use its arrays and its other methods only within `active`."""

    def __init__(self, index: int) -> None:
        import cupy
        import cupyx

        self.xp, self._empty_pinned, self._index = cupy, cupyx.empty_pinned, index
        self._turns = threading.Semaphore(_AT_ONCE)
        self._fused: dict[Callable[..., DeviceArray], Callable[..., DeviceArray]] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Take a turn on the device. Turns bound the memory in use, whatever the thread count."""
        # Each thread has a current device and stream. One stream for all keeps their work in order.
        with self._turns, self.xp.cuda.Device(self._index), self.xp.cuda.Stream.null:
            yield

    def upload(self, array: Values) -> DeviceArray:
        return self.xp.asarray(array)

    def download(self, array: DeviceArray) -> Values:
        """Wait for the array. The copy is in page-locked memory, which is quick but scarce."""
        return self.xp.asnumpy(array, out=self._empty_pinned(array.shape, array.dtype))

    def fused(self, function: Callable[..., DeviceArray]) -> Callable[..., DeviceArray]:
        """`function(xp, ...)` as one pass over memory: element-wise steps, then one sum at most."""
        if function not in self._fused:
            bound = functools.partial(function, self.xp)
            self._fused[function] = self.xp.fuse(kernel_name=function.__name__.strip("_"))(bound)
        return self._fused[function]


@functools.cache
def _opened(index: int) -> Gpu:
    gpu = Gpu(index)
    # CuPy and cuBLAS each have switches for TF32, so look at what a product really does.
    identity = np.eye(_PROBE_ROWS, dtype=np.float32)
    numbers = np.full_like(identity, 1 + 2.0**-20)
    with gpu.active():
        is_exact = (gpu.download(gpu.upload(numbers) @ gpu.upload(identity)) == numbers).all()
    if not is_exact or int(os.environ.get("CUPY_TF32", "0")) > 0:
        raise DeviceError(
            "This GPU is set to multiply float32 matrices in TF32, which is too coarse to prove "
            "an optimum. Unset CUPY_TF32 and NVIDIA_TF32_OVERRIDE, and start Python again."
        )
    return gpu
