"""The tables of `given.sqlite`, and how each row proves to be as it was written.

A row ends in the checksum of its other columns. The one row of `state` lists the aspects, and holds the
sums of the pictures' and the copies' checksums, so that a row that is missing or stale shows too.
"""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from aspect_fsl.data.sqlite_files import checksum, schema_of
from aspect_fsl.stores.batch import ADDED

FORMAT_VERSION = 4
PAGE = 4096
# `versions` has the ids that each of the last writes changed, so that a reader can catch up.
SCHEMA = f"""
PRAGMA page_size = {PAGE};
PRAGMA auto_vacuum = NONE;
BEGIN;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE state (id INTEGER PRIMARY KEY, content BLOB, checksum INTEGER);
CREATE TABLE versions (version INTEGER PRIMARY KEY, token TEXT, ids BLOB, checksum INTEGER);
CREATE TABLE aspects (
    name TEXT, version INTEGER, next_id INTEGER, definition INTEGER, content BLOB, checksum INTEGER
);
CREATE TABLE copies (hash INTEGER PRIMARY KEY, jpeg BLOB, checksum INTEGER);
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, name BLOB, hash INTEGER, stamp TEXT, present INTEGER, given TEXT,
    checksum INTEGER
);
CREATE UNIQUE INDEX named ON aspects (name);
CREATE INDEX added ON pictures (hash) WHERE stamp = '{ADDED}' AND present;
COMMIT;
"""
KEYS = {"state": "id", "versions": "version", "aspects": "name", "copies": "hash", "pictures": "id"}
Row = tuple[Any, ...]


class Mismatch(Exception):
    """The file is not as it was written."""


@dataclass
class State:
    """
    Attributes:
        aspects: The version that wrote each.
        totals: By table, the sum of its checksums. Version 3 has none.
    """

    version: int
    token: str
    settings: dict[str, Any]
    table_file: str | None = None
    aspects: dict[str, int] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)

    def to_row(self) -> Row:
        return sealed(0, json.dumps(vars(self)).encode())

    @classmethod
    def from_row(cls, row: Row) -> "State":
        return cls(**json.loads(row[1]))


def sealed(*values: Any) -> Row:
    """With their checksum."""
    has_blob = isinstance(values[-1], bytes)
    return *values, checksum(values[:-1], values[-1]) if has_blob else checksum(values)


def is_sound(row: Row) -> bool:
    return sealed(*row[:-1])[-1] == row[-1]


def find(connection: sqlite3.Connection, table: str, key: object) -> Row | None:
    row = connection.execute(f"SELECT * FROM {table} WHERE {KEYS[table]} = ?", [key]).fetchone()
    if row and not (row[0] == key and is_sound(row)):
        raise Mismatch(f"a row of its {table} has changed")
    return row


def get(connection: sqlite3.Connection, table: str, key: object) -> Row:
    if not (row := find(connection, table, key)):
        raise Mismatch(f"a row of its {table} is missing")
    return row


def check_total(connection: sqlite3.Connection, table: str, state: State) -> None:
    rows = connection.execute(f"SELECT * FROM {table}")
    if sum(row[-1] for row in rows if is_sound(row)) != state.totals[table]:
        raise Mismatch(f"its {table} do not match their checksums")


@cache
def expected_schema() -> list[Row]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SCHEMA)
        return schema_of(connection)
