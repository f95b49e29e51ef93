"""A new `given.sqlite` from the rows of a damaged one that still match their checksums.

Version 3 has none, so there every row counts that has the right form, and the user is told so.
"""

import json
import os
import shutil
import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from aspect_fsl.data.listing import some
from aspect_fsl.data.sqlite_files import connect, is_damage, unusable
from aspect_fsl.migrations import given_3
from aspect_fsl.model.packing import unpack
from aspect_fsl.storage import staged, sync
from aspect_fsl.stores.batch import ADDED, Batch, Picture
from aspect_fsl.stores.folder.definitions import definition_checksum, definition_of
from aspect_fsl.stores.folder.given import Given, picture_of
from aspect_fsl.stores.folder.schema import KEYS, PAGE, SCHEMA, Row, State, is_sound, sealed
from aspect_fsl.stores.settings import Settings

# The bytes of SQLite's header that count the pages. With zeros, it goes by the file's size.
PAGE_COUNT = slice(28, 32)
UNVERIFIED = (
    " It was written before indexes had checksums, so what was saved may have errors, and more may be "
    "missing; look over your labels and cells."
)


class NoSettings(Exception):
    """Neither the file nor the manifest has them, so nothing can be saved."""


def salvage(file: Path, known: Settings | None) -> str:
    """Keep the damaged file beside it, and say what became of its content.

    Args:
        known: The manifest's settings, for a file that has lost its own.
    """
    prefix = f"damaged-{uuid.uuid4().hex[:8]}-"
    kept = f"It is kept as {prefix}{file.name}. " * file.exists()
    try:
        with staged(file) as path:
            (new := Given(path)).create()
            with _readable(file, path) as connection:
                if any(map(is_sound, _rows(connection, "pictures", ()))):
                    report = _save(connection, new, known, file.parent)
                else:
                    with _sealed_from_version_3(file, path.with_name("older"), known) as older:
                        report = _save(older or connection, new, known, file.parent)
                    report += UNVERIFIED * bool(older)
            _set_aside(file, prefix)
    except NoSettings:
        _set_aside(file, prefix)
        file.unlink(missing_ok=True)
        report = "None of its labels, aspects and added pictures could be saved."
    return f"{file} was damaged. {kept}{report}"


def _set_aside(file: Path, prefix: str) -> None:
    """The file itself stays until the new one replaces it. Its journal would spoil that one."""
    if file.exists():
        sync(Path(shutil.copy2(file, file.with_name(prefix + file.name))))
    for journal in file.parent.glob(f"{file.name}-*"):
        journal.rename(journal.with_name(prefix + journal.name))


@contextmanager
def _readable(file: Path, empty: Path) -> Iterator[sqlite3.Connection]:
    """A copy with a sound first page. That has the header and the schema, which all files share."""
    first, copy = bytearray(empty.read_bytes()[:PAGE]), empty.with_suffix(".copy")
    first[PAGE_COUNT] = bytes(4)
    shutil.copyfile(file, copy) if file.exists() else copy.touch()
    with copy.open("r+b") as stream:
        stream.write(first)
    os.truncate(copy, max(copy.stat().st_size, empty.stat().st_size))
    with closing(connect(copy, "ro")) as connection:
        connection.text_factory = lambda text: text.decode(errors="replace")
        try:
            yield connection
        except sqlite3.Error as error:
            raise unusable(file, error) from error


@contextmanager
def _sealed_from_version_3(
    file: Path, scratch: Path, known: Settings | None
) -> Iterator[sqlite3.Connection | None]:
    """Its well-formed rows in today's tables. None if it has no such rows."""
    with closing(sqlite3.connect(scratch)) as empty:
        empty.executescript(given_3.TABLES)
    # With no name, it is a temporary file.
    with _readable(file, scratch) as old, closing(sqlite3.connect("")) as new:
        new.executescript(SCHEMA)
        for table, row in _version_3_rows(old, known):
            new.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        yield new if new.total_changes else None


def _version_3_rows(old: sqlite3.Connection, known: Settings | None) -> Iterator[tuple[str, Row]]:
    state, count = None, 0
    for text, table_file in _rows(old, "state", ()):
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            settings = Settings.from_json(json.loads(text))
            if _agrees(settings, known) and isinstance(table_file, str | None):
                state, count = State(0, "", settings.to_json(), table_file), settings.next_id
    rows = set(filter(given_3.is_picture, _rows(old, "pictures", range(count))))
    # Of two rows with one id, either could be the damaged one, and would get the other's labels.
    claims = Counter(row[0] for row in rows)
    rows = {row for row in rows if claims[row[0]] == 1 and 0 <= row[0] < (count or 2 * len(claims))}
    yield from (("pictures", sealed(*row[:6])) for row in rows)
    added = {row[2] for row in rows if row[3] == ADDED}
    for hash, jpeg in _rows(old, "copies", added):
        if hash in added and isinstance(jpeg, bytes):
            yield "copies", sealed(hash, jpeg)
    names = [e for (e,) in _answers(old, "SELECT name FROM aspects") if isinstance(e, str)]
    for name, _, content in _rows(old, "aspects", names.copy()):
        names.append(str(name))
        with suppress(ValueError, TypeError, KeyError, RuntimeError):
            unpack(content, "")
            yield "aspects", sealed(str(name), 0, count, None, content)
    if state:
        yield "state", replace(state, aspects=dict.fromkeys(names, 0)).to_row()


def _agrees(settings: Settings, known: Settings | None) -> bool:
    return known is None or (settings.encoder, settings.model) == (known.encoder, known.model)


def _answers(connection: sqlite3.Connection, text: str, *values: object) -> Iterator[Row]:
    """Up to a page that cannot be read."""
    try:
        yield from connection.execute(text, values)
    except sqlite3.Error as error:
        if not is_damage(error):
            raise


def _rows(connection: sqlite3.Connection, table: str, keys: Iterable[object]) -> Iterator[Row]:
    """Sound or not, and some twice. Those that a scan from either end misses may be found by key."""
    every, seen = f"SELECT * FROM {table}", set()
    for row in chain(*(_answers(connection, f"{every} ORDER BY rowid {e}") for e in ("", "DESC"))):
        if row[0] not in seen:
            seen |= {row[0]} if is_sound(row) else set()
            yield row
    for key in (each for each in keys if each not in seen):
        yield from _answers(connection, f"{every} WHERE {KEYS[table]} = ?", key)


def _save(connection: sqlite3.Connection, new: Given, known: Settings | None, folder: Path) -> str:
    state = next(map(State.from_row, filter(is_sound, _rows(connection, "state", [0]))), None)
    if not (settings := Settings.from_json(state.settings) if state else known):
        raise NoSettings
    aspects, refitted, taken = _aspects(connection, state)
    count = max(settings.next_id, taken)
    rows = list(_rows(connection, "pictures", range(count)))
    pictures = {row[0]: picture_of(row) for row in rows if is_sound(row)}
    # An id is never given out again, since labels may name it.
    count = max(count, max(pictures, default=-1) + 1)
    lost = [Picture(id, "", 0, "", present=False) for id in range(count) if id not in pictures]
    added = {e.hash: e.name for e in pictures.values() if e.stamp == ADDED and e.present}
    with_cells, unseen = sum(bool(each.given) for each in pictures.values()), dict(added)

    def copies() -> Iterator[tuple[int, bytes]]:
        for hash, jpeg, _ in filter(is_sound, _rows(connection, "copies", added)):
            if unseen.pop(hash, None) is not None:
                yield hash, jpeg

    headings = chain(settings.columns, *(each.given for each in pictures.values()))
    columns = settings.columns if state else [e for e in dict.fromkeys(headings) if "\n" not in e]
    tables = sorted(folder.glob("table-*.npz"), key=os.path.getmtime)
    new.write(
        Batch(
            replace(settings, next_id=count, columns=columns),
            [*pictures.values(), *lost],
            copies=copies(),
            aspects=aspects,
            whole=True,
        ),
        state.table_file if state else next((each.name for each in reversed(tables)), None),
    )
    names = sorted({os.fsdecode(e[1]) for e in rows if isinstance(e[1], bytes) and not is_sound(e)})
    gone = [name for name in (state.aspects if state else ()) if name not in aspects]
    losses = {
        f"the cells, labels and removals of {len(lost):,} pictures"
        + f" (such as {some(names)})" * bool(names): lost,
        f"the aspects {', '.join(gone)}": gone,
        f"the copies of the added pictures {some(sorted(unseen.values()))}": unseen,
        "its list of contents, so that more may be missing": not state,
    }
    return (
        f"Saved: {len(aspects):,} aspects, {len(added) - len(unseen):,} added pictures, and the cells "
        f"of {with_cells:,} pictures. "
        + f"Fitted again from what you gave: {', '.join(refitted)}. " * bool(refitted)
        + f"Lost: {'; '.join(text for text, found in losses.items() if found) or 'nothing'}."
    )


def _aspects(
    connection: sqlite3.Connection, state: State | None
) -> tuple[dict[str, bytes], list[str], int]:
    """With the names of those of which only the definition is left, and how many ids were taken."""
    found, refitted, taken = {}, {}, 0
    for row in _rows(connection, "aspects", state.aspects if state else ()):
        name, version, next_id, definition, content, _ = row
        if state and state.aspects.get(name) != version:
            continue
        if is_sound(row):
            found[name], taken = content, max(taken, next_id)
        elif definition and definition == definition_checksum(name, next_id, content):
            refitted[name], taken = definition_of(content), max(taken, next_id)
    return refitted | found, [name for name in refitted if name not in found], taken
