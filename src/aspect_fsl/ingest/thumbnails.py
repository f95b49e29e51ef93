"""Small JPEGs of an index's pictures."""

import io
from contextlib import suppress
from pathlib import Path

from PIL import Image

from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, read_scaled
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.storage import staged
from aspect_fsl.stores.base import NotFound, View
from aspect_fsl.stores.batch import ADDED, Picture

SMALL, LARGE = 320, 1280
# Of the copy that is kept of a picture that lies in no folder.
KEPT = 640
# Of the cached ones. Raise this when reading changes what a picture looks like.
VERSION = 2


def as_jpeg(picture: ImageSource, size: int) -> bytes:
    read_scaled(picture, size).save(file := io.BytesIO(), "jpeg", quality=85, subsampling=0)
    return file.getvalue()


def _cached_jpeg(file: Path, hash: int, size: int) -> bytes:
    name = f"{hash % 2**64:016x}"
    cached = cache_folder() / "thumbnails" / name[:2] / f"{name}-{size}-{VERSION}.jpg"
    with suppress(OSError):
        # One that is cut short or zeroed lacks a JPEG's last marker.
        if (jpeg := cached.read_bytes()).endswith(b"\xff\xd9"):
            return jpeg
    jpeg = as_jpeg(file, size)
    # Another picture may have taken the file's name.
    if content_hash(file) == hash:
        with suppress(OSError), staged(cached, durable=False) as new:
            new.write_bytes(jpeg)
    return jpeg


def original(view: View, picture: Picture) -> Path | bytes:
    """Its file if that is as it was indexed, and else the store's copy."""
    interruption_point()
    with suppress(InputError, OSError):
        if content_hash(file := Path(view.folder, picture.name)) == picture.hash:
            return file
    # A local folder's index keeps a copy only to recognise a labelled picture.
    has_own = not view.path or view.settings.fetched or picture.stamp == ADDED
    if not (has_own and (copy := view.copy_of(picture.hash))):
        raise _lacking(
            view,
            picture,
            f"has changed or is gone from {view.folder}; bring it back, or index again.",
        )
    return copy


def _lacking(view: View, picture: Picture, cause: str) -> NotFound:
    if view.settings.fetched:
        return NotFound(f"The index has lost its thumbnail of {picture.name}; index again.")
    return NotFound(f"The file of {picture.name} {cause}")


def thumbnail(view: View, picture: Picture, size: int) -> bytes:
    """From the store's copy, or from the folder if it has none, or if that has a sharper one.

    Those of a copy are not cached, so that nothing is left of a picture that is removed.
    """
    copy, file = view.copy_of(picture.hash), Path(view.folder, picture.name)
    with suppress(InputError, OSError):
        if not copy or (size > KEPT and content_hash(file) == picture.hash):
            return _cached_jpeg(file, picture.hash, size)
    if not copy:
        raise _lacking(view, picture, "cannot be read; is its folder still there?")
    return (
        copy
        if size > KEPT or max(Image.open(io.BytesIO(copy)).size) <= size
        else as_jpeg(copy, size)
    )
