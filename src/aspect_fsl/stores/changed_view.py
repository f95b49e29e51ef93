"""An index's files with the logged changes laid over them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.stores import derived
from aspect_fsl.stores.base import Filter, Record, Space, View, Work
from aspect_fsl.stores.files_view import FilesView
from aspect_fsl.stores.log import Entry


class ChangedView(View):
    """The entries' ids follow the files'. Making one costs the same however many files there are.

    Attributes:
        changes: The last for each name; None if it was removed.
        count: How many changes the log holds.
    """

    def __init__(self, base: FilesView, changes: dict[str, Entry | None], count: int) -> None:
        self.base, self.changes, self.count = base, changes, count
        self.settings, self.folder, self.aspects = base.settings, base.folder, base.aspects
        self.half, self.epoch, self.version = base.half, base.epoch, (base.version, count)
        self.entries = [(name, entry) for name, entry in changes.items() if entry]
        self._ids = {name: id for id, (name, _) in enumerate(self.entries, len(base))}
        self.hidden = np.array([id for name in changes if (id := base.find(name)) is not None], int)
        headings = (heading for _, entry in self.entries for heading in entry.row)
        self.columns = list(dict.fromkeys([*base.columns, *headings]))

    def __len__(self) -> int:
        return len(self.base) - len(self.hidden) + len(self.entries)

    def load_model(self, device: str | None) -> AspectCTMModel:
        return self.base.load_model(device)

    def sample(self) -> np.ndarray:
        return self.base.sample()

    def copy_of(self, hash: int) -> bytes | None:
        return self.base.copy_of(hash)

    def is_quick(self, where: Filter) -> bool:
        return self.base.is_quick(where)

    def find(self, name: str) -> int | None:
        return self._ids.get(name) if name in self.changes else self.base.find(name)

    def cells(self, column: str) -> list[str]:
        own = (entry.row[column] for _, entry in self.entries if column in entry.row)
        return list(dict.fromkeys([*self.base.cells(column), *own]))

    def _passing(self, where: Filter) -> np.ndarray:
        """The ids of the entries that pass."""
        wanted = [(column, set(cells)) for column, cells in where.items()]
        passes = [
            all(entry.row.get(column) in cells for column, cells in wanted)
            for _, entry in self.entries
        ]
        return len(self.base) + np.flatnonzero(passes)

    def _shown(self, ids: np.ndarray) -> np.ndarray:
        return ~np.isin(ids, self.hidden)

    def select(self, where: Filter) -> np.ndarray:
        ids = self.base.select(where)
        return np.concatenate([ids[self._shown(ids)], self._passing(where)])

    def records(self, ids: Sequence[int] | np.ndarray) -> list[Record]:
        first = len(self.base)
        old = iter(self.base.records([id for id in ids if id < first]))
        return [next(old) if id < first else self._records[id - first] for id in ids]

    @cached_property
    def _records(self) -> list[Record]:
        return [Record(name, entry.hash, entry.row) for name, entry in self.entries]

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        new = ids >= len(self.base)
        found = self.base.embeddings(np.where(new, 0, ids))
        for place in np.flatnonzero(new):
            found[place] = self.entries[ids[place] - len(self.base)][1].embedding
        return found

    def scan(self, work: Work, where: Filter) -> tuple[np.ndarray, np.ndarray]:
        (ids, found), new = self.base.scan(work, where), self._passing(where)
        parts = [each for each in (found[self._shown(ids)], self.apply(work, new)) if len(each)]
        found = np.concatenate(parts) if parts else found[:0]
        return np.concatenate([ids[self._shown(ids)], new]), found

    def _derived(self, space: Space, ids: np.ndarray) -> np.ndarray:
        entries = [self.entries[id - len(self.base)][1] for id in ids]
        if lacking := [each for each in entries if space.key not in each.derived]:
            vectors = derived.derive(space, np.stack([each.embedding for each in lacking]))
            for entry, vector in zip(lacking, vectors, strict=True):
                entry.derived[space.key] = vector
        return np.stack([each.derived[space.key] for each in entries])

    def nearest(self, space: Space, target: np.ndarray, where: Filter, count: int) -> np.ndarray:
        old, new = self.base.nearest(space, target, where, count), self._passing(where)
        if (hidden := (~self._shown(old)).sum()) > count / 4:
            old = self.base.nearest(space, target, where, count + max(hidden, len(self.hidden)))
        if len(new) > count:
            new = new[
                derived.largest(derived.scores(space, self._derived(space, new), target), count)
            ]
        return np.concatenate([old[self._shown(old)], new])

    def vectors(self, space: Space, ids: np.ndarray) -> np.ndarray:
        new = ids >= len(self.base)
        found = self.base.vectors(space, np.where(new, 0, ids))
        if new.any():
            found[new] = self._derived(space, ids[new])
        return found
