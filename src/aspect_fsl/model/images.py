"""Turn any picture, however it was saved, into RGB. Every image the package reads passes here."""

import io
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import IO, Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from .colours import backdrop, profile_transform, to_rgb
from .errors import InputError
from .interrupts import holding, interruption_point
from .pages import (
    MAX_JPEG_PIXELS,
    MAX_PIXELS,
    OnePage,
    Page,
    Pages,
    PillowPages,
    in_array,
    in_pillow,
)
from .tiff import SIGNATURES, TiffPages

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
# Without it, one thread could restore the limit that another has raised.
_RAISING_LIMIT = threading.Lock()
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
    shown.info = {}
    return _fit(shown, size, behind) if size else _in_rgb(shown)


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
    squares += [_in_rgb(shown.resize((size, size), Image.Resampling.BILINEAR))] if squeezed else []
    return np.dstack(list(map(np.asarray, squares)))


def read_scaled(source: ImageSource, size: int) -> Image.Image:
    """As `read_image`, with no side longer than `size`, and in its own proportions.

    If deep values were stretched, `info["range"]` has those that became black and white.
    """
    shown, _ = _decoded(source, size, WHITE, None)
    shown.thumbnail((size, size))
    return _in_rgb(shown)


def pages(source: ImageSource, size: int) -> Iterator[Image.Image]:
    """Every page or frame, as `read_scaled` gives one."""
    with _naming_faults(_name(source)), _opened(source, size) as found:
        for number in range(len(found)):
            shown, _ = _rendered(found.page(number), WHITE)
            shown.thumbnail((size, size))
            yield _in_rgb(shown)


def count_pages(source: ImageSource) -> int:
    """Without decoding any."""
    with _naming_faults(_name(source)), _opened(source) as found:
        return len(found)


@contextmanager
def shown_page(
    source: ImageSource, name: str | None = None, size: int | None = None
) -> Iterator[Page]:
    """The page that stands for a picture, not yet decoded. It is within the limits."""
    with _naming_faults(name or _name(source)), _opened(source, size) as found:
        yield found.page(found.shown)


def check_header(source: os.PathLike[str] | bytes, name: str | None = None) -> int:
    """Refuse what is no image, or too large, without decoding it. Gives its number of pixels."""
    with shown_page(source, name) as page:
        return page.pixels


def part_used(source: ImageSource) -> str | None:
    """Which of several pages or bands are shown, such as "page 1 of 3". The header nearly always tells."""
    # What cannot be read is named when it is decoded.
    with suppress(Exception), _opened(source) as found:
        parts = [f"page {found.shown + 1} of {len(found):,}"] if len(found) > 1 else []
        page = found.page(found.shown)
        if bands := page.bands or (page.has_doubtful_alpha and _bands_when_decoded(page)):
            shown = "band 1" if bands[0] == 1 else f"bands 1 to {bands[0]}"
            parts.append(f"{shown} of {bands[1]:,}")
        return " and ".join(parts) or None
    return None


def _bands_when_decoded(page: Page) -> tuple[int, int] | None:
    with _room_for(page):
        return page.decode().info.get("bands")


def _room_for(page: Page) -> AbstractContextManager[None]:
    return holding(_DECODING_LARGE) if page.load > LARGE else nullcontext()


def warn_of_parts(parts: Iterable[tuple[str, str | None]]) -> None:
    """One warning for all. Takes each picture's name, and what `part_used` says of it."""
    if found := [f"{name} ({part})" for name, part in parts if part]:
        some = ", ".join(found[:3]) + (f" and {len(found) - 3:,} more" if found[3:] else "")
        warnings.warn(
            f"Only one page or frame of a picture is used, and at most three bands: {some}. To use "
            "the other pages or bands, save them as files of their own.",
            stacklevel=2,
        )


def parts_used(sources: Iterable[ImageSource]) -> list[tuple[str, str]]:
    """For `warn_of_parts`."""
    return [(_name(each), part) for each in sources if (part := part_used(each))]


def _name(source: ImageSource) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "an image"


def _decoded(
    source: ImageSource, size: int | None, background: Sequence[int], name: str | None
) -> tuple[Image.Image, tuple[int, ...]]:
    with shown_page(source, name, size) as page:
        return _rendered(page, background, keep=isinstance(source, Image.Image))


def _rendered(
    page: Page, background: Sequence[int], keep: bool = True
) -> tuple[Image.Image, tuple[int, ...]]:
    """Plain grey stays in one band, which is scaled three times as fast."""
    with _room_for(page):
        interruption_point()
        image = page.decode()
        behind = backdrop(image, background)
        is_grey = image.mode == "L" and not (
            image.has_transparency_data or profile_transform(image)
        )
        shown, turn = image.copy() if is_grey else _to_rgb_by_tiles(image, behind), _turn(image)
        shown.info = {key: each for key, each in image.info.items() if key == "range"}
        if not keep:
            image.close()
        return shown if turn is None else shown.transpose(turn), behind


def _in_rgb(image: Image.Image) -> Image.Image:
    return image if image.mode == "RGB" else image.convert("RGB")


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
    shown = Image.new("RGB", image.size)
    for box in boxes:
        interruption_point()
        shown.paste(to_rgb(image.crop(box), behind), box)
    return shown


@contextmanager
def _opened(source: ImageSource, size: int | None = None) -> Iterator[Pages]:
    """With `size`, a JPEG may be decoded at a fraction of its own."""
    if isinstance(source, str | os.PathLike | bytes):
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            yield _in_file(file, _formats(source), size)
    elif isinstance(source, Image.Image):
        with ExitStack() as files:
            yield _as_stored(source, files) or OnePage(in_pillow(source))
    else:
        yield OnePage(in_array(_as_array(source)))


def _in_file(file: IO[bytes], formats: list[str], size: int | None) -> Pages:
    is_tiff = file.read(4) in SIGNATURES
    file.seek(0)
    if is_tiff:
        try:
            return TiffPages(file)
        except Exception:
            # An ordinary one needs no tifffile, which a checkpoint's copy of this code may lack.
            with suppress(Exception):
                plain: Any = Image.open(file, formats=["TIFF"])
                if np.max(plain.tag_v2.get(ExifTags.Base.BitsPerSample, 1)) <= 8:
                    return PillowPages(plain, file)
            raise
    try:
        image = Image.open(file, formats=formats)
    except Image.DecompressionBombError as error:
        try:
            image = _large_jpeg(file)
        except Image.UnidentifiedImageError:
            raise error from None
    if size:
        # The limits are of the full size.
        in_pillow(image)
        image.draft(None, (size, size))
    return PillowPages(image, file)


def _as_stored(image: Image.Image, files: ExitStack) -> Pages | None:
    """The file of a PIL image that Pillow misreads, unless it is gone or the image was changed."""
    if image.format not in ("TIFF", "PNG", "PPM", "JPEG2000"):
        return None
    with suppress(Exception):
        # Once it has loaded, Pillow keeps its stream only under the private name.
        stream: Any = getattr(image, "fp", None) or getattr(image, "_fp", None)
        source = getattr(image, "filename", "") or getattr(stream, "name", "") or stream.getvalue()
        found = files.enter_context(_opened(source))
        if image.tell() and isinstance(found, TiffPages):
            found = OnePage(found.of_directories([image.tell()]))
        elif image.tell():
            return None
        if found.page(found.shown).is_plain:
            return None
        if not getattr(image, "tile", None):
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as again:
                again.seek(image.tell())
                if (again.tobytes(), again.size) != (image.tobytes(), image.size):
                    return None
        return found
    return None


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
    except ImportError as error:
        raise InputError(f"Cannot read {name}: {error}.") from None
    except Exception as error:
        # Each decoder has its own exceptions.
        raise InputError(f"Cannot read {name}: {error}; replace or remove it.") from None


def _as_array(source: object) -> np.ndarray:
    if isinstance(source, torch.Tensor):
        source = source.detach().cpu()
        # NumPy lacks this type.
        return (source.float() if source.dtype == torch.bfloat16 else source).numpy()
    if not isinstance(source, np.ndarray):
        raise TypeError(f"a {type(source).__name__} is no path, PIL image or array")
    return source


def _fit(image: Image.Image, size: int, background: Sequence[int]) -> Image.Image:
    if image.size == (size, size):
        return _in_rgb(image)
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    square = Image.new("RGB", (size, size), tuple(background))
    scaled = image.resize((width, height), Image.Resampling.BICUBIC)
    square.paste(_in_rgb(scaled), ((size - width) // 2, (size - height) // 2))
    return square
