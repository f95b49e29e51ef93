"""Which cells of a column have any of some values, or lie in any of some ranges."""

import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from aspect_fsl.data.cells import as_cell, shown
from aspect_fsl.data.numbers import MOST_DIGITS
from aspect_fsl.data.quantities import DATE, NUMBER, TEXT, Quantity
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.columns import FALSE, TRUE, Column
from aspect_fsl.search.scales import Scale, Span, is_number, meanings_of

# To offer the closest to a misspelt value, so many cells are compared, and only short values.
MOST_OFFERED, LONGEST_OFFERED = 2000, 80


def cells_with(column: Column, wanted: Iterable[Any], is_strict: bool) -> np.ndarray:
    """
    Args:
        is_strict: Whether text that no cell has is an error, and not only a warning.
    """
    choice = _Choice(column)
    for each in wanted:
        choice.add(each)
    if choice.unknown:
        values = [e for e in column.some_values(MOST_OFFERED) if len(e) <= LONGEST_OFFERED]
        text = choice.unknown[0]
        text = text if len(text) <= LONGEST_OFFERED else f"{text[:LONGEST_OFFERED]}..."
        try:
            check_names([text], values[:MOST_OFFERED], f"value of {column.heading}")
        except InputError as error:
            if is_strict:
                raise
            warnings.warn(f'{error} So this "not" leaves nothing out.', stacklevel=2)
    choice.cells[choice.scale.within(choice.spans)] = True
    return choice.cells


class _Choice:
    """Whatever is added again costs nothing, so that the work is bounded by the column's size."""

    def __init__(self, column: Column) -> None:
        self.column, self.scale, self.cells = column, Scale(column), column.no_cells()
        self.spans, self.unknown = list[Span](), list[str]()
        self._spelt, self._add_one = cache(column.spelt), cache(self._add)
        self._marked: dict[int, np.ndarray] = {}

    def add(self, wanted: Any) -> None:
        if isinstance(wanted, Mapping):
            self.spans.append(self.scale.span(wanted))
        elif is_number(wanted) and (meanings := meanings_of(wanted)):
            self._add_number(wanted, meanings[0])
        else:
            self._add_one(shown(as_cell(wanted)))

    def _mark(self, *found: np.ndarray) -> bool:
        for each in found:
            if len(each) and id(each) not in self._marked:
                self._marked[id(each)], self.cells[each] = each, True
        return any(map(len, found))

    def _add_number(self, number: Any, meant: Quantity) -> None:
        is_found = self._mark(self.scale.equal(meant, False, False))
        if number in (0, 1) and self.column.is_boolean:
            return self._add_truth(bool(number))
        text = format(Decimal(number), "f") if isinstance(number, int) else shown(as_cell(number))
        # Such a long number is kept as text.
        if not (is_found or (len(text) > MOST_DIGITS and self._mark(self._spelt(text)))):
            self._note_unknown(text, NUMBER)
        return None

    def _add_truth(self, truth: bool) -> None:
        self._mark(*map(self._spelt, TRUE if truth else FALSE))

    def _note_unknown(self, text: str, kind: str) -> None:
        """Among numbers or dates, one that is lacking is no slip of the pen."""
        if kind == TEXT or all(each.kind != kind for each in self.column.forms):
            self.unknown.append(text)

    def _add(self, text: str) -> None:
        column = self.column
        if not text:
            self.cells |= column.empty_cells()
        elif ".." in text and not (column.kind == TEXT and len(self._spelt(fold(text)))):
            self._add_range(text)
        elif "," in text and not len(self._spelt(fold(text))) and not self._is_one(text):
            self._add_parts(text)
        else:
            self._add_value(text)

    def _add_parts(self, text: str) -> None:
        for each in filter(None, map(str.strip, text.split(","))):
            self._add_one(each)

    def _add_range(self, text: str) -> None:
        low, _, high = map(str.strip, text.partition(".."))
        with_comma = [meanings_of(each) for each in (low, high) if "," in each]
        if not all(with_comma):
            return self._add_parts(text)
        if not all(map(self._is_own, with_comma)):
            raise self._one_or_several(text)
        return self.spans.append(self.scale.span({"min": low, "max": high}))

    def _add_value(self, text: str) -> None:
        meanings = meanings_of(text)
        kind = meanings[0].form.kind if meanings else TEXT
        is_found = self._mark(*self._matching(text, meanings))
        if (key := fold(text)) in (*TRUE, *FALSE) and self.column.is_boolean:
            return self._add_truth(key in TRUE)
        if kind == DATE and not (is_found and not self.scale.meant(meanings)):
            self.spans.append(self.scale.span({"min": text, "max": text}, beside_text=True))
        return None if is_found else self._note_unknown(text, kind)

    def _matching(self, text: str, meanings: list[Quantity]) -> list[np.ndarray]:
        """The cells that are spelt so, and those with the same number."""
        scale, spelt = self.scale, self._spelt(fold(text))
        if not meanings or meanings[0].form.kind != NUMBER:
            return [spelt]
        meant = scale.meant(meanings)
        if not (meant or len(spelt)):
            if len(there := list(filter(scale.has, meanings))) > 1:
                raise scale.ambiguous(text, NUMBER, is_cell=False)
            meant = next(iter(there), None)
        return [spelt, scale.equal(meant, True, bool(len(spelt)))] if meant else [spelt]

    def _is_own(self, meanings: list[Quantity]) -> bool:
        """Whether the column writes its own so. A decimal point leaves no other meaning to a comma."""
        habits = self.column.habits
        return any(
            habits[form.kind].takes(form) or (form.way == "." and not form.doubt)
            for _, form in meanings
        )

    def _is_one(self, text: str) -> bool:
        """Whether text with a comma is one number or date, and not a list."""
        if not (meanings := meanings_of(text)) or meanings[0].form.kind == DATE:
            return bool(meanings)
        parts = [any(map(self.scale.has, meanings_of(each))) for each in text.split(",")]
        is_own, is_there = self._is_own(meanings), any(map(self.scale.has, meanings))
        if not any(parts):
            return True
        if not (is_there or (is_own and self.column.habits[NUMBER].way == ",")):
            return False
        is_likely = is_own and is_there
        if is_likely == all(parts):
            raise self._one_or_several(text)
        if not is_likely:
            heading = self.column.heading
            warnings.warn(f"Took {text!r} as several values of {heading}.", stacklevel=2)
        return is_likely

    def _one_or_several(self, text: str) -> InputError:
        return InputError(
            f"For {self.column.heading}, {text!r} is ambiguous, since a comma may part values or "
            "decimals; write a number like 1234.5, or put a space after each comma."
        )
