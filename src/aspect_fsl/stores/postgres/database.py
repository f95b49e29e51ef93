"""The connections to PostgreSQL, and transactions on one collection's schema."""

import errno
import logging
import re
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np
import psycopg
from psycopg import errors, sql
from psycopg.types.json import Jsonb
from psycopg_pool import ConnectionPool, PoolTimeout

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Forbidden, Unavailable
from aspect_fsl.stores.postgres.address import Address

MOST_CONNECTIONS = 16
# In seconds, for a connection of the pool.
PATIENCE = 10
# Probes keep a firewall from dropping a quiet connection, and end a lost one after two minutes.
KEEPALIVES = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
DEFAULT_OPTIONS = {"connect_timeout": 10, "tcp_user_timeout": 120_000} | KEEPALIVES
# The server must not end the connection that holds a lock, unless its client is lost.
HOLDING = {f"tcp_{name}": value for name, value in KEEPALIVES.items()} | {
    f"{name}_timeout": 0 for name in ("idle_session", "idle_in_transaction_session", "transaction")
}
# Behind PgBouncer, each transaction may get another server process, which lacks what was prepared.
OWN_OPTIONS: dict[str, Any] = {"client_encoding": "utf8", "prepare_threshold": None}

# Whatever fails is raised too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


def _composed(text: str, schema: str, /, **parts: sql.Composable) -> sql.Composed:
    tables = {each: sql.Identifier(schema, each) for each in re.findall(r"{(\w+)}", text)}
    return sql.SQL(text).format(**tables | parts)


@lru_cache(maxsize=1024)
def _rendered(text: str, schema: str) -> bytes:
    return _composed(text, schema).as_bytes()


class Session:
    """One transaction. In a statement, `{pictures}` is that table of the collection, with its name quoted."""

    def __init__(self, connection: psycopg.Connection, name: str, first: list[Any]) -> None:
        self.connection, self.name, self.first = connection, name, first

    def statement(self, text: str, **parts: sql.Composable) -> sql.Composed | bytes:
        return _composed(text, self.name, **parts) if parts else _rendered(text, self.name)

    def __call__(self, text: str, *values: Any, **parts: sql.Composable) -> list[Any]:
        statement = self.statement(text, **parts)
        cursor = self.connection.execute(statement, values or None, binary=bool(values))
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def numbers(self, text: str, *values: Any) -> np.ndarray:
        """A statement's one column of `bigint`, sorted. As rows, each would take twenty times the memory."""
        joined = f"SELECT string_agg(int8send(number), '') FROM ({text}) AS found (number)"
        return np.sort(np.frombuffer(self(joined, *values)[0][0] or b"", ">i8").astype(np.int64))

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
    def __init__(self, url: str) -> None:
        address = Address.of(url)
        self.name, self._server = address.name, address.server
        self.title = f"{self._server}#{self.name}"
        self._options: dict[str, Any] = DEFAULT_OPTIONS | address.options | OWN_OPTIONS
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
    def session(self, writing: bool, first: str = "") -> Iterator[Session]:
        """`first` is a statement that travels with the BEGIN. Its rows are the session's `first`."""
        level = "READ COMMITTED" if writing else "REPEATABLE READ READ ONLY"
        # Pictures are encoded while a transaction waits, which a managed server would soon end.
        begin = f"BEGIN ISOLATION LEVEL {level}; SET LOCAL idle_in_transaction_session_timeout = 0"
        opening = _rendered(f"{begin}; {first}", self.name)
        last_try = time.monotonic() + PATIENCE
        with self._naming_faults():
            for _ in range(MOST_CONNECTIONS + 1):
                with self._pool.connection() as connection:
                    try:
                        cursor = connection.execute(opening).set_result(-1)
                    except psycopg.OperationalError:
                        if time.monotonic() > last_try:
                            raise
                        # It was lost while it lay idle. The pool's own check would pause after each.
                        psycopg.connect(**self._options).close()
                        continue
                    yield Session(connection, self.name, cursor.fetchall() if first else [])
                    return
            raise psycopg.OperationalError("it keeps breaking")

    @contextmanager
    def lock(self, purpose: str) -> Iterator[bool]:
        """Whether this process got the collection's lock. It ends with its own connection."""
        with self._naming_faults():
            connection = psycopg.connect(**self._options, autocommit=True)
        with closing(connection):
            with self._naming_faults():
                ask = Session(connection, self.name, [])
                # A pooler hands a session on between transactions, so there only one of those can hold it.
                is_pooled = ask("SELECT pg_backend_pid()") != [(connection.info.backend_pid,)]
                ask("BEGIN ISOLATION LEVEL READ COMMITTED")
                ask(
                    "SELECT set_config(name, value, %s) FROM jsonb_each_text(%s) AS own (name, value) "
                    "JOIN pg_settings USING (name)",
                    *(is_pooled, Jsonb(HOLDING)),
                )
                take = "pg_try_advisory_xact_lock" if is_pooled else "pg_try_advisory_lock"
                ((is_held,),) = ask(
                    f"SELECT {take}(hashtext(%s), hashtext(%s))", purpose, self.name
                )
                # Either ends the last statement's snapshot, which would hold up VACUUM.
                ask("SELECT" if is_pooled else "COMMIT")
            try:
                yield is_held
            finally:
                # After a mere close, the next run might come before the server has let go.
                with suppress(psycopg.Error):
                    ask("ROLLBACK" if is_pooled else "SELECT pg_advisory_unlock_all()")

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            try:
                yield
            except PoolTimeout:
                psycopg.connect(**self._options).close()
                raise Unavailable(
                    f"All connections to PostgreSQL at {self._server} are busy; try again."
                ) from None
        except psycopg.Error as error:
            raise self._named(error) from None

    def _named(self, error: psycopg.Error) -> Exception:
        cause, state = str(error).strip().partition("\n")[0].rstrip("."), error.sqlstate or "08"
        server = f"PostgreSQL at {self.title}"
        if isinstance(error, psycopg.OperationalError) and state.startswith(("08", "57P")):
            # Not the name, which after `?password=` may be the rest of that.
            return Unavailable(
                f"No connection to PostgreSQL at {self._server} ({cause}); try again."
            )
        if isinstance(error, errors.DiskFull):
            return OSError(errno.ENOSPC, f"{server} has no room left ({cause})")
        if isinstance(error, errors.QueryCanceled | errors.LockNotAvailable):
            return Unavailable(
                f"{server} stopped a statement ({cause}); try again, or raise the role's timeout."
            )
        if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            return Forbidden(
                f"{server} does not allow that ({cause}); use a role with more rights."
            )
        if isinstance(error, errors.UndefinedTable):
            return Unavailable(
                f"{self.title} has lost a table ({cause}); restore it, or copy it again."
            )
        if state.startswith(("40", "53", "58")):
            return Unavailable(f"{server} failed ({cause}); try again.")
        return InputError(f"{server} refused: {cause}.")


def as_array(numbers: Iterable[int]) -> str:
    """For `bigint[]`. psycopg takes longer over a list than the server over the statement."""
    return f"{{{','.join(map(str, numbers))}}}"


def as_ids(rows: list[Any]) -> np.ndarray:
    return np.array([id for (id,) in rows], np.int64)
