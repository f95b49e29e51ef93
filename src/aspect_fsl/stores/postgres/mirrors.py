"""What a process keeps of a collection in its own memory, and brings up to date by what has changed."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Kept = TypeVar("Kept")
# Requests that began a little earlier see an earlier version.
KEPT_VERSIONS = 4


class Mirror(Generic[Kept]):
    def __init__(self) -> None:
        self._lock, self._known = threading.Lock(), deque[tuple[int, Kept]](maxlen=KEPT_VERSIONS)

    def at(self, version: int, caught_up: Callable[[Kept | None, int], Kept]) -> Kept:
        """`caught_up` takes what was kept of an earlier version, or nothing and -1."""
        with self._lock:
            earlier = [each for each in self._known if each[0] <= version]
            since, old = earlier[-1] if earlier else (-1, None)
            if old is not None and since == version:
                return old
            new = caught_up(old, since)
            if len(earlier) == len(self._known):
                self._known.append((version, new))
            return new
