"""A column's typed cells, and the questions that `pyarrow.compute` answers of them."""

import threading
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.data.arrow import as_numpy, from_numbers, from_texts
from aspect_fsl.data.cell_typing import typed
from aspect_fsl.data.quantities import Form

Test = Callable[[pa.RecordBatch], np.ndarray]


class TypedCells(NamedTuple):
    """The rows that `typed` gives for the first `size` cells of a column.

    Attributes:
        forms: By the number that the rows have for each.
        counts: Of the rows with each form.
    """

    parts: list[pa.RecordBatch]
    size: int
    forms: list[Form]
    counts: np.ndarray

    def _where(self, test: Test, *names: str) -> list[np.ndarray]:
        found = [(part, np.flatnonzero(test(part))) for part in self.parts]
        return [np.concatenate([as_numpy(e[name]).take(at) for e, at in found]) for name in names]

    def _fitting(self, fits: Callable[[Form], bool]) -> np.ndarray:
        return np.array(list(map(fits, self.forms)), bool)

    def forms_of(self, cells: np.ndarray) -> list[Form]:
        """Those of the cells that are marked. Most are, so the others are counted."""
        (others,) = self._where(lambda part: ~cells.take(as_numpy(part["cell"])), "form")
        has = self.counts > np.bincount(others, minlength=len(self.forms))
        return [self.forms[each] for each in np.flatnonzero(has)]

    def of_form(self, fits: Callable[[Form], bool], *names: str) -> list[np.ndarray]:
        fitting = self._fitting(fits)
        return self._where(lambda part: fitting.take(as_numpy(part["form"])), *names)

    def spelt(self, texts: Iterable[str], so: bool = True) -> np.ndarray:
        """The places of the cells with a value among these folded ones, or else with another."""
        among = from_texts(list(texts))
        return self._where(lambda part: as_numpy(pc.is_in(part["text"], among)) == so, "cell")[0]

    def each_equal(
        self, name: str, keys: Iterable[Any], cells: np.ndarray, *names: str
    ) -> dict[Any, list[np.ndarray]]:
        """For each `text` or `major` that is wanted, the rows of the marked cells, all in one pass."""
        wanted = list(keys)
        among = (
            from_texts(wanted) if name == "text" else from_numbers(np.array(wanted, float) + 0.0)
        )
        found = []
        for part in self.parts:
            places = pc.index_in(part[name], among)
            at = np.flatnonzero(as_numpy(places.is_valid()))
            at = at[cells.take(as_numpy(part["cell"]).take(at))]
            own = [as_numpy(part[each]).take(at) for each in names]
            found.append([as_numpy(places.take(from_numbers(at))), *own])
        places, *columns = map(np.concatenate, zip(*found, strict=True))
        order = places.argsort(kind="stable")
        ends = places[order].searchsorted(np.arange(len(wanted) + 1)).tolist()
        return {
            key: [each[order[start:stop]] for each in columns]
            for key, (start, stop) in zip(wanted, pairwise(ends), strict=True)
        }

    def within(
        self, ends: list[tuple[complex, complex]], fits: Callable[[Form], bool]
    ) -> np.ndarray:
        """The places of the cells with a key of such a form in any of the ranges. Both ends count."""
        lows, highs = np.array(sorted(ends, key=lambda each: (each[0].real, each[0].imag))).T
        reach = np.maximum.accumulate(highs)

        def test(part: pa.RecordBatch) -> np.ndarray:
            above = _beyond(part, lows[0], pc.greater, pc.greater_equal)
            inside = as_numpy(pc.and_(above, _beyond(part, reach[-1], pc.less, pc.less_equal)))
            if len(ends) > 1:
                keys = as_numpy(part["major"])[inside] + 1j * as_numpy(part["minor"])[inside]
                inside[inside] = keys <= reach[lows.searchsorted(keys, "right") - 1]
            return inside

        cells, forms = self._where(test, "cell", "form")
        return cells[self._fitting(fits).take(forms)]


def _beyond(part: pa.RecordBatch, key: complex, beyond: Callable, from_on: Callable) -> pa.Array:
    major, minor = from_numbers(np.array([key.real, key.imag]))
    is_level = pc.and_(pc.equal(part["major"], major), from_on(part["minor"], minor))
    return pc.or_(beyond(part["major"], major), is_level)


class Typist:
    """It types a list of cells that is only ever appended to, each cell once."""

    def __init__(self, cells: list[str], multiple: bool) -> None:
        self._cells, self._multiple, self._lock = cells, multiple, threading.Lock()
        self._forms: dict[Form, int] = {}
        self._done = TypedCells([], 0, [], np.zeros(0, np.int64))

    def _number_of(self, form: Form) -> int:
        return self._forms.setdefault(form, len(self._forms))

    def caught_up(self) -> TypedCells:
        with self._lock:
            if cells := self._cells[(old := self._done).size :]:
                new = typed(cells, old.size, self._multiple, self._number_of)
                counts = np.bincount(as_numpy(new["form"]), minlength=len(self._forms))
                counts[: len(old.counts)] += old.counts
                parts = [*old.parts, new]
                # So the parts stay few, and a write seldom copies a long one.
                while len(parts) > 1 and len(parts[-2]) <= 8 * len(parts[-1]) + 1024:
                    parts[-2:] = [pa.concat_batches(parts[-2:])]
                self._done = TypedCells(parts, old.size + len(cells), list(self._forms), counts)
            return self._done
