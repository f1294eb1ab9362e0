"""Many certificates in one array. Making each one takes longer than solving a tiny problem."""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any, Self, get_args

import numpy as np

from widemargin.arrays import Values
from widemargin.solvers.certificate import Certificate, Status

Pair = tuple[Any, Any]

_TEXT = f"U{max(map(len, get_args(Status)))}"
_KINDS: dict[Any, Any] = {Status: _TEXT, str: _TEXT, float: float, int: np.int64, bool: bool}
_FIELDS = [field for field in dataclasses.fields(Certificate) if field.type in _KINDS]
_RECORD = np.dtype([(field.name, _KINDS[field.type]) for field in _FIELDS])
_NAMES = [field.name for field in _FIELDS]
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

    def worst_of(self, pairs: list[Pair]) -> Certificate:
        """The worst, with all the others attached. Each is for one of these pairs of classes."""
        status, bound = self.records["status"], self.records["violation"] + self.records["rounding"]
        place = int(np.lexsort((-bound, status == "optimal", status == ""))[0])
        fields: tuple[Any, ...] = *self.records.item(place), pairs[place], _ByPair(pairs, self)
        return Certificate(*fields)


class _ByPair(Mapping[Pair, Certificate]):
    def __init__(self, pairs: list[Pair], ledger: Ledger) -> None:
        self._pairs, self._ledger = pairs, ledger

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._pairs, self._ledger)

    @functools.cached_property
    def _all(self) -> dict[Pair, Certificate]:
        pairs = zip(self._pairs, self._ledger, strict=True)
        return {pair: certificate for pair, certificate in pairs if certificate}

    def __getitem__(self, pair: Pair) -> Certificate:
        return self._all[pair]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def __repr__(self) -> str:
        return repr(self._all)
