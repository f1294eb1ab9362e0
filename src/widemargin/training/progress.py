"""The progress bar of a fit."""

import math
import threading
from collections.abc import Callable
from typing import Self


class Progress:
    """Shows how much of a set of problems is solved. With `visible=False` it does nothing."""

    def __init__(self, title: str, *, visible: bool) -> None:
        self._bar = None
        self._lock = threading.Lock()
        if visible:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._bar = tqdm(desc=title, total=1, bar_format=layout, miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if self._bar is not None:
            if failure is None:
                self._bar.n = 1
            self._bar.close()

    def advance(self, share: float) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(min(share, 1 - self._bar.n))

    def tracker(self, share: float, tol: float) -> Callable[[float], None] | None:
        """A function that takes the violations of a problem which is `share` of the whole.

        Violations fall about geometrically, so the bar follows their logarithm.
        """
        if self._bar is None:
            return None
        first, shown = 0.0, 0.0

        def report(violation: float) -> None:
            nonlocal first, shown
            if not violation < math.inf:
                return
            first = max(first, violation)
            done = math.log(first / violation) / math.log(first / tol) if violation > tol else 1.0
            gained, shown = max(0.0, done - shown), max(shown, done)
            self.advance(share * gained)

        return report
