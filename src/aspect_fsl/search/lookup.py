"""Where in a column's cells each spelling, number and date lies. It grows as the cells do."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from aspect_fsl.data.cells import BETWEEN, IS_NUMBER, marked_values
from aspect_fsl.data.dates import as_date, keys_of_dates
from aspect_fsl.data.numbers import as_number
from aspect_fsl.data.quantities import DATE, MISSING, MISSING_WORDS, TEXT, Form, Quantity
from aspect_fsl.model.spelling import fold

NO_KEY = complex(np.inf)
AS_TEXT, AS_MISSING = [Quantity(NO_KEY, Form(TEXT))], [Quantity(NO_KEY, Form(MISSING))]
# Longer text is no number or date.
LONGEST = 64
DIGIT = re.compile(r"\d")
# Most cells are written in one of these ways, and all that fit one have the same form.
USUAL = [
    re.compile(each, re.ASCII)
    for each in (
        r"-?(?:0|[1-9]\d{0,10})\.\d\d?",
        r"-?(?:0|[1-9]\d{0,13})",
        rf"[-\d.]{{1,14}}{IS_NUMBER}",
        r"[1-9]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?",
    )
]


class Entries(NamedTuple):
    """Sorted by their keys. Each has the place of its cell, and a number for its sort."""

    keys: np.ndarray
    cells: np.ndarray
    sorts: np.ndarray

    @classmethod
    def none(cls, key: type) -> "Entries":
        return cls(np.zeros(0, key), np.zeros(0, np.int32), np.zeros(0, np.int32))

    def with_more(self, found: Iterable[tuple[object, int, int]], *more: "Entries") -> "Entries":
        listed = np.fromiter(found, [(name, own.dtype) for name, own in self._asdict().items()])
        new = [
            np.concatenate([listed[name], *parts])
            for name, *parts in zip(self._fields, *more, strict=False)
        ]
        order = np.argsort(new[0] if new[0].imag.any() else new[0].real)
        at = np.searchsorted(self.keys, new[0][order])
        return Entries(
            *(np.insert(own, at, each[order]) for own, each in zip(self, new, strict=True))
        )

    def between(self, low: complex, high: complex) -> slice:
        return slice(self.keys.searchsorted(low), self.keys.searchsorted(high, "right"))


def quantities_of(value: str) -> list[Quantity]:
    if len(value) <= LONGEST and DIGIT.search(value):
        return as_number(value) or as_date(value) or AS_TEXT
    return AS_MISSING if len(value) <= LONGEST and value.casefold() in MISSING_WORDS else AS_TEXT


class Lookup:
    """Of a list of cells that is only ever appended to.

    Attributes:
        forms: Each with the number that the entries of `quantities` have as their sort.
    """

    def __init__(self, cells: list[str], multiple: bool) -> None:
        self.cells, self.multiple, self._lock = cells, multiple, threading.Lock()
        self.forms: dict[Form, int] = {}
        self._spellings, self._quantities = Entries.none(np.int64), Entries.none(np.complex128)
        self._spelt = self._read = 0

    @property
    def done(self) -> int:
        """How many cells it has read in both ways."""
        return min(self._spelt, self._read)

    def spellings(self, end: int) -> Entries:
        """By the hash of the folded value, at least up to this cell. A list has its whole text too."""
        with self._lock:
            if (first := self._spelt) < end:
                self._spellings = self._spellings.with_more(self._hashes(first, end))
                self._spelt = end
            return self._spellings

    def _hashes(self, first: int, end: int) -> Iterator[tuple[int, int, int]]:
        for place, cell in enumerate(self.cells[first:end], first):
            for value in marked_values(cell, self.multiple) + [cell] * (BETWEEN in cell):
                yield hash(fold(value)), place, 0

    def quantities(self, end: int) -> tuple[Entries, list[Form]]:
        """An entry for each meaning of each value, and the form that each sort stands for."""
        with self._lock:
            if self._read < end:
                rest, usual = np.arange(self._read, end), []
                for pattern in USUAL:
                    cells = list(map(self.cells.__getitem__, rest.tolist()))
                    fits = np.fromiter(map(bool, map(pattern.fullmatch, cells)), bool, len(cells))
                    with suppress(ValueError, IndexError):
                        usual.append(self._in_bulk(list(compress(cells, fits)), rest[fits]))
                        rest = rest[~fits]
                others = (
                    (key, place, self._sort_of(form))
                    for place in rest.tolist()
                    for value in marked_values(self.cells[place], self.multiple)
                    for key, form in quantities_of(value)
                )
                self._quantities, self._read = self._quantities.with_more(others, *usual), end
            return self._quantities, list(self.forms)

    def _sort_of(self, form: Form) -> int:
        return self.forms.setdefault(form, len(self.forms))

    def _in_bulk(self, cells: list[str], places: np.ndarray) -> Entries:
        """Of cells with one form, ten times as fast."""
        form = quantities_of(cells[0])[0].form
        keys = keys_of_dates(cells) if form.kind == DATE else np.fromiter(map(float, cells), float)
        return Entries(keys, places, np.full(len(cells), self._sort_of(form)))
