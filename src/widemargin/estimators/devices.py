"""What an estimator's `device` means for its inputs and its kernel."""

from typing import Any

from widemargin.kernels.formulas import FormulaKernel
from widemargin.kernels.gram import Kernel


def check(device: str, kernel: Any) -> None:
    """Raise a ValueError unless the device is there and can compute this kernel."""
    if device == "cpu":
        return
    if callable(kernel) or kernel in ("linear", "precomputed"):
        what = "A kernel function" if callable(kernel) else f"kernel={kernel!r}"
        raise ValueError(f"{what} runs only on the CPU, but device is {device!r}. Use 'cpu'.")
    from widemargin.runtime.gpu import open_gpu

    open_gpu(device)


def on_host(device: str, *inputs: Any) -> tuple[Any, ...]:
    """The inputs, with NumPy copies of those that are on a GPU if the estimator uses one."""
    if device == "cpu":
        return inputs
    from widemargin.runtime.gpu import to_host

    return tuple(map(to_host, inputs))


def placed(kernel: Kernel, device: str) -> Kernel:
    """The same kernel, computed on a device that has passed `check`."""
    if device == "cpu":
        return kernel
    from widemargin.kernels.device_kernel import DeviceKernel
    from widemargin.runtime.gpu import open_gpu

    assert isinstance(kernel, FormulaKernel)
    parameters = kernel.name, kernel.gamma, kernel.degree, kernel.coef0
    return DeviceKernel(*parameters, gpu=open_gpu(device))
