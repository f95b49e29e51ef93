"""Which pictures of a ranking are left out: the marked ones, the query, and repeats."""

from typing import Any

import numpy as np

from aspect_fsl.data.cells import shown
from aspect_fsl.model.errors import check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import names
from aspect_fsl.search.asking import Query
from aspect_fsl.search.columns import Column
from aspect_fsl.search.duplicates import copy_sets
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import Filter
from aspect_fsl.stores.batch import Picture

COPIES = "copies"


def repeated_column(now: Snapshot, one_per: str) -> str | None:
    """None stands for the sets of copies."""
    if heading := names.column_named(now, one_per):
        return heading
    if fold(one_per) not in (COPIES, "copy"):
        check_names([one_per], [*now.settings.columns, COPIES], "column for one_per")
    return None


class Sieve:
    """It is given a ranking piece by piece. A picture whose cell is empty repeats no other."""

    def __init__(self, now: Snapshot, asked: Query) -> None:
        self._now, self._one_per = now, asked.one_per
        self._column = repeated_column(now, asked.one_per) if asked.one_per else None
        left_out = asked.exclude_query or asked.changes
        query = [asked.query] if left_out and asked.query is not None else []
        # A picture may have copies byte for byte, and none of them is a hit.
        self._marked, self._own = now.hashes(asked.marks), now.hashes(query)
        self.marked_ids = [id for id in map(now.id_of, asked.marks) if id is not None]
        self._own_ids = {id for id in map(now.own_id, query) if id is not None}
        # What has been listed or barred, by id, and by cell.
        self._taken, self._cells = list[int](), set[Any]()
        self._excludes = asked.exclude_query
        self._take(list(self._own_ids) * asked.exclude_query)

    @property
    def has_filter(self) -> bool:
        return bool(self._column and self._cells)

    @property
    def filter(self) -> Filter:
        """What later pictures need."""
        if not self.has_filter:
            return None
        repeats = Column.of(self._now, str(self._column)).with_cells_of(self._taken)
        return self._now.view.present() & ~repeats

    def kept(self, pictures: list[Picture]) -> list[int]:
        """Their places."""
        own = [e.id for e in pictures if e.hash in self._own or e.id in self._own_ids]
        self._take(own * self._excludes)
        barred = self._marked | self._own
        places = [p for p, e in enumerate(pictures) if e.hash not in barred and e.id not in own]
        if not self._one_per:
            return places
        return [places[each] for each in self._take([pictures[place].id for place in places])]

    def _take(self, ids: list[int]) -> list[int]:
        """The places of those that repeat nothing."""
        if not (ids and self._one_per):
            return []
        if self._column:
            seen = self._cells
            keys = [shown(row.get(self._column, "")) or None for row in self._now.view.rows(ids)]
        else:
            sets = copy_sets(self._now, np.array(self._taken + ids)).best.tolist()
            seen, keys = set(sets[: len(self._taken)]), sets[len(self._taken) :]
        self._taken += ids
        found = []
        for place, key in enumerate(keys):
            if key not in seen:
                found.append(place)
                seen |= {key} - {None}
        return found
