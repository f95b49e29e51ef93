"""The store that several services can share: PostgreSQL with pgvector."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from psycopg import sql
from psycopg.types.json import Json, Jsonb

from aspect_fsl.memory import Memory
from aspect_fsl.model.errors import check_format_version
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.stores.base import (
    Change,
    Filter,
    Record,
    Space,
    Stale,
    Store,
    Unavailable,
    View,
    no_such_picture,
)
from aspect_fsl.stores.database import FORMAT_VERSION, Database, Session
from aspect_fsl.stores.model_copy import MODEL_FILES, load_copy

QUICK_ROWS = 1000
# With more pictures that a space lacks, it is brought up to date.
MOST_UNFILLED = 128
# How many rows HNSW finds before a filter applies, and the most that pgvector allows.
FOUND, MOST_FOUND = 200, 1000


class PostgresView(View):
    def __init__(self, store: "Postgres", ask: Session) -> None:
        self._store, self._ask = store, ask
        ((written, version, self._count, aspects, settings),) = ask(
            "SELECT format_version, version, pictures, aspects, settings FROM {state}"
        )
        check_format_version(written, FORMAT_VERSION, f"The collection {store.database.title}")
        self.settings = settings
        self.folder = Path(settings["folder"])
        self.columns = settings["columns"]
        self.epoch, self.version = settings["model"], (settings["model"], version)
        self.half = settings["type"] == "<f2"
        self.aspects = store.memory.get(
            "aspects",
            (self.epoch, aspects),
            lambda: dict(ask("SELECT name, content FROM {aspects} ORDER BY name")),
        )

    def __len__(self) -> int:
        return self._count

    def load_model(self, device: str | None) -> AspectCTMModel:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for file, content in self._ask(
                "SELECT * FROM {model} WHERE file = ANY(%s)", list(MODEL_FILES)
            ):
                Path(folder, file).write_bytes(content)
            return load_copy(Path(folder), self.settings["published"], device)

    def find(self, name: str) -> int | None:
        found = self._ask(
            "SELECT id FROM {pictures} WHERE name = %s", name.encode(errors="surrogateescape")
        )
        return found[0][0] if found else None

    def _where(self, text: str, where: Filter, *values: Any, **parts: sql.Composable) -> list[Any]:
        """A statement in which `{passes}` is the filter, and comes before every other parameter."""
        passes = sql.SQL(" AND ".join(["true", *["cells ->> %s = ANY(%s::text[])"] * len(where)]))
        bound = [each for column, cells in where.items() for each in (column, list(cells))]
        return self._ask(text, *bound, *values, passes=passes, **parts)

    def select(self, where: Filter) -> np.ndarray:
        return _ids(self._where("SELECT id FROM {pictures} WHERE {passes} ORDER BY id", where))

    def is_quick(self, where: Filter) -> bool:
        if not where or len(self) <= QUICK_ROWS:
            return len(self) <= QUICK_ROWS
        return (
            len(
                self._where(
                    "SELECT 1 FROM {pictures} WHERE {passes} LIMIT %s", where, QUICK_ROWS + 1
                )
            )
            <= QUICK_ROWS
        )

    def _by_id(
        self, text: str, ids: Sequence[int] | np.ndarray, **parts: sql.Composable
    ) -> dict[int, Any]:
        return {
            id: rest
            for id, *rest in self._ask(
                f"{text} WHERE id = ANY(%s::bigint[])", list(map(int, ids)), **parts
            )
        }

    def records(self, ids: Sequence[int] | np.ndarray) -> list[Record]:
        found = self._by_id("SELECT id, name, hash, cells FROM {pictures}", ids)
        return [Record(os.fsdecode(found[id][0]), *found[id][1:]) for id in ids]

    def _rows(self, content: bytes) -> np.ndarray:
        return np.frombuffer(bytearray(content), self.settings["type"]).reshape(
            -1, *self.settings["shape"]
        )

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        found = self._by_id("SELECT id, embedding FROM {pictures}", ids)
        return self._rows(b"".join(found[id][0] for id in ids))

    def sample(self) -> np.ndarray:
        return self._rows(self._ask("SELECT sample FROM {state}")[0][0])

    def cells(self, column: str) -> list[str]:
        return [
            cell
            for (cell,) in self._ask(
                "SELECT DISTINCT cells ->> %s FROM {pictures} ORDER BY 1", column
            )
            if cell
        ]

    def copy_of(self, hash: int) -> bytes | None:
        return next(
            (jpeg for (jpeg,) in self._ask("SELECT jpeg FROM {copies} WHERE hash = %s", hash)), None
        )

    def nearest(self, space: Space, target: np.ndarray, where: Filter, count: int) -> np.ndarray:
        filled = self._ask("SELECT filled_to FROM {spaces} WHERE key = %s", space.key)
        unfilled = filled and self._ask(
            "SELECT 1 FROM {pictures} WHERE id > %s LIMIT %s", filled[0][0], MOST_UNFILLED + 1
        )
        if not filled or len(unfilled) > MOST_UNFILLED:
            self._store.fill(space)
            raise Stale
        new = self._where(
            "SELECT id FROM {pictures} WHERE {passes} AND id > %s", where, filled[0][0]
        )
        table = sql.Identifier(self._ask.name, f"vectors_{space.key}")
        target = target if space.euclidean else target / (np.linalg.norm(target) + 1e-12)
        # Adding zero keeps the planner from HNSW, which filters after it searches.
        measure = "v <-> %s::vector" if space.euclidean else "v <#> %s::halfvec"
        text = (
            "SELECT id FROM {vectors} JOIN {pictures} USING (id) WHERE {passes} ORDER BY "
            if where
            else "SELECT id FROM {vectors} WHERE {passes} ORDER BY "
        )
        values = json.dumps(target.tolist()), count
        found: list[Any] = []
        if space.euclidean and count <= MOST_FOUND:
            self._ask(
                "SELECT set_config('hnsw.ef_search', %s, true)",
                str(MOST_FOUND if where else max(FOUND, count)),
            )
            found = self._where(f"{text}{measure} LIMIT %s", where, *values, vectors=table)
        if len(found) < count:
            found = self._where(f"{text}({measure}) + 0 LIMIT %s", where, *values, vectors=table)
        return _ids(found + new)

    def vectors(self, space: Space, ids: np.ndarray) -> np.ndarray:
        table = sql.Identifier(self._ask.name, f"vectors_{space.key}")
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


def _ids(rows: list[Any]) -> np.ndarray:
    return np.array([id for (id,) in rows], np.int64)


class Postgres(Store):
    def __init__(self, url: str) -> None:
        self.database, self.memory = Database(url), Memory()
        with self.view():
            pass

    @contextmanager
    def view(self) -> Iterator[View]:
        with self.database.session(writing=False) as ask:
            yield PostgresView(self, ask)

    def save_aspect(self, name: str, content: bytes | None) -> None:
        with self.database.session(writing=True) as ask:
            ask("UPDATE {state} SET version = version + 1, aspects = aspects + 1")
            ask("DELETE FROM {aspects} WHERE name = %s", name)
            if content is not None:
                ask("INSERT INTO {aspects} VALUES (%s, %s)", name, content)

    def write(self, change: Change, model: str) -> None:
        name, new = os.fsencode(change.name), change.picture
        with self.database.session(writing=True) as ask:
            ((settings,),) = ask("UPDATE {state} SET version = version + 1 RETURNING settings")
            if settings["model"] != model:
                raise Unavailable(
                    f"The collection {self.database.title} has just been replaced; try again."
                )
            old = ask("SELECT id, cells FROM {pictures} WHERE name = %s", name)
            if not (old or new):
                raise no_such_picture(change.name)
            row = change.row_after(old[0][1] if old else {})
            if not (new or change.remove):
                ask("UPDATE {pictures} SET cells = %s WHERE name = %s", Jsonb(row), name)
            elif old:
                ask("DELETE FROM {pictures} WHERE name = %s", name)
                for (key,) in ask("SELECT key FROM {spaces}"):
                    table = sql.Identifier(ask.name, f"vectors_{key}")
                    ask("DELETE FROM {vectors} WHERE id = %s", old[0][0], vectors=table)
            if new:
                values = (
                    name,
                    new.hash,
                    Jsonb(row),
                    new.embedding.astype(settings["type"]).tobytes(),
                )
                ask(
                    "INSERT INTO {pictures} (name, hash, cells, embedding) VALUES (%s, %s, %s, %s)",
                    *values,
                )
                ask(
                    "INSERT INTO {copies} VALUES (%s, %s) ON CONFLICT DO NOTHING",
                    new.hash,
                    new.copy,
                )
            settings["columns"] = list(dict.fromkeys([*settings["columns"], *row]))
            grown = -1 if change.remove else int(not old)
            ask("UPDATE {state} SET pictures = pictures + %s, settings = %s", grown, Json(settings))

    def fill(self, space: Space) -> None:
        """Make a space's table, or add the pictures that it lacks. Writers wait meanwhile."""
        with self.database.session(writing=True) as ask:
            ask("SELECT 1 FROM {state} FOR UPDATE")
            view, table = PostgresView(self, ask), sql.Identifier(ask.name, f"vectors_{space.key}")
            filled = ask("SELECT filled_to FROM {spaces} WHERE key = %s", space.key)
            ids = _ids(
                ask(
                    "SELECT id FROM {pictures} WHERE id > %s ORDER BY id",
                    filled[0][0] if filled else 0,
                )
            )
            if not len(ids):
                return
            if not filled:
                length = sql.Literal(view.apply(space.work, ids[:1]).shape[1])
                kind = sql.SQL("vector" if space.euclidean else "halfvec")
                ask(
                    "CREATE TABLE {vectors} (id bigint PRIMARY KEY, v {kind}({length}))",
                    vectors=table,
                    kind=kind,
                    length=length,
                )
            for part in np.array_split(ids, len(ids) // 2048 + 1):
                vectors = view.apply(space.work, part).astype(">f4" if space.euclidean else ">f2")
                header = np.array([vectors.shape[1], 0], ">i2").tobytes()
                rows = (
                    (id, header + vector.tobytes())
                    for id, vector in zip(part.tolist(), vectors, strict=True)
                )
                ask.copy(
                    "COPY {vectors} FROM STDIN (FORMAT BINARY)",
                    rows,
                    ["int8", "bytea"],
                    vectors=table,
                )
            if not filled:
                if space.euclidean:
                    ask("SET LOCAL maintenance_work_mem = '512MB'")
                    ask("CREATE INDEX ON {vectors} USING hnsw (v vector_l2_ops)", vectors=table)
                ask("ANALYZE {vectors}", vectors=table)
            ask(
                "INSERT INTO {spaces} VALUES (%s, %s) "
                "ON CONFLICT (key) DO UPDATE SET filled_to = excluded.filled_to",
                space.key,
                int(ids[-1]),
            )
