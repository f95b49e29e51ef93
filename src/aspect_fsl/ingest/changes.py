"""One picture that is added, updated or removed, as a batch."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from aspect_fsl.data.cells import as_cell
from aspect_fsl.data.content import content_hash
from aspect_fsl.data.headings import heading_of
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.edits import Edits, warn_of_replaced
from aspect_fsl.ingest.table_ids import Named, as_name, find_named, unknown_picture
from aspect_fsl.ingest.thumbnails import KEPT, as_jpeg, original
from aspect_fsl.ingest.users_work import UsersWork
from aspect_fsl.model.basis import SAMPLE
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, check_header, read_image
from aspect_fsl.stores.base import Unavailable, View
from aspect_fsl.stores.batch import (
    ADDED,
    CORRECTED,
    WHOLE,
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
    """It takes the place of a picture that has or had its name, and its labels if it is an edit of that."""
    settings = view.settings
    if (new.encoder, WINDOWS in new.rows) != (settings.encoder, settings.regions):
        raise Unavailable(f"The index {view.title} has just got another model; try again.")
    picture, replaced = _placed(view, new)
    batch = _with_cells(view, picture, row)
    hashes = np.array([new.hash])
    return replace(
        _resampled(view, replace(batch, pictures=[*replaced, *batch.pictures])),
        embeddings=[Embeddings(new.encoder, hashes, rows, key) for key, rows in new.rows.items()],
        copies=[(new.hash, new.copy)],
    )


def _placed(view: View, new: Upload) -> tuple[Picture, list[Picture]]:
    """The picture that an upload is, and any other that loses its name to it."""
    if (id := view.find(new.name)) is None:
        id = view.find(new.name, present=False)
    old = None if id is None else view.pictures([id])[0]
    gone = view.pictures(np.flatnonzero((view.hashes() == new.hash) & ~view.present()))
    is_own = old is not None and old.hash != new.hash and _has_own_work(view, old)
    if old and (old.hash == new.hash or not (gone or (is_own and not _is_edit(view, old, new)))):
        picture = old
    else:
        picture = gone[-1] if gone else Picture(view.settings.next_id, new.name, new.hash, ADDED)
    replaced = [old] if old and old.present and old.id != picture.id else []
    if old and old.id != picture.id:
        warn_of_replaced([old.name] * (is_own and not old.is_removed))
    if picture.stamp != ADDED:
        picture = _as_labels(picture, [key for key, cell in picture.plain_cells.items() if cell])
    for each in replaced:
        # A table's row goes by name, and so does the one that came with an upload.
        stated = {key: e for key, e in view.rows([each.id])[0].items() if key not in each.given}
        row = stated | (each.plain_cells if each.stamp == ADDED else {})
        own = {key: cell for key, cell in picture.given.items() if key not in picture.plain_cells}
        picture = picture._replace(given={**picture.given, **row, **own})
    # A name may be typed in another Unicode form than it is stored in.
    picture = picture._replace(
        name=old.name if old else new.name, hash=new.hash, stamp=ADDED, present=True
    )
    return picture, [each._replace(present=False) for each in replaced]


def _has_own_work(view: View, picture: Picture) -> bool:
    """Beyond the row that it came with."""
    row = picture.plain_cells if picture.stamp == ADDED else {}
    own = {key: cell for key, cell in picture.given.items() if key not in row}
    return picture._replace(given=own) in UsersWork(view)


def _is_edit(view: View, old: Picture, new: Upload) -> bool:
    before = view.copy_of(old.hash)
    with suppress(InputError):
        before = before or as_jpeg(original(view, old), KEPT)
    return Edits(view).is_edit(old, before, new.copy, lambda: new.rows[WHOLE])


def updated(view: View, name: Named, row: Row) -> Batch:
    """What is set beside the row that came with an upload is a label of that picture."""
    batch = _with_cells(view, old := named_picture(view, name), row)
    if old.stamp != ADDED:
        return batch
    (new,) = batch.pictures
    later = new.plain_cells.keys() - old.plain_cells.keys()
    return replace(batch, pictures=[_as_labels(new, later)])


def _as_labels(picture: Picture, headings: Iterable[str]) -> Picture:
    return picture._replace(given={**picture.given, **{each + CORRECTED: "" for each in headings}})


def removed(view: View, name: Named) -> Batch:
    """Its labels stay, for the day that it returns."""
    emptied = dict.fromkeys(view.settings.columns, "")
    picture = named_picture(view, name).as_removed()._replace(given=emptied)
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
