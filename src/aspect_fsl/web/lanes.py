"""Threads for the work of requests, with a queue that is never long."""

import asyncio
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from fastapi import HTTPException

Result = TypeVar("Result")
MAX_WAITING = 64
_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class Lane:
    """Each of several threads gets its share of torch's."""

    def __init__(self, threads: int, most: int = MAX_WAITING) -> None:
        share = max(1, torch.get_num_threads() // threads)
        self._pool = ThreadPoolExecutor(
            threads, initializer=torch.set_num_threads, initargs=(share,)
        )
        self._most, self._waiting = most, 0

    async def __call__(self, job: Callable[[], Result]) -> Result:
        if self._waiting >= self._most:
            raise HTTPException(503, "The queue is full; try again shortly.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._pool.submit(job))
        finally:
            self._waiting -= 1

    async def noting(self, job: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The job's answer, with its `warnings` if it gave any."""

        def noted() -> dict[str, Any]:
            with noting(notes := list[str]()):
                return job() | ({"warnings": list(dict.fromkeys(notes))} if notes else {})

        return await self(noted)


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Have this thread's warnings go into the list."""
    token = _notes.set(notes)
    try:
        yield
    finally:
        _notes.reset(token)


def route_warnings() -> None:
    """Hand our warnings to the request whose work gave them. `catch_warnings` would mix threads up."""
    shown = warnings.showwarning

    def show(message: Any, category: type[Warning], *more: Any, **named: Any) -> None:
        if (notes := _notes.get()) is None or category is not UserWarning:
            shown(message, category, *more, **named)
        else:
            notes.append(str(message))

    warnings.filterwarnings("always", category=UserWarning, module="aspect_fsl", append=True)
    warnings.showwarning = show
