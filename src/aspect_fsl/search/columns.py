"""A column at one moment: its type, its values, and which pictures have which."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from aspect_fsl.aspects.saved import Labels
from aspect_fsl.data.cells import marked_values, shown, values_in
from aspect_fsl.data.headings import known_heading
from aspect_fsl.data.quantities import DATE, LIST, MISSING, MISSING_WORDS, NUMBER, TEXT, Form, Habit
from aspect_fsl.data.text import as_text
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.snapshot import Snapshot

if TYPE_CHECKING:
    from aspect_fsl.data.typed_cells import TypedCells

TRUE = ("true", "t", "yes", "y", "1", "wahr", "ja", "vrai", "oui")
FALSE = ("false", "f", "no", "n", "0", "falsch", "nein", "faux", "non")


class Column:
    """Conditions are worked out on its distinct cells, and `pictures` turns those into a filter."""

    def __init__(self, now: Snapshot, heading: str) -> None:
        table, self._memory = now.settings.table, now.memory
        self.heading, self.multiple, self._mark = heading, heading in table.multiple, table.decimal
        self._cells, self._codes = now.view.column(heading)
        self._present = now.view.present()

    @classmethod
    def of(cls, now: Snapshot, name: str) -> "Column":
        """A write to another column leaves it as it is."""
        new = cls(now, known_heading(now.settings.columns, name))
        state = id(new._codes), id(new._cells), id(new._present), new.multiple, new._mark
        return now.memory.get(("column", new.heading), state, lambda: new)

    @cached_property
    def typed(self) -> "TypedCells":
        """It also knows cells that no picture has any more, or yet."""
        from aspect_fsl.data.typed_cells import Typist

        cells, state = self._cells, (id(self._cells), self.multiple)
        typist = self._memory.get(
            ("typed", self.heading), state, lambda: Typist(cells, self.multiple)
        )
        return typist.caught_up()

    def _marked(self, *places: np.ndarray) -> np.ndarray:
        cells = np.zeros(len(self._cells), bool)
        for each in places:
            cells[each] = True
        return cells

    @cached_property
    def _used(self) -> np.ndarray:
        return self._marked(self._codes * self._present[: len(self._codes)])

    @cached_property
    def used(self) -> np.ndarray:
        """For each typed cell, whether some picture has it."""
        return np.append(self._used, np.zeros(max(0, self.typed.size - len(self._used)), bool))

    def pictures(self, *places: np.ndarray) -> np.ndarray:
        """By id, whether a picture is present and has one of these cells."""
        cells = self._marked(*places)
        found = np.full(len(self._present), cells[0])
        cells.take(self._codes, out=found[: len(self._codes)], mode="clip")
        return found & self._present

    def some_values(self, most: int | None = None) -> list[str]:
        """Of so many cells."""
        places = np.flatnonzero(self._used[1:])[:most] + 1
        cells = map(self._cells.__getitem__, places.tolist())
        return list(dict.fromkeys(e for cell in cells for e in values_in(cell, self.multiple)))

    @cached_property
    def values(self) -> list[str]:
        return self.some_values()

    def labels(self, now: Snapshot) -> Labels:
        ids = now.view.select(self._present & ~self.pictures(np.array([0])))
        pairs = zip(ids.tolist(), self._codes[ids].tolist(), strict=True)
        return {
            id: own for id, code in pairs if (own := values_in(self._cells[code], self.multiple))
        }

    def having(self, values: Iterable[str]) -> np.ndarray:
        """By id, in any case."""
        return self.pictures(self.typed.spelt(fold(as_text(each)) for each in values))

    def filled(self) -> np.ndarray:
        """By id."""
        return self.pictures(*self.typed.of_form(lambda _: True, "cell"))

    def with_cells_of(self, ids: list[int]) -> np.ndarray:
        """By id, some of the pictures that share a filled cell with these."""
        places = self._codes[[id for id in ids if id < len(self._codes)]]
        return self.pictures(places[places > 0])

    def empty_cells(self) -> np.ndarray:
        """Their places. Among numbers, dates or booleans, N/A is empty too."""
        nothing = (LIST,) if self.kind == TEXT and not self.is_boolean else (LIST, MISSING)
        filled = self.typed.of_form(lambda form: form.kind not in nothing, "cell")
        return np.flatnonzero(~self._marked(*filled))

    @cached_property
    def is_boolean(self) -> bool:
        others = self.typed.spelt([*TRUE, *FALSE, *MISSING_WORDS], so=False)
        return not self.used[others].any() and self.used[self.typed.spelt(TRUE + FALSE)].any()

    @cached_property
    def forms(self) -> list[Form]:
        """Those that are in use."""
        return [each for each in self.typed.forms_of(self.used) if each.kind != LIST]

    def example(self, forms: list[Form]) -> str:
        """The first value in use that has one of these."""
        from aspect_fsl.data.cell_typing import quantities_of

        (places,) = self.typed.of_form(forms.__contains__, "cell")
        values = marked_values(self._cells[places[self.used[places]].min()], self.multiple)
        return shown(next(e for e in values if any(form in forms for _, form in quantities_of(e))))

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
        places, keys = self.typed.of_form(habit.takes, "cell", "major")
        keys = keys[self.used[places]]
        return float(keys.min()), float(keys.max())
