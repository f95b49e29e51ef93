"""The `given.sqlite` of version 3. It has no checksums, so only its form can be checked."""

import json
import sqlite3
from typing import Any

VERSION = 3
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


def aspects_of(connection: sqlite3.Connection) -> dict[str, bytes]:
    return dict(connection.execute("SELECT name, content FROM aspects ORDER BY rowid"))


def copy_of(connection: sqlite3.Connection, hash: int) -> bytes | None:
    found = connection.execute("SELECT jpeg FROM copies WHERE hash = ?", [hash]).fetchone()
    return found and found[0]
