"""Giving an estimator a model that it did not fit."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.arrays import Indices
from widemargin.model import KernelModel
from widemargin.solvers.ledger import Ledger
from widemargin.training.trainer import Fitted


def adopt(estimator: Any, model: KernelModel, support: Indices, shape: tuple[int, ...]) -> None:
    """Set what `fit` would. `classes_` must be set first."""
    rows_like = model.vectors if sp.issparse(model.vectors) else np.empty((0, 0))
    estimator._publish(rows_like, Fitted(model, support, Ledger(0)))
    estimator._gamma = getattr(model.kernel, "gamma", 0.0)
    estimator.shape_fit_, estimator.n_features_in_ = shape, shape[1]
