"""The changes to an index since its files were written, in SQLite, so that each costs little."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# The stamp of a picture that lies in no folder.
ADDED = "added"
CHANGES = "CREATE TABLE changes (number INTEGER PRIMARY KEY, name, stamp, hash, embedding, row)"
COPIES = "CREATE TABLE copies (hash INTEGER PRIMARY KEY, jpeg BLOB)"


@dataclass(frozen=True)
class Entry:
    """All that is known of a picture that was added or changed.

    Attributes:
        derived: Its vector in each space that has been asked for.
    """

    stamp: str
    hash: int
    embedding: np.ndarray
    row: dict[str, str]
    derived: dict[str, np.ndarray] = field(default_factory=dict)


@contextmanager
def _transaction(file: Path) -> Iterator[sqlite3.Connection]:
    if not file.exists():
        raise FileNotFoundError(2, "No such file", os.fspath(file))
    try:
        with closing(sqlite3.connect(file, timeout=30)) as connection, connection:
            yield connection
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def create(file: Path, schema: str) -> str:
    file.touch()
    with _transaction(file) as connection:
        connection.execute(schema)
    return file.name


def append(file: Path, name: str, entry: Entry | None) -> None:
    """With no entry, the picture is removed."""
    values: list[Any] = [None] * 4
    if entry:
        values = [entry.stamp, entry.hash, entry.embedding.tobytes(), json.dumps(entry.row)]
    with _transaction(file) as connection:
        connection.execute(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)", [os.fsencode(name), *values]
        )


def read(file: Path, after: int, like: np.ndarray) -> list[tuple[str, Entry | None]]:
    """The changes but for the first few. Their embeddings have the shape and type of `like`."""
    with _transaction(file) as connection:
        rows = connection.execute(
            "SELECT * FROM changes WHERE number > ? ORDER BY number", [after]
        ).fetchall()
    return [
        (
            os.fsdecode(name),
            values
            and Entry(
                stamp, hash, np.frombuffer(values, like.dtype).reshape(like.shape), json.loads(row)
            ),
        )
        for _, name, stamp, hash, values, row in rows
    ]


def keep_copy(file: Path, hash: int, jpeg: bytes) -> None:
    with _transaction(file) as connection:
        connection.execute("INSERT OR IGNORE INTO copies VALUES (?, ?)", [hash, jpeg])


def read_copy(file: Path, hash: int) -> bytes | None:
    with _transaction(file) as connection:
        found = connection.execute("SELECT jpeg FROM copies WHERE hash = ?", [hash]).fetchone()
    return found and found[0]
