"""What has changed in a folder since it was indexed."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.data.content import content_hash
from aspect_fsl.data.listing import some
from aspect_fsl.encoding.devices import (
    from_every_process,
    own_share,
    side_by_side,
)
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import was_misread
from aspect_fsl.stores import files as store
from aspect_fsl.stores.embedded import Embedded
from aspect_fsl.stores.files import MANIFEST, Files
from aspect_fsl.stores.log import ADDED

FILES = pa.schema({"file_name": pa.binary(), "stamp": pa.string(), "hash": pa.int64()})


def survey(folder: Path, names: list[str], old: Files | None) -> pa.Table:
    """Each file's hash. A file whose size and times are as they were is not read again."""
    columns = old.files.select(["file_name", "stamp", "hash"]).to_pydict().values() if old else []
    before = {(name, stamp): hash for name, stamp, hash in zip(*columns, strict=True)}

    def surveyed(ids: np.ndarray) -> pa.Table:
        rows = []
        for name in (os.fsencode(names[id]) for id in ids):
            try:
                status = os.stat(path := folder / os.fsdecode(name))
                stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
                hash = before.get((name, stamp)) or content_hash(path)
            except (OSError, InputError):
                # Reading it as an image comes next, and names the cause.
                stamp, hash = "", 0
            rows.append({"file_name": name, "stamp": stamp, "hash": hash})
        return pa.Table.from_pylist(rows, FILES)

    own = list(side_by_side(surveyed, np.array_split(own_share(np.arange(len(names))), 64)))
    return pa.concat_tables(part for share in from_every_process(own) for part in share)


def lacking_files(
    files: pa.Table, old: Files | None, folder: Path, background: Sequence[int]
) -> np.ndarray:
    """Which files the index has no embedding of, or one from a picture that version 1 misread."""
    if not old:
        return np.ones(len(files), bool)
    rows = store.last_rows(old.hashes, files["hash"].to_numpy())
    lacking, doubtful = rows < 0, (rows >= 0) & (rows < old.old_reading["rows"])
    if old.old_reading["checked"]:
        doubtful &= ~np.isin(rows, old.rows)
    for id in np.flatnonzero(doubtful):
        # What cannot be read now is named when it is decoded.
        lacking[id] = True
        with suppress(InputError):
            lacking[id] = was_misread(
                folder / os.fsdecode(files["file_name"][id].as_py()), background
            )
    return lacking


def take_in_changes(path: Path, overwrite: bool) -> None:
    try:
        (embedded := Embedded(path)).fold()
    except InputError:
        if (path / MANIFEST).exists() and not overwrite:
            raise
        return
    files = embedded.newest().base.files.files
    if overwrite and len(added := files["file_name"].filter(pc.equal(files["stamp"], ADDED))):
        warnings.warn(
            f"{len(added):,} pictures were added from outside the folder "
            f"({some(map(os.fsdecode, added.to_pylist()))}). "
            "Starting anew loses them; stop now, or add them again afterwards.",
            stacklevel=3,
        )


def with_added(
    files: pa.Table, lacking: np.ndarray, old: Files | None
) -> tuple[pa.Table, np.ndarray]:
    """Pictures that were added stay, unless the folder has a file of that name."""
    if not old:
        return files, lacking
    outside = pc.and_not(
        pc.equal(old.files["stamp"], ADDED), pc.is_in(old.files["file_name"], files["file_name"])
    )
    if not len(added := old.files.filter(outside).select(files.column_names)):
        return files, lacking
    files = pa.concat_tables([files, added])
    order = pc.sort_indices(files["file_name"]).to_numpy()
    return files.take(order), np.append(lacking, np.zeros(len(added), bool))[order]


def warn_of_absent(old: Files | None, files: pa.Table) -> None:
    if not old:
        return
    moved = np.isin(old.files["hash"].to_numpy(), files["hash"].to_numpy())
    gone = set(old.files["file_name"].filter(~moved).to_pylist()) - set(
        files["file_name"].to_pylist()
    )
    if gone:
        warnings.warn(
            f"{len(gone):,} pictures are gone ({some(map(os.fsdecode, sorted(gone)))}), and are no longer "
            "hits. If a drive is not mounted, index again when it is: their embeddings are kept.",
            stacklevel=3,
        )
