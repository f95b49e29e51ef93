"""Threads for the work of requests. Cheap work passes costly work, and that of a lost client is dropped."""

import asyncio
import math
import threading
import time
import warnings
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import torch
from fastapi import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from aspect_fsl.model.interrupts import Interrupted, on_interruption_point
from aspect_fsl.web.process import return_freed_memory

Result = TypeVar("Result")
MAX_WAITING = 64
QUEUE_IS_FULL = "The queue is full; try again shortly."
# The seconds of a core that a job may use at each level but the last.
BUDGETS = (0.1, 2.0)
# Waiting counts for this share, since the wait may be for a database, a lock or another library's threads.
WAITING_SHARE = 0.25
# After a job of so many seconds.
RETURN_MEMORY_AFTER = 0.5
client: ContextVar[Receive] = ContextVar("client")
_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@dataclass(eq=False)
class _Job:
    work: Callable[[], Any]
    answer: Future[Any] = field(default_factory=Future)
    level: int = 0
    began: float = 0
    cpu_before: float = 0

    def cost(self) -> float:
        """In its own thread."""
        waited = WAITING_SHARE * (time.monotonic() - self.began)
        return max(time.thread_time() - self.cpu_before, waited)


class Lane:
    """A multilevel feedback queue.

    A job that is over its level's budget moves on to a later level at its next interruption point. If
    that has no free slot, the job is unwound, and starts anew when there is one. So a job that waits
    holds no lock, connection or memory. With several levels, a job must be safe to run again.

    Args:
        slots: How many jobs run at once at each level. Those of the first share torch's threads.
        spare: Further jobs that may start beside those of the first level that are in a long step.
        most: How many jobs may be at the first level, and how many at all later ones.
    """

    def __init__(self, *slots: int, spare: int = 0, most: int = MAX_WAITING) -> None:
        share, self._threads = max(1, torch.get_num_threads() // slots[0]), sum(slots) + spare
        self._pool = ThreadPoolExecutor(
            self._threads, initializer=torch.set_num_threads, initargs=(share,)
        )
        self._slots, self._spare, self._most = slots, spare, most
        self._budgets = (*BUDGETS[: len(slots) - 1], math.inf)
        self._queues, self._running = [deque[_Job]() for _ in slots], list[_Job]()
        # Where a job has just proved costly, those that came with it probably are too.
        self._newest_next = [False for _ in slots]
        self._changed, self._workers = threading.Condition(), 0

    async def __call__(self, work: Callable[[], Result]) -> Result:
        job = _Job(work)
        with self._changed:
            self._enqueue(job)
        watch = asyncio.create_task(_cancel_when_gone(client.get(), job.answer))
        try:
            return await asyncio.wrap_future(job.answer)
        except asyncio.CancelledError:
            with self._changed, suppress(ValueError):
                self._queues[job.level].remove(job)
            if watch.done():
                raise ClientDisconnect from None
            raise
        finally:
            watch.cancel()
            # An error would otherwise keep its own frames, with the request's body, until a full collection.
            del job, watch

    async def noting(self, job: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The job's answer, with its `warnings` if it gave any."""
        notes = list[str]()

        def noted() -> dict[str, Any]:
            with noting(notes):
                return job() | ({"warnings": list(dict.fromkeys(notes))} if notes else {})

        return await self(noted)

    def _enqueue(self, job: _Job) -> None:
        queued = sum(map(len, self._queues[1:] if job.level else self._queues[:1]))
        if queued + sum(bool(e.level) == bool(job.level) for e in self._running) >= self._most:
            job.answer.set_exception(HTTPException(503, QUEUE_IS_FULL))
        else:
            self._queues[job.level].append(job)
            self._call_worker()

    def _call_worker(self) -> None:
        """One more than are busy is enough: it calls the next when it takes a job."""
        if self._workers > len(self._running):
            if any(queue and self._has_room(level) for level, queue in enumerate(self._queues)):
                self._changed.notify()
        elif self._workers < self._threads and any(self._queues):
            self._workers += 1
            self._pool.submit(self._work)

    def _has_room(self, level: int) -> bool:
        begun = [each.began for each in self._running if each.level == level]
        overdue = 0 if level else sum(time.monotonic() - each > BUDGETS[0] for each in begun)
        return len(begun) - min(overdue, self._spare) < self._slots[level]

    def _take(self) -> _Job | None:
        with self._changed:
            while any(self._queues):
                for level, queue in enumerate(self._queues):
                    if queue and self._has_room(level):
                        job = queue.pop() if self._newest_next[level] else queue.popleft()
                        self._newest_next[level], job.began = False, time.monotonic()
                        self._running.append(job)
                        self._call_worker()
                        return job
                self._changed.wait(BUDGETS[0] / 4)
            self._workers -= 1
            return None

    def _work(self) -> None:
        while job := self._take():
            began = job.began
            # The client may go at any moment.
            with suppress(InvalidStateError):
                self._run(job)
            del job
            if time.monotonic() - began > RETURN_MEMORY_AFTER and not self._queues[0]:
                return_freed_memory()

    def _run(self, job: _Job) -> None:
        job.cpu_before = time.thread_time()
        token = on_interruption_point.set(partial(self._check, job))
        try:
            self._check(job)
            job.answer.set_result(job.work())
        except Interrupted:
            pass
        except BaseException as error:
            job.answer.set_exception(error)
        finally:
            on_interruption_point.reset(token)
            self._leave(job)
            del job

    def _leave(self, job: _Job) -> None:
        with self._changed:
            self._running.remove(job)
            if not job.answer.done():
                job.level = max(job.level, bisect(self._budgets, job.cost()))
                self._enqueue(job)

    def _check(self, job: _Job) -> None:
        if job.answer.cancelled():
            raise Interrupted
        if (level := bisect(self._budgets, job.cost())) > job.level:
            with self._changed:
                self._newest_next[job.level] = True
                if not self._has_room(level):
                    raise Interrupted
                job.level = level
                self._call_worker()


async def _cancel_when_gone(receive: Receive, answer: Future[Any]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    answer.cancel()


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
