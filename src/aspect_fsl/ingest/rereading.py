"""The files that an earlier release saw other pixels of. `index` encodes those again, once."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from aspect_fsl.migrations.pixels import was_misread
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import VERSION_1, VERSION_3, among
from aspect_fsl.stores.settings import READING

ALWAYS_8_BITS = (".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".avif", ".heic", ".heif")
TIFF = (".tif", ".tiff")
# Of 255: how far the channels of a grey thumbnail differ, and the range that 14 bits in 16 came out with.
GREY_WITHIN, FAINT = 2, 72


@dataclass(frozen=True)
class Unchecked:
    """The contents that an earlier release has read, and that have not been looked at since.

    Attributes:
        hashes, of_version_1: Sorted.
    """

    hashes: np.ndarray
    of_version_1: np.ndarray
    background: Sequence[int]

    @classmethod
    def of(cls, old: View | None, held: np.ndarray, background: Sequence[int]) -> "Unchecked":
        """`held` has those of pictures that are gone too, which may return."""
        if old is None or old.settings.oldest_reading >= READING:
            return cls(held[:0], held[:0], background)
        checked, first = old.present() & (old.settings.reading >= READING), []
        for each in (each for part in old.in_parts() for each in part):
            first += [each.hash] * each.stamp.endswith(VERSION_1)
            if each.stamp in (VERSION_1, VERSION_3):
                checked[each.id] = False
        hashes = np.setdiff1d(np.append(held, old.hashes()[old.present()]), old.hashes()[checked])
        return cls(hashes, np.unique(np.array(first, np.int64)), background)

    def without(self, hashes: np.ndarray) -> "Unchecked":
        return replace(self, hashes=np.setdiff1d(self.hashes, hashes))

    def misread(self, hash: int, content: Path | bytes) -> bool:
        if not among(hash, self.hashes):
            return False
        # What cannot be read now is named when it is decoded.
        with suppress(InputError):
            return was_misread(content, self.background, 1 if among(hash, self.of_version_1) else 3)
        return True

    def is_worth_fetching(self, name: str, hash: int, view: View | None) -> bool:
        """By its name, and by the thumbnail that the view has. With no view, fetching is cheap."""
        suffix = os.path.splitext(name.partition("~")[0])[1].lower()
        if among(hash, self.of_version_1) or suffix in TIFF:
            return True
        return suffix not in ALWAYS_8_BITS and (view is None or _may_be_deep(view.copy_of(hash)))


def _may_be_deep(thumbnail: bytes | None) -> bool:
    with suppress(OSError):
        pixels = np.asarray(Image.open(io.BytesIO(thumbnail or b"")).convert("RGB"))
        is_faint = np.ptp(np.quantile(pixels, [0.01, 0.99], axis=(0, 1)), axis=0).max() < FAINT
        return bool(is_faint or np.ptp(pixels, axis=2).max() <= GREY_WITHIN)
    return True
