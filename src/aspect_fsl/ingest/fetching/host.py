"""How much is asked of one host, and when it is asked again."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from aspect_fsl.ingest.fetching.source import MOST_FAILURES, RETRIES, Unfetched

# A host that limits its rate turns pictures away at random.
RETRIES_IF_BUSY = 10
# In seconds: the first pause, which doubles; the longest that is waited; how long a dead host is left.
PAUSE, LONGEST_WAIT, REST = 0.5, 300, 60
Result = TypeVar("Result")


@dataclass
class Passing(Exception):
    """A fault after which another try may work. `wait` is what `Retry-After` asks for."""

    cause: str
    wait: float = 0
    is_busy: bool = False
    is_silent: bool = False


class Host:
    def __init__(self, connections: int, stopped: threading.Event) -> None:
        self._slots, self._stopped = threading.Semaphore(connections), stopped
        # Of pictures in a row.
        self._failures = 0
        # Till the first time its pictures wait. Till the second they fail at once, for that cause.
        self._waits_until, self._left_until, self._cause = 0.0, 0.0, ""

    def tried(self, attempt: Callable[[], Result]) -> Result:
        tries = 0
        while True:
            with self._slots:
                self._await_turn()
                try:
                    found, self._failures = attempt(), 0
                    return found
                except Passing as fault:
                    self._note(fault, tries)
            self._stopped.wait(PAUSE * 2 ** min(tries, RETRIES))
            tries += 1

    def _await_turn(self) -> None:
        while not self._stopped.wait(max(0, self._waits_until - time.monotonic())):
            if self._left_until > time.monotonic():
                raise Unfetched(self._cause)
            if self._waits_until <= time.monotonic():
                return
        raise Unfetched("the run was stopped")

    def _note(self, fault: Passing, tries: int) -> None:
        """It raises if there is to be no other try."""
        if fault.wait > LONGEST_WAIT:
            self._leave(fault.wait, f"its host asks to wait for {fault.wait:,.0f} s")
            raise Unfetched(self._cause)
        self._waits_until = max(self._waits_until, time.monotonic() + fault.wait)
        if self._failures < MOST_FAILURES and tries < (
            RETRIES_IF_BUSY if fault.is_busy else RETRIES
        ):
            return
        self._failures += 1
        # Any other answer costs little, and the fault may be those pictures' own.
        if self._failures >= MOST_FAILURES and (fault.is_silent or fault.is_busy or fault.wait):
            self._leave(max(REST, fault.wait), fault.cause)
            self._waits_until = 0
        raise Unfetched(fault.cause)

    def _leave(self, seconds: float, cause: str) -> None:
        self._cause, self._left_until = cause, time.monotonic() + seconds
