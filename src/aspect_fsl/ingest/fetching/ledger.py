"""What a run knows of each picture. It lies in a scratch file, so that memory does not grow with it."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple
from unicodedata import normalize

import pandas as pd

from aspect_fsl.model.basis import SAMPLE
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import ADDED, NO_CELLS, Cells, File, Picture, parts_of

# `before` has the last that was fetched of each name, and `files` what the source holds now. A `key` is a
# name in one Unicode form.
SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16000;
CREATE TABLE listed (name BLOB, address BLOB, stamp TEXT, variant TEXT, line TEXT, cells TEXT);
CREATE UNIQUE INDEX by_name ON listed (name, variant);
CREATE TABLE before (name BLOB PRIMARY KEY, hash INT, stamp TEXT) WITHOUT ROWID;
CREATE TABLE files (name BLOB PRIMARY KEY, hash INT, stamp TEXT, key BLOB, id INT) WITHOUT ROWID;
CREATE TABLE problems (name BLOB PRIMARY KEY, cause BLOB, is_gone INT) WITHOUT ROWID;
CREATE TABLE known (
    id INTEGER PRIMARY KEY, name BLOB, hash INT, stamp TEXT, present INT, given TEXT, key BLOB
);
CREATE INDEX known_name ON known (name);
"""
# A file that is as it was, with no cell of the user's, needs no more thought. The others are loose.
SETTLE = f"""
UPDATE files SET id = (
    SELECT id FROM known k WHERE k.name = files.name AND k.hash = files.hash
    AND present AND given IS NULL AND k.stamp <> '{ADDED}'
)
"""
# The labels of a picture that is replaced may pass to a copy of it.
UNSETTLE = """
UPDATE files SET id = NULL WHERE hash IN (
    SELECT hash FROM known WHERE present AND key IN (SELECT key FROM files WHERE id IS NULL)
    AND id NOT IN (SELECT id FROM files WHERE id NOT NULL)
)
"""
LOOSE = """
CREATE TABLE loose AS SELECT * FROM known WHERE id NOT IN (SELECT id FROM files WHERE id NOT NULL) AND (
    ? OR present OR given NOT NULL
    OR hash IN (SELECT hash FROM files WHERE id IS NULL) OR key IN (SELECT key FROM files WHERE id IS NULL)
)
"""
IS_LOOSE = """
id IS NULL AND (
    hash IN (SELECT hash FROM loose) OR key IN (SELECT key FROM loose)
    OR (SELECT is_related(cells) FROM listed l WHERE l.name = files.name)
)
"""


class Listed(NamedTuple):
    """
    Attributes:
        address: What to fetch. It may hold secrets. Empty if the cell names nothing that we fetch.
        stamp: What the listing knows of its state.
        variant: What tells it from others of its name.
        cells: Its row, if it has one.
    """

    name: str
    address: str
    stamp: str = ""
    variant: str = ""
    line: str = ""
    cells: Sequence[str] | None = None


class Job(NamedTuple):
    """
    Attributes:
        stamp: The listing's, if it gives one.
        before: The file that the store has all of, if any.
    """

    name: str
    address: str
    stamp: str
    before: File | None


class Problem(NamedTuple):
    """`is_gone` if a picture that the index has of it is to go."""

    name: str
    cause: str
    is_gone: bool


class Ledger:
    """SQLite deletes the file as it opens it, so even a kill leaves no URL behind."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("", isolation_level=None)
        self._connection.executescript(f"{SCHEMA} BEGIN")
        self._ask, self._each_of = self._connection.execute, self._connection.executemany
        self.repeats, self.repeated = 0, list[str]()

    def close(self) -> None:
        self._connection.close()

    def count(self, rows: str) -> int:
        return self._ask(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def add(self, pictures: Iterable[Listed]) -> None:
        """One that is listed again keeps its first row."""
        for name, address, stamp, variant, line, cells in pictures:
            key, row = (os.fsencode(name), variant), None if cells is None else json.dumps(cells)
            values = key[0], os.fsencode(address), stamp, variant, line, row
            if not self._ask(
                "INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?, ?)", values
            ).rowcount:
                first = self._ask("SELECT cells FROM listed WHERE name = ? AND variant = ?", key)
                if address and first.fetchone()[0] != row:
                    self.repeats += 1
                    self.repeated = [*self.repeated, f"{name} on line {line}"][:4]

    def names(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self._ask("SELECT name FROM listed")]

    def set_rows(self, rows: pd.DataFrame | None) -> None:
        """By their `file_name`."""
        if rows is not None:
            rows = rows.drop_duplicates("file_name").set_index("file_name").fillna("")
            pairs = zip(
                map(json.dumps, rows.to_numpy(object).tolist()),
                map(os.fsencode, rows.index),
                strict=True,
            )
            self._each_of("UPDATE listed SET cells = ? WHERE name = ?", pairs)

    def name_apart(self) -> None:
        """Where URLs differ only in their query."""
        self._ask(
            "UPDATE listed SET name = CAST(name || '~' || variant AS BLOB) "
            "WHERE name IN (SELECT name FROM listed GROUP BY name HAVING count(*) > 1)"
        )

    def know(self, old: View | None) -> None:
        self._ask("DELETE FROM known")
        for part in () if old is None else old.in_parts():
            self._each_of(
                "INSERT INTO known VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    (
                        id,
                        os.fsencode(name),
                        *rest,
                        json.dumps(dict(given)) if given else None,
                        _key(name),
                    )
                    for id, name, *rest, given in part
                ),
            )

    def remember(self, fetched: Iterable[File]) -> None:
        self._ask(
            "REPLACE INTO before SELECT name, hash, stamp FROM known WHERE present AND stamp <> ?",
            [ADDED],
        )
        named = ((os.fsencode(name), *rest) for name, *rest in fetched)
        self._each_of("REPLACE INTO before VALUES (?, ?, ?)", named)

    def known(self, stamp: str) -> list[Picture]:
        return _pictures(self._ask("SELECT * FROM known WHERE stamp = ?", [stamp]))

    def unaddressed(self) -> Iterator[str]:
        """The names of the cells that hold nothing to fetch."""
        return (
            os.fsdecode(name)
            for (name,) in self._ask("SELECT name FROM listed WHERE address = x''")
        )

    def jobs(self) -> Iterator[list[Job]]:
        """In parts, for those that are not yet among the files."""
        text = (
            "SELECT l.name, address, l.stamp, b.hash, b.stamp FROM listed l LEFT JOIN before b USING (name) "
            "WHERE l.rowid BETWEEN ? AND ? AND address <> x'' AND l.name NOT IN (SELECT name FROM files)"
        )
        for rows in parts_of(self.count("listed")):
            found = self._ask(text, (rows.start + 1, rows.stop)).fetchall()
            yield [
                Job(
                    name := os.fsdecode(raw),
                    os.fsdecode(address),
                    stamp,
                    None if old[0] is None else File(name, *old),
                )
                for raw, address, stamp, *old in found
            ]

    def take(self, files: Iterable[File], problems: Iterable[Problem] = ()) -> None:
        named = ((os.fsencode(name), *rest, _key(name)) for name, *rest in files)
        self._each_of("REPLACE INTO files VALUES (?, ?, ?, ?, NULL)", named)
        failed = ((os.fsencode(name), os.fsencode(cause), gone) for name, cause, gone in problems)
        self._each_of("REPLACE INTO problems VALUES (?, ?, ?)", failed)

    def problems(self) -> Iterator[tuple[Problem, str, File | None]]:
        """Each with its line, and with the file that was there before."""
        found = self._ask(
            "SELECT p.*, line, hash, b.stamp FROM listed JOIN problems p USING (name) "
            "LEFT JOIN before b USING (name) ORDER BY listed.rowid"
        )
        for raw, cause, is_gone, line, hash, stamp in found:
            problem = Problem(os.fsdecode(raw), os.fsdecode(cause), is_gone)
            yield problem, line, None if hash is None else File(problem.name, hash, stamp)

    def hosts(self) -> set[str]:
        """Those that have given a picture."""
        found = self._ask("SELECT DISTINCT substr(name, 1, instr(name, x'2f') - 1) FROM files")
        return {os.fsdecode(host) for (host,) in found}

    def loose_pictures(self, every: bool) -> list[Picture]:
        """Those that are not as they were, or that have cells of the user's."""
        if not every:
            self._ask(SETTLE)
            self._ask(UNSETTLE)
        self._ask(LOOSE, [every])
        return _pictures(self._ask("SELECT * FROM loose ORDER BY id"))

    def loose_files(self, is_related: Callable[[list[str]], bool]) -> list[File]:
        """Take out those that may be one of those pictures: by content, by name or by their cells."""
        self._connection.create_function(
            "is_related", 1, lambda cells: bool(cells) and is_related(json.loads(cells))
        )
        found = self._ask(
            f"SELECT name, hash, stamp FROM files WHERE {IS_LOOSE} ORDER BY name"
        ).fetchall()
        self._each_of("DELETE FROM files WHERE name = ?", (each[:1] for each in found))
        return [File(os.fsdecode(name), *rest) for name, *rest in found]

    def files(self) -> Iterator[File]:
        found = self._ask("SELECT name, hash, stamp FROM files")
        return (File(os.fsdecode(name), *rest) for name, *rest in found)

    def lowest(self) -> list[int]:
        found = self._ask("SELECT DISTINCT hash FROM files ORDER BY hash LIMIT ?", [SAMPLE])
        return [hash for (hash,) in found]

    def number(self, first: int, loose: Iterable[Picture]) -> None:
        """Give the new files their ids, in the order of their names."""
        self._ask("CREATE TABLE ids (id INTEGER PRIMARY KEY, name BLOB)")
        self._ask("INSERT INTO ids SELECT id, name FROM files WHERE id NOT NULL")
        new = (
            name for (name,) in self._ask("SELECT name FROM files WHERE id IS NULL ORDER BY name")
        )
        self._each_of("INSERT INTO ids VALUES (?, ?)", zip(count(first), new))
        named = ((each.id, os.fsencode(each.name)) for each in loose if each.present)
        self._each_of("INSERT INTO ids VALUES (?, ?)", named)

    def changed(self) -> Iterator[Picture]:
        """The new files, and the settled ones with another stamp."""
        found = self._ask(
            "SELECT i.id, f.name, f.hash, f.stamp FROM ids i CROSS JOIN files f USING (name) "
            "LEFT JOIN known k ON k.id = f.id WHERE k.stamp IS NOT f.stamp"
        )
        return (Picture(id, os.fsdecode(name), *rest) for id, name, *rest in found)

    def cells_of(self, name: str) -> list[str] | None:
        found = self._ask("SELECT cells FROM listed WHERE name = ?", [os.fsencode(name)]).fetchone()
        return json.loads(found[0]) if found and found[0] else None

    def rows(self, headings: list[str], ids: range) -> list[Cells]:
        text = "SELECT id, cells FROM ids CROSS JOIN listed USING (name) WHERE id BETWEEN ? AND ?"
        found: dict[int, Cells] = {
            id: {key: cell for key, cell in zip(headings, json.loads(cells), strict=True) if cell}
            for id, cells in self._ask(text, (ids[0], ids[-1]))
            if cells
        }
        return [found.get(id, {}) for id in ids]


def _key(name: str) -> bytes:
    return os.fsencode(normalize("NFC", name))


def _pictures(rows: Iterable[Any]) -> list[Picture]:
    return [
        Picture(
            id,
            os.fsdecode(name),
            hash,
            stamp,
            bool(present),
            json.loads(given) if given else NO_CELLS,
        )
        for id, name, hash, stamp, present, given, _ in rows
    ]
