"""A file's pages, as its header tells them. Pillow decodes those that it reads rightly."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import IO, Any, Protocol

import numpy as np
from PIL import ExifTags, Image

from .rasters import from_array

MAX_PIXELS = 120_000_000
# A JPEG is decoded at a fraction of its size.
MAX_JPEG_PIXELS = 250_000_000
# Scaling takes memory by the length of a side, however thin the picture is.
MAX_SIDE = 1_000_000
# Of all bands together, once they are decoded.
MAX_BYTES = 1_500_000_000
# The further frames of other formats are previews, depth maps, layers or sizes of one picture.
WITH_FRAMES = ("GIF", "PNG", "WEBP", "AVIF", "HEIF", "TIFF")


@dataclass(frozen=True)
class Page:
    """
    Attributes:
        decode: Gives it in 8 bits, with its profile and its orientation still to be applied.
        nbytes: Of its values, if Pillow does not hold them.
        bands: How many are shown, and how many it has, if those differ.
        has_doubtful_alpha: Whether only its values tell if the last band is alpha.
        is_plain: Whether it is just what Pillow gives for the file.
    """

    size: tuple[int, int]
    decode: Callable[[], Image.Image]
    nbytes: int = 0
    bands: tuple[int, int] | None = None
    has_doubtful_alpha: bool = False
    is_plain: bool = False

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def load(self) -> int:
        """As many ordinary pixels take as much memory."""
        return max(self.pixels, self.nbytes // 4)

    def checked(self, most_pixels: int = MAX_PIXELS) -> "Page":
        if self.pixels > most_pixels:
            raise Image.DecompressionBombError
        if max(self.size) > MAX_SIDE:
            raise ValueError(f"a side is over the limit of {MAX_SIDE:,} pixels")
        if self.nbytes > MAX_BYTES:
            raise ValueError(f"its bands together are over the limit of {MAX_BYTES:,} bytes")
        if not self.pixels:
            raise ValueError("it has no pixels")
        return self


class Pages(Protocol):
    @property
    def shown(self) -> int:
        """The number of the page that stands for the file."""

    def __len__(self) -> int: ...

    def page(self, number: int) -> Page: ...


@dataclass(frozen=True)
class OnePage:
    only: Page
    shown: int = 0

    def __len__(self) -> int:
        return 1

    def page(self, number: int) -> Page:
        return self.only


class PillowPages:
    """Pillow would cut the deep colours of PNG, PPM and JPEG 2000 to their top 8 bits."""

    def __init__(self, image: Any, file: IO[bytes]) -> None:
        self._image, self._file, self.shown = image, file, image.tell()

    def __len__(self) -> int:
        return getattr(self._image, "n_frames", 1) if self._image.format in WITH_FRAMES else 1

    def page(self, number: int) -> Page:
        image = self._image
        if number != image.tell():
            image.seek(number)
        deep = DEEP.get(image.format) if number == self.shown else None
        return (deep and deep(image, self._file)) or in_pillow(image)


def in_pillow(image: Image.Image) -> Page:
    def deep() -> Image.Image:
        values = np.asarray(image)
        # Pillow has long held 16 bits in its mode of 32.
        top = 65535 if image.mode == "I" and values.max() <= 65535 else None
        known = {"top": top, "nodata": image.info.get("transparency")}
        return from_array(values, info=_info(image), **known).image()

    if image.mode.startswith(("I", "F")):
        return Page(image.size, deep).checked()
    limit = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS
    return Page(image.size, lambda: image, is_plain=True).checked(limit)


def in_array(values: np.ndarray) -> Page:
    """Of (height, width), or with bands as its first or last axis."""
    if values.ndim not in (2, 3) or values.dtype.kind not in "buif":
        raise TypeError(f"an array of {values.dtype} and of shape {values.shape} is no picture")
    first, last = values.shape[0], values.shape[-1]
    if values.ndim == 3 and last not in (1, 3, 4) and (first in (1, 3, 4) or first < last):
        values = values.transpose(1, 2, 0)
    height, width, bands = np.atleast_3d(values).shape
    page = Page((width, height), lambda: from_array(values).image()).checked()
    if type(values) is np.ndarray and values.dtype == np.uint8 and bands <= 4:
        plain = values.reshape(height, width) if bands == 1 else values
        return replace(page, decode=partial(Image.fromarray, plain))
    return replace(
        page, bands=(3, bands) if bands > 4 else None, has_doubtful_alpha=bands in (2, 4)
    )


def library(name: str) -> Any:
    """Imported at need: most pictures need none, and a checkpoint's copy of this code may find none."""
    try:
        return import_module(name)
    except ImportError:
        raise ImportError("this kind of file needs `pip install tifffile imagecodecs`") from None


def with_orientation(info: dict[Any, Any], orientation: object) -> dict[Any, Any]:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation if orientation in range(1, 9) else 1
    return {key: each for key, each in info.items() if each} | {"exif": exif.tobytes()}


def _info(image: Image.Image) -> dict[Any, Any]:
    orientation = None
    with suppress(Exception):
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    return with_orientation({"icc_profile": image.info.get("icc_profile")}, orientation)


def _read(file: IO[bytes], start: int = 0, length: int = -1) -> bytes:
    file.seek(start)
    return file.read(length)


def _deep(image: Image.Image, nbytes: int, values: Callable[[], np.ndarray], top: int) -> Page:
    def decode() -> Image.Image:
        return from_array(values(), doubts_alpha=False, top=top, info=_info(image)).image()

    return Page(image.size, decode, nbytes).checked()


def _png(image: Any, file: IO[bytes]) -> Page | None:
    # The bit depth and the colour type. Pillow keeps all 16 bits of plain grey.
    if _read(file, 24, 2) not in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
        return None
    nbytes = 2 * len(image.mode) * image.width * image.height
    if struct.unpack(">II", _read(file, 16, 8)) != image.size:
        raise ValueError("its header states two sizes")

    def values() -> np.ndarray:
        if b"eXIf" not in (content := _read(file)) and "Raw profile type exif" not in image.info:
            # Pillow would decode all pixels, to look for EXIF data after them.
            image.info["exif"] = Image.Exif().tobytes()
        return library("imagecodecs").png_decode(content)

    return _deep(image, nbytes, values, 65535)


def _ppm(image: Any, file: IO[bytes]) -> Page | None:
    ((decoder, _, start, arguments),) = image.tile
    if decoder == "raw" or image.mode not in ("I", "RGB") or (top := arguments[-1]) < 256:
        return None
    count = len(image.mode) * image.width * image.height

    def values() -> np.ndarray:
        if decoder == "ppm_plain":
            flat = np.fromstring(_read(file, start), np.uint16, sep=" ")[:count]
        else:
            flat = np.frombuffer(_read(file, start, 2 * count), ">u2")
        if flat.size < count:
            raise ValueError("image file is truncated")
        return flat.reshape(image.height, image.width, -1)

    return _deep(image, 2 * count, values, top)


def codestream(content: bytes) -> tuple[int, ...] | None:
    """Of JPEG 2000, from its SIZ marker: width, height, bands, bits, and 1 if they are signed."""
    if (start := content.find(b"\xff\x4f\xff\x51")) < 0:
        return None
    right, bottom, left, top, bands, depth = struct.unpack_from(">8x4I16xHB", content, start)
    return right - left, bottom - top, bands, (depth & 127) + 1, depth >> 7


def _jpeg_2000(image: Any, file: IO[bytes]) -> Page | None:
    # A profile and metadata come first.
    if not (header := codestream(_read(file, 0, 2**22))) or image.mode == "CMYK":
        return None
    width, height, bands, bits, is_signed = header
    if bits <= 8:
        return None
    if (width, height) != image.size:
        raise ValueError("its header states two sizes")
    nbytes, top = 4 * bands * width * height, 2 ** (bits - is_signed) - 1
    return _deep(image, nbytes, lambda: library("imagecodecs").jpeg2k_decode(_read(file)), top)


DEEP = {"PNG": _png, "PPM": _ppm, "JPEG2000": _jpeg_2000}
