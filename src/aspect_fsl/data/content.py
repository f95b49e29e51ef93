"""Where a picture's content comes from, and the hash that identifies it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from aspect_fsl.model.errors import InputError


@dataclass(frozen=True)
class Made:
    """A picture that is drawn, at a size and on a background, each time that it is read."""

    hash: int
    draw: Callable[[int | None, Sequence[int]], Image.Image]


Source = Path | bytes | Made


def content_hash(source: Source) -> int:
    """64 bits that identify a file by its bytes, whatever it is called."""
    if isinstance(source, Made):
        return source.hash
    try:
        content = source.read_bytes() if isinstance(source, Path) else source
    except FileNotFoundError:
        raise InputError(f"Image {source!s} does not exist; check the path.") from None
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True)
