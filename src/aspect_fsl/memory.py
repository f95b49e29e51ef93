"""Work that threads share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Memory:
    """Results by name, each made once for as long as what it depends on stays the same."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Hashable, Any]] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def get(self, name: Hashable, depends_on: Hashable, make: Callable[[], Result]) -> Result:
        with self._locks.setdefault(name, threading.RLock()):
            if name not in self._known or self._known[name][0] != depends_on:
                self._known[name] = depends_on, make()
            return self._known[name][1]

    def put(self, name: Hashable, depends_on: Hashable, result: object) -> None:
        self.get(name, depends_on, lambda: result)
