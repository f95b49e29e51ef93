"""Turn a user's picture and row into a change that a store can write."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from aspect_fsl.data.content import content_hash
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, check_header, read_image
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.rows import heading_of
from aspect_fsl.search.showing import KEPT, as_jpeg
from aspect_fsl.stores.base import Picture

LONGEST_NAME = 1024


def checked_name(name: str) -> str:
    """As a folder's listing would write it."""
    plain = (
        isinstance(name, str)
        and name.isprintable()
        and 0 < len(name) <= LONGEST_NAME
        and "\\" not in name
    )
    if (
        not plain
        or PureWindowsPath(name).anchor
        or ".." in name.split("/")
        or PurePosixPath(name).as_posix() != name
        or name == "."
    ):
        raise InputError(
            f"{str(name)[:80]!r} is no file_name; write a relative path, such as new/a.jpg."
        )
    return name


def new_picture(collection: Collection, name: str, picture: ImageSource) -> Picture:
    if isinstance(picture, str | os.PathLike | bytes):
        source = picture if isinstance(picture, bytes) else Path(picture)
        check_header(source, name if isinstance(picture, bytes) else None)
        hash = content_hash(source)
    else:
        decoded = read_image(picture)
        hash = content_hash(repr(decoded.size).encode() + decoded.tobytes())
    return Picture(hash, collection.encode([picture])[0].cpu().numpy(), as_jpeg(picture, KEPT))


def as_cells(collection: Collection, row: Mapping[str, Any] | None) -> dict[str, str]:
    """Under the table's own headings. A heading that it lacks makes a new column."""
    if not isinstance(row, Mapping | None) or not all(map(as_text, row or ())):
        raise InputError(
            'Give the row as a mapping from columns to values, such as {"colour": "red"}.'
        )
    columns = collection.view.columns
    return {
        heading_of(columns, name) or as_text(name): as_text(each)
        for name, each in (row or {}).items()
    }
