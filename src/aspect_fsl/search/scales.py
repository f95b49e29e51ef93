"""The numbers and dates that a user asks for, among those of a column. What has two meanings is refused."""

import math
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from aspect_fsl.data.cells import as_cell, shown
from aspect_fsl.data.dates import IN_UTC, OWN_CLOCK, as_date
from aspect_fsl.data.numbers import STATED, as_number, key_of
from aspect_fsl.data.quantities import DATE, MISSING, NUMBER, TEXT, Form, Quantity
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.columns import Column

# A bound may be longer than any cell.
MOST_DIGITS = 500
# How a cell's number equals the one that is asked for.
UNCLEAR, NOT, AS_CODE, EXACTLY = -1, 0, 1, 2
CLEAR = {NUMBER: "1234.5", DATE: "2024-01-31"}


class Span(NamedTuple):
    """Both ends count."""

    kind: str
    unit: str
    low: complex
    high: complex


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def meanings_of(wanted: Any) -> list[Quantity]:
    if is_number(wanted):
        plain = float(wanted) if isinstance(wanted, Fraction) else wanted
        exact = Decimal(int(plain) if isinstance(plain, Integral) else str(plain))
        return [] if exact.is_nan() else [Quantity(key_of(exact), STATED)]
    text = shown(as_cell(wanted))
    return as_number(text, MOST_DIGITS) or [e for e in as_date(text) if e.form.unit != OWN_CLOCK]


class Scale:
    """For one request."""

    def __init__(self, column: Column) -> None:
        self._column, self._heading = column, column.heading
        self._grades, self.equal = cache(self._graded), cache(self._equal)
        self.check = cache(self._check)

    def meant(self, meanings: list[Quantity]) -> Quantity | None:
        """Of two, the one that is written as the column's are."""
        if len(meanings) < 2:
            return next(iter(meanings), None)
        habit = self._column.habits[meanings[0].form.kind]
        if not habit.way and STATED in self._column.forms:
            habit = habit._replace(way=".")
        return next((each for each in meanings if habit.takes(each.form)), None)

    def ambiguous(self, text: str, kind: str, is_cell: bool) -> InputError:
        cure = f"write it like {CLEAR[kind]}"
        if not is_cell:
            return InputError(f"For {self._heading}, {text!r} has two meanings; {cure}.")
        flag = ", or index with --decimal point or --decimal comma" * (kind == NUMBER)
        return InputError(
            f"The column {self._heading} has {text!r}, which is an ambiguous {kind}: it has two "
            f"meanings, and no other cell settles which. To filter by it, {cure}{flag}."
        )

    def _currency(self, asked: set[str]) -> str:
        own, asked = self._column.currencies, asked - {""}
        if len(asked) > 1 or (own and not asked <= set(own)) or (len(own) > 1 and not asked):
            names = [each.upper() for each in own[:9]]
            raise InputError(
                f"The prices in {self._heading} are in {' and '.join(names) or 'no currency'}; give one "
                f"currency with each number, as in 10 {''.join(names[:1])}."
            )
        return asked.pop() if len(own) > 1 else ""

    def _graded(self, unit: str, is_text: bool) -> np.ndarray:
        habit = self._column.habits[NUMBER]

        def grade(form: Form) -> int:
            if form.kind != NUMBER or unit not in ("", form.unit):
                return NOT
            if not habit.takes(form):
                return NOT if habit.reads(form) else UNCLEAR
            return AS_CODE if form.is_code or (is_text and form.stated == TEXT) else EXACTLY

        return np.array(list(map(grade, self._column.every_form)), int)

    def has(self, number: Quantity) -> bool:
        return bool(self._entries(number.key, "", False)[1].any())

    def _entries(self, key: complex, unit: str, is_text: bool) -> tuple[np.ndarray, np.ndarray]:
        entries = self._column.quantities
        cells = entries.cells[part := entries.between(key, key)]
        return cells, self._grades(unit, is_text)[entries.sorts[part]] * self._column.in_use(cells)

    def _equal(self, number: Quantity, is_text: bool, is_spelt: bool) -> np.ndarray:
        """The places of the cells. 7 finds 007, or the text 7.0, only if it finds nothing else."""
        if is_spelt and (number.form.is_code or len(self._column.currencies) > 1):
            return np.zeros(0, np.int32)
        # Among codes, RS100 and RM5 are no prices.
        is_price = self._column.kind == NUMBER or any(
            e.unit and not e.is_code for e in self._column.forms
        )
        unit = self._currency({number.form.unit}) if is_price else number.form.unit
        cells, grades = self._entries(number.key, unit, is_text)
        if not is_spelt and (grades == UNCLEAR).any():
            self.check(NUMBER, beside_text=True)
        exact = cells[grades == EXACTLY]
        return exact if is_spelt or len(exact) else cells[grades == AS_CODE]

    def _check(self, kind: str, beside_text: bool) -> None:
        """That each value is one clear number, or date, or with `beside_text` none at all."""
        column, habit = self._column, self._column.habits[kind]

        def is_doubtful(form: Form) -> bool:
            return form.kind == kind and bool(form.doubt) and not habit.reads(form)

        def is_other(form: Form) -> bool:
            return (form.kind == kind if beside_text else form.kind != MISSING) and not habit.reads(
                form
            )

        if any(map(is_doubtful, column.forms)):
            raise self.ambiguous(column.example(is_doubtful), kind, is_cell=True)
        if any(map(is_other, column.forms)):
            raise InputError(
                f"The column {self._heading} has {column.example(is_other)!r}, which is no clear {kind}, "
                f"so it cannot be compared; write it like {CLEAR[kind]}, or leave the cell empty."
            )

    def span(self, ends: Mapping[str, Any], beside_text: bool = False) -> Span:
        """A day with no time of day counts whole."""
        given = {key: each for key, each in ends.items() if each is not None and each != ""}
        every = {key: meanings_of(each) for key, each in given.items()}
        kinds = {each[0].form.kind for each in every.values() if each}
        if not given or ends.keys() - {"min", "max"}:
            raise self._unreadable("give a min, a max or both")
        if wrong := [str(given[key])[:40] for key, each in every.items() if not each]:
            raise self._unreadable(
                f"{wrong[0]!r} is no number and no whole date, so write the ends"
            )
        if len(kinds) > 1:
            raise self._unreadable("give two numbers or two dates")
        kind, own = kinds.pop(), self._column.kind
        if own in CLEAR and own != kind:
            raise InputError(f"The column {self._heading} has {own}s; give one like {CLEAR[own]}.")
        self.check(kind, beside_text=beside_text)
        keys, units = {"min": complex(-math.inf), "max": complex(math.inf)}, set()
        for key, meanings in every.items():
            if not (meant := self.meant(meanings)):
                raise self.ambiguous(given[key], kind, is_cell=False)
            is_day = kind == DATE and key == "max" and ":" not in str(given[key])
            keys[key] = complex(meant.key.real, math.inf) if is_day else meant.key
            units.add(meant.form.unit)
        low, high = keys["min"], keys["max"]
        if (low.real, low.imag) > (high.real, high.imag):
            raise self._unreadable("give the lower end first")
        clock = IN_UTC if IN_UTC in units else OWN_CLOCK
        return Span(kind, clock if kind == DATE else self._currency(units), low, high)

    def _unreadable(self, cure: str) -> InputError:
        return InputError(
            f"Cannot read the range of {self._heading}; {cure}, as in 10..20 or 2024-01-01..2024-06-30."
        )

    def within(self, spans: list[Span]) -> np.ndarray:
        """The places of the cells, in one pass however many the spans are."""
        column, found = self._column, [np.zeros(0, np.int32)]
        for kind, unit in {each[:2] for each in spans}:
            inside, done = np.zeros(len(column.quantities.keys), bool), 0
            own = (
                column.quantities.between(*each[2:]) for each in spans if each[:2] == (kind, unit)
            )
            for part in sorted(own, key=lambda each: each.start):
                inside[max(done, part.start) : part.stop] = True
                done = max(done, part.stop)
            found.append(column.quantities.cells[inside & self._fitting(kind, unit)])
        return np.concatenate(found)

    def _fitting(self, kind: str, unit: str) -> np.ndarray:
        habit, units = self._column.habits[kind], (unit, "") if kind == DATE else (unit,)
        return self._column.of_form(
            lambda form: habit.takes(form) and (not unit or form.unit in units)
        )
