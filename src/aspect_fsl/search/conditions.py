"""Which cells of a column have any of some values, or lie in any of some ranges."""

import warnings
from collections.abc import Mapping
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np

from aspect_fsl.data.cells import as_cell, shown
from aspect_fsl.data.listing import some
from aspect_fsl.data.numbers import MOST_DIGITS, is_number
from aspect_fsl.data.quantities import DATE, NUMBER, TEXT, Form, Quantity
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import ranges
from aspect_fsl.search.columns import FALSE, TRUE, Column
from aspect_fsl.search.ranges import Range, meanings_of, meant_in, range_in

# To offer the closest to a misspelt value, so many cells are compared, and only short values.
MOST_OFFERED, LONGEST_OFFERED = 2000, 80
# How a cell's number equals the one that is asked for.
UNCLEAR, NOT, AS_CODE, EXACTLY = -1, 0, 1, 2


def cells_with(column: Column, wanted: list[Any], is_strict: bool) -> list[np.ndarray]:
    """Their places.

    Args:
        is_strict: Whether it is an error, and not only a warning, to name nothing but unknown values.
    """
    choice = _Choice(column, wanted)
    if choice.unknown:
        values = [e for e in column.some_values(MOST_OFFERED) if len(e) <= LONGEST_OFFERED]
        text, *others = (
            e if len(e) <= LONGEST_OFFERED else f"{e[:LONGEST_OFFERED]}..." for e in choice.unknown
        )
        try:
            check_names([text], values[:MOST_OFFERED], f"value of {column.heading}")
        except InputError as error:
            if is_strict and not choice.knows_some:
                raise
            more = f" No picture has {some(others)} either." if others else ""
            effect = "The other values count." if is_strict else 'So this "not" leaves nothing out.'
            warnings.warn(f"{error}{more} {effect}", stacklevel=2)
    return [*choice.found.values(), *ranges.cells_within(column, choice.ranges)]


def _parts(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(","))))


def _as_text(wanted: Any) -> str:
    is_whole = isinstance(wanted, int) and is_number(wanted)
    return format(Decimal(wanted), "f") if is_whole else shown(as_cell(wanted))


class _Choice:
    """All values are looked up in one pass, and a repeated one costs nothing more."""

    def __init__(self, column: Column, wanted: list[Any]) -> None:
        self.column, self._values = column, [e for e in wanted if not isinstance(e, Mapping)]
        self.found, self.ranges = dict[int, np.ndarray](), list[Range]()
        self.unknown, self.knows_some = list[str](), False
        self._add, self._equal, self._grades = (
            cache(self._read),
            cache(self._same),
            cache(self._graded),
        )
        self._truth = cache(lambda truth: column.typed.spelt(TRUE if truth else FALSE))
        for each in wanted:
            if isinstance(each, Mapping):
                self._add_ends(each)
            elif is_number(each) and (meanings := meanings_of(each)):
                self._add_number(each, meanings[0])
            else:
                self._add(_as_text(each))

    @cached_property
    def _texts(self) -> list[str]:
        return [each for text in set(map(_as_text, self._values)) for each in {text, *_parts(text)}]

    @cached_property
    def _by_text(self) -> dict[str, list[np.ndarray]]:
        return self.column.typed.each_equal(
            "text", set(map(fold, self._texts)), self.column.used, "cell"
        )

    @cached_property
    def _by_number(self) -> dict[float, list[np.ndarray]]:
        every = [*self._texts, *filter(is_number, self._values)]
        keys = {key.real for each in every for key, _ in meanings_of(each)}
        return self.column.typed.each_equal(
            "major", keys, self.column.used, "cell", "form", "minor"
        )

    def _spelt(self, text: str) -> np.ndarray:
        return self._by_text[fold(text)][0]

    def _take(self, *found: np.ndarray) -> bool:
        self.found |= {id(each): each for each in found}
        return any(map(len, found))

    def _note(self, text: str, kind: str, is_found: bool) -> None:
        """Among numbers or dates, one that is lacking is no slip of the pen."""
        if is_found or (kind != TEXT and any(each.kind == kind for each in self.column.forms)):
            self.knows_some = True
        else:
            self.unknown.append(text)

    def _takes_truth(self, key: str) -> bool:
        if is_truth := key in TRUE + FALSE and self.column.is_boolean:
            self._take(self._truth(key in TRUE))
        return is_truth

    def _add_ends(self, ends: Mapping[str, Any]) -> None:
        self.ranges.append(range_in(self.column, ends))
        self.knows_some = True

    def _add_number(self, number: Any, meant: Quantity) -> None:
        is_found, text = self._take(self._equal(meant, False, False)), _as_text(number)
        is_found |= number in (0, 1) and self._takes_truth(str(int(number)))
        # Such a long number is kept as text.
        self._note(
            text, NUMBER, is_found or (len(text) > MOST_DIGITS and self._take(self._spelt(text)))
        )

    def _read(self, text: str) -> None:
        if not text:
            self._take(self.column.empty_cells())
            self.knows_some = True
        elif ".." in text and not (self.column.kind == TEXT and len(self._spelt(text))):
            self._add_range(text)
        elif "," in text and not len(self._spelt(text)) and not self._is_one(text):
            self._add_parts(text)
        else:
            self._add_value(text)

    def _add_parts(self, text: str) -> None:
        for each in _parts(text):
            self._add(each)

    def _add_range(self, text: str) -> None:
        low, _, high = map(str.strip, text.partition(".."))
        with_comma = [meanings_of(each) for each in (low, high) if "," in each]
        if not all(with_comma):
            return self._add_parts(text)
        if not all(map(self._is_own, with_comma)):
            raise self._one_or_several(text)
        return self._add_ends({"min": low, "max": high})

    def _add_value(self, text: str) -> None:
        """The cells that are spelt so, and those with the same number, day or truth."""
        column, meanings = self.column, meanings_of(text)
        kind, meant = meanings[0].form.kind if meanings else TEXT, meant_in(column, meanings)
        is_found = self._take(self._spelt(text))
        if kind == NUMBER and not (meant or is_found):
            if len(there := list(filter(self._has, meanings))) > 1:
                raise ranges.two_meanings(column, text, NUMBER)
            meant = next(iter(there), None)
        if kind == NUMBER and meant:
            is_found |= self._take(self._equal(meant, True, is_found))
        if kind == DATE and (meant or not is_found):
            self.ranges.append(range_in(column, {"min": text, "max": text}, beside_text=True))
        self._note(text, kind, self._takes_truth(fold(text)) or is_found)

    def _graded(self, unit: str, is_text: bool) -> np.ndarray:
        habit = self.column.habits[NUMBER]

        def grade(form: Form) -> int:
            if form.kind != NUMBER or unit not in ("", form.unit):
                return NOT
            if not habit.takes(form):
                return NOT if habit.reads(form) else UNCLEAR
            return AS_CODE if form.is_code or (is_text and form.stated == TEXT) else EXACTLY

        return np.array(list(map(grade, self.column.typed.forms)), int)

    def _rows(self, key: complex, unit: str, is_text: bool) -> tuple[np.ndarray, np.ndarray]:
        cells, forms, minor = self._by_number[key.real]
        return cells, self._grades(unit, is_text)[forms] * (minor == key.imag)

    def _has(self, number: Quantity) -> bool:
        return bool(self._rows(number.key, "", False)[1].any())

    def _same(self, number: Quantity, is_text: bool, is_spelt: bool) -> np.ndarray:
        """The places of the cells. 7 finds 007, or the text 7.0, only if it finds nothing else."""
        column = self.column
        if is_spelt and (number.form.is_code or len(column.currencies) > 1):
            return np.zeros(0, np.int32)
        # Among codes, RS100 and RM5 are no prices.
        is_price = column.kind == NUMBER or any(e.unit and not e.is_code for e in column.forms)
        unit = ranges.currency_in(column, {number.form.unit}) if is_price else number.form.unit
        cells, grades = self._rows(number.key, unit, is_text)
        if not is_spelt and (grades == UNCLEAR).any():
            ranges.check_clear(column, NUMBER, beside_text=True)
        exact = cells[grades == EXACTLY]
        return exact if is_spelt or len(exact) else cells[grades == AS_CODE]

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
        parts = [any(map(self._has, meanings_of(each))) for each in text.split(",")]
        is_own, is_there = self._is_own(meanings), any(map(self._has, meanings))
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
