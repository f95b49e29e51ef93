"""Numbers as people write them: with a decimal point or comma, with thousands, or as a price."""

import math
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any

from aspect_fsl.data.cells import BETWEEN, IS_NUMBER, IS_TEXT
from aspect_fsl.data.quantities import (
    AS_FRACTION,
    AS_THOUSANDS,
    NUMBER,
    TEXT,
    Form,
    Habit,
    Quantity,
)
from aspect_fsl.model.spelling import fold

if TYPE_CHECKING:
    import pandas as pd

# A float tells apart all numbers of so many digits, and a `Quantity`'s key those of twice as many.
FLOAT_DIGITS, MOST_DIGITS = 15, 30
CURRENCIES = re.compile(
    "aed|ars|aud|bdt|bgn|bhd|brl|cad|chf|clp|cny|cop|czk|dkk|egp|eur|gbp|hkd|huf|idr|ils|inr|isk|jod|jpy|"
    "kes|krw|kwd|kzt|lkr|mad|mxn|myr|ngn|nok|nzd|omr|pen|php|pkr|pln|qar|rmb|ron|rsd|rub|sar|sek|sgd|"
    "thb|try|twd|uah|usd|vnd|zar|euros?|fr|ft|kč|kr|lei|rm|rp|rs|tl|zł|грн|руб|円|元|원"  # noqa: RUF001
)
SAME_CURRENCY = {
    "eur": "€",
    "euro": "€",
    "euros": "€",
    "gbp": "£",
    "inr": "₹",
    "us$": "$",
    "usd": "$",
}
PARTS = re.compile(
    # A spreadsheet keeps digits as text by an apostrophe.
    r"(?P<text>'?)(?P<sign>[-+]?) ?(?P<before>[^\d,+-]{0,6}?) ?(?P<inner>[-+]?)"
    r"(?P<number>(?P<digits>[.,]?\d[\d.,' ]*?)(?P<power>e[-+]?\d{1,3})?)"
    # 499,- is a whole price.
    r"(?:[.,]-)? ?(?P<after>\D{0,8})",
    re.ASCII,
)
# For each decimal mark, the digits that go with it, and what makes them a number for Python.
WAYS = {
    mark: (
        re.compile(rf"(\d*|[1-9]\d{{0,2}}([{groups}]\d{{2,3}})*[{groups}]\d{{3}})([{mark}]\d*)?"),
        str.maketrans(mark, ".", groups),
    )
    for mark, groups in {".": ",' ", ",": ".' "}.items()
}
PLAINER, SHAPE = str.maketrans("\u2212\u2013\u2019", "--'"), bytes.maketrans(b"23456789", b"1" * 8)
STATED = Form(NUMBER, stated=NUMBER)


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def key_of(number: Decimal) -> complex:
    """The nearest float, and how far the number is from the shortest one that gives that float."""
    near = float(number)
    return complex(near, float(number - Decimal(repr(near))) if math.isfinite(near) else 0)


def as_number(value: str, most_digits: int = MOST_DIGITS) -> list[Quantity]:
    """Its meanings: none, one, or two that depend on the decimal mark."""
    if value.endswith(IS_NUMBER) and BETWEEN not in value:
        return [Quantity(_key(value), STATED)]
    if len(value) > 2 * most_digits:
        return []
    text = value.strip().lower() if value.isascii() else fold(value).translate(PLAINER)
    found = _meanings(text.encode().translate(SHAPE), value.endswith(IS_TEXT), most_digits)
    return [
        Quantity(_key(sign + text[at].translate(plain)), form) for sign, at, plain, form in found
    ]


def _key(number: str) -> complex:
    return complex(float(number)) if len(number) <= FLOAT_DIGITS else key_of(Decimal(number))


@lru_cache(maxsize=2**14)
def _meanings(shape: bytes, is_text: bool, most_digits: int) -> list[tuple[str, slice, Any, Form]]:
    """They depend only on which digits are zeros, so a column has few. Each says how to read the number."""
    if not (parts := PARTS.fullmatch(shape.decode())) or (parts["sign"] and parts["inner"]):
        return []
    sign, digits = parts["sign"] or parts["inner"], parts["digits"]
    units = [each.strip(" .") for each in parts.group("before", "after") if each]
    if not all(map(_is_currency, units)) or sum(map(str.isdigit, digits)) > most_digits:
        return []
    unit = max(units, key=len, default="")
    is_joined = unit.isascii() and unit.isalpha() and not re.search("[ .,]", shape.decode())
    is_padded = parts["text"] or re.match(r"0\d|\+", sign + digits)
    form = Form(
        NUMBER,
        unit=SAME_CURRENCY.get(unit, unit),
        is_code=bool(is_joined or is_padded or (parts["power"] or "")[1:].isdigit()),
        stated=TEXT if is_text else "",
    )
    forms = {mark: form._replace(way=mark) for mark in WAYS if WAYS[mark][0].fullmatch(digits)}
    if not re.search("[.,]", digits):
        forms = {".": form} if forms else {}
    elif len(forms) > 1 and parts["power"]:
        forms = {mark: each for mark, each in forms.items() if mark in digits}
    elif len(forms) > 1:
        doubts = {mark: AS_FRACTION if mark in digits else AS_THOUSANDS for mark in forms}
        forms = {mark: each._replace(doubt=doubts[mark]) for mark, each in forms.items()}
    return [
        (sign, slice(*parts.span("number")), WAYS[mark][1], each) for mark, each in forms.items()
    ]


def _is_currency(unit: str) -> bool:
    """A sign, perhaps with its country's letters, or a code or word."""
    sign = re.fullmatch(r"[a-z]{0,3}(\W)", unit)
    return unicodedata.category(sign[1]) == "Sc" if sign else bool(CURRENCIES.fullmatch(unit))


def as_numbers(cells: "pd.Series", mark: str = "") -> "pd.Series":
    """NaN where a cell is no number, or could be two, as 1.200 can if no other cell settles it.

    Args:
        mark: The decimal mark, if that is known.
    """
    meanings = {cell: as_number(cell) for cell in cells.unique()}
    forms = {form for each in meanings.values() for _, form in each}
    habit, units = Habit.of(forms, NUMBER, mark), {form.unit for form in forms} - {""}
    numbers = {
        cell: key.real
        for cell, each in meanings.items()
        for key, form in each
        if habit.takes(form) and not (form.unit and len(units) > 1)
    }
    return cells.map(numbers).astype(float)
