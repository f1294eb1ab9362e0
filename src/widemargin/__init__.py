"""Support vector machines that are exact, fast, and able to show their work."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import widemargin.datasets as datasets  # noqa: F401
    import widemargin.plot as plot  # noqa: F401
    from widemargin.estimators.classifiers import SVC as SVC
    from widemargin.estimators.classifiers import NuSVC as NuSVC
    from widemargin.estimators.descent import GradientDescentSVC as GradientDescentSVC
    from widemargin.estimators.linear import LinearSVC as LinearSVC
    from widemargin.estimators.linear import LinearSVR as LinearSVR
    from widemargin.estimators.linear import l1_min_c as l1_min_c
    from widemargin.estimators.outliers import OneClassSVM as OneClassSVM
    from widemargin.estimators.regressors import SVR as SVR
    from widemargin.estimators.regressors import NuSVR as NuSVR
    from widemargin.estimators.search import SVCCV as SVCCV
    from widemargin.estimators.search import SVRCV as SVRCV
    from widemargin.libsvm_models import load_libsvm as load_libsvm
    from widemargin.libsvm_models import save_libsvm as save_libsvm
    from widemargin.solvers.certificate import Certificate as Certificate
    from widemargin.storage import load as load
    from widemargin.storage import save as save
    from widemargin.tables.job import train as train
    from widemargin.views.explanation import explain as explain
    from widemargin.views.report import report as report

__version__ = "0.1.0.dev0"

# Names load on first use, so that a command pays only for the libraries that it needs.
_SUBMODULES = ["datasets", "plot"]
_NAMES_IN = {
    "estimators.classifiers": ["SVC", "NuSVC"],
    "estimators.regressors": ["SVR", "NuSVR"],
    "estimators.outliers": ["OneClassSVM"],
    "estimators.linear": ["LinearSVC", "LinearSVR", "l1_min_c"],
    "estimators.descent": ["GradientDescentSVC"],
    "estimators.search": ["SVCCV", "SVRCV"],
    "solvers.certificate": ["Certificate"],
    "storage": ["save", "load"],
    "libsvm_models": ["save_libsvm", "load_libsvm"],
    "tables.job": ["train"],
    "views.explanation": ["explain"],
    "views.report": ["report"],
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = [*_MODULE_OF, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
