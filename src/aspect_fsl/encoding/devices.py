"""Where work runs: the precision of a device, and each process's share of a job."""

import ctypes
import os
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import distributed

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.text_tower import cpu_has_bf16

if TYPE_CHECKING:
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

PRECISIONS = ("auto", "fp32", "bf16")
MOST_WORKERS = 8
_APPLE_GPU = threading.RLock()
Part = TypeVar("Part")
Result = TypeVar("Result")


def placed_model(
    model: "AspectCTMModel | str | os.PathLike[str] | None", device: str | None = None
) -> "AspectCTMModel":
    """A checkpoint or the default, loaded onto the device. A model stays where it is, unless one is named."""
    from aspect_fsl.model.loading import load_model

    if not isinstance(model, str | os.PathLike | None):
        return place(model, device) if device else model
    chosen = choose_device(device)
    return load_model(model).to(chosen)


def place(model: Any, device: str | torch.device | None = None) -> Any:
    return model.to(choose_device(device))


def choose_device(name: str | torch.device | None) -> torch.device:
    """The one named, if this machine has it, or else the one that accelerate chooses."""
    if name is None:
        from accelerate import PartialState

        return PartialState(cpu=cpu_is_asked_for()).device
    kind = torch.accelerator.current_accelerator(check_available=True)
    known = ["cpu"]
    if kind:
        known += [
            kind.type,
            *(f"{kind.type}:{each}" for each in range(torch.accelerator.device_count())),
        ]
    if str(name) not in known:
        raise InputError(f"This machine has no --device {name}; choose from {', '.join(known)}.")
    return torch.device(name)


def cpu_is_asked_for() -> bool:
    from accelerate.utils import parse_flag_from_env

    return parse_flag_from_env("ACCELERATE_USE_CPU")


def in_turn(device: torch.device | str | None) -> AbstractContextManager[Any]:
    """Two threads that use Apple's GPU at once can abort the process."""
    apple = str(device).startswith("mps") if device else torch.backends.mps.is_available()
    return _APPLE_GPU if apple else nullcontext()


def keep_freed_memory() -> None:
    """Have glibc reuse freed feature maps.

    By default it hands each back to the system, and a CPU then spends up to half of a small
    network's step on page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        mmap_threshold, trim_threshold = -3, -1
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 2**25)
        mallopt(trim_threshold, 2**29)


def resolve_precision(precision: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware has it; elsewhere it would be emulated, and slower."""
    if precision not in PRECISIONS:
        raise InputError(f"Unknown --precision {precision!r}; choose from {', '.join(PRECISIONS)}.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and cpu_has_bf16()
    return "bf16" if native else "fp32"


def autocast(precision: str, device: torch.device) -> torch.autocast:
    enabled = resolve_precision(precision, device) == "bf16"
    # A pass uses each weight once, so keeping its copy would only cost memory.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def most_workers() -> int:
    return min(torch.get_num_threads(), MOST_WORKERS)


def side_by_side(job: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """The result for each part, in order, with torch's threads divided among several jobs.

    One job on all threads would leave them idle while it decodes pictures, and between layers.
    """
    threads = torch.get_num_threads()
    workers = min(len(parts), most_workers())
    if workers < 2:
        yield from map(job, parts)
        return
    pool = ThreadPoolExecutor(
        workers, initializer=torch.set_num_threads, initargs=(threads // workers,)
    )
    waiting: deque[Future[Result]] = deque()
    try:
        for part in parts:
            waiting.append(pool.submit(job, part))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _several() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def is_main_process() -> bool:
    return not _several() or distributed.get_rank() == 0


def own_share(ids: np.ndarray) -> np.ndarray:
    """This process's consecutive part of `ids`."""
    if not _several():
        return ids
    return np.array_split(ids, distributed.get_world_size())[distributed.get_rank()]


def from_every_process(part: Part) -> list[Part]:
    """What each process passed, in order. It waits for them all."""
    if not _several():
        return [part]
    parts = [part] * distributed.get_world_size()
    distributed.all_gather_object(parts, part)
    return parts
