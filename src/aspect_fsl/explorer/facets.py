"""The aspects and columns that divide a collection, and how many pictures have each of their values."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.sorting import NO_VALUE
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import labels, listing, names
from aspect_fsl.search.asking import Where
from aspect_fsl.search.columns import Column
from aspect_fsl.search.filters import as_filter
from aspect_fsl.search.names import SEEN
from aspect_fsl.search.snapshot import Snapshot

MOST_VALUES = 200
# The commonest, along one side of a grid.
MOST_ON_A_SIDE = 30
# The pictures that a first answer counts, and the most that any does.
FIRST_COUNTED, MOST_COUNTED = 2048, 200_000
TYPICAL = 4


def facets(now: Snapshot) -> dict[str, str]:
    """By the name that a filter takes, whether it is `discovered`, `saved` or a `column`."""
    found = {}
    for fit in listing.clearest(now):
        is_corrected = fit.name in now.view.aspects and _has_own_values(now, fit.name)
        is_hidden = fit.name in now.view.aspects and not is_corrected
        found[fit.name + SEEN * bool(is_hidden or names.column_named(now, fit.name))] = "discovered"
    for name in now.view.saved_names:
        if _has_own_values(now, name) and not names.column_named(now, name):
            found.setdefault(name, names.SAVED)
    return found | dict.fromkeys(_dividing_columns(now), names.COLUMN)


def _has_own_values(now: Snapshot, name: str) -> bool:
    """A damaged aspect says so when it is used, and does not keep the page from opening."""
    with suppress(InputError):
        saved = names.saved_aspect(now, name)
        return bool(saved and saved.definition.get("values"))
    return False


def _dividing_columns(now: Snapshot) -> Iterator[str]:
    for heading in now.settings.columns:
        if heading == now.settings.table.file_column:
            continue
        column = Column.of(now, heading)
        if len(column.some_values(2 * MOST_VALUES)) > MOST_VALUES or is_range(column):
            continue
        count, filled = len(column.values), now.view.count(column.filled())
        is_uniform = count == 1 and filled == len(now.view)
        is_id = count >= filled and count > 20 and not column.multiple
        if 0 < count <= MOST_VALUES and not (is_uniform or is_id):
            yield heading


def is_range(column: Column) -> bool:
    return len(column.some_values(2 * MOST_VALUES)) > 20 and column.ends() is not None


class Division(NamedTuple):
    """Of some pictures.

    Attributes:
        having: By value, the commonest first, whether each has it. None, for no value, comes last.
        typical: How well each stands for its value.
    """

    having: dict[str | None, np.ndarray]
    typical: np.ndarray


def divided(now: Snapshot, name: str, ids: np.ndarray) -> Division:
    """As a filter on each value would."""
    having: dict[str | None, np.ndarray]
    if heading := names.column_named(now, name):
        column, typical = Column.of(now, heading), np.zeros(len(ids))
        if len(column.values) > MOST_VALUES:
            raise InputError(f"{heading} has over {MOST_VALUES} values; choose a coarser column.")
        spelt = {fold(each): each for each in reversed(column.values)}
        having = {each: column.having([each])[ids] for each in sorted(spelt.values())}
    else:
        taken, sorter = labels.source(now, name, guess=False)
        typical, places = labels.sorted_by(now, taken, sorter, ids).T
        having = {}
        for place, value in enumerate(sorter.sorting.values):
            having[value] = having.get(value, False) | (places == place)
        having.pop(NO_VALUE, None)
        given = sorter.saved.labels if sorter.saved else {}
        for row in np.flatnonzero(np.isin(ids, [id for id in given if isinstance(id, int)])):
            for each, has in having.items():
                has[row] = each in given[int(ids[row])]
    having = dict(sorted(having.items(), key=lambda each: -each[1].sum()))
    having[None] = ~np.any([np.zeros(len(ids), bool), *having.values()], axis=0)
    return Division({value: has for value, has in having.items() if has.any()}, typical)


class Counting:
    """The pictures that pass, or an even draw of them that stands for all."""

    def __init__(self, now: Snapshot, where: Where | None, fully: bool) -> None:
        self.now, every = now, now.view.select(as_filter(now, where))
        self.total, most = len(every), MOST_COUNTED if fully else FIRST_COUNTED
        drawn = np.random.default_rng(0).permutation(len(every))[:most]
        self.ids = every[drawn]

    def told(self) -> dict[str, Any]:
        """`final` says whether counting `fully` would change nothing."""
        is_final = len(self.ids) == min(self.total, MOST_COUNTED)
        return {"total": self.total, "counted": len(self.ids), "final": is_final}

    def count(self, has: np.ndarray) -> int:
        return round(np.count_nonzero(has) * self.total / len(self.ids))

    def shown(self, has: np.ndarray, typical: np.ndarray, most: int) -> dict[str, Any]:
        places = np.flatnonzero(has)
        first = self.ids[places[np.argsort(-typical[places], kind="stable")[: 2 * most]]]
        distinct = {each.hash: each.name for each in self.now.view.pictures(first)}
        return {"count": self.count(has), "pictures": list(distinct.values())[:most]}


def overview(now: Snapshot, where: Where | None, fully: bool) -> dict[str, Any]:
    counting, found = Counting(now, where, fully), []
    for name, source in facets(now).items() if counting.total else ():
        having, typical = divided(now, name, counting.ids)
        values = [{"value": e} | counting.shown(has, typical, TYPICAL) for e, has in having.items()]
        found.append({"name": name, "source": source, "values": values})
    return counting.told() | {"aspects": found}


def grid(now: Snapshot, across: str, down: str, where: Where | None, fully: bool) -> dict[str, Any]:
    """`cells` has a row for each value that runs `down`. Each side says how many it has `left_out`."""
    counting = Counting(now, where, fully)
    sides = [divided(now, name, counting.ids) for name in (across, down)]
    columns, rows = (list(each.having.items())[:MOST_ON_A_SIDE] for each in sides)
    typical = sides[0].typical + sides[1].typical
    told = {
        key: {
            "values": [{"value": value, "count": counting.count(has)} for value, has in own],
            "left_out": len(side.having) - len(own),
        }
        for key, own, side in zip(("across", "down"), (columns, rows), sides, strict=True)
    }
    cells = [[counting.shown(one & other, typical, 1) for _, other in columns] for _, one in rows]
    return counting.told() | told | {"cells": cells}
