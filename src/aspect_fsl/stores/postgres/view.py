"""A collection in PostgreSQL at one moment, which is one transaction."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from psycopg import sql

from aspect_fsl.memory import Memory
from aspect_fsl.stores.base import Ids, Space, Stale, View
from aspect_fsl.stores.batch import WHOLE, Embeddings, Picture, Table, coded
from aspect_fsl.stores.postgres.database import Session
from aspect_fsl.stores.predicates import Among, Between, Filter, NoneOf, Predicate
from aspect_fsl.stores.settings import Settings

QUICK_ROWS = 1000
# With more pictures that a space lacks, it is brought up to date.
MOST_UNFILLED = 128
# How many rows HNSW finds before a filter applies, and the most that pgvector allows.
FOUND, MOST_FOUND = 200, 1000


class Unfilled(Stale):
    """Of a space, and the epoch that it is of. It is filled once the view's transaction has ended."""


def filled_to(ask: Session, space: Space) -> list[tuple[int]]:
    """The version up to which its table has every picture, if there is such a table."""
    table = ask.table(f"vectors_{space.key}").as_string()
    text = "SELECT filled_to FROM {spaces} WHERE key = %s AND to_regclass(%s) IS NOT NULL"
    return ask(text, space.key, table)


def _compiled(predicate: Predicate) -> tuple[str, list[Any]]:
    if isinstance(predicate, Among):
        return "id = ANY(%s::bigint[])", [predicate.ids.tolist()]
    if isinstance(predicate, Between):
        # A picture that is gone may have a cell that is no number.
        number = "CASE WHEN present THEN nullif(cells ->> %s, '')::float8 END"
        return f"{number} BETWEEN %s AND %s", [predicate.column, predicate.low, predicate.high]
    if isinstance(predicate, NoneOf):
        text = "coalesce(nullif(cells ->> %s, '') <> ALL(%s::text[]), true)"
        return text, [predicate.column, list(predicate.cells)]
    return "cells ->> %s = ANY(%s::text[])", [predicate.column, list(predicate.cells)]


class PostgresView(View):
    """
    Args:
        state: The version, the number of pictures, the aspects' version, and the settings as JSON.
    """

    def __init__(
        self,
        ask: Session,
        title: str,
        state: tuple[int, int, int, str],
        memory: Memory,
    ) -> None:
        self._ask, self.title, self._memory = ask, title, memory
        version, self._count, aspects, settings = state
        # The ids of filters that few pass. Finding them again would read the whole table again.
        self._few: dict[tuple[Predicate, ...], np.ndarray] = {}
        self.settings = memory.get(
            "settings", settings, lambda: Settings.from_json(json.loads(settings))
        )
        self.version, self.folders = (self.settings.built, version), [Path(self.settings.folder)]
        self.aspects = memory.get(
            "aspects",
            (self.settings.built, aspects),
            lambda: dict(ask("SELECT name, content FROM {aspects} ORDER BY name")),
        )

    def __len__(self) -> int:
        return self._count

    def find(self, name: str, present: bool = True) -> int | None:
        text = "SELECT id FROM {pictures} WHERE name = %s AND present = %s"
        found = self._ask(text, name.encode(errors="surrogateescape"), present)
        return max((id for (id,) in found), default=None)

    def _where(self, text: str, where: Filter, *values: Any, **parts: sql.Composable) -> list[Any]:
        """A statement in which `{passes}` is the filter, and comes before every other parameter."""
        compiled = list(map(_compiled, where))
        passes = sql.SQL(" AND ".join(["true", *(condition for condition, _ in compiled)]))
        bound = [value for _, own in compiled for value in own]
        return self._ask(text, *bound, *values, passes=passes, **parts)

    def select(self, where: Filter = ()) -> np.ndarray:
        if tuple(where) in self._few:
            return self._few[tuple(where)]
        text = "SELECT id FROM {pictures} WHERE present AND {passes} ORDER BY name"
        return as_ids(self._where(text, where))

    def is_quick(self, where: Filter = ()) -> bool:
        if not where or len(self) <= QUICK_ROWS:
            return len(self) <= QUICK_ROWS
        text = "SELECT name, id FROM {pictures} WHERE present AND {passes} LIMIT %s"
        if len(found := self._where(text, where, QUICK_ROWS + 1)) <= QUICK_ROWS:
            self._few[tuple(where)] = np.array([id for _, id in sorted(found)], np.int64)
        return len(found) <= QUICK_ROWS

    def _by_id(self, text: str, ids: Ids, **parts: sql.Composable) -> dict[int, Any]:
        found = self._ask(f"{text} WHERE id = ANY(%s::bigint[])", list(map(int, ids)), **parts)
        return {id: rest for id, *rest in found}

    def pictures(self, ids: Ids | None = None) -> list[Picture]:
        ids = as_ids(self._ask("SELECT id FROM {pictures} ORDER BY id")) if ids is None else ids
        found = self._by_id("SELECT id, name, hash, stamp, present, given FROM {pictures}", ids)
        return [Picture(int(id), os.fsdecode(found[id][0]), *found[id][1:]) for id in ids]

    def rows(self, ids: Ids) -> list[dict[str, str]]:
        found = self._by_id("SELECT id, cells FROM {pictures}", ids)
        return [{heading: cell for heading, cell in found[id][0].items() if cell} for id in ids]

    def cells(self, column: str) -> list[str]:
        text = "SELECT DISTINCT cells ->> %s FROM {pictures} WHERE present ORDER BY 1"
        return [cell for (cell,) in self._ask(text, column) if cell]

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
        filled = filled_to(self._ask, space)
        newer = "SELECT id FROM {pictures} WHERE present AND {passes} AND changed > %s LIMIT %s"
        new = self._where(newer, (), filled[0][0], MOST_UNFILLED + 1) if filled else []
        if not filled or len(new) > MOST_UNFILLED:
            raise Unfilled(space, self.settings.epoch)
        new = self._where(newer, where, filled[0][0], MOST_UNFILLED) if where and new else new
        table = self._ask.table(f"vectors_{space.key}")
        target = target if space.euclidean else target / (np.linalg.norm(target) + 1e-12)
        measure = "v <-> %s::vector" if space.euclidean else "v <#> %s::halfvec"
        joined = "JOIN {pictures} USING (id)" * bool(where)
        text = f"SELECT id FROM {{vectors}} {joined} WHERE {{passes}} ORDER BY "
        values = json.dumps(target.tolist()), count
        found: list[Any] = []
        if space.euclidean and count <= MOST_FOUND:
            breadth = MOST_FOUND if where else max(FOUND, count)
            self._ask("SELECT set_config('hnsw.ef_search', %s, true)", str(breadth))
            found = self._where(f"{text}{measure} LIMIT %s", where, *values, vectors=table)
        if len(found) < count:
            # Adding zero keeps the planner from HNSW, which filters after it searches.
            found = self._where(f"{text}({measure}) + 0 LIMIT %s", where, *values, vectors=table)
        return as_ids(found + new)

    def vectors(self, space: Space, ids: np.ndarray) -> np.ndarray:
        table = self._ask.table(f"vectors_{space.key}")
        found = self._by_id(
            "SELECT id, halfvec_send(v::halfvec) FROM {vectors}", ids, vectors=table
        )
        known = np.array([id in found for id in ids])
        # Four bytes of header come first.
        stored = np.frombuffer(b"".join(found[id][0] for id in ids[known]), ">f2")
        parts = [stored.reshape(known.sum(), -1)[:, 2:]] if found else []
        parts += [] if known.all() else [self.apply(space.work, ids[~known])]
        order = np.argsort(np.argsort(~known, kind="stable"))
        return np.concatenate(parts).astype(np.float16)[order]


def as_ids(rows: list[Any]) -> np.ndarray:
    return np.array([id for (id,) in rows], np.int64)
