"""Numbers as people write them: with a decimal point or comma, with thousands, or as a price."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import TYPE_CHECKING

from aspect_fsl.data.cells import IS_NUMBER, IS_TEXT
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
SAME_CURRENCY = {"eur": "€", "euro": "€", "euros": "€", "gbp": "£", "inr": "₹", "us$": "usd"}
# Most cells are written so. It has no leading zero, and cannot mean thousands.
PLAIN = re.compile(r"-?(?:0|[1-9][0-9]*)(\.(?:[0-9]{1,2}|[0-9]{4,}))?")
PARTS = re.compile(
    r"([-+]?) ?([^\d,+-]{0,6}?) ?([-+]?)([.,]?\d[\d.,' ]*?(e[-+]?\d{1,3})?) ?(\D{0,8})"
)
WAYS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}({groups}\d{{2,3}})*{groups}\d{{3}})([{mark}]\d*)?")
    for mark, groups in {".": "[,' ]", ",": "[.' ]"}.items()
}
WHOLE, WITH_POINT, STATED = Form(NUMBER), Form(NUMBER, "."), Form(NUMBER, stated=NUMBER)


def key_of(number: Decimal) -> complex:
    """The nearest float, and how far the number is from the shortest one that gives that float."""
    near = float(number)
    return complex(near, float(number - Decimal(repr(near))) if math.isfinite(near) else 0)


def as_number(value: str, most_digits: float = MOST_DIGITS) -> list[Quantity]:
    """Its meanings: none, one, or two that depend on the decimal mark."""
    if len(value) <= FLOAT_DIGITS:
        if value.endswith(IS_NUMBER):
            return [Quantity(complex(float(value)), STATED)]
        if plain := PLAIN.fullmatch(value):
            return [Quantity(complex(float(value)), WITH_POINT if plain[1] else WHOLE)]
    if value.endswith(IS_NUMBER):
        return [Quantity(key_of(Decimal(value)), STATED)]
    text = fold(value).replace("\u2212", "-").replace("\u2019", "'")
    # 499,- is a whole price.
    parts = len(text) <= 2 * most_digits and PARTS.fullmatch(
        re.sub("[.,][-\u2013](?!\\d)", "", text)
    )
    if not parts or (parts[1] and parts[3]):
        return []
    units = [each.strip(" .") for each in (parts[2], parts[6]) if each]
    if not all(map(_is_currency, units)):
        return []
    digits, power = parts[4].removesuffix(parts[5] or ""), parts[5] or ""
    meanings = {
        mark: Decimal(
            f"{parts[1]}{parts[3]}{re.sub(f'[^0-9{mark}]', '', digits).replace(',', '.')}{power}"
        )
        for mark, pattern in WAYS.items()
        if digits.isascii() and pattern.fullmatch(digits)
    }
    if any(len(each.as_tuple().digits) > most_digits for each in meanings.values()):
        return []
    unit = max(units, key=len, default="")
    form = Form(
        NUMBER,
        unit=SAME_CURRENCY.get(unit, unit),
        is_code=bool(re.match(r"0\d|\+", parts[1] + digits) or power[1:].isdigit()),
        stated=TEXT if value.endswith(IS_TEXT) else "",
    )
    if len(meanings) == 2 and meanings["."] == meanings[","]:
        return [Quantity(key_of(meanings["."]), form)]
    doubts = {mark: AS_FRACTION if mark in digits else AS_THOUSANDS for mark in meanings}
    return [
        Quantity(key_of(each), form._replace(way=mark, doubt=doubts[mark] * (len(meanings) - 1)))
        for mark, each in meanings.items()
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
