"""The connections to PostgreSQL, and transactions on one collection's schema."""

import logging
import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Unavailable

DEFAULT_NAME = "aspect_fsl"
MOST_CONNECTIONS = 16
# In seconds, for a connection of the pool.
PATIENCE = 10

# Whatever fails is raised too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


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
        self, into: str, types: str, rows: Iterable[tuple[Any, ...]], **parts: sql.Composable
    ) -> None:
        statement = self.statement(f"COPY {into} FROM STDIN (FORMAT BINARY)", **parts)
        with self.connection.cursor().copy(statement) as stream:
            stream.set_types(types.split())
            for row in rows:
                stream.write_row(row)

    def table(self, name: str) -> sql.Identifier:
        return sql.Identifier(self.name, name)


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
        with self._naming_faults():
            # The pool would go on trying, and would not say why it fails.
            psycopg.connect(**self._options).close()
        self._pool = ConnectionPool(
            kwargs=self._options | {"autocommit": True},
            min_size=1,
            max_size=MOST_CONNECTIONS,
            open=True,
            timeout=PATIENCE,
            reconnect_timeout=1,
        )
        weakref.finalize(self, self._pool.close)

    @contextmanager
    def session(self, writing: bool) -> Iterator[Session]:
        begin = "BEGIN" if writing else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self._naming_faults():
            for _ in range(MOST_CONNECTIONS + 1):
                with self._pool.connection() as connection:
                    try:
                        connection.execute(begin)
                    except psycopg.OperationalError:
                        # It was lost while it lay idle. The pool's own check would pause after each.
                        psycopg.connect(**self._options).close()
                        continue
                    yield Session(connection, self.name)
                    return
            raise psycopg.OperationalError("it keeps breaking")

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except psycopg.OperationalError as error:
            raise Unavailable(
                f"No connection to PostgreSQL at {self.title} ({_cause(error)}); try again."
            ) from None
        except psycopg.errors.UndefinedTable as error:
            raise Unavailable(
                f"{self.title} is being replaced, or has lost a table ({_cause(error)}); try again."
            ) from None
        except psycopg.Error as error:
            raise InputError(f"PostgreSQL at {self.title} refused: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
