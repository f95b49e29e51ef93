"""The one file that cannot be computed again, in SQLite."""

import json
import os
import shlex
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aspect_fsl.data.sqlite_files import checksum, connect, is_damage, kind_of, schema_of, unusable
from aspect_fsl.migrations import given_3
from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.storage import scratch_beside
from aspect_fsl.stores.base import Unavailable
from aspect_fsl.stores.batch import ADDED, Batch, Cells, Picture
from aspect_fsl.stores.folder.definitions import definition_checksum
from aspect_fsl.stores.folder.schema import (
    FORMAT_VERSION,
    SCHEMA,
    Mismatch,
    Row,
    State,
    check_total,
    expected_schema,
    find,
    get,
    sealed,
)
from aspect_fsl.stores.settings import Settings

GIVEN = "given.sqlite"
PICTURE = np.dtype(
    [("id", "i8"), ("name", object), ("hash", "i8"), ("stamp", object), ("present", bool)]
)
PICTURES = "SELECT id, name, hash, stamp, present, given FROM pictures"
IS_ADDED = f"SELECT 1 FROM pictures WHERE hash = ? AND stamp = '{ADDED}' AND present"
REMEMBERED_VERSIONS = 1000
# The byte of SQLite's header that makes a file read-only if it is over 2.
WRITE_VERSION = 18


class GivenIsLost(Unavailable):
    def __init__(self, file: Path, cause: object) -> None:
        super().__init__(
            f"{file}, which holds the index's labels, aspects and added pictures, is damaged "
            f"({' '.join(str(cause).split())[:160]}); restore it from a backup. If you have none, run "
            f"aspect-fsl index PICTURES --output {shlex.quote(str(file.parent))} --overwrite, which "
            "saves what it can and keeps the damaged file."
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
                self._watching = file, connect(self.file, "ro", check_same_thread=False)
            return file, self._watching[1].execute("PRAGMA data_version").fetchone()
        except (OSError, sqlite3.Error, UnicodeDecodeError):
            return object()

    def close(self) -> None:
        if self._watching:
            self._watching[1].close()
            self._watching = None

    __del__ = close

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(connect(self.file)) as connection, connection:
                # EXTRA syncs the folder too. Without spilling, readers wait only for the commit.
                connection.executescript(
                    "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; "
                    "PRAGMA cache_spill = OFF; BEGIN"
                )
                yield connection
        except (sqlite3.Error, UnicodeDecodeError, Mismatch) as error:
            if kind_of(error) in ("SQLITE_BUSY", "SQLITE_LOCKED"):
                raise Unavailable(f"Another process holds {self.file}; try again.") from error
            is_barred = kind_of(error) == "SQLITE_READONLY" and self._header_bars_writes()
            if isinstance(error, Mismatch) or is_damage(error) or is_barred:
                raise GivenIsLost(self.file, error) from error
            raise unusable(self.file, error) from error

    def _header_bars_writes(self) -> bool:
        with self.file.open("rb") as stream:
            return stream.read(WRITE_VERSION + 1)[-1] > 2

    @contextmanager
    def _reading(self) -> Iterator[tuple[sqlite3.Connection, State]]:
        with self._transaction() as connection:
            try:
                yield connection, self._state(connection)
            except InputError:
                raise
            except (ValueError, TypeError, KeyError, OverflowError) as error:
                raise Mismatch("a value has the wrong form") from error

    def _state(self, connection: sqlite3.Connection) -> State:
        written = connection.execute("PRAGMA user_version").fetchone()[0]
        if schema_of(connection) != expected_schema():
            check_format_version(written, FORMAT_VERSION, f"The index {self.file.parent}")
            if written != given_3.VERSION:
                raise Mismatch("its tables are not those of an index")
            return State(**given_3.state_of(connection))
        if written != FORMAT_VERSION:
            raise Mismatch(
                f"it has format version {written} and the tables of version {FORMAT_VERSION}; if a "
                "later release wrote it, upgrade aspect-fsl"
            )
        return State.from_row(get(connection, "state", 0))

    def create(self) -> None:
        # SQLite would not heed the umask.
        self.file.touch()
        with self._transaction() as connection:
            connection.executescript(SCHEMA)
            empty = State(0, "", {}, totals={"pictures": 0, "copies": 0})
            connection.execute("INSERT INTO state VALUES (?, ?, ?)", empty.to_row())

    def upgrade(self) -> None:
        """A file of version 3 is written anew beside it, and copied over it in one transaction."""
        with self._transaction() as connection:
            if connection.execute("PRAGMA user_version").fetchone() != (given_3.VERSION,):
                return
        self.check()
        with scratch_beside(self.file) as path:
            (new := Given(path)).create()
            with self._reading() as (old, state):
                batch = Batch(
                    Settings.from_json(state.settings),
                    map(picture_of, old.execute(PICTURES)),
                    copies=old.execute("SELECT * FROM copies"),
                    aspects=given_3.aspects_of(old),
                    whole=True,
                )
                new.write(batch, state.table_file)
            with closing(connect(new.file)) as source, self._transaction() as target:
                target.commit()
                source.backup(target)

    def check(self) -> None:
        """All of it, and that it can be written."""
        with self._reading() as (connection, state):
            if (found := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise Mismatch(found.splitlines()[-1])
            _everything(connection, state)
            for table in state.totals:
                check_total(connection, table, state)
            connection.execute("DELETE FROM state WHERE 0")

    def state(self) -> tuple[Settings, str | None]:
        """With the name of the table's file."""
        with self._reading() as (_, state):
            return Settings.from_json(state.settings), state.table_file

    def changes(self, since: tuple[int, str] | None) -> Changes | None:
        """None if there are none. A version that this file does not remember gets everything."""
        with self._reading() as (connection, state):
            if since == (state.version, state.token):
                return None
            if since and state.totals:
                with suppress(Mismatch):
                    return _after(connection, state, since)
            return _everything(connection, state)

    def copy_of(self, hash: int) -> bytes | None:
        with self._transaction() as connection:
            if connection.execute("PRAGMA user_version").fetchone() == (given_3.VERSION,):
                return given_3.copy_of(connection, hash)
            if row := find(connection, "copies", hash):
                return row[1]
            if connection.execute(IS_ADDED, [hash]).fetchone():
                # Its row is hidden by damage, unless it was lost earlier.
                check_total(connection, "copies", self._state(connection))
            return None

    def write(self, batch: Batch, table_file: str | None) -> None:
        with self._transaction() as connection:
            ask, state = connection.execute, self._state(connection)
            state.version, state.token = state.version + 1, uuid.uuid4().hex
            state.settings = batch.settings.to_json()
            state.table_file = table_file or state.table_file
            ids = _write_pictures(connection, state, batch.pictures)
            for hash, jpeg in batch.copies:
                if not find(connection, "copies", hash):
                    ask("INSERT INTO copies VALUES (?, ?, ?)", row := sealed(int(hash), jpeg))
                    state.totals["copies"] += row[-1]
            _write_aspects(connection, state, batch)
            remembered = 0 if batch.whole or table_file else REMEMBERED_VERSIONS
            ask("DELETE FROM versions WHERE version < ?", [state.version - remembered])
            row = sealed(state.version, state.token, json.dumps(ids if remembered else []).encode())
            ask("REPLACE INTO versions VALUES (?, ?, ?, ?)", row)
            ask("REPLACE INTO state VALUES (?, ?, ?)", state.to_row())


def picture_of(row: Row) -> Picture:
    id, name, hash, stamp, present, given = row[:6]
    return Picture(id, os.fsdecode(name), hash, stamp, bool(present), json.loads(given or "{}"))


def _row_of(picture: Picture) -> Row:
    id, name, hash, stamp, present, given = picture
    cells = json.dumps(given) if given else None
    return sealed(int(id), os.fsencode(name), int(hash), str(stamp), int(present), cells)


def _write_pictures(
    connection: sqlite3.Connection, state: State, pictures: Iterable[Picture]
) -> list[int]:
    """Gives their ids. A copy goes with the last added picture that has it."""
    ask, ids, added = connection.execute, [], set()
    for row in map(_row_of, pictures):
        if old := find(connection, "pictures", row[0]):
            added |= {old[2]} if old[3] == ADDED else set()
        ask("REPLACE INTO pictures VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        state.totals["pictures"] += row[-1] - (old[-1] if old else 0)
        ids.append(row[0])
    for hash in added:
        if not ask(IS_ADDED, [hash]).fetchone() and (copy := find(connection, "copies", hash)):
            ask("DELETE FROM copies WHERE hash = ?", [hash])
            state.totals["copies"] -= copy[-1]
    return ids


def _write_aspects(connection: sqlite3.Connection, state: State, batch: Batch) -> None:
    """Each notes the ids that were taken, which its labels may name, in case all else is lost."""
    next_id = int(batch.settings.next_id)
    for name, content in batch.aspects.items():
        connection.execute("DELETE FROM aspects WHERE name = ?", [name])
        state.aspects.pop(name, None)
        if content is not None:
            definition = definition_checksum(name, next_id, content)
            row = sealed(str(name), state.version, next_id, definition, content)
            connection.execute("INSERT INTO aspects VALUES (?, ?, ?, ?, ?, ?)", row)
            state.aspects[name] = state.version


def _everything(connection: sqlite3.Connection, state: State) -> Changes:
    total = 0

    def summed() -> Iterator[Row]:
        nonlocal total
        listed = connection.execute(PICTURES)
        while rows := listed.fetchmany(256):
            total += sum(map(checksum, rows))
            yield from rows

    if not state.totals:
        if not given_3.is_well_formed(connection, state.settings["next_id"]):
            raise Mismatch("a row of its pictures is missing or malformed")
        aspects = given_3.aspects_of(connection)
        return _changes(state, True, connection.execute(PICTURES), dict(aspects))
    found = _changes(state, True, summed(), _aspects(connection, state, 0))
    if total != state.totals["pictures"]:
        raise Mismatch("its pictures do not match their checksums")
    return found


def _after(connection: sqlite3.Connection, state: State, since: tuple[int, str]) -> Changes:
    if get(connection, "versions", since[0])[:2] != since:
        raise Mismatch("it has another history")
    later = (get(connection, "versions", each + 1) for each in range(since[0], state.version))
    ids = sorted({id for row in later for id in json.loads(row[2])})
    rows = (get(connection, "pictures", id) for id in ids)
    return _changes(state, False, rows, _aspects(connection, state, since[0]))


def _aspects(connection: sqlite3.Connection, state: State, after: int) -> dict[str, bytes | None]:
    found: dict[str, bytes | None] = dict.fromkeys(state.aspects)
    for name, version in state.aspects.items():
        if version > after:
            _, written, _, _, found[name], _ = get(connection, "aspects", name)
            if written != version:
                raise Mismatch(f"its aspect {name} is out of date")
    return found


def _changes(
    state: State, everything: bool, rows: Iterable[Row], aspects: dict[str, bytes | None]
) -> Changes:
    given: dict[int, Cells] = {}

    def without_cells(row: Row) -> Row:
        if row[5]:
            given[row[0]] = dict(json.loads(row[5]))
        return row[:5]

    pictures = np.fromiter(map(without_cells, rows), PICTURE)
    version, settings = (state.version, state.token), Settings.from_json(state.settings)
    return Changes(version, everything, settings, state.table_file, pictures, given, aspects)
