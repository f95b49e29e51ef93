"""A collection in PostgreSQL at one moment, which is one transaction."""

import json
import os
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from psycopg import sql

from aspect_fsl.memory import Memory
from aspect_fsl.stores.base import Filter, Ids, View
from aspect_fsl.stores.batch import (
    WHOLE,
    Coded,
    Embeddings,
    Picture,
    Space,
    Table,
    coded,
    parts_of,
    with_values,
)
from aspect_fsl.stores.postgres.database import Session, as_array, as_ids
from aspect_fsl.stores.postgres.mirrors import Mirror
from aspect_fsl.stores.postgres.schema import DERIVED, START
from aspect_fsl.stores.settings import Settings

# A filter that more pass goes to the server as bits, and not as ids.
MOST_LISTED = 5000


class PostgresView(View):
    """
    Args:
        state: Its table's oid, the version, the number of pictures, the aspects' version, and the settings.
    """

    version: tuple[Hashable, int]

    def __init__(
        self,
        ask: Session,
        title: str,
        state: tuple[int, int, int, int, str],
        memory: Memory,
    ) -> None:
        self._ask, self.title, self.memory = ask, title, memory
        self._latest: dict[int, Any] = {}
        table, version, self._count, aspects, settings = state
        self.settings = memory.get(
            "settings", settings, lambda: Settings.from_json(json.loads(settings))
        )
        # What is restored from a backup has the same lineage, and uses its versions again.
        self._lineage = self.settings.lineage, table
        self.version, self.folders = (self._lineage, version), [self.settings.place]
        self.aspects = memory.get(
            "aspects",
            (self._lineage, aspects),
            lambda: dict(ask("SELECT name, content FROM {aspects} ORDER BY name")),
        )

    def __len__(self) -> int:
        return self._count

    def _find(self, names: list[bytes], present: bool) -> dict[bytes, int | None]:
        same = f"start = substring(asked FOR {START}) AND name = asked AND present = %s"
        text = f"SELECT asked, (SELECT max(id) FROM {{pictures}} WHERE {same}) "
        return dict(self._ask(f"{text}FROM unnest(%b::bytea[]) AS asked", present, names))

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

    def _mirrored(self, name: object, caught_up: Any) -> Any:
        mirror: Mirror[Any] = self.memory.get(("mirror", name), self._lineage, Mirror)
        return mirror.at(self.version[1], caught_up)

    @cached_property
    def _states(self) -> tuple[np.ndarray, np.ndarray]:
        def caught_up(
            old: tuple[np.ndarray, np.ndarray] | None, since: int
        ) -> tuple[np.ndarray, ...]:
            text = "SELECT string_agg(int8send(id) || boolsend(present) || int8send(hash), '') "
            ((found,),) = self._ask(f"{text}FROM {{pictures}} WHERE touched > %s", since)
            rows = np.frombuffer(found or b"", ">i8,?,>i8")
            ids, count = rows["f0"], self.settings.next_id
            before = old or (None, None)
            return with_values(before[0], count, ids, rows["f1"]), with_values(
                before[1], count, ids, rows["f2"].astype("i8")
            )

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

    def _by_id(self, ids: Ids) -> list[Any]:
        """Whoever asks for some pictures mostly asks for their cells next."""
        if any(id not in self._latest for id in ids):
            text = "SELECT id, name, hash, stamp, present, given, cells FROM {pictures} "
            found = self._ask(f"{text}WHERE id = ANY(%s::bigint[])", as_array(ids))
            self._latest = {each[0]: each for each in found}
        return [self._latest[id] for id in ids]

    def pictures(self, ids: Ids | None = None) -> list[Picture]:
        if ids is None:
            return [each for part in self.in_parts() for each in part]
        return [Picture(id, os.fsdecode(name), *rest) for id, name, *rest, _ in self._by_id(ids)]

    def in_parts(self) -> Iterator[list[Picture]]:
        """Version 1 left gaps among the ids."""
        text = "SELECT id, name, hash, stamp, present, given FROM {pictures} WHERE id BETWEEN %s AND %s"
        for ids in parts_of(self.settings.next_id):
            found = self._ask(f"{text} ORDER BY id", ids[0], ids[-1])
            yield [Picture(id, os.fsdecode(name), *rest) for id, name, *rest in found]

    def rows(self, ids: Ids) -> list[dict[str, str]]:
        return [{key: cell for key, cell in e[-1].items() if cell} for e in self._by_id(ids)]

    def table(self) -> Table:
        found = self._ask(
            "SELECT key, array_agg(id), array_agg(value) FROM {pictures}, jsonb_each_text(stated) "
            "GROUP BY key"
        )
        return {heading: coded(ids, cells, self.settings.next_id) for heading, ids, cells in found}

    def regions(self) -> list[int]:
        text = "SELECT region FROM {regions} WHERE encoder = %s ORDER BY 1"
        return as_ids(self._ask(text, self.settings.encoder)).tolist()

    def _form(self, region: int) -> tuple[str, list[int]]:
        text = "SELECT type, shape FROM {regions} WHERE encoder = %s AND region = %s"
        return self.memory.get(
            ("region", region),
            (self.settings.encoder, self.settings.built),
            lambda: self._ask(text, self.settings.encoder, region)[0],
        )

    def _rows(self, contents: list[bytes], region: int) -> np.ndarray:
        if not contents:
            return np.zeros(0)
        kind, shape = self._form(region)
        return np.frombuffer(bytearray().join(contents), kind).reshape(-1, *shape)

    def _contents(self, ids: np.ndarray, encoder: str, region: int, last: int = 0) -> list[Any]:
        """With `last`, only so many bytes of each."""
        part = f"substr(embedding, length(embedding) - {last - 1})" if last else "embedding"
        text = f"SELECT hash, {part} FROM {{embeddings}} WHERE hash = ANY(%s::bigint[]) AND region = %s "
        hashes = self.hashes()[ids].tolist()
        found = dict(self._ask(f"{text}AND encoder = %s", as_array(hashes), region, encoder))
        if len(found) < len(set(hashes)) and region != DERIVED:
            raise self.damaged("some embeddings" if region == WHOLE else "some regions")
        return list(map(found.get, hashes))

    def embeddings(self, ids: np.ndarray, region: int = WHOLE) -> np.ndarray:
        return self._rows(self._contents(ids, self.settings.encoder, region), region)

    def ends(self, ids: np.ndarray, count: int) -> np.ndarray:
        kind = np.dtype(self._form(WHOLE)[0])
        found = self._contents(ids, self.settings.encoder, WHOLE, count * kind.itemsize)
        return np.frombuffer(bytearray().join(found), kind).reshape(-1, count)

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

    def derived(self, space: Space, ids: np.ndarray) -> np.ndarray | None:
        found = self._contents(ids, space.key, DERIVED)
        return None if None in found else np.frombuffer(b"".join(found), space.row)
