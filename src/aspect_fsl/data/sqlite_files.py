"""Opening an SQLite file, and telling damage from a file that only cannot be used just now."""

import os
import sqlite3
import zlib
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_TOOBIG")
CURES = {
    "SQLITE_BUSY": "another process holds it, so try again",
    "SQLITE_LOCKED": "another process holds it, so try again",
    "SQLITE_FULL": "make room, and run it again",
    "SQLITE_IOERR": "check its disk or share, make room, and run it again",
}


def uri(file: PurePath, mode: str) -> str:
    """Of an absolute path. SQLite takes no host, so a share's server belongs to the path."""
    path = quote(os.fsencode(file.as_posix()), safe="/:")
    return f"file:///{path.removeprefix('/')}?mode={mode}"


def connect(file: Path, mode: str = "rw", **options: Any) -> sqlite3.Connection:
    """It creates no file. Nothing is read yet, so a failure here is never damage."""
    try:
        return sqlite3.connect(uri(file.absolute(), mode), timeout=60, uri=True, **options)
    except sqlite3.Error as error:
        raise unusable(file, error) from error


def kind_of(error: BaseException) -> str:
    """SQLite's primary result code, such as SQLITE_BUSY."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def is_damage(error: BaseException) -> bool:
    # Python itself fails on text that is no UTF-8, in a cell or in SQLite's message.
    undecodable = isinstance(error, UnicodeDecodeError) or "Could not decode" in str(error)
    return undecodable or kind_of(error) in DAMAGE


def unusable(file: Path, error: BaseException) -> OSError:
    cure = CURES.get(kind_of(error), "check that it is there, and your rights to it and its folder")
    return OSError(None, f"cannot use it ({error}); {cure}.", os.fspath(file))


def checksum(row: tuple[Any, ...], content: bytes = b"") -> int:
    """Of values as SQLite gives them, and of a blob that is too large to spell out."""
    return zlib.crc32(content, zlib.crc32(ascii(row).encode()))


def schema_of(connection: sqlite3.Connection) -> list[tuple[str, ...]]:
    listed = "SELECT type, name, tbl_name, sql FROM main.sqlite_master"
    return connection.execute(f"{listed} WHERE name NOT LIKE 'sqlite_stat_' ORDER BY 2").fetchall()
