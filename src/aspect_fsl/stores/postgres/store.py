"""Writing a collection in PostgreSQL. A batch is one transaction."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice

import numpy as np
from psycopg.types.json import Json, Jsonb

from aspect_fsl.memory import Memory
from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.stores.base import Forbidden, Store, Unavailable, View
from aspect_fsl.stores.batch import ADDED, WHOLE, Batch, Embeddings, File, Rows, Space, parts_of
from aspect_fsl.stores.postgres import schema
from aspect_fsl.stores.postgres.database import Database, Session
from aspect_fsl.stores.postgres.view import PostgresView

CHUNK = 2048
# A database in SQL_ASCII cannot read escapes such as \u00e9.
as_json = partial(Jsonb, dumps=partial(json.dumps, ensure_ascii=False))
STATE = "SELECT format_version, tableoid, version, pictures, aspects, settings::text FROM {state}"
UPSERT = """
INSERT INTO {pictures} AS old (id, name, hash, stamp, present, given, stated, changed, touched)
SELECT *, %s, %s FROM unnest(
    %b::bigint[], %b::bytea[], %b::bigint[], %s::text[], %b::bool[], %b::jsonb[], %b::jsonb[]
) ON CONFLICT (id) DO UPDATE SET
    name = excluded.name, hash = excluded.hash, stamp = excluded.stamp, present = excluded.present,
    given = excluded.given, touched = excluded.touched,
    changed = CASE WHEN old.present AND old.hash = excluded.hash THEN old.changed ELSE excluded.changed END
"""
DELETE_UNUSED = """
DELETE FROM {held} h WHERE hash = ANY(%s::bigint[])
AND NOT EXISTS (SELECT FROM {pictures} p WHERE p.hash = h.hash AND present)
"""
DELETE_UNSHOWN = """
DELETE FROM {copies} c WHERE NOT EXISTS (SELECT FROM {pictures} p WHERE p.hash = c.hash AND present)
"""


class Postgres(Store):
    def __init__(self, url: str, replacing: bool = False) -> None:
        self._database, self._memory, self._replacing = Database(url), Memory(), replacing
        self._title, self._found = self._database.title, False

    def _view(self, ask: Session, memory: Memory) -> View | None:
        ((written, *state),) = ask.first or ask(STATE)
        check_format_version(written, schema.FORMAT_VERSION, f"The collection {self._title}")
        if state[-1] is None:
            return None
        return PostgresView(ask, self._title, tuple(state), memory)

    def _is_there(self) -> bool:
        """An older one is upgraded."""
        if not self._found:
            with self._database.session(writing=False) as ask:
                found = schema.mark_of(ask) == schema.MARK
                is_older = (
                    found
                    and ask("SELECT format_version FROM {state}")[0][0] < schema.FORMAT_VERSION
                )
            try:
                with self._writing() if is_older else nullcontext():
                    pass
            except Forbidden:
                raise Forbidden(
                    f"The collection {self._title} is from an older release; open it once as its owner, "
                    "which upgrades it."
                ) from None
            self._found = found
        return self._found

    @contextmanager
    def remains(self) -> Iterator[View | None]:
        if not self._is_there():
            yield None
            return
        with self._database.session(writing=False, first=STATE) as ask:
            yield self._view(ask, self._memory)

    def nothing_here(self) -> InputError:
        return InputError(
            f"{self._title} is no collection; fill it with aspect-fsl index or aspect-fsl copy."
        )

    @contextmanager
    def _writing(self, replacing: bool = False) -> Iterator[Session]:
        with self._database.session(writing=True) as ask:
            schema.prepare(ask, self._title, replacing)
            yield ask

    @contextmanager
    def building(self, overwrite: bool) -> Iterator[None]:
        with self._database.lock("aspect-fsl index") as is_held:
            if not is_held:
                raise Unavailable(f"Another process is writing {self._title}; wait until it ends.")
            with self._writing():
                pass
            yield

    def keep(self, embeddings: Embeddings) -> None:
        with self._database.session(writing=True) as ask:
            _write_embeddings(ask, embeddings, "UPDATE SET embedding = excluded.embedding")

    def holds(self, encoder: str, region: int = WHOLE) -> np.ndarray:
        with self._database.session(writing=False) as ask:
            text = "SELECT hash FROM {embeddings} WHERE encoder = %s AND region = %s"
            return ask.numbers(text, encoder, region)

    def keep_fetched(self, files: Sequence[File], thumbnails: Mapping[int, bytes]) -> None:
        with self._database.session(writing=True) as ask:
            _write_copies(ask, thumbnails.items(), replacing=True)
            if named := [(os.fsencode(name), *rest) for name, *rest in files]:
                ask(schema.FETCHED)
                ask.copy("{fetched} (name, hash, stamp)", "bytea int8 text", named)

    def fetched(self) -> Iterator[File]:
        text, last = "SELECT * FROM {fetched} WHERE place > %s ORDER BY place LIMIT %s", 0
        with self._database.session(writing=False) as ask:
            ((is_there,),) = ask(
                "SELECT to_regclass(%s) IS NOT NULL", ask.table("fetched").as_string()
            )
            while is_there and (found := ask(text, last, CHUNK)):
                yield from (File(os.fsdecode(name), hash, stamp) for name, hash, stamp, _ in found)
                last = found[-1][-1]

    def thumbnails(self) -> np.ndarray:
        with self._database.session(writing=False) as ask:
            return ask.numbers("SELECT hash FROM {copies}")

    def append(self, make: Callable[[View | None], Batch]) -> None:
        with self._writing(self._replacing) as ask:
            batch = make(self._view(ask, self._memory))
            settings = batch.settings
            ((version,),) = ask(
                "UPDATE {state} SET version = version + 1, aspects = aspects + %s, settings = %s "
                "RETURNING version",
                int(bool(batch.aspects)),
                Json(settings.to_json()),
            )
            if batch.whole:
                stale = "WHERE region >= 0 AND (encoder <> %s OR (region <> %s AND NOT %s))"
                for held in ("{embeddings}", "{regions}"):
                    ask(f"DELETE FROM {held} {stale}", settings.encoder, WHOLE, settings.regions)
            for each in batch.embeddings:
                _write_embeddings(ask, each, "NOTHING")
            _write_pictures(ask, batch, version)
            if rows := batch.as_rows():
                _write_table(ask, rows, settings.next_id, version)
            _write_files(ask, batch)
            if batch.whole:
                ask("ANALYZE {pictures}, {embeddings}, {copies}")
                ask(DELETE_UNSHOWN)
            # With a memory of its own, since the transaction may yet fail.
            if batch.spaces and (new := self._view(ask, Memory())) is not None:
                _write_derived(ask, new, batch.spaces(new))
        if batch.whole:
            self._end_run()

    def _end_run(self) -> None:
        """What fails here, the next run tries again."""
        with suppress(InputError, OSError), self._database.session(writing=True) as ask:
            schema.drop_unused(ask)


def _write_derived(ask: Session, view: View, spaces: Iterable[Space]) -> None:
    """For the pictures that lack them. Those of other spaces go."""
    keys, text = [], "SELECT hash FROM {embeddings} WHERE encoder = %s"
    for space in spaces:
        keys.append(space.key)
        ids = np.flatnonzero(view.present() & ~np.isin(view.hashes(), ask.numbers(text, space.key)))
        hashes, first = np.unique(view.hashes()[ids], return_index=True)
        for start in range(0, len(hashes), CHUNK):
            rows = space.work(view, ids[first[start : start + CHUNK]])
            own = zip(hashes[start : start + CHUNK].tolist(), rows, strict=True)
            named = ((space.key, schema.DERIVED, hash, row.tobytes()) for hash, row in own)
            ask.copy("{embeddings}", "text int4 int8 bytea", named)
    ask(
        "DELETE FROM {embeddings} WHERE region = %s AND encoder <> ALL(%s::text[])",
        schema.DERIVED,
        keys,
    )


def _write_embeddings(ask: Session, new: Embeddings, if_known: str) -> None:
    if not len(new.rows):
        return
    region = new.encoder, new.region
    form = new.rows.dtype.str, list(new.rows.shape[1:])
    ask("INSERT INTO {regions} VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", *region, *form)
    rows = dict(zip(new.hashes.tolist(), (row.tobytes() for row in new.rows), strict=True))
    ask(
        "INSERT INTO {embeddings} SELECT %s, %s, * FROM unnest(%b::bigint[], %b::bytea[]) "
        f"ON CONFLICT (hash, region, encoder) DO {if_known}",
        *(*region, list(rows), list(rows.values())),
    )


def _write_pictures(ask: Session, batch: Batch, version: int) -> None:
    """What was kept for a picture's old content goes with it."""
    gone: dict[int, bool] = {}
    pictures, stated = iter(batch.pictures), batch.as_rows() or (lambda ids: [{}] * len(ids))
    while part := list(islice(pictures, CHUNK)):
        text = "SELECT id, hash, stamp FROM {pictures} WHERE present AND id = ANY(%s::bigint[])"
        old = {id: rest for id, *rest in ask(text, [each.id for each in part])}
        new = {each.id: each.hash for each in part if each.present}
        outdated = [id for id, (hash, _) in old.items() if new.get(id) != hash]
        gone |= {old[id][0]: old[id][1] == ADDED for id in outdated}
        rows = [
            (
                id,
                os.fsencode(name),
                *rest,
                as_json(dict(given)),
                as_json({} if id in old else stated(range(id, id + 1))[0]),
            )
            for id, name, *rest, given in part
        ]
        ask(UPSERT, version, version, *map(list, zip(*rows, strict=True)))
        ask("UPDATE {state} SET pictures = pictures + %s", len(new) - len(old))
    if gone:
        ask(DELETE_UNUSED, list(gone), held=ask.table("copies"))
        # A file of the folder may return, and then needs no encoding.
        added = {hash for hash, was in gone.items() if was} - set(batch.settings.sample)
        ask(DELETE_UNUSED, list(added), held=ask.table("embeddings"))


def _write_table(ask: Session, rows: Rows, count: int, version: int) -> None:
    for ids in parts_of(count):
        ask(
            "UPDATE {pictures} p SET stated = new.cells, touched = %s "
            "FROM unnest(%b::bigint[], %b::jsonb[]) AS new (id, cells) "
            "WHERE p.id = new.id AND p.id BETWEEN %s AND %s AND stated <> new.cells",
            *(version, list(ids), list(map(as_json, rows(ids))), ids[0], ids[-1]),
        )


def _write_copies(
    ask: Session, copies: Iterable[tuple[int, bytes]], replacing: bool = False
) -> None:
    copies = iter(copies)
    while part := dict(islice(copies, 256)):
        ask(
            "INSERT INTO {copies} AS old SELECT * FROM unnest(%b::bigint[], %b::bytea[]) ON CONFLICT "
            "(hash) DO UPDATE SET jpeg = excluded.jpeg WHERE %s OR length(excluded.jpeg) > length(old.jpeg)",
            list(part),
            list(part.values()),
            replacing,
        )


def _write_files(ask: Session, batch: Batch) -> None:
    _write_copies(ask, batch.copies)
    for name, content in batch.aspects.items():
        ask("DELETE FROM {aspects} WHERE name = %s", name)
        if content is not None:
            ask("INSERT INTO {aspects} VALUES (%s, %s)", name, content)
    if batch.model_files:
        ask("DELETE FROM {model}")
    for name, content in batch.model_files.items():
        ask("INSERT INTO {model} VALUES (%s, %s)", name, content)
