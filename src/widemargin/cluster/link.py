"""The client's link to the chunks: where each one is, and exchanges that outlive a worker."""

import collections
import contextlib
import logging
import pickle
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from distributed import Client, Future, wait

from widemargin.cluster.host import Chunk, Host

_logger = logging.getLogger("widemargin.cluster")
_ATTEMPTS = 8  # at one exchange
_WAIT_FOR_A_WORKER = 120  # seconds


class Exchange(NamedTuple):
    """The `args` of the log record of one exchange."""

    name: str
    sent: int
    received: int
    seconds: float
    busy: float  # of which the slowest worker computed


class Link:
    """Runs functions on the chunks, with one message to each worker and one back."""

    def __init__(self, client: Client, chunks: list[Future]) -> None:
        self._client, self._chunks, self._lock = client, chunks, threading.Lock()
        self._homes: list[str] = []
        self._hosts: dict[str, Future] = {}
        self._actors: dict[str, Any] = {}
        self._checksums: dict[int, int] = {}

    def close(self) -> None:
        """Free all that the fit holds on the workers, whoever still refers to it."""
        self._client.cancel([*self._chunks, *self._hosts.values()])

    def exchange(
        self, function: Callable[..., Any], own: Mapping[int, tuple[Any, ...]], *shared: Any
    ) -> dict[int, Any]:
        """For each chunk i in `own`, `function(its site, *shared, *own[i])`.

        If a worker is lost, its chunks are asked again elsewhere, and their state is empty.
        """
        common, answers = _pack((function, shared)), dict[int, Any]()
        with self._lock:
            for attempt in range(_ATTEMPTS):
                if self._homes or self._place():
                    waiting = {i: own[i] for i in own if i not in answers}
                    answers |= self._ask(function.__name__.strip("_"), common, waiting)
                    if len(answers) == len(own):
                        return {i: answers[i] for i in own}
                _logger.info("A worker or its rows were lost. Going on with the others.")
                self._homes = []
                time.sleep(0.05 * 2**attempt)  # The scheduler may not have noticed yet.
        raise RuntimeError(
            f"The workers lost their rows {_ATTEMPTS} times running. Their logs should say why; "
            "if it is memory, use smaller chunks or more workers."
        )

    def _ask(self, name: str, common: bytes, own: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        started, jobs = time.perf_counter(), collections.defaultdict[str, dict[Any, Any]](dict)
        for i, arguments in own.items():
            jobs[self._homes[i]][self._chunks[i].key] = arguments
        calls, answers, sent, received, busy = {}, dict[str, Any](), 0, 0, 0.0
        for worker, job in jobs.items():
            sent += len(common) + len(message := _pack(job))
            with contextlib.suppress(RuntimeError):  # That is how an actor says it is lost.
                calls[worker] = self._actors[worker].call(common, message)
        for worker, call in calls.items():
            if reply := _reply(call, self._hosts[worker]):
                found, seconds = pickle.loads(reply)
                answers, received, busy = answers | found, received + len(reply), max(busy, seconds)
        exchange = Exchange(name, sent, received, time.perf_counter() - started, busy)
        _logger.debug("%s: %d bytes out, %d back, %.4f s, of which %.4f s of work", *exchange)
        keys = {i: self._chunks[i].key for i in own}
        return {i: self._unchanged(i, *answers[key]) for i, key in keys.items() if key in answers}

    def _unchanged(self, index: int, checksum: int, answer: Any) -> Any:
        if self._checksums.setdefault(index, checksum) != checksum:
            raise RuntimeError(
                f"Chunk {index} of X was lost with its worker, and came out different when Dask "
                "computed it again. Make X repeatable, or write it to disk and read it from there."
            )
        return answer

    def _place(self) -> bool:
        """Give each worker its share of the chunks, and an actor. Return whether that worked."""
        client = self._client
        client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER)
        if not (homes := self._find()):
            return False
        sizes = client.nbytes(keys := [it.key for it in self._chunks], summary=False)
        for i, worker in _even_out(homes, [sizes[key] for key in keys], client.nthreads()).items():
            self._chunks[i] = self._submit(worker, _same, self._chunks[i])
        homes = self._find()
        hosts = {worker: self._host(worker) for worker in homes}
        wait(list(hosts.values()))
        places = client.who_has(list(hosts.values()))
        for worker, host in hosts.items():
            if worker not in places.get(host.key, ()):
                client.cancel(self._hosts.pop(worker))
                return False
        with contextlib.suppress(RuntimeError):  # That is how an actor says it is lost.
            self._actors = client.gather(hosts)
            self._homes = homes
        return bool(self._homes)

    def _host(self, worker: str) -> Future:
        if worker not in self._hosts:
            self._hosts[worker] = self._submit(worker, Host, actor=True)
        return self._hosts[worker]

    def _submit(self, worker: str, function: Any, *arguments: Any, actor: bool = False) -> Future:
        """The task must be free to run elsewhere, or it would wait for a dead worker for ever."""
        return self._client.submit(
            function,
            *arguments,
            workers=[worker],
            allow_other_workers=True,
            pure=False,
            actor=actor,
        )

    def _find(self) -> list[str]:
        """Wait for the chunks. Return each one's worker, or nothing if one has just been lost."""
        try:
            wait(self._chunks)
        except CancelledError as error:
            raise RuntimeError(
                "Some of X is gone, and Dask cannot compute it again. That happens to scattered "
                "data when its worker dies: read X on the workers, or replicate it."
            ) from error
        for index, chunk in enumerate(self._chunks):
            if chunk.status == "error":
                failure = chunk.exception()
                failure.add_note(f"This is about chunk {index} of X.")
                raise failure
        places = self._client.who_has(self._chunks)
        homes = [min(places.get(chunk.key, ()), default="") for chunk in self._chunks]
        return homes if all(homes) else []


def _pack(message: object) -> bytes:
    """Dask would walk through every item, and hand back arrays that are read-only."""
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


def _same(chunk: Chunk) -> Chunk:
    return chunk


def _reply(call: Any, host: Future) -> bytes | None:
    """What the actor answers, or None if its worker is gone."""
    while host.status == "finished":
        try:
            return call.result(timeout=0.5)
        except TimeoutError:
            continue
        except OSError:
            break
    return None


def _even_out(homes: list[str], sizes: list[int], threads: dict[str, int]) -> dict[int, str]:
    """A new worker for each chunk whose own would have well over its share."""
    per_thread = sum(sizes) / max(1, sum(threads.values()))
    shares = {worker: per_thread * threads[worker] for worker in sorted(threads)}
    room, left_over, moves = dict(shares), [], {}
    for i in sorted(range(len(homes)), key=lambda i: -sizes[i]):
        # A worker keeps its largest chunk in any case: a share may be less than one.
        if homes[i] in room and room[homes[i]] >= min(sizes[i] / 2, shares[homes[i]]):
            room[homes[i]] -= sizes[i]
        else:
            left_over.append(i)
    for i in left_over if room else ():
        moves[i] = max(room, key=room.__getitem__)
        room[moves[i]] -= sizes[i]
    return {i: worker for i, worker in moves.items() if worker != homes[i]}
