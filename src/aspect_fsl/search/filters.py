"""From what a user writes as `where` to the pictures that pass."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from aspect_fsl.data.headings import known_heading
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import names
from aspect_fsl.search.asking import Where
from aspect_fsl.search.columns import Column
from aspect_fsl.search.conditions import cells_with
from aspect_fsl.search.rows import shown_rows
from aspect_fsl.search.seen import having
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import Filter, both

NOT, OPERATORS = "not", ("min", "max", "not")


class Condition(NamedTuple):
    """A picture passes with any of the `wanted`, if those are given, and with none of the `barred`."""

    wanted: list[Any] | None
    barred: list[Any]

    @classmethod
    def given(cls, name: str, given: Any) -> "Condition":
        wanted, barred = [], []
        for each in (every := _listed(given)):
            if isinstance(each, Mapping) and NOT in each:
                barred += _listed(each[NOT])
                rest = {key: end for key, end in each.items() if key != NOT}
                wanted += [rest] if rest else []
            else:
                wanted.append(each)
        if any(isinstance(each, Mapping) and NOT in each for each in barred):
            raise InputError(f'The condition on {name} has a "not" inside a "not"; leave both out.')
        keys = (key for each in wanted + barred if isinstance(each, Mapping) for key in each)
        if unknown := [str(key)[:40] for key in keys if key not in OPERATORS]:
            raise InputError(
                f'Unknown operator {unknown[0]!r} in the condition on {name}; choose from "min", "max" '
                'and "not". Both ends of a range count.'
            )
        return cls(wanted if wanted or not every else None, barred)


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return [value for each in given for value in _listed(each)]
    return [given]


def as_filter(now: Snapshot, where: Where | None) -> Filter:
    if not isinstance(where, Mapping | None):
        raise InputError(
            'Give where as a mapping from columns to values, such as {"gender": "Women"}.'
        )
    found = None
    for name, given in (where or {}).items():
        wanted, barred = Condition.given(name, given)
        passing = _source(now, str(name))
        found = both(found, now.view.present() if wanted is None else passing(wanted, True))
        found = both(found, ~passing(barred, False) if barred else None)
    return found


def _source(now: Snapshot, name: str) -> Callable[[list[Any], bool], np.ndarray]:
    """It gives the pictures with some values: in a column, or else among those that an aspect sees."""
    if heading := names.column_named(now, name):
        column = Column.of(now, heading)
        return lambda wanted, is_strict: column.pictures(*cells_with(column, wanted, is_strict))
    found = names.known(now, name)
    # "color" beside a column "colour" could mean either.
    is_meant = (found and found.source == names.SAVED) or fold(name).endswith(names.SEEN)
    if not found or (not is_meant and names.column_named(now, found.name)):
        aspects = [] if found else [*now.view.saved_names, *now.fits.vocabulary.words]
        if not aspects:
            known_heading(now.settings.columns, name)
        check_names([name], dict.fromkeys([*now.settings.columns, *aspects]), "column or aspect")
    return lambda wanted, _: having(now, name, wanted)


def page(now: Snapshot, where: Where | None, offset: int, limit: int | None) -> dict[str, Any]:
    """The `total` number of pictures that pass, and some of their `rows`."""
    if offset < 0 or (limit or 0) < 0:
        raise InputError("offset and limit cannot be negative.")
    total = now.view.count(passing := as_filter(now, where))
    ids = now.view.select(passing, None if limit is None else min(total, offset + limit))
    return {"total": total, "rows": shown_rows(now, now.view.pictures(ids[min(total, offset) :]))}
