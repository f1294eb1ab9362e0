"""The threads of one fit or prediction."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Self, TypeVar

import joblib

Item = TypeVar("Item")

_open_teams: set["Team"] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_teams.clear)


def usable_cores() -> int:
    """The cores that the container, the affinity mask, joblib and OMP_NUM_THREADS leave us."""
    limits = [joblib.cpu_count()]
    # joblib sets this variable in its worker processes. It may list one number a nesting level.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        limits.append(int(outermost))
    if (configured := joblib.parallel.get_active_backend()[1]) is not None:
        limits.append(joblib.effective_n_jobs(configured))
    return int(min(limits))


class Team:
    """Shares tasks between the calling thread and helpers, which start only when needed.

    Tasks may call `run` themselves: they get whichever helpers are idle. No thread outlives
    the `with` block, so there is nothing to repair after a fork.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()
        self._turn, self._whose_turn = threading.Lock(), 0
        self._busy = 1
        self._failing: set[object] = set()  # The queues of failed runs. Any ends all tasks.

    def __enter__(self) -> Self:
        _open_teams.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._failing.add("closed")
        _open_teams.discard(self)
        if self._pool is not None:
            self._pool.shutdown()

    @functools.cached_property
    def size(self) -> int:
        """The most threads that work at once."""
        if self._n_jobs is None:
            return usable_cores()
        return self._n_jobs if self._n_jobs > 0 else max(1, usable_cores() + 1 + self._n_jobs)

    def available(self) -> int:
        """How many threads `run` would use now, the calling one included."""
        # By default, fits that overlap in one process divide the cores between them.
        share = self.size // (max(1, len(_open_teams)) if self._n_jobs is None else 1)
        return 1 + max(0, share - self._busy)

    def check(self) -> None:
        """End this thread's task if another one has failed or was interrupted."""
        if self._failing:
            raise CancelledError

    def run(
        self, task: Callable[[Item], object], items: Iterable[Item], most: int | None = None
    ) -> None:
        """Call `task` on every item, on at most `most` threads at a time."""
        items = list(items)
        if len(items) == 1:
            self.check()
            task(items[0])
            return
        queue = iter(items)
        failures: list[BaseException] = []

        def work() -> None:
            try:
                for item in queue:
                    self.check()
                    task(item)
            except BaseException as failure:
                failures.append(failure)
                self._failing.add(queue)

        helpers = self._recruit(work, min(len(items), most or len(items)) - 1)
        work()
        if helpers:
            self._count_busy(-1)  # While this thread waits, its core may help the others.
            try:
                while wait(helpers, timeout=0.1).not_done:  # Windows needs a timeout for Ctrl-C.
                    pass
            finally:
                self._count_busy(+1)
        if failures:
            self._failing.discard(queue)  # The caller may deal with the failure and go on.
            raise min(failures, key=lambda failure: isinstance(failure, CancelledError))

    @contextlib.contextmanager
    def taking_turns(self, wanted: bool = True) -> Iterator[None]:
        """For tasks that are Python between short compiled calls, which go `out_of_turn`.

        Otherwise threads pass the GIL to and fro at every call to NumPy, and wait more than work.
        """
        if wanted:
            self._take_turn()
        try:
            yield
        finally:
            self._end_turn()

    @contextlib.contextmanager
    def out_of_turn(self) -> Iterator[None]:
        had_turn = self._end_turn()
        yield
        if had_turn:
            self._take_turn()

    def _take_turn(self) -> None:
        while not self._turn.acquire(timeout=0.1):
            self.check()
        self._whose_turn = threading.get_ident()

    def _end_turn(self) -> bool:
        if had_turn := self._whose_turn == threading.get_ident():
            self._whose_turn = 0
            self._turn.release()
        return had_turn

    def _recruit(self, work: Callable[[], None], wanted: int) -> list[Future[None]]:
        if wanted <= 0:
            return []
        with self._lock:
            count = min(wanted, self.available() - 1)
            if count <= 0:
                return []
            self._busy += count
            if self._pool is None:
                self._pool = ThreadPoolExecutor(2 * self.size, thread_name_prefix="widemargin")

        def assist() -> None:
            work()
            self._count_busy(-1)

        return [self._pool.submit(assist) for _ in range(count)]

    def _count_busy(self, change: int) -> None:
        with self._lock:
            self._busy += change
