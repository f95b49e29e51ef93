"""Settings of the whole process, for one that serves."""

import ctypes
import platform
import sys

from PIL import Image

M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_process() -> None:
    """Before any thread has started."""
    # A search lets go of the GIL hundreds of times. Beside busy Python code, it waits so long each time.
    sys.setswitchinterval(0.0005)
    # Parsing an integer takes time by the square of its length. This is the least that Python allows.
    sys.set_int_max_str_digits(640)
    # A block of over 32 MB goes back to the system as soon as it is freed.
    Image.core.set_block_size(2**26)
    if _glibc:
        # Each thread would keep what it has freed in an arena of its own.
        _glibc.mallopt(M_ARENA_MAX, 2)


def return_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
