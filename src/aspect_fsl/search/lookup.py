"""Where in a column's cells each spelling, number and date lies. It grows as the cells do."""

import re
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aspect_fsl.data.cells import BETWEEN, marked_values
from aspect_fsl.data.dates import as_date
from aspect_fsl.data.numbers import as_number
from aspect_fsl.data.quantities import MISSING, MISSING_WORDS, TEXT, Form, Quantity
from aspect_fsl.model.spelling import fold

NO_KEY = complex(np.inf)
AS_TEXT, AS_MISSING = [Quantity(NO_KEY, Form(TEXT))], [Quantity(NO_KEY, Form(MISSING))]
# Longer text is no number or date.
LONGEST = 64
DIGIT = re.compile(r"\d")


class Entries(NamedTuple):
    """Sorted by their keys. Each has the place of its cell, and a number for its sort."""

    keys: np.ndarray
    cells: np.ndarray
    sorts: np.ndarray

    @classmethod
    def none(cls, key: type) -> "Entries":
        return cls(np.zeros(0, key), np.zeros(0, np.int32), np.zeros(0, np.int32))

    def with_more(self, found: Iterator[tuple[object, int, int]]) -> "Entries":
        new = np.fromiter(found, [(name, own.dtype) for name, own in self._asdict().items()])
        keys = new["keys"]
        new = new[np.argsort(keys if keys.imag.any() else keys.real)]
        at = np.searchsorted(self.keys, new["keys"])
        return Entries(*(np.insert(own, at, new[name]) for name, own in self._asdict().items()))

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

    def _values(self, first: int, end: int) -> Iterator[tuple[int, str]]:
        for place, cell in enumerate(self.cells[first:end], first):
            for value in marked_values(cell, self.multiple):
                yield place, value

    def spellings(self) -> Entries:
        """By the hash of the folded value. The sort is 1 for the whole text of a list."""
        with self._lock:
            if (first := self._spelt) < (end := len(self.cells)):
                self._spellings = self._spellings.with_more(self._hashes(first, end))
                self._spelt = end
            return self._spellings

    def _hashes(self, first: int, end: int) -> Iterator[tuple[int, int, int]]:
        yield from ((hash(fold(value)), place, 0) for place, value in self._values(first, end))
        cells = enumerate(self.cells[first:end], first)
        yield from ((hash(fold(cell)), place, 1) for place, cell in cells if BETWEEN in cell)

    def quantities(self) -> tuple[Entries, list[Form]]:
        """An entry for each meaning of each value, and the form that each sort stands for."""
        with self._lock:
            if (first := self._read) < (end := len(self.cells)):
                self._quantities = self._quantities.with_more(
                    (key, place, self.forms.setdefault(form, len(self.forms)))
                    for place, value in self._values(first, end)
                    for key, form in quantities_of(value)
                )
                self._read = end
            return self._quantities, list(self.forms)
