"""Classification: one problem for each pair of classes."""

import itertools
from collections.abc import Callable

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.model import KernelModel, pair_index
from widemargin.solvers.qp import QP
from widemargin.training.trainer import Expansion, Fitted, Trainer


def train_c_svc(trainer: Trainer, labels: Indices, n_classes: int, costs: Floats) -> Fitted:
    """C-SVC. `costs` is each row's C times its weight; a row that costs nothing is left out."""

    def state(rows: Indices, signs: Floats) -> tuple[QP, Floats]:
        bounds = signs * costs[rows]
        qp = QP.one_per_row(rows, signs, np.minimum(bounds, 0), np.maximum(bounds, 0))
        return qp, np.zeros(len(rows))

    return _one_against_one(trainer, labels, n_classes, costs > 0, state)


def _one_against_one(
    trainer: Trainer,
    labels: Indices,
    n_classes: int,
    counted: np.typing.NDArray[np.bool_],
    state: Callable[[Indices, Floats], tuple[QP, Floats]],
) -> Fitted:
    by_class = np.flatnonzero(counted)
    by_class = by_class[np.argsort(labels[by_class].astype(np.int16), kind="stable")]
    sizes = np.bincount(labels[by_class], minlength=n_classes)
    members = np.split(by_class, sizes.cumsum()[:-1])
    pairs = list(itertools.combinations(sizes.nonzero()[0].tolist(), 2))

    def state_pair(index: int) -> tuple[QP, Floats]:
        first, second = (members[label] for label in pairs[index])
        signs = np.ones(len(first) + len(second))
        signs[len(first) :] = -1
        return state(np.concatenate([first, second]), signs)

    solved = trainer.solve_each(state_pair, [len(members[i]) + len(members[j]) for i, j in pairs])
    return _assemble(trainer, labels, by_class, sizes, pairs, solved)


def _assemble(
    trainer: Trainer,
    labels: Indices,
    by_class: Indices,
    sizes: Indices,
    pairs: list[tuple[int, int]],
    solved: list[Expansion],
) -> Fitted:
    """Put the pairs' solutions in one model, in which they share their support vectors."""
    n_classes, rows = len(sizes), np.concatenate([pair.rows for pair in solved])
    is_support = np.zeros(len(labels), bool)
    is_support[rows] = True
    support = by_class[is_support[by_class]]
    place = np.empty(len(labels), np.intp)
    place[support] = np.arange(len(support))

    own = labels[rows]
    other = np.repeat([i + j for i, j in pairs], [len(pair.rows) for pair in solved]) - own
    coefficients = np.zeros((n_classes - 1, len(support)))
    coefficients[other - (other > own), place[rows]] = np.concatenate(
        [pair.coefficients for pair in solved]
    )

    # A class without rows loses to every class that has some.
    present = (sizes > 0).tolist()
    intercepts = np.array([float(i - j) for i, j in itertools.combinations(present, 2)])
    fitted = Fitted(
        KernelModel(
            trainer.kernel,
            trainer.kernel.keep(trainer.X, support),
            np.bincount(labels[support], minlength=n_classes),
            coefficients,
            intercepts,
        ),
        support,
        [None] * len(intercepts),
    )
    for (i, j), pair in zip(pairs, solved, strict=True):
        index = pair_index(i, j, n_classes)
        intercepts[index], fitted.certificates[index] = pair.offsets[0], pair.certificate
    return fitted
