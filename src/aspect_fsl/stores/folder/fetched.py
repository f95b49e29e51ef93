"""What came from afar besides embeddings: thumbnails, and what an unfinished run has fetched.

All of it can be fetched again, so it lies apart from what the user gave.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from aspect_fsl.data.sqlite_files import connect, is_damage, unusable, uri
from aspect_fsl.stores.batch import File

FETCHED = f"fetched-{'0' * 24}.sqlite"
SCHEMA = """
CREATE TABLE IF NOT EXISTS thumbnails (hash INTEGER UNIQUE, jpeg BLOB);
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, hash INTEGER, stamp TEXT);
"""


class Fetched:
    def __init__(self, file: Path) -> None:
        self.file = file

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(connect(self.file)) as connection, connection:
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise unusable(self.file, error) from error

    def _all(self, text: str, *values: object) -> Iterator[tuple]:
        if self.file.exists():
            with self._transaction() as connection:
                yield from connection.execute(text, values)

    def mend(self) -> None:
        """One that is damaged is given up."""
        try:
            if list(self._all("PRAGMA quick_check(1)")) == [("ok",)] and self.file.stat().st_size:
                return
        except OSError as error:
            if not is_damage(error.__cause__ or error):
                raise
        self.file.unlink(missing_ok=True)

    def keep(self, files: Sequence[File], thumbnails: Mapping[int, bytes]) -> None:
        # SQLite would not heed the umask.
        self.file.touch()
        with self._transaction() as connection:
            connection.executescript(f"BEGIN; {SCHEMA}")
            each_of = connection.executemany
            each_of("REPLACE INTO thumbnails VALUES (?, ?)", thumbnails.items())
            named = ((os.fsencode(name), *rest) for name, *rest in files)
            each_of("REPLACE INTO files VALUES (?, ?, ?)", named)

    def files(self) -> Iterator[File]:
        return (File(os.fsdecode(name), *rest) for name, *rest in self._all("SELECT * FROM files"))

    def hashes(self) -> np.ndarray:
        return np.fromiter((hash for (hash,) in self._all("SELECT hash FROM thumbnails")), np.int64)

    def thumbnail(self, hash: int) -> bytes | None:
        with suppress(OSError):
            for (jpeg,) in list(self._all("SELECT jpeg FROM thumbnails WHERE hash = ?", hash)):
                return jpeg
        return None

    def finish(self, given: Path) -> None:
        """At the end of a run, only the thumbnails of the pictures that are present stay."""
        if self.file.exists():
            with self._transaction() as connection:
                connection.execute("ATTACH ? AS given", [uri(given.absolute(), "ro")])
                connection.execute("DELETE FROM files")
                connection.execute(
                    "DELETE FROM thumbnails WHERE hash NOT IN (SELECT hash FROM pictures WHERE present)"
                )
