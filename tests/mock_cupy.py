"""The part of CuPy that widemargin uses, on a device of array-api-strict.

NumPy cannot read that device's arrays, nor can they be mixed with the host's, so a stray transfer
is an error. Like cuBLAS, it sums a matrix product in an order that depends on the shape.
"""

import contextlib
import threading
from types import SimpleNamespace

import array_api_strict as xp
import numpy as np

DEVICE, HOST = xp.Device("device1"), xp.Device("CPU_DEVICE")
Array = type(xp.asarray(0))
# Those that CuPy has too, with the same meaning for the arguments that we pass.
_STANDARD = "abs astype exp float32 float64 minimum sum take tanh where"


class UsersArray:
    """A user's array on the device."""

    __cuda_array_interface__ = None

    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")


class MockCupy:
    def __init__(self, n_devices=2):
        vars(self).update({name: getattr(xp, name) for name in _STANDARD.split()})
        self.uploads, self.downloads, self.products, self.devices_used = [], [], [], set()
        self.in_one_run = self.tf32 = False
        self._thread = threading.local()
        self.cuda = SimpleNamespace(
            runtime=SimpleNamespace(getDeviceCount=lambda: n_devices, getDevice=lambda: 0),
            Device=self._device,
            Stream=SimpleNamespace(null=contextlib.nullcontext()),
        )

    @contextlib.contextmanager
    def _device(self, index):
        self._thread.device = index
        try:
            with np.errstate(all="ignore"):  # A GPU does not warn.
                yield
        finally:
            del self._thread.device

    def _note(self, log, entry):
        self.devices_used.add(self._thread.device)  # This thread must have chosen one.
        log.append(entry)

    def asarray(self, array):
        self._note(self.uploads, array.shape)
        return xp.asarray(array.copy(), device=DEVICE)

    def asnumpy(self, array, out=None):
        if isinstance(array, UsersArray):
            return array.values.copy()
        assert array.device == DEVICE
        self._note(self.downloads, array.shape)
        np.copyto(out, _read(array), casting="no")
        return out

    def empty_pinned(self, shape, dtype):
        return np.empty(shape, {xp.float32: np.float32, xp.float64: np.float64}[dtype])

    def fuse(self, kernel_name):
        assert kernel_name.isidentifier()
        return lambda function: function

    def matmul(self, left, right):
        assert left.device == right.device == DEVICE
        assert left.dtype == right.dtype
        self._note(self.products, (*left.shape, right.shape[1]))
        a, b = _read(left), _read(right)
        if self.tf32 and a.dtype == np.float32:
            a = (a.view(np.uint32) & 0xFFFFE000).view(np.float32)
        order = np.roll(np.arange(len(b)), len(a) + b.shape[1])
        if self.in_one_run:  # the least accurate order
            return xp.asarray(sum(a[:, [k]] * b[k] for k in order), device=DEVICE)
        cut = order[0]
        return xp.asarray(a[:, cut:] @ b[cut:] + a[:, :cut] @ b[:cut], device=DEVICE)


def _read(array):
    return np.asarray(array.to_device(HOST))
