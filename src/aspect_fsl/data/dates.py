"""Dates and times as people write them, with the year in full."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from aspect_fsl.data.quantities import AS_DATE, DATE, Form, Quantity
from aspect_fsl.model.spelling import fold

DAY_FIRST, MONTH_FIRST = "day first", "month first"
# A time with a zone has two keys: by its own clock, and by this one. Any other has one for both.
OWN_CLOCK, IN_UTC = "own clock", "UTC"
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTHS.split(), 1) for length in (3, 4, 9)
}
ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.+Z-]*)?")
PARTS = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d{1,2}|[a-z]{3,9}),?[-/. ] ?(\d{1,4})"
    r"(?:,?[ t](\d{1,2})(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)? ?(z|utc|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
FORMS = {clock: Form(DATE, unit=clock) for clock in ("", OWN_CLOCK, IN_UTC)}


def as_date(value: str) -> list[Quantity]:
    """Its meanings. A key is the number of the day, and the microseconds since midnight."""
    with suppress(ValueError, OverflowError):
        if ISO.fullmatch(value):
            return _keyed(datetime.fromisoformat(value))
    if len(value) > 60 or not (parts := PARTS.fullmatch(fold(value))):
        return []
    first, mark, second, third, hour, rest, half, zone = parts.groups("")
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    time = f"T{hours:02}{rest}{'Z' if zone in ('z', 'utc') else zone}" if hour else ""
    moments = {}
    for way, (year, month, day) in _orders(first, mark, second, third).items():
        with suppress(ValueError, OverflowError):
            day = f"{year}-{int(MONTH_NUMBERS.get(month, month)):02}-{int(day):02}"
            moments[way] = _keyed(datetime.fromisoformat(day + time))
    if len(moments) == 2 and moments[DAY_FIRST] == moments[MONTH_FIRST]:
        return moments[DAY_FIRST]
    return [
        Quantity(key, form._replace(way=way, doubt=AS_DATE * (len(moments) - 1)))
        for way, each in moments.items()
        for key, form in each
    ]


def _orders(first: str, mark: str, second: str, third: str) -> dict[str, tuple[str, str, str]]:
    """The year, month and day in each way that may be meant."""
    if first.isdigit() and len(first) == 4:
        return {"": (first, second, third)}
    if len(third) != 4:
        return {}
    if not first.isdigit():
        return {"": (third, first, second)}
    # Wherever dates have points, the day comes first.
    if mark == "." or not second.isdigit():
        return {"": (third, second, first)}
    return {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}


def _keyed(moment: datetime) -> list[Quantity]:
    clocks = {OWN_CLOCK: moment, IN_UTC: moment.astimezone(UTC)} if moment.tzinfo else {"": moment}
    return [
        Quantity(
            complex(
                at.toordinal(), ((at.hour * 60 + at.minute) * 60 + at.second) * 1e6 + at.microsecond
            ),
            FORMS[clock],
        )
        for clock, at in clocks.items()
    ]
