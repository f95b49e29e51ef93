"""A collection's schema in PostgreSQL, and the connections to it."""

import queue
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Unavailable

FORMAT_VERSION = 1
DEFAULT_NAME = "aspect_fsl"
MARK = "an aspect-fsl collection"
# Every write first updates `state`, so writers take turns and ids rise in the order of the commits.
TABLES = """
CREATE TABLE {state} (
    format_version int, version bigint, pictures bigint, aspects bigint, settings json, sample bytea
);
CREATE TABLE {model} (file text PRIMARY KEY, content bytea);
CREATE TABLE {aspects} (name text PRIMARY KEY, content bytea);
CREATE TABLE {pictures} (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name bytea UNIQUE, hash bigint, cells jsonb, embedding bytea
);
ALTER TABLE {pictures} ALTER embedding SET STORAGE EXTERNAL;
CREATE TABLE {copies} (hash bigint PRIMARY KEY, jpeg bytea);
CREATE TABLE {spaces} (key text PRIMARY KEY, filled_to bigint);
"""


class Session:
    """One transaction. In a statement, `{pictures}` is that table of the collection, with its name quoted."""

    def __init__(self, connection: psycopg.Connection, name: str) -> None:
        self.connection, self.name = connection, name

    def statement(self, text: str, **parts: sql.Composable) -> sql.Composed:
        tables = {each: sql.Identifier(self.name, each) for each in re.findall(r"{(\w+)}", text)}
        return sql.SQL(text).format(**tables | parts)

    def __call__(self, text: str, *values: Any, **parts: sql.Composable) -> list[Any]:
        # Never prepared: the best plan for a filter depends on its values.
        cursor = self.connection.execute(
            self.statement(text, **parts), values or None, binary=bool(values), prepare=False
        )
        return cursor.fetchall() if cursor.description else []

    def copy(
        self,
        text: str,
        rows: Iterator[tuple[Any, ...]],
        types: list[str] | None = None,
        **parts: sql.Composable,
    ) -> None:
        with self.connection.cursor().copy(self.statement(text, **parts)) as stream:
            if types:
                stream.set_types(types)
            for row in rows:
                stream.write_row(row)


class Database:
    """
    Args:
        url: As libpq takes it, and after `#` the collection's name, which is its schema's.
    """

    def __init__(self, url: str) -> None:
        address, _, name = url.partition("#")
        self.name = unquote(name) or DEFAULT_NAME
        if len(self.name.encode()) > 63 or re.search("[%\0]", self.name):
            raise InputError("A collection's name has at most 63 bytes, and no % sign.")
        try:
            self._options: dict[str, Any] = {"connect_timeout": 10} | conninfo_to_dict(address)
        except psycopg.Error:
            raise InputError(
                "Cannot read the URL; write it as postgresql://user@host:5432/database."
            ) from None
        # Never the password.
        self.title = f"{self._options.get('host', 'localhost')}/{self._options.get('dbname', '')}#{self.name}"
        self._idle: queue.SimpleQueue[psycopg.Connection] = queue.SimpleQueue()

    def _begin(self, how: str) -> psycopg.Connection:
        while True:
            try:
                connection, fresh = self._idle.get_nowait(), False
            except queue.Empty:
                connection, fresh = psycopg.connect(**self._options, autocommit=True), True
            try:
                connection.execute(how)
                return connection
            except psycopg.OperationalError:
                # It was lost while it lay idle.
                connection.close()
                if fresh:
                    raise

    @contextmanager
    def session(self, writing: bool) -> Iterator[Session]:
        try:
            connection = self._begin(
                "BEGIN" if writing else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            )
            try:
                yield Session(connection, self.name)
                connection.execute("COMMIT")
            finally:
                if not connection.closed:
                    connection.rollback()
                    self._idle.put(connection)
        except psycopg.OperationalError as error:
            raise Unavailable(
                f"No connection to PostgreSQL at {self.title} ({_cause(error)}); try again."
            ) from None
        except psycopg.errors.UndefinedTable:
            raise InputError(
                f"{self.title} is no collection; fill it with aspect-fsl copy."
            ) from None
        except psycopg.Error as error:
            raise InputError(f"PostgreSQL at {self.title} refused: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
