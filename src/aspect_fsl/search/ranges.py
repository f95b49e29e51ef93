"""What a number, date or range that is asked for means in a column. What has two meanings is refused."""

import math
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from aspect_fsl.data.cells import as_cell, shown
from aspect_fsl.data.dates import IN_UTC, OWN_CLOCK, as_date
from aspect_fsl.data.numbers import STATED, as_number, is_number, key_of
from aspect_fsl.data.quantities import DATE, MISSING, NUMBER, Form, Quantity
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.columns import Column

# A bound may be longer than any cell.
MOST_DIGITS = 500
CLEAR = {NUMBER: "1234.5", DATE: "2024-01-31"}


class Range(NamedTuple):
    """Both ends count."""

    kind: str
    unit: str
    low: complex
    high: complex


def meanings_of(wanted: Any) -> list[Quantity]:
    if is_number(wanted):
        plain = float(wanted) if isinstance(wanted, Fraction) else wanted
        exact = Decimal(int(plain) if isinstance(plain, Integral) else str(plain))
        return [] if exact.is_nan() else [Quantity(key_of(exact), STATED)]
    text = shown(as_cell(wanted))
    return as_number(text, MOST_DIGITS) or [e for e in as_date(text) if e.form.unit != OWN_CLOCK]


def meant_in(column: Column, meanings: list[Quantity]) -> Quantity | None:
    """Of two, the one that is written as the column's are."""
    if len(meanings) < 2:
        return next(iter(meanings), None)
    habit = column.habits[meanings[0].form.kind]
    if not habit.way and STATED in column.forms:
        habit = habit._replace(way=".")
    return next((each for each in meanings if habit.takes(each.form)), None)


def two_meanings(column: Column, text: str, kind: str) -> InputError:
    return InputError(
        f"For {column.heading}, {text!r} has two meanings; write it like {CLEAR[kind]}."
    )


def currency_in(column: Column, asked: set[str]) -> str:
    """Empty if the column has no choice of them."""
    own, asked = column.currencies, asked - {""}
    if len(asked) > 1 or (own and not asked <= set(own)) or (len(own) > 1 and not asked):
        names = [each.upper() for each in own[:9]]
        raise InputError(
            f"The prices in {column.heading} are in {' and '.join(names) or 'no currency'}; give one "
            f"currency with each number, as in 10 {''.join(names[:1])}."
        )
    return asked.pop() if len(own) > 1 else ""


def check_clear(column: Column, kind: str, beside_text: bool) -> None:
    """That each value is one clear number, or date, or with `beside_text` none at all."""
    unread = [e for e in column.forms if e.kind != MISSING and not column.habits[kind].reads(e)]
    own, cure = [each for each in unread if each.kind == kind], f"write it like {CLEAR[kind]}"
    if doubtful := [each for each in own if each.doubt]:
        flag = ", or index with --decimal point or --decimal comma" * (kind == NUMBER)
        raise InputError(
            f"The column {column.heading} has {column.example(doubtful)!r}, which is an ambiguous {kind}: "
            f"it has two meanings, and no other cell settles which. To filter by it, {cure}{flag}."
        )
    if others := own if beside_text else unread:
        raise InputError(
            f"The column {column.heading} has {column.example(others)!r}, which is no clear {kind}, "
            f"so it cannot be compared; {cure}, or leave the cell empty."
        )


def range_in(column: Column, ends: Mapping[str, Any], beside_text: bool = False) -> Range:
    """A day with no time of day counts whole."""

    def unreadable(cure: str) -> InputError:
        return InputError(
            f"Cannot read the range of {column.heading}; {cure}, as in 10..20 or 2024-01-01..2024-06-30."
        )

    given = {key: each for key, each in ends.items() if each is not None and each != ""}
    every = {key: meanings_of(each) for key, each in given.items()}
    if wrong := [str(given[key])[:40] for key, each in every.items() if not each]:
        raise unreadable(f"{wrong[0]!r} is no number and no whole date, so write the ends")
    if len(kinds := {each[0].form.kind for each in every.values()}) != 1:
        raise unreadable("give two numbers or two dates" if kinds else "give a min, a max or both")
    kind, own = kinds.pop(), column.kind
    if own in CLEAR and own != kind:
        raise InputError(f"The column {column.heading} has {own}s; give one like {CLEAR[own]}.")
    check_clear(column, kind, beside_text)
    keys, units = {"min": complex(-math.inf), "max": complex(math.inf)}, set()
    for key, meanings in every.items():
        if not (meant := meant_in(column, meanings)):
            raise two_meanings(column, given[key], kind)
        is_day = kind == DATE and key == "max" and ":" not in str(given[key])
        keys[key] = complex(meant.key.real, math.inf) if is_day else meant.key
        units.add(meant.form.unit)
    low, high = keys["min"], keys["max"]
    if (low.real, low.imag) > (high.real, high.imag):
        raise unreadable("give the lower end first")
    clock = IN_UTC if IN_UTC in units else OWN_CLOCK
    return Range(kind, clock if kind == DATE else currency_in(column, units), low, high)


def cells_within(column: Column, ranges: list[Range]) -> list[np.ndarray]:
    """Their places, in one pass for each currency or clock, however many the ranges are."""

    def of(kind: str, unit: str) -> np.ndarray:
        def fits(form: Form) -> bool:
            units = (unit, "") if kind == DATE else (unit or form.unit,)
            return column.habits[kind].takes(form) and form.unit in units

        return column.typed.within([e[2:] for e in ranges if e[:2] == (kind, unit)], fits)

    return [of(*each) for each in {each[:2] for each in ranges}]
