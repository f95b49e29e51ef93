"""The table of an index: its columns, its rows, and filters on them."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

from aspect_fsl.data.numbers import as_numbers
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.collection import Collection
from aspect_fsl.stores.base import Filter, Record

Where = Mapping[str, Any]


def heading_of(columns: list[str], name: str) -> str | None:
    return next((each for each in columns if fold(each) == fold(str(name))), None)


def known_heading(columns: list[str], name: str) -> str:
    if not columns:
        raise InputError(
            f"The index has no table, and so no column {name!r}; index again with --table."
        )
    if not (heading := heading_of(columns, name)):
        check_names([str(name)], columns, "column")
    return str(heading)


def _multiple(collection: Collection) -> list[str]:
    return collection.view.settings.get("table", {}).get("multiple", [])


def values_in(collection: Collection, heading: str, cell: str) -> list[str]:
    parts = re.split(r"[;,|]", cell) if heading in _multiple(collection) else [cell]
    return [each.strip() for each in parts if each.strip()]


def shown_row(collection: Collection, record: Record) -> dict[str, Any]:
    """Every column's text, or its list of values if it holds several."""
    row: dict[str, Any] = {
        heading: record.row.get(heading, "") for heading in collection.view.columns
    }
    return row | {
        each: values_in(collection, each, row[each])
        for each in _multiple(collection)
        if each in row
    }


class Column:
    """The distinct values of a column.

    Attributes:
        cells: For each value, the cells that hold it.
    """

    def __init__(self, collection: Collection, heading: str) -> None:
        self.heading, self.cells = heading, defaultdict[str, list[str]](list)
        for cell in collection.view.cells(heading):
            for value in values_in(collection, heading, cell):
                self.cells[value].append(cell)
        self.spellings = defaultdict[str, list[str]](list)
        for value in self.cells:
            self.spellings[fold(value)].append(value)
        self._numbers: pd.Series | None = None

    @classmethod
    def of(cls, collection: Collection, name: str) -> "Column":
        heading = known_heading(collection.view.columns, name)
        return collection.memory.get(
            ("column", heading), collection.view.version, lambda: cls(collection, heading)
        )

    @property
    def numbers(self) -> pd.Series:
        if self._numbers is None:
            self._numbers = as_numbers(pd.Series(list(self.cells), list(self.cells), dtype=object))
        return self._numbers

    def passing(self, wanted: Any) -> list[str]:
        """The values that a condition admits."""
        if isinstance(wanted, Mapping):
            return self._between(wanted)
        if isinstance(wanted, list | tuple | set):
            return [value for each in wanted for value in self.passing(each)]
        if found := self.spellings.get(fold(text := as_text(wanted))):
            return found
        if ends := re.fullmatch(r"(.*?)\.\.(.*)", text):
            return self._between(
                {key: each for key, each in zip(("min", "max"), ends.groups(), strict=True) if each}
            )
        if math.isfinite(number := _number(text)) and (self.numbers == number).any():
            return list(self.numbers.index[self.numbers == number])
        if "," in text:
            return self.passing(text.split(","))
        check_names([text], self.cells, f"value of {self.heading}")
        return []

    def _between(self, ends: Mapping[str, Any]) -> list[str]:
        low, high = _number(ends.get("min", -math.inf)), _number(ends.get("max", math.inf))
        if not ends or ends.keys() - {"min", "max"} or not low <= high:
            raise InputError(
                f"Cannot read the range of {self.heading}; give a min, a max or both, as in 10..20."
            )
        if len(wrong := self.numbers.index[self.numbers.isna()]):
            raise InputError(
                f"The column {self.heading} has {wrong[0]!r}, which is no clear number, so it takes "
                "no range; write it like 1234.5, or leave the cell empty."
            )
        return list(self.numbers.index[self.numbers.between(low, high)])


def _number(value: object) -> float:
    if isinstance(value, Real):
        return float(value)
    return float(as_numbers(pd.Series([as_text(value)], dtype=object))[0])


def as_filter(collection: Collection, where: Where | None) -> Filter:
    if not isinstance(where, Mapping | None):
        raise InputError(
            'Give where as a mapping from columns to values, such as {"gender": "Women"}.'
        )
    found: dict[str, set[str]] = {}
    for name, wanted in (where or {}).items():
        column = Column.of(collection, name)
        cells = {cell for value in column.passing(wanted) for cell in column.cells[value]}
        found[column.heading] = found.get(column.heading, cells) & cells
    return found


def page(
    collection: Collection, where: Where | None, offset: int, limit: int | None
) -> tuple[int, list[dict[str, Any]]]:
    """How many pictures pass, and some of them."""
    if offset < 0 or (limit or 0) < 0:
        raise InputError("offset and limit cannot be negative.")
    ids = collection.view.select(as_filter(collection, where))
    records = collection.view.records(ids[offset:][:limit])
    return len(ids), [
        {"file_name": each.name, "row": shown_row(collection, each)} for each in records
    ]
