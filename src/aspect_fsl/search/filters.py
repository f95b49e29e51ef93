"""From what a user writes as `where` to predicates."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from aspect_fsl.data.headings import known_heading
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import names
from aspect_fsl.search.asking import Where
from aspect_fsl.search.rows import Column, numbers_in, shown_rows
from aspect_fsl.search.seen import having
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.predicates import Between, Filter, Predicate


def as_filter(now: Snapshot, where: Where | None) -> Filter:
    if not isinstance(where, Mapping | None):
        raise InputError(
            'Give where as a mapping from columns to values, such as {"gender": "Women"}.'
        )
    return [_condition(now, str(name), wanted) for name, wanted in (where or {}).items()]


def _condition(now: Snapshot, name: str, wanted: Any) -> Predicate:
    """On a column, or else on the values that an aspect sees."""
    if heading := names.column_named(now, name):
        return _predicate(Column.of(now, heading), wanted)
    found = names.known(now, name)
    # "color" beside a column "colour" could mean either.
    is_meant = (found and found.source == names.SAVED) or fold(name).endswith(names.SEEN)
    if not found or (not is_meant and names.column_named(now, found.name)):
        aspects = [] if found else [*now.view.saved_names, *now.fits.vocabulary.words]
        if not aspects:
            known_heading(now.settings.columns, name)
        check_names([name], dict.fromkeys([*now.settings.columns, *aspects]), "column or aspect")
    return having(now, name, wanted)


def page(now: Snapshot, where: Where | None, offset: int, limit: int | None) -> dict[str, Any]:
    """The `total` number of pictures that pass, and some of their `rows`."""
    if offset < 0 or (limit or 0) < 0:
        raise InputError("offset and limit cannot be negative.")
    ids = now.view.select(as_filter(now, where))
    return {"total": len(ids), "rows": shown_rows(now, now.view.pictures(ids[offset:][:limit]))}


def _predicate(column: Column, wanted: Any) -> Predicate:
    if (ends := _range(column, wanted)) and column.is_plain:
        return Between(column.heading, *ends)
    return column.holding(_admitted(column, wanted))


def _admitted(column: Column, wanted: Any) -> list[str]:
    if isinstance(wanted, list | tuple | set):
        return [value for each in wanted for value in _admitted(column, each)]
    if ends := _range(column, wanted):
        if wrong := [value for value, number in column.numbers.items() if math.isnan(number)]:
            raise InputError(
                f"The column {column.heading} has {wrong[0]!r}, which is no clear number, so it takes "
                "no range; write it like 1234.5, or leave the cell empty."
            )
        return [value for value, number in column.numbers.items() if ends[0] <= number <= ends[1]]
    if found := column.spellings.get(fold(text := as_text(wanted))):
        return found
    if math.isfinite(asked := _number(text)) and asked in column.numbers.values():
        return [value for value, number in column.numbers.items() if number == asked]
    if "," in text:
        return _admitted(column, text.split(","))
    check_names([text], column.cells, f"value of {column.heading}")
    return []


def _range(column: Column, wanted: Any) -> tuple[float, float] | None:
    """Its ends, if it is one."""
    if isinstance(wanted, str) and (ends := re.fullmatch(r"(.*?)\.\.(.*)", as_text(wanted))):
        if fold(wanted) in column.spellings:
            return None
        wanted = {
            key: each for key, each in zip(("min", "max"), ends.groups(), strict=True) if each
        }
    if not isinstance(wanted, Mapping):
        return None
    low, high = _number(wanted.get("min", -math.inf)), _number(wanted.get("max", math.inf))
    if not wanted or wanted.keys() - {"min", "max"} or not low <= high:
        raise InputError(
            f"Cannot read the range of {column.heading}; give a min, a max or both, as in 10..20."
        )
    return low, high


def _number(value: object) -> float:
    return float(value) if isinstance(value, Real) else numbers_in([as_text(value)])[0]
