"""For each table of an SQLite file, the sum of its rows' checksums, which every write keeps up."""

import sqlite3

from aspect_fsl.data.sqlite_files import checksum, schema_of


def _columns(connection: sqlite3.Connection) -> dict[str, list[str]]:
    listed = """SELECT own.name, each.name FROM sqlite_master AS own, pragma_table_info(own.name) AS each
        WHERE own.type = 'table' AND own.name != 'totals' AND own.name NOT LIKE 'sqlite_%'"""
    found: dict[str, list[str]] = {}
    for table, column in connection.execute(listed):
        found.setdefault(table, []).append(column)
    return found


def _summed(connection: sqlite3.Connection) -> dict[str, int]:
    tables = {each: connection.execute(f'SELECT * FROM "{each}"') for each in _columns(connection)}
    every = tables | {"sqlite_master": schema_of(connection)}
    return {table: sum(map(checksum, rows)) for table, rows in every.items()}


def has_totals(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'totals'").fetchone())


def add_totals(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE totals (name TEXT, total INTEGER)")
    connection.executemany("INSERT INTO totals VALUES (?, ?)", _summed(connection).items())


def totals_agree(connection: sqlite3.Connection) -> bool:
    return dict(connection.execute("SELECT * FROM totals")) == _summed(connection)


def keep_totals(connection: sqlite3.Connection) -> None:
    """Through triggers of this connection alone, so that any program can still open the file."""
    connection.create_function("checksum", -1, lambda *row: checksum(row), deterministic=True)
    # The rows that REPLACE deletes fire triggers only with this setting.
    script = ["PRAGMA recursive_triggers = ON; PRAGMA temp_store = MEMORY"]
    for table, columns in _columns(connection).items():
        new, old = (
            f"checksum({', '.join(f'{row}.{each}' for each in columns)})" for row in ("new", "old")
        )
        for event, change in {
            "INSERT": new,
            "DELETE": f"-{old}",
            "UPDATE": f"{new} - {old}",
        }.items():
            script.append(
                f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON main.{table} BEGIN "
                f"UPDATE totals SET total = total + {change} WHERE name = '{table}'; END"
            )
    connection.executescript(";".join(script))
