"""The one file that cannot be computed again, in SQLite."""

import json
import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aspect_fsl.model.errors import check_format_version
from aspect_fsl.stores.base import Unavailable
from aspect_fsl.stores.batch import ADDED, Batch, Cells
from aspect_fsl.stores.settings import Settings

FORMAT_VERSION = 3
GIVEN = "given.sqlite"
# A row's `version` is that of the write that last changed it, so that a reader can catch up.
SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE versions (version INTEGER PRIMARY KEY, token TEXT);
CREATE TABLE state (settings TEXT, table_file TEXT);
CREATE TABLE aspects (name TEXT PRIMARY KEY, version INTEGER, content BLOB);
CREATE TABLE copies (hash INTEGER PRIMARY KEY, jpeg BLOB);
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, name BLOB, hash INTEGER, stamp TEXT, present INTEGER, given TEXT,
    version INTEGER
);
CREATE INDEX changed ON pictures (version);
CREATE INDEX with_cells ON pictures (version) WHERE given NOT NULL;
CREATE INDEX added ON pictures (hash) WHERE stamp = '{ADDED}' AND present;
CREATE TRIGGER copy_goes AFTER UPDATE ON pictures WHEN old.stamp = '{ADDED}' BEGIN
    DELETE FROM copies WHERE hash = old.hash AND NOT EXISTS (
        SELECT 1 FROM pictures WHERE hash = old.hash AND stamp = '{ADDED}' AND present
    );
END;
INSERT INTO state VALUES (NULL, NULL);
"""
PICTURE = np.dtype(
    [("id", "i8"), ("name", object), ("hash", "i8"), ("stamp", object), ("present", bool)]
)
REMEMBERED_VERSIONS = 1000


class GivenIsLost(Unavailable):
    def __init__(self, file: Path, cause: object) -> None:
        super().__init__(
            f"Cannot read {file} ({cause}), which holds the index's labels, aspects and added pictures; "
            "restore it from a backup. If you have none, index with --overwrite goes on without it."
        )


@dataclass(frozen=True)
class Changes:
    """What was written after some version, or `everything`.

    Attributes:
        pictures: As `PICTURE`s, by id, and `given` the cells of those that have any.
        aspects: All names. The content is None where it has not changed.
    """

    version: tuple[int, str]
    everything: bool
    settings: Settings
    table_file: str | None
    pictures: np.ndarray
    given: dict[int, Cells]
    aspects: dict[str, bytes | None]


class Given:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._watching: tuple[tuple[int, ...], sqlite3.Connection] | None = None

    def stamp(self) -> object:
        """It changes with every write, and takes a tenth of the time of `changes`. One thread at a time."""
        try:
            found = self.file.stat()
            file = os.getpid(), found.st_ino, found.st_size, found.st_mtime_ns
            if not self._watching or self._watching[0] != file:
                self.close()
                self._watching = file, self._connect("ro", check_same_thread=False)
            return file, self._watching[1].execute("PRAGMA data_version").fetchone()
        except (OSError, sqlite3.Error):
            return object()

    def close(self) -> None:
        if self._watching:
            self._watching[1].close()
            self._watching = None

    __del__ = close

    def _connect(self, mode: str, **options: Any) -> sqlite3.Connection:
        address = f"{self.file.absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(address, timeout=60, uri=True, **options)

    @contextmanager
    def _transaction(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._connect(mode)) as connection, connection:
                # EXTRA syncs the folder too. Without spilling, readers wait only for the commit.
                connection.executescript(
                    "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; "
                    "PRAGMA cache_spill = OFF; BEGIN"
                )
                yield connection
        except sqlite3.Error as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise Unavailable(f"Another process holds {self.file}; try again.") from error
            unreadable = kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))
            if unreadable or not (self.file.exists() or mode == "rwc"):
                raise GivenIsLost(self.file, error) from error
            raise OSError(str(error)) from error

    def create(self) -> None:
        # SQLite would not heed the umask.
        self.file.touch()
        with self._transaction("rwc") as connection:
            connection.executescript(f"BEGIN; {SCHEMA}")

    def check(self) -> None:
        with self._transaction() as connection:
            if (found := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise GivenIsLost(self.file, found.splitlines()[-1])

    def state(self) -> tuple[Settings, str | None]:
        """With the name of the table's file."""
        with self._transaction() as connection:
            return _state(connection)

    def changes(self, since: tuple[int, str] | None) -> Changes | None:
        """None if there are none. A version that this file does not remember gets everything."""
        with self._transaction() as connection:
            ask = connection.execute
            written = ask("PRAGMA user_version").fetchone()[0]
            check_format_version(written, FORMAT_VERSION, f"The index {self.file.parent}")
            if (
                newest := ask("SELECT * FROM versions ORDER BY 1 DESC LIMIT 1").fetchone()
            ) == since:
                return None
            known = "SELECT version FROM versions WHERE version = ? AND token = ?"
            after = ask(known, since or (0, "")).fetchone() or (0,)
            listed = "SELECT id, name, hash, stamp, present FROM pictures"
            found = ask(f"{listed} WHERE version > ?", after) if after[0] else ask(listed)
            pictures = np.fromiter(found, PICTURE)
            cells = ask(
                "SELECT id, given FROM pictures WHERE version > ? AND given NOT NULL", after
            )
            aspects = (
                "SELECT name, CASE WHEN version > ? THEN content END FROM aspects ORDER BY rowid"
            )
            return Changes(
                newest,
                not after[0],
                *_state(connection),
                pictures,
                {id: json.loads(each) for id, each in cells},
                dict(ask(aspects, after)),
            )

    def copy_of(self, hash: int) -> bytes | None:
        with self._transaction() as connection:
            found = connection.execute("SELECT jpeg FROM copies WHERE hash = ?", [hash]).fetchone()
        return found and found[0]

    def write(self, batch: Batch, table_file: str | None) -> None:
        with self._transaction() as connection:
            ask, each_of = connection.execute, connection.executemany
            version = (
                ask("INSERT INTO versions VALUES (NULL, ?)", [uuid.uuid4().hex]).lastrowid or 1
            )
            remembered = 0 if batch.whole or table_file else REMEMBERED_VERSIONS
            ask("DELETE FROM versions WHERE version < ?", [version - remembered])
            ask(
                "UPDATE state SET settings = ?, table_file = coalesce(?, table_file)",
                [json.dumps(batch.settings.to_json()), table_file],
            )
            each_of(
                "INSERT INTO pictures VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE "
                "SET (name, hash, stamp, present, given, version) = (?2, ?3, ?4, ?5, ?6, ?7)",
                (
                    (id, os.fsencode(name), *rest, json.dumps(given) if given else None, version)
                    for id, name, *rest, given in batch.pictures
                ),
            )
            each_of("INSERT OR IGNORE INTO copies VALUES (?, ?)", batch.copies)
            for name, content in batch.aspects.items():
                ask("DELETE FROM aspects WHERE name = ?", [name])
                if content is not None:
                    ask("INSERT INTO aspects VALUES (?, ?, ?)", [name, version, content])


def _state(connection: sqlite3.Connection) -> tuple[Settings, str | None]:
    settings, table_file = connection.execute("SELECT * FROM state").fetchone()
    return Settings.from_json(json.loads(settings)), table_file
