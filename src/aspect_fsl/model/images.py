"""Turn any picture, however it was saved, into RGB. Every image the package reads passes here."""

import io
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from .colours import backdrop, is_deep, profile_transform, to_bytes, to_rgb
from .errors import InputError
from .interrupts import holding, interruption_point

# A checkpoint's copy of this file also runs where the decoder is not installed.
try:
    import pi_heif
except ImportError:
    pass
else:
    pi_heif.register_heif_opener()

# Editors write megabytes of XMP into a PNG. Pillow's limit for all of its text together stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "JPEG2000", "PPM", "ICO")
MAX_PIXELS = 120_000_000
# A JPEG is decoded at a fraction of its size.
MAX_JPEG_PIXELS = 250_000_000
# Without it, one thread could restore the limit that another has raised.
_RAISING_LIMIT = threading.Lock()
# Scaling takes memory by the length of a side, however thin the picture is.
MAX_SIDE = 1_000_000
TILE = 1024
# Pictures with more pixels are decoded one at a time.
LARGE, _DECODING_LARGE = 25_000_000, threading.Lock()
# What turns a picture upright, by its EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
WHITE = (255, 255, 255)

ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | torch.Tensor


def is_one_picture(given: object) -> bool:
    is_array = isinstance(given, np.ndarray | torch.Tensor)
    return isinstance(given, str | os.PathLike | bytes | Image.Image) or (
        is_array and given.ndim in (2, 3)  # type: ignore[attr-defined]
    )


def as_list(pictures: Any, what: str) -> Sequence[Any]:
    """A sequence stays as it is, since it may read its pictures only when they are asked for."""
    if (
        is_one_picture(pictures)
        or isinstance(pictures, Mapping)
        or not isinstance(pictures, Iterable)
    ):
        raise InputError(f"Give the {what} as a list of images.")
    return pictures if isinstance(pictures, Sequence) else list(pictures)


def read_image(
    source: ImageSource,
    size: int | None = None,
    background: Sequence[int] = WHITE,
    name: str | None = None,
) -> Image.Image:
    """Decode a picture upright, in 8-bit sRGB, with `background` behind any transparency.

    Args:
        source: A local path (never a URL), a file's bytes, a PIL image or an array.
        size: Fit the picture into a square with this side. The rest is background, since
            squeezing or cropping would change the very shapes that are to be compared.
        name: What to call the picture in an error.
    """
    shown, behind = _decoded(source, size, background, name)
    return _fit(shown, size, behind) if size else shown


def read_pixels(
    source: ImageSource,
    size: int,
    background: Sequence[int],
    squeezed: bool,
    name: str | None = None,
) -> np.ndarray:
    """What a model is shown, (size, size, 3), as `read_image` gives it.

    Args:
        squeezed: Add three channels in which the picture fills the square, as a tower expects.
    """
    shown, behind = _decoded(source, size, background, name)
    squares = [_fit(shown, size, behind)]
    squares += [shown.resize((size, size), Image.Resampling.BILINEAR)] if squeezed else []
    return np.dstack(list(map(np.asarray, squares)))


def read_scaled(source: ImageSource, size: int) -> Image.Image:
    """As `read_image`, with no side longer than `size`, and in its own proportions."""
    shown, _ = _decoded(source, size, WHITE, None)
    shown.thumbnail((size, size))
    return shown


def _decoded(
    source: ImageSource, size: int | None, background: Sequence[int], name: str | None
) -> tuple[Image.Image, tuple[int, ...]]:
    name = name or (str(source) if isinstance(source, str | os.PathLike) else "an image")
    with _naming_faults(name), _opened(source) as image:
        if size and image is not source:
            image.draft(None, (size, size))
        with holding(_DECODING_LARGE) if image.width * image.height > LARGE else nullcontext():
            interruption_point()
            behind = backdrop(image, background)
            shown, turn = _to_rgb_by_tiles(image, behind), _turn(image)
            if image is not source:
                image.close()
            return shown if turn is None else shown.transpose(turn), behind


def _to_rgb_by_tiles(image: Image.Image, behind: tuple[int, ...]) -> Image.Image:
    """The pixels of `to_rgb`, which holds up to five copies of what it is given."""
    image.load()
    width, height = image.size
    if width * height <= TILE**2:
        return to_rgb(image, behind)
    boxes = [
        (left, top, min(left + TILE, width), min(top + TILE, height))
        for top in range(0, height, TILE)
        for left in range(0, width, TILE)
    ]
    # Deep values are scaled by their range, so each tile is given the whole picture's.
    ends = [_ends(np.asarray(image.crop(box))) for box in boxes] if is_deep(image) else []
    shown = Image.new("RGB", image.size)
    for box in boxes:
        interruption_point()
        tile = image.crop(box)
        if ends:
            values = to_bytes(np.concatenate([np.asarray(tile).ravel(), *ends]))
            tile = Image.frombytes("L", tile.size, values.tobytes())
        shown.paste(to_rgb(tile, behind), box)
    return shown


def _ends(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return finite[[finite.argmin(), finite.argmax()]] if finite.size else finite


def check_header(source: os.PathLike[str] | bytes, name: str | None = None) -> int:
    """Refuse what is no image, or too large, without decoding it. Gives its number of pixels."""
    with _naming_faults(name or str(source)), _opened(source) as image:
        return image.width * image.height


def was_misread(path: os.PathLike[str], background: Sequence[int]) -> bool:
    """Whether version 1 of the index saw other pixels: it knew no profiles, backdrops or bit depths."""
    with _naming_faults(str(path)), _opened(path) as image:
        if not is_deep(image):
            return bool(profile_transform(image)) or backdrop(image, background) != tuple(
                background
            )
        values = np.asarray(image)
        if values.dtype.kind == "f":
            before = values * (255.0 if values.max() <= 1 else 1.0)
        else:
            before = values / (257 if values.itemsize == 2 or values.max() > 255 else 1)
        return not np.allclose(before.clip(0, 255), to_bytes(values), atol=1)


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    if not isinstance(source, str | os.PathLike | bytes):
        yield _within_limit(_from_memory(source))
        return
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        try:
            image = Image.open(file, formats=_formats(source))
        except Image.DecompressionBombError as error:
            try:
                image = _large_jpeg(file)
            except Image.UnidentifiedImageError:
                raise error from None
        yield _within_limit(image)


def _large_jpeg(file: IO[bytes]) -> ImageFile.ImageFile:
    """Pillow's limit is lower than ours, and is the whole program's, so it is raised only for the header."""
    with _RAISING_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_JPEG_PIXELS
        try:
            return Image.open(file, formats=["JPEG"])
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _formats(source: str | os.PathLike[str] | bytes) -> list[str]:
    """Some of Pillow's other readers start programs. A file gets one of those only by its own extension."""
    suffix = "" if isinstance(source, bytes) else os.path.splitext(source)[1].lower()
    own = Image.registered_extensions().get(suffix)
    return [each for each in (*FORMATS, own) if each and each in Image.OPEN]


def _within_limit(image: Image.Image) -> Image.Image:
    limit = MAX_JPEG_PIXELS if isinstance(image, JpegImagePlugin.JpegImageFile) else MAX_PIXELS
    if image.width * image.height > limit:
        raise Image.DecompressionBombError
    if max(image.size) > MAX_SIDE:
        raise ValueError(f"a side is over the limit of {MAX_SIDE:,} pixels")
    return image


def _turn(image: Image.Image) -> Image.Transpose | None:
    # Cameras and editors write all manner of broken tags, which viewers pass over.
    with suppress(Exception):
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


@contextmanager
def _naming_faults(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"Image {name} does not exist; check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder; give the pictures in it.") from None
    except Image.DecompressionBombError:
        raise InputError(
            f"Image {name} is over the limit of {MAX_PIXELS:,} pixels ({MAX_JPEG_PIXELS:,} for a "
            "JPEG); scale it down."
        ) from None
    except Image.UnidentifiedImageError:
        raise InputError(
            f"Cannot read {name}: not an image in a format that we read; replace or remove it."
        ) from None
    except Exception as error:
        # Each decoder has its own exceptions.
        raise InputError(f"Cannot read {name}: {error}; replace or remove it.") from None


def _from_memory(source: Image.Image | np.ndarray | torch.Tensor) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, torch.Tensor):
        source = source.detach().cpu().numpy()
    if not isinstance(source, np.ndarray):
        raise TypeError(f"a {type(source).__name__} is no path, PIL image or array")
    if source.ndim == 3 and source.shape[0] in (1, 3, 4) and source.shape[2] not in (1, 3, 4):
        source = source.transpose(1, 2, 0)
    if source.ndim == 3 and source.shape[2] == 1:
        source = source[..., 0]
    return Image.fromarray(to_bytes(source) if source.dtype != bool else source)


def _fit(image: Image.Image, size: int, background: Sequence[int]) -> Image.Image:
    if image.size == (size, size):
        return image
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    square = Image.new("RGB", (size, size), tuple(background))
    scaled = image.resize((width, height), Image.Resampling.BICUBIC)
    square.paste(scaled, ((size - width) // 2, (size - height) // 2))
    return square
