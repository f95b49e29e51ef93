"""How long a service's request may work on what its filter needs for the first time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from aspect_fsl.stores.base import Unavailable

# A shorter step found its work done. Not counting those, every request gets further than the last.
QUICK_STEP = 0.1


class Patience:
    """
    Args:
        seconds: Of CPU, or None for no limit.
    """

    def __init__(self, seconds: float | None) -> None:
        self._left, self.is_limited = seconds or 0.0, seconds is not None

    @contextmanager
    def preparing(self, name: str, threads: int = 1, is_new: bool = False) -> Iterator[None]:
        """Around one step, whose result is kept.

        Args:
            is_new: Whether it surely has work to do.
        """
        if self.is_limited and self._left < 0:
            raise Unavailable(
                f"The filter on {name} is being prepared, and each request gets further; try again."
            )
        start = time.thread_time()
        yield
        spent = (time.thread_time() - start) * threads
        self._left -= spent if is_new or spent > QUICK_STEP else 0
