"""A collection in PostgreSQL at one moment, which is one transaction."""

import json
import os
import time
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from psycopg import errors, sql

from aspect_fsl.memory import Memory
from aspect_fsl.stores.base import Filter, Ids, Stale, View
from aspect_fsl.stores.batch import WHOLE, Coded, Embeddings, Picture, Space, Table, coded, parts_of
from aspect_fsl.stores.postgres import spaces
from aspect_fsl.stores.postgres.database import Session, as_ids
from aspect_fsl.stores.postgres.mirrors import Mirror, OwnVectors
from aspect_fsl.stores.postgres.schema import START
from aspect_fsl.stores.settings import Settings

QUICK_ROWS = 1000
# A filter that more pass goes to the server as bits, and not as ids.
MOST_LISTED = 5000
# With more pictures that a space lacks, it is brought up to date.
MOST_UNFILLED = 128
# How many rows HNSW finds before a filter applies, and the most that pgvector allows.
FOUND, MOST_FOUND = 200, 1000


class Unfilled(Stale):
    """Of a space, and the epoch that it is of. It is filled once the view's transaction has ended."""


class PostgresView(View):
    """
    Args:
        state: Its table's oid, the version, the number of pictures, the aspects' version, and the settings.
        unfillable: For some spaces, until when their tables are not to be filled.
    """

    version: tuple[Hashable, int]

    def __init__(
        self,
        ask: Session,
        title: str,
        state: tuple[int, int, int, int, str],
        memory: Memory,
        unfillable: Mapping[str, float],
    ) -> None:
        self._ask, self.title, self._memory = ask, title, memory
        table, version, self._count, aspects, settings = state
        self._unfillable = unfillable
        self._sources: dict[str, tuple[spaces.Held | None, OwnVectors | None]] = {}
        self.settings = memory.get(
            "settings", settings, lambda: Settings.from_json(json.loads(settings))
        )
        # What is restored from a backup has the same lineage, and uses its versions again.
        self._lineage = self.settings.lineage, table
        self.version, self.folders = (self._lineage, version), [Path(self.settings.folder)]
        self.aspects = memory.get(
            "aspects",
            (self._lineage, aspects),
            lambda: dict(ask("SELECT name, content FROM {aspects} ORDER BY name")),
        )

    def __len__(self) -> int:
        return self._count

    def _find(self, name: bytes, present: bool) -> int | None:
        text = "SELECT max(id) FROM {pictures} WHERE start = %s AND name = %s AND present = %s"
        return self._ask(text, name[:START], name, present)[0][0]

    def _where(self, text: str, where: Filter, *values: Any, **parts: sql.Composable) -> list[Any]:
        """A statement in which `{passes}` is the filter, and comes before every other parameter."""
        if where is None:
            return self._ask(text, *values, passes=sql.SQL("true"), **parts)
        own: list[int] | bytes
        if self.count(where) <= MOST_LISTED:
            passes, own = "id = ANY(%b::bigint[])", np.flatnonzero(where).tolist()
        else:
            passes, own = "get_bit(%b, id) = 1", np.packbits(where, bitorder="little").tobytes()
        return self._ask(text, own, *values, passes=sql.SQL(passes), **parts)

    def select(self, where: Filter = None, limit: int | None = None) -> np.ndarray:
        # The index alone answers a filter, which knows what is present.
        text = f"SELECT id FROM {{pictures}} WHERE {'present AND ' * (where is None)}{{passes}} "
        return as_ids(self._where(f"{text}ORDER BY start, id LIMIT %s::bigint", where, limit))

    def is_quick(self, where: Filter = None) -> bool:
        return self.count(where) <= QUICK_ROWS

    def _mirrored(self, name: object, caught_up: Any) -> Any:
        mirror: Mirror[Any] = self._memory.get(("mirror", name), self._lineage, Mirror)
        return mirror.at(self.version[1], caught_up)

    @cached_property
    def _states(self) -> tuple[np.ndarray, np.ndarray]:
        def caught_up(
            old: tuple[np.ndarray, np.ndarray] | None, since: int
        ) -> tuple[np.ndarray, ...]:
            found = self._ask("SELECT id, present, hash FROM {pictures} WHERE touched > %s", since)
            ids, *changed = np.array(found, np.int64).reshape(-1, 3).T
            new = tuple(np.zeros(self.settings.next_id, kind) for kind in (bool, np.int64))
            for own, before, values in zip(new, old or (ids[:0], ids[:0]), changed, strict=True):
                own[: len(before)] = before
                own[ids] = values
            return new

        return self._mirrored(None, caught_up)

    def present(self) -> np.ndarray:
        return self._states[0]

    def hashes(self) -> np.ndarray:
        return self._states[1]

    def column(self, heading: str) -> Coded:
        def caught_up(old: Coded | None, since: int) -> Coded:
            text = "SELECT id, coalesce(cells ->> %s, '') FROM {pictures} WHERE touched > %s"
            cells = dict(self._ask(text, heading, since))
            if old is None:
                return coded(list(cells), cells.values(), self.settings.next_id)
            return old.with_cells(cells)

        return self._mirrored(heading, caught_up)

    def _by_id(self, text: str, ids: Ids, **parts: sql.Composable) -> dict[int, Any]:
        found = self._ask(f"{text} WHERE id = ANY(%s::bigint[])", list(map(int, ids)), **parts)
        return {id: rest for id, *rest in found}

    def pictures(self, ids: Ids | None = None) -> list[Picture]:
        if ids is None:
            return [each for part in self.in_parts() for each in part]
        found = self._by_id("SELECT id, name, hash, stamp, present, given FROM {pictures}", ids)
        return [Picture(int(id), os.fsdecode(found[id][0]), *found[id][1:]) for id in ids]

    def in_parts(self) -> Iterator[list[Picture]]:
        """Version 1 left gaps among the ids."""
        text = "SELECT id, name, hash, stamp, present, given FROM {pictures} WHERE id BETWEEN %s AND %s"
        for ids in parts_of(self.settings.next_id):
            found = self._ask(f"{text} ORDER BY id", ids[0], ids[-1])
            yield [Picture(id, os.fsdecode(name), *rest) for id, name, *rest in found]

    def rows(self, ids: Ids) -> list[dict[str, str]]:
        found = self._by_id("SELECT id, cells FROM {pictures}", ids)
        return [{heading: cell for heading, cell in found[id][0].items() if cell} for id in ids]

    def table(self) -> Table:
        found = self._ask(
            "SELECT key, array_agg(id), array_agg(value) FROM {pictures}, jsonb_each_text(stated) "
            "GROUP BY key"
        )
        return {heading: coded(ids, cells, self.settings.next_id) for heading, ids, cells in found}

    def regions(self) -> list[int]:
        text = "SELECT region FROM {regions} WHERE encoder = %s ORDER BY 1"
        return as_ids(self._ask(text, self.settings.encoder)).tolist()

    def _rows(self, contents: list[bytes], region: int) -> np.ndarray:
        if not contents:
            return np.zeros(0)
        text = "SELECT type, shape FROM {regions} WHERE encoder = %s AND region = %s"
        ((kind, shape),) = self._memory.get(
            ("region", region),
            (self.settings.encoder, self.settings.built),
            lambda: self._ask(text, self.settings.encoder, region),
        )
        return np.frombuffer(bytearray().join(contents), kind).reshape(-1, *shape)

    def embeddings(self, ids: np.ndarray, region: int = WHOLE) -> np.ndarray:
        text = (
            "SELECT id, (SELECT embedding FROM {embeddings} e WHERE e.hash = p.hash AND region = %s "
            "AND encoder = %s) FROM {pictures} p WHERE id = ANY(%s::bigint[])"
        )
        found = dict(self._ask(text, region, self.settings.encoder, ids.tolist()))
        if None in found.values():
            raise self.damaged("some embeddings" if region == WHOLE else "some regions")
        return self._rows([found[id] for id in ids], region)

    def by_hash(self, hashes: np.ndarray, region: int = WHOLE) -> Embeddings:
        text = (
            "SELECT hash, embedding FROM {embeddings} WHERE hash = ANY(%s::bigint[]) AND region = %s "
            "AND encoder = %s"
        )
        found = dict(self._ask(text, hashes.tolist(), region, self.settings.encoder))
        hashes = hashes[np.isin(hashes, list(found))]
        rows = self._rows([found[each] for each in hashes], region)
        return Embeddings(self.settings.encoder, hashes, rows, region)

    def copy_of(self, hash: int) -> bytes | None:
        found = self._ask("SELECT jpeg FROM {copies} WHERE hash = %s", hash)
        return found[0][0] if found else None

    def _model_file(self, name: str) -> bytes:
        found = self._ask("SELECT content FROM {model} WHERE file = %s", name)
        return found[0][0] if found else b""

    def nearest(self, space: Space, target: np.ndarray, where: Filter, count: int) -> np.ndarray:
        held, own = spaces.held(self._ask, space), None
        since = held.filled_to if held else -1
        new = spaces.newer_than(self._ask, since, MOST_UNFILLED + 1)
        if not held or len(new) > MOST_UNFILLED:
            if time.monotonic() > self._unfillable.get(space.key, -1):
                raise Unfilled(space, self.settings.epoch)
            made_from = self._lineage, space.key, held
            own = self._memory.get(
                ("own", space.aspect), made_from, lambda: OwnVectors(space, since)
            )
            own.catch_up(self, self.version[1], partial(spaces.newer_than, self._ask))
            new = own.nearest(target, self.present() if where is None else where, count)
        self._sources[space.key] = held, own
        new = new if where is None else new[where[new]]
        try:
            return (
                np.union1d(new, self._nearest_in(held, space, target, where, count))
                if held
                else new
            )
        except errors.UndefinedTable:
            # A later write has retired it.
            raise Stale from None

    def _nearest_in(
        self, held: spaces.Held, space: Space, target: np.ndarray, where: Filter, count: int
    ) -> np.ndarray:
        target = target if space.euclidean else target / (np.linalg.norm(target) + 1e-12)
        measure = "v <-> %s::vector" if space.euclidean else "v <#> %s::halfvec"
        text, table = "SELECT id FROM {vectors} WHERE {passes} ORDER BY ", held.table(self._ask)
        values, found = (json.dumps(target.tolist()), count), []
        if space.euclidean and count <= MOST_FOUND * self.count(where) / len(self):
            breadth = max(FOUND, count) if where is None else MOST_FOUND
            self._ask("SELECT set_config('hnsw.ef_search', %s, true)", str(breadth))
            found = self._where(f"{text}{measure} LIMIT %s", where, *values, vectors=table)
        if len(found) < count:
            # Adding zero keeps the planner from HNSW, which filters after it searches.
            found = self._where(f"{text}({measure}) + 0 LIMIT %s", where, *values, vectors=table)
        return as_ids(found)

    def vectors(self, space: Space, ids: np.ndarray) -> np.ndarray:
        (held, own), found = self._sources.get(space.key, (None, None)), {}
        if held:
            text = "SELECT id, halfvec_send(v::halfvec) FROM {vectors}"
            stored = self._by_id(text, ids, vectors=held.table(self._ask))
            # Four bytes of header come first.
            found = {id: np.frombuffer(each, ">f2", offset=4) for id, (each,) in stored.items()}
        if own and len(some := ids[own.has(ids)]):
            found = dict(zip(some.tolist(), own.of(some), strict=True)) | found
        rest = np.setdiff1d(ids, list(found))
        found |= zip(rest.tolist(), self.apply(space.work, rest), strict=True)
        return np.array([found[id] for id in ids.tolist()], np.float16)
