"""The table of a collection, as users see it: its rows, and the values of its columns."""

import re
from collections import defaultdict
from functools import cached_property
from typing import Any

from aspect_fsl.aspects.saved import Labels
from aspect_fsl.data.headings import known_heading
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import Picture
from aspect_fsl.stores.predicates import OneOf

PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")


def values_in(cell: str, multiple: bool) -> list[str]:
    parts = re.split(r"[;,|]", cell) if multiple else [cell]
    return [each.strip() for each in parts if each.strip()]


def shown_rows(now: Snapshot, pictures: list[Picture]) -> list[dict[str, Any]]:
    """Each `file_name` with its `row`: every column's text, or its list of values if it holds several."""
    multiple = now.settings.table.multiple

    def shown(row: dict[str, str]) -> dict[str, Any]:
        cells = ((heading, row.get(heading, "")) for heading in now.settings.columns)
        return {key: values_in(cell, True) if key in multiple else cell for key, cell in cells}

    pairs = zip(pictures, now.view.rows([each.id for each in pictures]), strict=True)
    return [{"file_name": picture.name, "row": shown(row)} for picture, row in pairs]


def numbers_in(texts: list[str]) -> list[float]:
    """NaN where a text is no clear number."""
    if all(map(PLAIN_NUMBER.fullmatch, texts)):
        return list(map(float, texts))
    import pandas as pd

    from aspect_fsl.data.numbers import as_numbers

    return as_numbers(pd.Series(texts, dtype=object)).tolist()


class Column:
    """The distinct values of a column.

    Attributes:
        cells: For each value, the cells that hold it.
    """

    def __init__(self, now: Snapshot, heading: str) -> None:
        self.heading, self.multiple = heading, heading in now.settings.table.multiple
        self.cells = defaultdict[str, list[str]](list)
        for cell in now.view.cells(heading):
            for value in values_in(cell, self.multiple):
                self.cells[value].append(cell)

    @classmethod
    def of(cls, now: Snapshot, name: str) -> "Column":
        heading = known_heading(now.settings.columns, name)
        return now.memory.get(("column", heading), now.view.version, lambda: cls(now, heading))

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for value in self.cells:
            found[fold(value)].append(value)
        return found

    @cached_property
    def numbers(self) -> dict[str, float]:
        return dict(zip(self.cells, numbers_in(list(self.cells)), strict=True))

    @cached_property
    def is_plain(self) -> bool:
        """Whether a store can read its numbers itself."""
        return not self.multiple and all(map(PLAIN_NUMBER.fullmatch, self.cells))

    def holding(self, values: Any) -> OneOf:
        return OneOf(self.heading, frozenset(cell for each in values for cell in self.cells[each]))

    def labels(self, now: Snapshot) -> Labels:
        ids = now.view.select([self.holding(list(self.cells))]).tolist()
        pairs = zip(ids, now.view.rows(ids), strict=True)
        return {id: values_in(row[self.heading], self.multiple) for id, row in pairs}
