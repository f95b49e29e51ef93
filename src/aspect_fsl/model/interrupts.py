"""Places at which a service may stop the work of a request. Outside a service they do nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

on_interruption_point: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)


class Interrupted(BaseException):
    """Like `KeyboardInterrupt`, it passes every `except Exception`."""


def interruption_point() -> None:
    """For each round of a long loop. It never waits, but may raise, so leave nothing half changed."""
    if check := on_interruption_point.get():
        check()


@contextmanager
def holding(lock: Any) -> Iterator[None]:
    """As `with lock`, for one that may be held for long. The wait for it can be interrupted."""
    while not lock.acquire(timeout=0.02):
        interruption_point()
    try:
        yield
    finally:
        lock.release()
