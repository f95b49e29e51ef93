"""The `given.sqlite` of version 3. It has no checksums, so only its form can be checked."""

import json
import sqlite3
from typing import Any

VERSION = 3
# In the order in which they were made, which decides the page that each begins on.
TABLES = """
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = NONE;
CREATE TABLE versions (version INTEGER PRIMARY KEY, token TEXT);
CREATE TABLE state (settings TEXT, table_file TEXT);
CREATE TABLE aspects (name TEXT PRIMARY KEY, version INTEGER, content BLOB);
CREATE TABLE copies (hash INTEGER PRIMARY KEY, jpeg BLOB);
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, name BLOB, hash INTEGER, stamp TEXT, present INTEGER, given TEXT,
    version INTEGER
);
"""
MALFORMED = """SELECT count(*), total(
    id NOT BETWEEN 0 AND ?1 - 1 OR typeof(name) != 'blob' OR typeof(hash) != 'integer'
    OR typeof(stamp) != 'text' OR present NOT IN (0, 1)
) FROM pictures"""


def state_of(connection: sqlite3.Connection) -> dict[str, Any]:
    """As version 4 records it, without the totals."""
    ask = connection.execute
    settings, table_file = ask("SELECT * FROM state").fetchone()
    version, token = ask("SELECT * FROM versions ORDER BY 1 DESC LIMIT 1").fetchone()
    return {
        "version": version,
        "token": token,
        "settings": json.loads(settings),
        "table_file": table_file,
        "aspects": dict(ask("SELECT name, version FROM aspects ORDER BY rowid")),
    }


def is_well_formed(connection: sqlite3.Connection, count: int) -> bool:
    """Whether it has so many pictures, with the right types."""
    return connection.execute(MALFORMED, [count]).fetchone() == (count, 0)


def is_picture(row: tuple[Any, ...]) -> bool:
    """Whether a row of `pictures` has the right types."""
    try:
        cells = json.loads(row[5] or "{}")
    except (ValueError, TypeError):
        return False
    is_typed = tuple(map(type, row[:4])) == (int, bytes, int, str)
    return is_typed and row[4] in (0, 1) and isinstance(cells, dict)


def aspects_of(connection: sqlite3.Connection) -> dict[str, bytes]:
    return dict(connection.execute("SELECT name, content FROM aspects ORDER BY rowid"))


def copy_of(connection: sqlite3.Connection, hash: int) -> bytes | None:
    found = connection.execute("SELECT jpeg FROM copies WHERE hash = ?", [hash]).fetchone()
    return found and found[0]
