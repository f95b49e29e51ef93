"""Work that threads share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from aspect_fsl.model.interrupts import holding

Result = TypeVar("Result")


class Memory:
    """Results by name, each made once for as long as what it depends on stays the same."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Hashable, Any]] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def get(self, name: Hashable, depends_on: Hashable, make: Callable[[], Result]) -> Result:
        with holding(self._locks.setdefault(name, threading.RLock())):
            if name not in self._known or self._known[name][0] != depends_on:
                self._known[name] = depends_on, make()
            return self._known[name][1]

    def put(self, name: Hashable, depends_on: Hashable, result: object) -> None:
        self.get(name, depends_on, lambda: result)


class Recent:
    """The latest results by name. A thread waits only for one that makes the same."""

    def __init__(self, most: int) -> None:
        self._most, self._lock, self._known = (
            most,
            threading.Lock(),
            OrderedDict[Hashable, Memory](),
        )

    def get(self, name: Hashable, make: Callable[[], Result]) -> Result:
        with self._lock:
            own = self._known[name] = self._known.pop(name, Memory())
            if len(self._known) > self._most:
                self._known.popitem(last=False)
        return own.get(None, None, make)
