"""The kernel regressors."""

import math
from abc import abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from widemargin.arrays import Floats, Matrix
from widemargin.estimators import dask_input, validation
from widemargin.estimators.base import Plan, SingleFunctionEstimator
from widemargin.estimators.parameters import POSITIVE, documented, keep_parameters
from widemargin.solvers.ledger import Ledger
from widemargin.training.reductions import NuRegression, Reduction, Regression
from widemargin.training.single import train_single
from widemargin.training.trainer import Fitted


class KernelRegressor(dask_input.ScoresDask, RegressorMixin, SingleFunctionEstimator):
    @abstractmethod
    def _reduction(self) -> Reduction: ...

    def _plan(self, y: Any, weights: Floats) -> Plan:
        targets = validation.check_quantities(y)
        return lambda trainer, guesses: train_single(
            trainer, self._reduction(), targets, weights, guesses
        )

    @dask_input.lazy
    def predict(self, X: Any) -> Floats:
        """The predicted quantities, in float64.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, or for `kernel="precomputed"` their kernel with the training rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            One value for each row.
        """
        return self._map_decisions(X, lambda values: values[0])


@documented
class SVR(KernelRegressor):
    """ε-support vector regression, in place of `sklearn.svm.SVR`.

    It minimises ½‖w‖² + C Σ max(0, |y - f(x)| - epsilon).
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelRegressor._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    C: float
    epsilon: float

    def _reduction(self) -> Reduction:
        return Regression(float(self.C), float(self.epsilon))

    def _certify(self, certificates: Ledger) -> None:
        super()._certify(certificates)
        it = self.certificate_
        if math.inf == self.C and it.status == "stalled" and not it.bound < 100 * it.tol:
            raise ValueError(
                "C=inf asks for every target to be within epsilon of the model, but float64 can "
                "resolve no such model with this kernel. Use a finite C, or a larger epsilon."
            )


@documented
class NuSVR(KernelRegressor):
    """ν-support vector regression, in place of `sklearn.svm.NuSVR`.

    It is `SVR` with the tube's width chosen so that at most `nu` of the rows lie outside it.
    `epsilon_` is the half-width that the fit found.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelRegressor._parameter_constraints,
        "C": POSITIVE,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 1024,
        verbose: bool | int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        keep_parameters(self, locals())

    C: float
    nu: float

    def _reduction(self) -> Reduction:
        return NuRegression(float(self.C), float(self.nu))

    def _publish(self, X: Matrix, fitted: Fitted) -> None:
        super()._publish(X, fitted)
        if fitted.certificates:  # An adopted model was not fitted here.
            self.epsilon_ = fitted.epsilon
