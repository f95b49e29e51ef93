"""The store that needs no set-up: a folder of files."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.gallery import SAMPLE
from aspect_fsl.storage import naming_write_faults
from aspect_fsl.stores import files as on_disk
from aspect_fsl.stores import log
from aspect_fsl.stores.base import Change, Store, Unavailable, View, no_such_picture
from aspect_fsl.stores.changed_view import ChangedView
from aspect_fsl.stores.files import MANIFEST, Files, commit, drop_stale_files, new_name, writing
from aspect_fsl.stores.files_view import FilesView

# With more changes in the log, they are written into the files.
MOST_CHANGES = 1024
# In seconds, for another writer.
PATIENCE = 10


class Embedded(Store):
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._view = ChangedView(FilesView(Files(path)), {}, 0)

    def newest(self) -> ChangedView:
        with self._lock:
            while (written := self._manifest()) is not None:
                view = self._view
                if written != view.base.version:
                    view = ChangedView(FilesView(Files(self.path)), {}, 0)
                try:
                    self._view = self._with_log(view)
                    break
                except OSError as error:
                    # Else a writer has just taken the log into the files.
                    if self._manifest() == view.base.version:
                        raise InputError(
                            f"Cannot read the changes to the index {self.path} ({error})."
                        ) from error
            return self._view

    def _manifest(self) -> bytes | None:
        """None for an index that was moved or deleted, which goes on from what is mapped."""
        try:
            return (self.path / MANIFEST).read_bytes()
        except FileNotFoundError:
            return None

    def _with_log(self, view: ChangedView) -> ChangedView:
        name = view.settings.get("changes")
        more = (
            log.read(self.path / name, view.count, view.base.files.segments[0][0]) if name else []
        )
        return (
            ChangedView(view.base, view.changes | dict(more), view.count + len(more))
            if more
            else view
        )

    @contextmanager
    def view(self) -> Iterator[View]:
        newest = self.newest()
        yield newest if newest.changes else newest.base

    @contextmanager
    def _writing(self) -> Iterator[ChangedView]:
        with writing(self.path, PATIENCE), naming_write_faults(self.path):
            yield self.newest()

    def _commit(self, view: ChangedView, more: dict[str, Any]) -> None:
        commit(self.path, view.base.files.upgraded() | more)
        drop_stale_files(self.path, journals=False)

    def save_aspect(self, name: str, content: bytes | None) -> None:
        with self._writing() as view:
            aspects = {key: file for key, file in view.settings["aspects"].items() if key != name}
            if content is not None:
                aspects[name] = new_name("aspect", ".safetensors")
                (self.path / aspects[name]).write_bytes(content)
            self._commit(view, {"aspects": aspects})

    def write(self, change: Change, model: str) -> None:
        with self._writing() as view:
            if view.settings["model"] != model:
                raise Unavailable(f"The index {self.path} has just got another model; try again.")
            entry = _entry_after(view, change)
            schemas = {"changes": log.CHANGES, "copies": log.COPIES}
            if lacking := schemas.keys() - view.settings.keys():
                self._commit(
                    view,
                    {
                        each: log.create(self.path / new_name(each, ".sqlite"), schemas[each])
                        for each in lacking
                    },
                )
                view = self.newest()
            if change.picture:
                log.keep_copy(
                    self.path / view.settings["copies"], change.picture.hash, change.picture.copy
                )
            log.append(self.path / view.settings["changes"], change.name, entry)
            # Early while the index is small, so that its sample keeps up with it.
            if view.count >= min(MOST_CHANGES, len(view.base) / 2):
                self.fold()

    def fold(self) -> None:
        """Take the log into the files. The caller holds the lock."""
        view = self.newest()
        if not (view.changes and len(view)):
            return
        manifest = view.base.files.upgraded()
        manifest |= _folded_files(self.path, manifest, view) | _folded_table(
            self.path, manifest, view
        )
        # A large index keeps its sample, on which the derived vectors depend.
        manifest |= (
            {"sample": view.base.sample_rows().tolist()} if len(view.base) > 4 * SAMPLE else {}
        )
        del manifest["changes"]
        commit(self.path, manifest)
        drop_stale_files(self.path, journals=False)


def _entry_after(view: ChangedView, change: Change) -> log.Entry | None:
    id, new = view.find(change.name), change.picture
    if id is None and not new:
        raise no_such_picture(change.name)
    if change.remove:
        return None
    row = change.row_after({} if id is None else view.records([id])[0].row)
    if new:
        return log.Entry(
            log.ADDED, new.hash, new.embedding.astype(view.base.files.segments[0].dtype), row
        )
    entry = view.changes.get(change.name)
    stamp = entry.stamp if entry else view.base.files.files["stamp"][id].as_py()
    return log.Entry(stamp, view.records([id])[0].hash, view.embeddings(np.array([id]))[0], row)  # type: ignore[list-item]


def _folded_files(path: Path, manifest: dict[str, Any], view: ChangedView) -> dict[str, Any]:
    old, segments = view.base.files, manifest["segments"]
    hashes = np.array([entry.hash for _, entry in view.entries], np.int64)
    new = {
        entry.hash: entry.embedding
        for (_, entry), known in zip(view.entries, np.isin(hashes, old.hashes), strict=True)
        if not known
    }
    if new:
        like = old.segments[0]
        added = on_disk.write_segment(
            path, np.array(list(new)), new.values(), like.shape[1:], like.dtype
        )
        segments = on_disk.merged(path, [*segments, added])
    columns = {
        "file_name": [os.fsencode(name) for name, _ in view.entries],
        "stamp": [entry.stamp for _, entry in view.entries],
        "hash": hashes,
        "row": on_disk.last_rows(np.append(old.hashes, np.array(list(new), np.int64)), hashes),
    }
    kept = old.files.filter(~np.isin(np.arange(len(old.files)), view.hidden))
    files = pa.concat_tables([kept, pa.table(columns, kept.schema)]).sort_by("file_name")
    pq.write_table(files, path / (name := new_name("files", ".parquet")))
    return {"segments": segments, "files": name}


def _folded_table(path: Path, manifest: dict[str, Any], view: ChangedView) -> dict[str, Any]:
    if not view.columns:
        return {}
    cells = {
        heading: [entry.row.get(heading, "") for _, entry in view.entries]
        for heading in view.columns
    }
    rows = on_disk.as_table([name for name, _ in view.entries], cells)
    if old := view.base.files.table:
        changed = pa.array(map(os.fsencode, view.changes), pa.binary())
        rows = pa.concat_tables(
            [old.filter(pc.invert(pc.is_in(old[0], changed))), rows], promote_options="default"
        )
    return {
        "table": manifest.get("table", {})
        | {"file": on_disk.write_table(path, rows), "columns": view.columns}
    }
