"""One picture that is added, updated or removed, as a batch."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from aspect_fsl.data.cells import as_cell
from aspect_fsl.data.content import content_hash
from aspect_fsl.data.headings import heading_of
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.table_ids import Named, as_name, find_named, unknown_picture
from aspect_fsl.model.basis import SAMPLE
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, check_header, read_image
from aspect_fsl.stores.base import Unavailable, View
from aspect_fsl.stores.batch import (
    ADDED,
    CORRECTED,
    REMOVED,
    VERSION_1,
    WINDOWS,
    Batch,
    Embeddings,
    Picture,
)

LONGEST_NAME = 1024
# Control characters, halves of characters, and breaks of lines.
UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
Row = Mapping[str, Any] | None


class Upload(NamedTuple):
    """
    Attributes:
        rows: Its one row of each region.
        copy: A JPEG, to show it by and to encode again, since it lies in no folder.
    """

    name: str
    hash: int
    encoder: str
    rows: Mapping[int, np.ndarray]
    copy: bytes


def is_printable(text: str) -> bool:
    """`str.isprintable` would refuse the narrow space of a Mac's screenshots, and the joiner in an emoji."""
    return not any(unicodedata.category(each) in UNPRINTABLE for each in text)


def checked_name(name: str) -> str:
    """As a folder's listing would write it."""
    plain = (
        isinstance(name, str)
        and 0 < len(name) <= LONGEST_NAME
        and is_printable(name)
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


def checked_hash(name: str, picture: ImageSource) -> int:
    if isinstance(picture, str | os.PathLike | bytes):
        source = picture if isinstance(picture, bytes) else Path(picture)
        check_header(source, name if isinstance(picture, bytes) else None)
        return content_hash(source)
    decoded = read_image(picture)
    return content_hash(repr(decoded.size).encode() + decoded.tobytes())


def drawn_sample(hashes: list[int]) -> list[int]:
    """The lowest, which are a fair draw, whatever order the pictures came in."""
    return np.unique(np.array(hashes, np.int64))[:SAMPLE].tolist()


def added(view: View, new: Upload, row: Row) -> Batch:
    """It takes the place, the row and the labels of a picture that has or had its name."""
    settings = view.settings
    if (new.encoder, WINDOWS in new.rows) != (settings.encoder, settings.regions):
        raise Unavailable(f"The index {view.title} has just got another model; try again.")
    if (id := view.find(new.name)) is None and (id := view.find(new.name, present=False)) is None:
        picture = Picture(settings.next_id, new.name, new.hash, ADDED)
    else:
        picture = view.pictures([id])[0]._replace(hash=new.hash, stamp=ADDED, present=True)
    hashes = np.array([new.hash])
    return replace(
        _resampled(view, _with_cells(view, picture, row)),
        embeddings=[Embeddings(new.encoder, hashes, rows, key) for key, rows in new.rows.items()],
        copies=[(new.hash, new.copy)],
    )


def updated(view: View, name: Named, row: Row) -> Batch:
    return _with_cells(view, named_picture(view, name), row)


def removed(view: View, name: Named) -> Batch:
    """Its labels stay, for the day that it returns."""
    emptied = dict.fromkeys(view.settings.columns, "")
    stamp = VERSION_1 if (old := named_picture(view, name)).stamp == VERSION_1 else REMOVED
    picture = old._replace(stamp=stamp, present=False, given=emptied)
    return _resampled(view, Batch(view.settings, [picture]))


def named_picture(view: View, name: Named) -> Picture:
    return named_pictures(view, [name])[0]


def named_pictures(view: View, names: Sequence[Named]) -> list[Picture]:
    """By their `file_name`, or else by their id in the table."""
    if None in (ids := find_named(view, texts := list(map(as_name, names)))):
        raise unknown_picture(view, texts[ids.index(None)])
    return view.pictures(np.array(ids, np.int64))


def _with_cells(view: View, picture: Picture, row: Row) -> Batch:
    """Under the table's own headings. A heading that it lacks makes a new column."""
    if not isinstance(row, Mapping | None) or not all(map(as_text, row or ())):
        raise InputError(
            'Give the row as a mapping from columns to values, such as {"colour": "red"}.'
        )
    columns, given = list(view.settings.columns), dict(picture.given)
    for name, value in (row or {}).items():
        if heading := heading_of(columns, name):
            given[heading] = as_cell(value)
            given.pop(heading + CORRECTED, None)
        elif cell := as_cell(value):
            columns.append(as_text(name))
            given[columns[-1]] = cell
    next_id = max(view.settings.next_id, picture.id + 1)
    settings = replace(view.settings, columns=columns, next_id=next_id)
    return Batch(settings, [picture._replace(given=given)])


def _resampled(view: View, batch: Batch) -> Batch:
    """The sample keeps up. Derived vectors hang on it, so a large collection's seldom changes."""
    settings = replace(batch.settings, unsampled=batch.settings.unsampled + 1)
    if settings.unsampled > min(SAMPLE if len(view) <= 4 * SAMPLE else len(view), len(view) / 2):
        others = np.setdiff1d(view.select(), [each.id for each in batch.pictures])
        own = [each.hash for each in batch.pictures if each.present]
        sample = drawn_sample([*view.hashes()[others].tolist(), *own])
        settings = replace(settings, sample=sample or settings.sample, unsampled=0)
    return replace(batch, settings=settings)
