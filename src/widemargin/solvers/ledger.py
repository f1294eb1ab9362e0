"""Many certificates in one array. Making each one takes longer than solving a tiny problem."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from widemargin.arrays import Values
from widemargin.solvers.certificate import Certificate

_KINDS = "U15", *[float] * 6, *[np.int64] * 4, "U7", bool
_NAMES = [field.name for field in dataclasses.fields(Certificate)][: len(_KINDS)]
_RECORD = np.dtype(list(zip(_NAMES, _KINDS, strict=True)))
_as_record = operator.attrgetter(*_NAMES)


class Ledger:
    """A record for each certificate, with the same fields. One without a status stands for None."""

    def __init__(self, count: int) -> None:
        self.records: Values = np.zeros(count, _RECORD)

    @classmethod
    def of(cls, certificates: list[Certificate]) -> Self:
        ledger = cls(len(certificates))
        ledger.records[:] = list(map(_as_record, certificates))
        return ledger

    @classmethod
    def of_columns(cls, count: int, *columns: Any) -> Self:
        """From the first fields of a `Certificate`: each an array, or one value for all."""
        ledger = cls(count)
        for name, column in zip(_NAMES, columns, strict=False):
            ledger.records[name] = column
        return ledger

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Certificate | None:
        record = self.records.item(index)
        return Certificate(*record) if record[0] else None

    def __setitem__(self, index: int, certificate: Certificate) -> None:
        self.records[index] = _as_record(certificate)

    def __iter__(self) -> Iterator[Certificate | None]:
        return map(self.__getitem__, range(len(self)))

    def worst_of(self, classes: list[Any]) -> Certificate:
        """The worst, with all the others attached. They are for each pair of these classes."""
        status, bound = self.records["status"], self.records["violation"] + self.records["rounding"]
        place = int(np.lexsort((bound, status != "optimal", status != ""))[-1])
        pair = next(itertools.islice(itertools.combinations(classes, 2), place, None))
        fields: tuple[Any, ...] = *self.records.item(place), pair, _ByPair(classes, self)
        return Certificate(*fields)


class _ByPair(Mapping[tuple[Any, Any], Certificate]):
    def __init__(self, classes: Iterable[Any], ledger: Ledger) -> None:
        self._classes, self._ledger = classes, ledger

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._classes, self._ledger)

    @functools.cached_property
    def _all(self) -> dict[tuple[Any, Any], Certificate]:
        pairs = zip(itertools.combinations(self._classes, 2), self._ledger, strict=True)
        return {pair: certificate for pair, certificate in pairs if certificate}

    def __getitem__(self, pair: tuple[Any, Any]) -> Certificate:
        return self._all[pair]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def __repr__(self) -> str:
        return repr(self._all)
