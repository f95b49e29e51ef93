"""The pictures by value, to look through and to correct."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aspect_fsl.aspects.values import from_values
from aspect_fsl.model.errors import InputError
from aspect_fsl.search import labels, names
from aspect_fsl.search.asking import Where
from aspect_fsl.search.columns import Column
from aspect_fsl.search.filters import as_filter
from aspect_fsl.search.labels import Sorter
from aspect_fsl.search.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

MOST_LABELLED = 200
# Piles that are typed, and not saved.
TYPED = names.Taken("typed", "these piles")


def sorted_table(
    now: Snapshot, by: str | Sequence[str], where: Where | None
) -> tuple["pd.DataFrame", list[str]]:
    """As `label` gives it, by an aspect's name or by values. And all the values."""
    ids = now.view.select(as_filter(now, where))
    found = isinstance(by, str) and names.known(now, by, columns_first=True)
    if found and found.source == names.COLUMN and len(Column.of(now, found.name).values) == 1:
        return _as_labelled(now, Column.of(now, found.name), ids)
    taken, sorter = labels.source(now, by) if isinstance(by, str) else (TYPED, _typed(now, by))
    return labels.table_of(now, taken, sorter, ids), sorter.values


def _as_labelled(
    now: Snapshot, column: Column, ids: np.ndarray
) -> tuple["pd.DataFrame", list[str]]:
    """A shortlist has one value, from which nothing can be learned."""
    import pandas as pd

    given = column.filled()[ids]
    table = {
        "file_name": pd.Series([each.name for each in now.view.pictures(ids)], dtype=object),
        "value": np.where(given, column.values[0], ""),
        "confidence": given.astype(float),
    }
    return pd.DataFrame(table).assign(given=given, instead=""), column.values


def _typed(now: Snapshot, values: Sequence[str]) -> Sorter:
    # Each time, for its warnings.
    saved = from_values(now.fits, now.settings.encoder, values)
    sorter = now.memory.get(TYPED, (now.fits, *values), lambda: labels.sorter_of(now, saved))
    if sorter is None:
        raise InputError("These values sort nothing; type others.")
    return sorter


def piles(
    now: Snapshot,
    by: str | Sequence[str],
    where: Where | None,
    most: int,
    longer: Mapping[str, int],
) -> dict[str, Any]:
    """The largest pile first, and in each the least sure first.

    Args:
        longer: For some values, how many pictures to give in place of `most`.
    """
    table, values = sorted_table(now, by, where)
    table = table.assign(checked=table.given & (table.instead == ""))
    table = table.sort_values(["checked", "confidence"])
    groups = sorted(table.groupby("value"), key=lambda group: (not group[0], -len(group[1])))
    given = table[table.given]
    return {
        "values": values,
        "labelled": given.to_dict("records") if len(given) <= MOST_LABELLED else [],
        "piles": [
            {
                "value": value,
                "count": len(rows),
                "pictures": rows.head(longer.get(value, most)).to_dict("records"),
            }
            for value, rows in groups
        ],
    }
