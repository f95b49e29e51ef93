"""A column at one moment: its type, its values, and which pictures have which."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from aspect_fsl.aspects.saved import Labels
from aspect_fsl.data.cells import marked_values, shown, values_in
from aspect_fsl.data.headings import known_heading
from aspect_fsl.data.quantities import DATE, MISSING, MISSING_WORDS, NUMBER, TEXT, Form, Habit
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.lookup import Entries, Lookup, quantities_of
from aspect_fsl.search.snapshot import Snapshot

TRUE = ("true", "t", "yes", "y", "1", "wahr", "ja", "vrai", "oui")
FALSE = ("false", "f", "no", "n", "0", "falsch", "nein", "faux", "non")


class Column:
    """Conditions are worked out on its distinct cells, and `pictures` turns those into a filter."""

    def __init__(self, now: Snapshot, heading: str) -> None:
        table = now.settings.table
        self.heading, self.multiple, self._mark = heading, heading in table.multiple, table.decimal
        cells, self._codes = now.view.column(heading)
        self._present = now.view.present()
        self._lookup = now.memory.get(
            ("lookup", heading), (id(cells), self.multiple), lambda: Lookup(cells, self.multiple)
        )
        self._used = np.zeros(len(cells), bool)
        self._used[self._codes[self._present[: len(self._codes)]]] = True

    @classmethod
    def of(cls, now: Snapshot, name: str) -> "Column":
        heading = known_heading(now.settings.columns, name)
        return now.memory.get(("column", heading), now.view.version, lambda: cls(now, heading))

    def no_cells(self) -> np.ndarray:
        return np.zeros(len(self._used), bool)

    def pictures(self, cells: np.ndarray) -> np.ndarray:
        """By id, whether a picture is present and has one of these."""
        found = np.full(len(self._present), cells[0])
        found[: len(self._codes)] = cells[self._codes]
        return found & self._present

    def in_use(self, cells: np.ndarray) -> np.ndarray:
        """Which of these places some picture has. The lookup also knows older and newer cells."""
        return self._used.take(cells, mode="clip") & (cells < len(self._used))

    def some_values(self, most: int | None = None) -> list[str]:
        """Of so many cells."""
        cells = (self._lookup.cells[each] for each in np.flatnonzero(self._used)[:most].tolist())
        return list(dict.fromkeys(e for cell in cells for e in values_in(cell, self.multiple)))

    @cached_property
    def values(self) -> list[str]:
        return self.some_values()

    def labels(self, now: Snapshot) -> Labels:
        ids, cells = now.view.select(self.filled()), self._lookup.cells
        pairs = zip(ids.tolist(), self._codes[ids].tolist(), strict=True)
        return {id: values_in(cells[code], self.multiple) for id, code in pairs}

    @cached_property
    def spellings(self) -> Entries:
        return self._lookup.spellings(len(self._used))

    def spelt(self, text: str) -> np.ndarray:
        """The places of the cells that have this value, in any case."""
        key = hash(fold(text))
        cells = self.spellings.cells[self.spellings.between(key, key)]
        return cells[self.in_use(cells)]

    def having(self, values: Iterable[str]) -> np.ndarray:
        """By id."""
        cells = self.no_cells()
        for each in values:
            cells[self.spelt(each)] = True
        return self.pictures(cells)

    def filled(self) -> np.ndarray:
        """By id."""
        cells = self.no_cells()
        cells[self.spellings.cells[self.in_use(self.spellings.cells)]] = True
        return self.pictures(cells)

    def with_cells_of(self, ids: list[int]) -> np.ndarray:
        """By id, some of the pictures that share a filled cell with these."""
        cells = self.no_cells()
        cells[self._codes[[id for id in ids if id < len(self._codes)]]] = True
        cells[0] = False
        return self.pictures(cells)

    @cached_property
    def is_boolean(self) -> bool:
        count = sum(len(self.spelt(each)) for each in (*TRUE, *FALSE))
        missing = sum(len(self.spelt(each)) for each in MISSING_WORDS)
        return count > 0 and count + missing == np.count_nonzero(self.in_use(self.spellings.cells))

    @cached_property
    def _quantities(self) -> tuple[Entries, list[Form], np.ndarray]:
        entries, forms = self._lookup.quantities(len(self._used))
        return entries, forms, self.in_use(entries.cells)

    @property
    def quantities(self) -> Entries:
        return self._quantities[0]

    @property
    def every_form(self) -> list[Form]:
        """By the sort that its entries have."""
        return self._quantities[1]

    @cached_property
    def forms(self) -> list[Form]:
        """Those that are in use."""
        entries, forms, used = self._quantities
        return [forms[each] for each in np.flatnonzero(np.bincount(entries.sorts[used]))]

    def of_form(self, fits: Callable[[Form], bool]) -> np.ndarray:
        """For each entry of `quantities`, whether it is in use and has such a form."""
        entries, forms, used = self._quantities
        return np.array(list(map(fits, forms)), bool)[entries.sorts] & used

    def empty_cells(self) -> np.ndarray:
        """Among numbers, dates or booleans, N/A is empty too."""
        cells, is_text = ~self.no_cells(), self.kind == TEXT and not self.is_boolean
        cells[self.quantities.cells[self.of_form(lambda e: is_text or e.kind != MISSING)]] = False
        return cells

    def example(self, fits: Callable[[Form], bool]) -> str:
        """A value that has such a form."""
        cell = self._lookup.cells[self.quantities.cells[self.of_form(fits)].min()]
        values = marked_values(cell, self.multiple)
        return shown(next(e for e in values if any(fits(form) for _, form in quantities_of(e))))

    @cached_property
    def kind(self) -> str:
        """`MISSING` if it has no values."""
        kinds = {each.kind for each in self.forms} - {MISSING}
        return kinds.pop() if len(kinds) == 1 else TEXT if self.forms else MISSING

    @cached_property
    def habits(self) -> dict[str, Habit]:
        return {NUMBER: Habit.of(self.forms, NUMBER, self._mark), DATE: Habit.of(self.forms, DATE)}

    @cached_property
    def currencies(self) -> list[str]:
        return sorted({each.unit for each in self.forms if each.kind == NUMBER} - {""})

    def ends(self) -> tuple[float, float] | None:
        """Its least and greatest number, if it takes a range of plain numbers."""
        habit = self.habits[NUMBER]
        is_clear = all(habit.reads(each) or each.kind == MISSING for each in self.forms)
        if not (self.kind == NUMBER and is_clear and len(self.currencies) < 2):
            return None
        keys = self.quantities.keys[self.of_form(habit.takes)].real
        return float(keys[0]), float(keys[-1])
