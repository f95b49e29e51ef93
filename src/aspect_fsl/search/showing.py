"""Small JPEGs of an index's pictures."""

import io
from contextlib import suppress
from pathlib import Path

from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, read_scaled
from aspect_fsl.storage import staged
from aspect_fsl.stores.base import NotFound, Record, View

SMALL, LARGE = 320, 1280
# Of the copy that is kept of a picture that lies in no folder.
KEPT = 640


def as_jpeg(picture: ImageSource, size: int) -> bytes:
    read_scaled(picture, size).save(file := io.BytesIO(), "jpeg", quality=85, subsampling=0)
    return file.getvalue()


def cached_jpeg(picture: ImageSource, hash: int, size: int) -> bytes:
    name = f"{hash % 2**64:016x}"
    file = cache_folder() / "thumbnails" / name[:2] / f"{name}-{size}.jpg"
    with suppress(OSError):
        return file.read_bytes()
    jpeg = as_jpeg(picture, size)
    with suppress(OSError), staged(file) as new:
        new.write_bytes(jpeg)
    return jpeg


def thumbnail(view: View, record: Record, size: int) -> bytes:
    """From the store's copy, or from the folder if it has none, or if that has a sharper one."""
    copy, file = view.copy_of(record.hash), Path(view.folder, record.name)
    with suppress(InputError, OSError):
        if not copy or (size > KEPT and content_hash(file) == record.hash):
            return cached_jpeg(file, record.hash, size)
    if not copy:
        raise NotFound(f"The file of {record.name} cannot be read; is its folder still there?")
    return copy if size > KEPT else cached_jpeg(copy, record.hash, size)
