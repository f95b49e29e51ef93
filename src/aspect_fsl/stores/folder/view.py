"""A folder's collection at one moment, in arrays by id. Each is made from the one before."""

import os
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from aspect_fsl.memory import Memory
from aspect_fsl.stores.base import Filter, Ids, View
from aspect_fsl.stores.batch import (
    NO_CELLS,
    WHOLE,
    Cells,
    Coded,
    Embeddings,
    Picture,
    Table,
    Work,
    empty_column,
    row_in,
    with_values,
)
from aspect_fsl.stores.folder.embeddings import Mapped, gather
from aspect_fsl.stores.folder.given import Changes

# On opening, the checksums of so many rows are checked, or of some spread over a larger collection.
ALL_CHECKED, SOME_CHECKED = 10_000, 256
# With more changed pictures, the names are sorted anew.
MOST_INSERTED = 100


class FolderView(View):
    version: tuple[int, str]
    path: Path

    def __init__(
        self,
        path: Path,
        changes: Changes,
        regions: Mapping[int, Mapped],
        copies: Callable[[int], bytes | None],
        before: "FolderView | Table",
        lost: Sequence[str] = (),
    ) -> None:
        """`before` is the view that the changes came after, or else the table as it was read."""
        self.path, self.title, self.version = path, str(path), changes.version
        self.settings = changes.settings
        self.mapped, self._copies = regions, copies
        self._whole = regions.get(WHOLE) or Mapped([], np.zeros(0, np.int64))
        beside = os.path.normpath(path.resolve() / self.settings.relative)
        self.folders = [Path(beside)] * (not self.settings.fetched) + [self.settings.place]
        old = before if isinstance(before, FolderView) else None
        self.memory = Memory() if old is None else old.memory
        self.aspects = {
            name: old.aspects[name] if old is not None and content is None else content or b""
            for name, content in changes.aspects.items()
        }
        self._stated: Table = before._stated if isinstance(before, FolderView) else before
        self._take_pictures(old, changes.pictures)
        self._take_cells(old, changes)
        self.lost = [*lost, *self._lost_embeddings()] if old is None else old.lost

    def _take_pictures(self, old: "FolderView | None", changed: np.ndarray) -> None:
        ids, count = changed["id"], self.settings.next_id
        values = {key: changed[key] for key in ("name", "hash", "present")}
        values["place"] = self._whole.places(changed["hash"])
        self._fields: dict[str, np.ndarray] = {
            key: _grown(None if old is None else old._fields[key], count, ids, each)
            for key, each in values.items()
        }
        self._places = self._fields["place"]
        # Later stamps lie beside the first, since copying a million objects would slow each write.
        self._stamps: tuple[np.ndarray, dict[int, str]] = (
            (with_values(None, count, ids, changed["stamp"]), {})
            if old is None
            else (old._stamps[0], old._stamps[1] | dict(changed[["id", "stamp"]].tolist()))
        )
        names, present = self._fields["name"], self._fields["present"]
        if old is not None and names is old._fields["name"] and present is old._fields["present"]:
            self._order: np.ndarray = old._order
        elif old is None or len(ids) > MOST_INSERTED:
            order = np.flatnonzero(present)
            self._order = order[names[order].argsort(kind="stable")]
        else:
            kept = old._order[~np.isin(old._order, ids, kind="sort")] if len(ids) else old._order
            new = sorted(ids[present[ids]], key=names.__getitem__)
            at = [bisect_left(kept, names[id], key=names.__getitem__) for id in new]
            self._order = np.insert(kept, at, new) if new else kept

    def _take_cells(self, old: "FolderView | None", changes: Changes) -> None:
        before = {} if old is None else old._given
        ids = [id for id in changes.pictures["id"].tolist() if id in before] if before else []
        self._given: dict[int, Cells] = before | dict.fromkeys(ids, NO_CELLS) | changes.given
        self._columns: dict[str, Coded] = (
            {key: Coded(list(cells), codes) for key, (cells, codes) in self._stated.items()}
            if old is None
            else dict(old._columns)
        )
        wanted: dict[str, dict[int, str]] = {}
        for id in {*ids, *changes.given}:
            for heading in {*before.get(id, ()), *(given := self._given[id])}:
                stated = self._stated.get(heading) or empty_column()
                wanted.setdefault(heading, {})[id] = given.get(heading, stated.at(id))
        for heading, cells in wanted.items():
            self._columns[heading] = self.column(heading).with_cells(cells)

    def _lost_embeddings(self) -> list[str]:
        sample = self._whole.places(np.array(self.settings.sample, np.int64))
        places = np.append(self._places[self._order], sample)
        step = 1 if len(self) <= ALL_CHECKED else len(self) // SOME_CHECKED
        sound = (places >= 0).all() and self._whole.sound(places[::step]).all()
        return [] if sound else ["some embeddings"]

    def grew_into(self, rows: Mapped | None) -> bool:
        """Whether these embeddings begin with its own, which they do unless their file was damaged."""
        own = self._whole.parts
        return bool(own and rows and rows.parts and rows.parts[0] is own[0])

    def __len__(self) -> int:
        return len(self._order)

    def _find(self, names: list[bytes], present: bool) -> dict[bytes, int | None]:
        return {name: self._find_one(name, present) for name in names}

    def _find_one(self, name: bytes, present: bool) -> int | None:
        names = self._fields["name"]
        if not present:
            gone = np.flatnonzero(~self._fields["present"])
            return max(gone[names[gone] == np.array(name, object)].tolist(), default=None)
        ids = self._order[bisect_left(self._order, name, key=names.__getitem__) :]
        return int(ids[0]) if len(ids) and names[ids[0]] == name else None

    def select(self, where: Filter = None, limit: int | None = None) -> np.ndarray:
        return (self._order if where is None else self._order[where[self._order]])[:limit]

    def present(self) -> np.ndarray:
        return self._fields["present"]

    def hashes(self) -> np.ndarray:
        return self._fields["hash"]

    def pictures(self, ids: Ids | None = None) -> list[Picture]:
        ids = np.arange(self.settings.next_id) if ids is None else np.asarray(ids, np.int64)
        fields = (self._fields[key][ids].tolist() for key in ("name", "hash", "present"))
        first, later = self._stamps
        stamps = (later[id] if id in later else first[id] for id in ids.tolist())
        return [
            Picture(id, os.fsdecode(name), hash, stamp, present, self._given.get(id, NO_CELLS))
            for id, stamp, name, hash, present in zip(ids.tolist(), stamps, *fields, strict=True)
        ]

    def rows(self, ids: Ids) -> list[dict[str, str]]:
        return [row_in(self._columns, id) for id in ids]

    def column(self, heading: str) -> Coded:
        return self._columns.get(heading) or empty_column()

    def table(self) -> Table:
        return self._stated

    def regions(self) -> list[int]:
        return sorted(self.mapped)

    def embeddings(self, ids: np.ndarray, region: int = WHOLE) -> np.ndarray:
        if region == WHOLE:
            return gather(self._whole.parts, self._places[ids])
        # These are checked as they are read, so that other searches do not wait for that.
        rows = self.mapped.get(region) or Mapped([], np.zeros(0, np.int64))
        if not rows.sound(places := rows.places(self._fields["hash"][ids])).all():
            raise self.damaged("some regions")
        return gather(rows.parts, places)

    def ends(self, ids: np.ndarray, count: int) -> np.ndarray:
        return gather([each[:, -count:] for each in self._whole.parts], self._places[ids])

    def let_go(self) -> None:
        self._whole.let_go()

    def by_hash(self, hashes: np.ndarray, region: int = WHOLE) -> Embeddings:
        rows = self.mapped.get(region) or Mapped([], hashes[:0])
        places = rows.places(hashes)
        found = places >= 0 if region == WHOLE else rows.sound(places)
        return Embeddings(
            self.settings.encoder, hashes[found], gather(rows.parts, places[found]), region
        )

    def copy_of(self, hash: int) -> bytes | None:
        return self._copies(hash)

    def _model_file(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return (self.path / self.settings.model.name / name).read_bytes()
        return b""

    def scan(self, work: Work, where: Filter = None) -> tuple[np.ndarray, np.ndarray]:
        ids = self.select(where)
        if 2 * len(ids) < len(self._whole.hashes):
            return ids, self.apply(work, ids)
        # A whole file is read without a copy.
        return ids, np.concatenate(list(map(work, self._whole.parts)))[self._places[ids]]


def _grown(old: np.ndarray | None, count: int, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """As `with_values`, which made the old one. New ids go into the room after it, which no view reads."""
    if old is None or old.base is None or count > len(old.base) or (ids < len(old)).any():
        return with_values(old, count, ids, values)
    old.base[ids] = values
    return old.base[:count]
