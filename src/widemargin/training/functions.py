"""The decision functions that training finds: one at a time, or many as arrays."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from widemargin.arrays import Floats, Indices
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.ledger import Ledger


class Function(NamedTuple):
    """f(x) = Σ coefficients · K(rows, x) + intercept."""

    rows: Indices
    coefficients: Floats
    intercept: float
    certificate: Certificate
    weights: Floats | None = None  # w, if the kernel is linear and it was found directly


@dataclass
class Functions:
    """Several functions. Their terms may be in any order, and each says whose it is."""

    owners: Indices
    rows: Indices
    coefficients: Floats
    intercepts: Floats
    certificates: Ledger
    weights: dict[int, Floats] = field(default_factory=dict)
    sigmoids: Floats | None = None  # (functions, 2)

    @classmethod
    def of(cls, functions: list[Function]) -> Self:
        rows, coefficients, intercepts, certificates, weights = zip(*functions, strict=True)
        return cls(
            np.arange(len(rows)).repeat(list(map(len, rows))),
            np.concatenate(rows),
            np.concatenate(coefficients),
            np.array(intercepts, float),
            Ledger.of(list(certificates)),
            {index: w for index, w in enumerate(weights) if w is not None},
        )

    @classmethod
    def joined(cls, count: int, parts: list[tuple[Indices, Self]]) -> Self:
        """Put each part's functions in its places among `count`. The others are left blank."""
        terms = ((places[it.owners], it.rows, it.coefficients) for places, it in parts)
        owners, rows, coefficients = map(np.concatenate, zip(*terms, strict=True))
        whole = cls(owners, rows, coefficients, np.zeros(count), Ledger(count))
        if parts[0][1].sigmoids is not None:
            whole.sigmoids = np.zeros((count, 2))
        for places, part in parts:
            whole.intercepts[places] = part.intercepts
            whole.certificates.records[places] = part.certificates.records
            whole.weights |= {int(places[index]): w for index, w in part.weights.items()}
            if whole.sigmoids is not None:
                whole.sigmoids[places] = part.sigmoids
        return whole

    def __iter__(self) -> Iterator[Function]:
        order = np.argsort(self.owners, kind="stable")
        ends = self.owners[order].searchsorted(np.arange(len(self.intercepts) + 1)).tolist()
        for index, (start, stop) in enumerate(itertools.pairwise(ends)):
            own, proof = order[start:stop], self.certificates[index]
            assert proof is not None
            terms = self.rows[own], self.coefficients[own]
            yield Function(*terms, self.intercepts[index], proof, self.weights.get(index))

    def one_by_one(self) -> Iterator[Self]:
        for index, function in enumerate(self):
            alone = self.of([function])
            alone.sigmoids = None if self.sigmoids is None else self.sigmoids[index : index + 1]
            yield alone

    def ran_out_of_time(self) -> bool:
        return "time limit" in self.certificates.records["status"]
