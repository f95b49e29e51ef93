"""What a value may stand for as a number or a date, and how its column settles that."""

from collections.abc import Collection
from typing import NamedTuple

TEXT, NUMBER, DATE, MISSING = "text", "number", "date", "missing"
# The kind of a list's whole text, which a filter may name as it may each value.
LIST = "list"
# Among numbers or dates, these stand for an empty cell.
MISSING_WORDS = {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "\u2013", "\u2014"}
# The two meanings of 1.200 or 1,200, and either meaning of 01/02/2024.
AS_THOUSANDS, AS_FRACTION, AS_DATE = "thousands", "fraction", "date"
# Currencies whose prices have three decimals, and those whose decimals mostly follow a point.
IN_THOUSANDTHS, WITH_POINT = ("bhd", "jod", "kwd", "omr"), ("$", "£")


class Form(NamedTuple):
    """How a value is written.

    Attributes:
        way: The habit that this meaning takes: a decimal mark, or an order of day and month.
        doubt: Which meaning this is, if the value has two.
        unit: A number's currency, or the clock that a date is read by.
        is_code: Whether it may be a code and no number, as 007, 12E4 and RS100 may.
        stated: The kind that a typed source gave it.
    """

    kind: str
    way: str = ""
    doubt: str = ""
    unit: str = ""
    is_code: bool = False
    stated: str = ""


class Quantity(NamedTuple):
    """
    Attributes:
        key: Two floats that sort as the exact values do. NumPy sorts by the real part first.
    """

    key: complex
    form: Form


class Habit(NamedTuple):
    """How a column writes its numbers, or its dates.

    Attributes:
        way: Empty if no value settles it.
        in_thousands: Whether it has prices such as $1,200 beside $950, which no fraction would be.
    """

    kind: str
    way: str
    in_thousands: bool = False

    @classmethod
    def of(cls, forms: Collection[Form], kind: str, told: str = "") -> "Habit":
        own = [each for each in forms if each.kind == kind]
        ways = {each.way for each in own if each.way and not each.doubt}
        if told or len(ways) == 1:
            return cls(kind, told or ways.pop())
        if ways:
            return cls(kind, "." if kind == NUMBER else "")
        return cls(kind, "", kind == NUMBER and any(each.unit and not each.way for each in own))

    def _is_in_thousands(self, form: Form) -> bool:
        has_point = (form.way == ".") == (form.doubt == AS_FRACTION)
        may_be_fraction = form.unit in IN_THOUSANDTHS or (has_point and form.unit in WITH_POINT)
        return self.in_thousands and bool(form.unit) and not may_be_fraction

    def takes(self, form: Form) -> bool:
        if form.doubt and self._is_in_thousands(form):
            return form.doubt == AS_THOUSANDS
        return form.kind == self.kind and form.way in ("", self.way)

    def reads(self, form: Form) -> bool:
        """Whether it takes this meaning of the value, or the other one."""
        settled = bool(self.way or self._is_in_thousands(form))
        return form.kind == self.kind and (settled if form.doubt else self.takes(form))
