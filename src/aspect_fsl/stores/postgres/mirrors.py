"""What a process keeps of a collection in its own memory, and brings up to date by what has changed."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from aspect_fsl.ranking import largest
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Space
from aspect_fsl.stores.folder.derived import as_scanned, scores
from aspect_fsl.stores.folder.embeddings import gather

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


class OwnVectors:
    """Those that the database lacks, and that this role cannot put there. They only suggest candidates.

    Args:
        since: The version up to which the database has them.
    """

    def __init__(self, space: Space, since: int) -> None:
        self._space, self._since, self._lock = space, since, threading.Lock()
        self._parts: list[np.ndarray] = []
        # By id, the newest row of the parts, or -1.
        self._places = np.zeros(0, np.int64)

    def catch_up(self, view: View, version: int, newer_than: Callable[[int], np.ndarray]) -> None:
        with self._lock:
            if version > self._since and len(ids := newer_than(self._since)):
                new = view.apply(lambda rows: as_scanned(self._space, rows), ids)
                places = np.full(max(len(self._places), ids.max() + 1), -1)
                places[: len(self._places)] = self._places
                places[ids] = sum(map(len, self._parts)) + np.arange(len(ids))
                self._parts = [*self._parts[:1], np.concatenate([*self._parts[1:], new])]
                self._places = places
            self._since = max(version, self._since)

    def has(self, ids: np.ndarray) -> np.ndarray:
        places = self._places
        return np.append(places, -1)[np.minimum(ids, len(places))] >= 0

    def nearest(self, target: np.ndarray, passing: np.ndarray, count: int) -> np.ndarray:
        ids = np.flatnonzero(passing)
        if not len(ids := ids[self.has(ids)]):
            return ids
        places = self._places[ids]
        found = np.concatenate([scores(self._space, each, target) for each in self._parts])
        return ids[largest(found[places], count)]

    def of(self, ids: np.ndarray) -> np.ndarray:
        places = self._places[ids]
        return gather(self._parts, places)
