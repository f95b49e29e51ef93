"""An index of version 1 or 2, read as it is, or as the batch that writes it in today's format.

Its manifest names a list of files, segments of embeddings, a table, a file for each saved aspect, the
copies of added pictures, and a log of the changes that came after all those.
"""

import json
import os
import sqlite3
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aspect_fsl.data.sqlite_files import connect, is_damage, unusable
from aspect_fsl.stores.base import LOST_TABLE
from aspect_fsl.stores.batch import (
    ADDED,
    VERSION_1,
    WHOLE,
    Batch,
    Coded,
    Embeddings,
    Picture,
    coded,
    row_in,
)
from aspect_fsl.stores.folder.embeddings import Mapped, gather
from aspect_fsl.stores.folder.given import PICTURE, Changes
from aspect_fsl.stores.folder.view import FolderView
from aspect_fsl.stores.settings import UNNAMED_ENCODER, Settings, StoredModel, TableSettings

SAMPLE = 1024
MODEL_FILES = ("config.json", "model.safetensors", "own.safetensors")
UNREADABLE = (FileNotFoundError, ValueError, EOFError, pa.ArrowException, sqlite3.DatabaseError)


class OlderIndex:
    @classmethod
    def at(cls, path: Path, manifest: dict[str, Any], known: "OlderIndex | None") -> "OlderIndex":
        """The known one, unless an older release has written to it since."""
        log = path / manifest.get("changes", "no log")
        state = json.dumps([manifest, log.exists() and log.stat().st_mtime_ns])
        return known if known and known.view.version == (0, state) else cls(path, manifest, state)

    def __init__(self, path: Path, manifest: dict[str, Any], state: str) -> None:
        self.path, self.manifest, self.lost = path, manifest, list[str]()
        self.pictures: list[Picture] = []
        self._ids: dict[str, int] = {}
        self._segments: list[tuple[np.ndarray, np.ndarray]] = []
        sample = self._read_files()
        self.table = self._read_table()
        self._read_log()
        parts, hashes = zip(*self._segments, strict=True) if self._segments else ((), ())
        self._rows = rows = Mapped(parts, np.concatenate([np.zeros(0, np.int64), *hashes]))
        self.aspects = {
            name: self._content(file) for name, file in manifest.get("aspects", {}).items()
        }
        listed = ((id, os.fsencode(name), *rest) for id, name, *rest, _ in self.pictures)
        given = {each.id: each.given for each in self.pictures if each.given}
        settings, pictures = self._settings(sample), np.fromiter(listed, PICTURE)
        changes = Changes((0, state), True, settings, None, pictures, given, dict(self.aspects))
        self.view = FolderView(path, changes, {WHOLE: rows}, self._copy_of, self.table, self.lost)

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except UNREADABLE:
            self.lost.append(what)

    def _content(self, file: str | Path) -> bytes:
        return (self.path / file).read_bytes() if (self.path / file).exists() else b""

    def _ask(self, kind: str, text: str, *values: object) -> list[Any]:
        if kind not in self.manifest:
            return []
        # A file that is gone is lost, unlike one that cannot be opened just now.
        (file := self.path / self.manifest[kind]).stat()
        try:
            with closing(connect(file)) as connection:
                return connection.execute(text, values).fetchall()
        except sqlite3.Error as error:
            if is_damage(error):
                raise
            raise unusable(file, error) from error

    def _copy_of(self, hash: int) -> bytes | None:
        with suppress(*UNREADABLE, IndexError):
            return self._ask("copies", "SELECT jpeg FROM copies WHERE hash = ?", hash)[0][0]
        return None

    def _id(self, name: str) -> int:
        """A name that the list of files lacks is that of a picture that is gone."""
        if name not in self._ids:
            self._ids[name] = len(self.pictures)
            self.pictures.append(Picture(len(self.pictures), name, 0, "", present=False))
        return self._ids[name]

    def _read_files(self) -> list[int]:
        """With their embeddings. Gives the sample."""
        manifest, first = self.manifest, self.manifest["format_version"] == 1
        with self._reading("its list of files"):
            files = pq.read_table(self.path / manifest["files"])
            names = map(os.fsdecode, files["file_name"].to_pylist())
            listed = zip(names, files["hash"].to_pylist(), files["stamp"].to_pylist(), strict=True)
            self.pictures = [Picture(id, *each) for id, each in enumerate(listed)]
        self._ids = {each.name: each.id for each in self.pictures}
        hashes = np.array([each.hash for each in self.pictures], np.int64)
        for segment in [manifest] if first else manifest["segments"]:
            with suppress(*UNREADABLE):
                rows = np.asarray(np.load(self.path / segment["embeddings"], mmap_mode="r"))
                own = hashes if first else np.load(self.path / segment["hashes"])
                self._segments += [(rows, own)] * (len(rows) == len(own))
        known = np.concatenate([hashes[:0], *(own for _, own in self._segments)])
        reading = manifest.get("old_reading", {"checked": False, "rows": len(known) * first})
        doubtful = set(known[: reading["rows"]].tolist()) - set(known[reading["rows"] :].tolist())
        for each in self.pictures if doubtful and not reading["checked"] else ():
            if each.hash in doubtful and each.stamp != ADDED:
                self.pictures[each.id] = each._replace(stamp=VERSION_1)
        for hash in sorted(doubtful - set(hashes.tolist())):
            self.pictures.append(Picture(len(self.pictures), "", hash, VERSION_1, present=False))
        fixed = [row for row in manifest.get("sample", ()) if row < len(known)]
        return (known[fixed] if fixed else np.unique(hashes)[:SAMPLE]).tolist()

    def _read_table(self) -> dict[str, Coded]:
        """Version 2 kept the user's cells in it. Those that no table can have stated are told apart."""
        table, settings = {}, self.manifest.get("table", {})
        with self._reading(LOST_TABLE):
            if "file" in settings:
                rows = pq.read_table(self.path / settings["file"])
                ids = [self._id(os.fsdecode(name)) for name in rows[0].to_pylist()]
                for heading in rows.column_names[1:]:
                    cells = rows[heading].fill_null("").to_pylist()
                    table[heading] = coded(ids, cells, len(self.pictures))
        for each in self.pictures if table else ():
            if each.stamp == ADDED or "encoding" not in settings:
                self.pictures[each.id] = each._replace(given=row_in(table, each.id))
        return table if "encoding" in settings else {}

    def _read_log(self) -> None:
        log, new = [], {}
        with self._reading("its latest changes"):
            log = self._ask("changes", "SELECT * FROM changes ORDER BY number")
        for _, name, stamp, hash, embedding, row in log:
            old = self.pictures[id := self._id(os.fsdecode(name))]
            stated, cells = row_in(self.table, id), json.loads(row or "{}")
            given = {
                heading: cell
                for heading, cell in (dict.fromkeys(stated, "") | cells).items()
                if stamp == ADDED or cell != stated.get(heading)
            }
            if stamp == ADDED:
                old, new[hash] = old._replace(hash=hash, stamp=ADDED), embedding
            elif stamp is None:
                old = old.as_removed()
            elif not old.present:
                old = old._replace(hash=hash, stamp=stamp)
            self.pictures[id] = old._replace(present=stamp is not None, given=given)
        if new and self._segments:
            like = self._segments[0][0]
            rows = np.frombuffer(b"".join(new.values()), like.dtype).reshape(-1, *like.shape[1:])
            self._segments.append((rows, np.array(list(new), np.int64)))

    def _settings(self, sample: list[int]) -> Settings:
        manifest, table = self.manifest, self.manifest.get("table", {})
        files = {name: self._content(Path(manifest["model"], name)) for name in MODEL_FILES}
        checksums = {name: zlib.crc32(content) for name, content in files.items() if content}
        read = {key: table[key] for key in vars(TableSettings()) if key in table}
        given = (heading for each in self.pictures for heading, cell in each.given.items() if cell)
        return Settings(
            manifest.get("identity", UNNAMED_ENCODER),
            manifest["precision"],
            all(rows.itemsize == 2 for rows, _ in self._segments),
            StoredModel(manifest["model"], checksums, manifest.get("published", {})),
            os.path.normpath(self.path.resolve() / manifest["folder"]),
            manifest["folder"],
            TableSettings(**read, mixed=bool(self.table)),
            list(dict.fromkeys([*table.get("columns", ()), *self.table, *given])),
            sample,
            next_id=len(self.pictures),
        )

    def as_batch(self) -> Batch:
        """Files of the user's work that cannot be read are set aside, since the rest are deleted."""
        settings = self.view.settings
        added = {each.hash for each in self.pictures if each.stamp == ADDED and each.present}
        files = {
            "its list of files": [self.manifest["files"], self.manifest.get("copies")],
            LOST_TABLE: [self.manifest.get("table", {}).get("file")],
            "its latest changes": [self.manifest.get("changes"), self.manifest.get("copies")],
        }
        for what in self.lost:
            warnings.warn(
                f"The index {self.path} has lost {what}, where version 2 kept some of what you added or "
                "set. The rest is taken over.",
                stacklevel=2,
            )
            for name in filter(None, files[what]):
                if content := self._content(name):
                    (self.path / f"damaged-{name}").write_bytes(content)
        return Batch(
            settings,
            self.pictures,
            self._embeddings(settings.encoder),
            ((hash, jpeg) for hash in added if (jpeg := self._copy_of(hash))),
            self.table,
            self.aspects,
            whole=True,
        )

    def _embeddings(self, encoder: str) -> Iterator[Embeddings]:
        every = self._rows
        newest = np.unique(every.places(every.hashes))
        for places in np.array_split(newest, len(newest) // 4096 + 1) if len(newest) else ():
            rows = gather(every.parts, places)
            # With no checksums, zeros are the only sign of damage.
            kept = rows.view(np.uint8).reshape(len(rows), -1).any(axis=1)
            yield Embeddings(encoder, every.hashes[places][kept], rows[kept])
