"""Support vector machines that are exact, fast, and able to show their work."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.estimators.classifiers import SVC, NuSVC
    from widemargin.estimators.descent import GradientDescentSVC
    from widemargin.estimators.linear import LinearSVC, LinearSVR, l1_min_c
    from widemargin.estimators.outliers import OneClassSVM
    from widemargin.estimators.regressors import SVR, NuSVR
    from widemargin.solvers.certificate import Certificate

__version__ = "0.1.0.dev0"
__all__ = [
    "SVC",
    "SVR",
    "Certificate",
    "GradientDescentSVC",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "l1_min_c",
]

# Names load on first use, so that a command pays only for the libraries that it needs.
_MODULE_OF = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.outliers",
    "LinearSVC": "estimators.linear",
    "LinearSVR": "estimators.linear",
    "l1_min_c": "estimators.linear",
    "GradientDescentSVC": "estimators.descent",
    "Certificate": "solvers.certificate",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
