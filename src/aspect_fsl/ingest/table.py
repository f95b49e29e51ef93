"""A user's table, laid over the pictures. It overrules only the cells that it states."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from aspect_fsl.data.cells import BETWEEN, IS_NUMBER, shown, values_in
from aspect_fsl.data.folders import folder_table
from aspect_fsl.data.headings import heading_of, known_heading
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.listing import Listing, some
from aspect_fsl.data.numbers import as_number, as_numbers
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import relative_path
from aspect_fsl.stores.base import LOST_TABLE, View
from aspect_fsl.stores.batch import Picture, Table, coded
from aspect_fsl.stores.settings import TableSettings

MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
# A comma between digits is a number's.
SEVERAL = re.compile(r"[;|]|,\D|\D,|^\[.+\]$")
LONGEST_LIST = 200
GROUP = re.compile(r"\d[.,]\d{3}(?!\d)")


@dataclass(frozen=True)
class ReadTable:
    """`rows` is None if there is no table, or if it cannot be read. The index's rows then stay."""

    rows: pd.DataFrame | None
    settings: TableSettings

    def laid_over(
        self, pictures: dict[int, Picture], old: View | None, overrules: bool
    ) -> tuple[Table | None, list[str], TableSettings]:
        """The table by id, and all headings. The `pictures` get the cells that are still the user's."""
        before = [] if old is None else old.settings.columns
        if self.rows is None:
            return {} if old is not None and LOST_TABLE in old.lost else None, before, self.settings
        ids = {each.name: each.id for each in pictures.values() if each.present}
        rows = self.rows.drop_duplicates("file_name").set_index("file_name").fillna("")
        rows = rows[[name in ids for name in rows.index]]
        listed, count = [ids[name] for name in rows.index], max(pictures) + 1
        table = {heading: coded(listed, rows[heading], count) for heading in rows}
        headings = {each: heading_of(table, each) or each for each in before}
        if old is not None and old.settings.table.mixed:
            _keep_unstated(pictures, old.table(), table, headings)
        if old is not None:
            _overrule(pictures, old, table, headings, overrules)
        used = {
            heading for each in pictures.values() for heading, cell in each.given.items() if cell
        }
        columns = list(
            dict.fromkeys([*table, *(each for each in headings.values() if each in used)])
        )
        multiple = filter(None, (heading_of(columns, each) for each in self.settings.multiple))
        return table, columns, replace(self.settings, multiple=list(multiple))


def _keep_unstated(
    pictures: dict[int, Picture], old: Table, new: Table, headings: dict[str, str]
) -> None:
    """What version 2 kept in its table, and the table does not state, the user may have set."""
    for heading, column in old.items():
        stated = new.get(headings[heading])
        for id in np.flatnonzero(column.codes).tolist():
            if not (stated and stated.at(id)):
                given = {heading: column.at(id), **pictures[id].given}
                pictures[id] = pictures[id]._replace(given=given)


def _overrule(
    pictures: dict[int, Picture], old: View, table: Table, headings: dict[str, str], overrules: bool
) -> None:
    changed = []
    for before in old.pictures([id for id, each in pictures.items() if each.given]):
        picture, given = pictures[before.id], {}
        for name, cell in picture.given.items():
            heading = headings.get(name, name)
            stated = table[heading].at(picture.id) if heading in table else ""
            # Removing a picture empties its cells.
            is_users = bool(cell or before.present or not picture.present)
            if not stated or (is_users and not overrules):
                given[heading] = cell
            elif is_users and shown(cell) != shown(stated):
                changed.append(f"{heading} of {picture.name} was {shown(cell)!r}")
        pictures[picture.id] = picture._replace(given=given)
    if changed:
        warnings.warn(
            f"The table overrules {len(changed):,} cells that were set in the index ({some(changed)}).",
            stacklevel=2,
        )


def read_table(
    folder: Path,
    listing: Listing,
    source: TableFile | None,
    encoding: str | None,
    multiple: Sequence[str] | None,
    decimal: str | None,
    old: View | None,
) -> ReadTable:
    """The table that is given, or else the one from before, or else the folder's own.

    Only a fault in one that is given ends the run.
    """
    before, columns = (
        (TableSettings(), []) if old is None else (old.settings.table, old.settings.columns)
    )
    if decimal is not None and decimal not in MARKS:
        raise InputError(f"--decimal is point or comma, not {decimal!r}.")
    before = replace(before, decimal=MARKS[decimal]) if decimal else before
    given, encoding = bool(source), encoding or before.encoding
    if not source and before.source:
        source = TableFile(folder / before.source, before.file_column)
    try:
        rows = folder_table(folder, listing, encoding, source)
    except InputError as error:
        if given:
            raise
        warnings.warn(f"The table is not read: {error}", stacklevel=3)
        rows = None
    settings = before
    if rows is not None:
        headings = rows.attrs.get("headings", {}) | {"file_name": "file_name"}
        file_column = headings.get(rows.attrs.get("file_column"))
        if not (source or file_column):
            _warn_of_missing(rows, listing)
        for name in rows.attrs.get("points", ()) if not before.decimal else ():
            rows[name] = _as_fractions(headings[name], rows[name])
        rows = rows.rename(columns=headings)
        columns = [*(heading for heading in rows if heading != "file_name"), *columns]
        path = relative_path(source.path, folder) if source else None
        settings = TableSettings(
            path, file_column, encoding, before.multiple, decimal=before.decimal
        )
    elif old is not None and LOST_TABLE in old.lost:
        warnings.warn("The index has lost its table; give --table to read it again.", stacklevel=3)
    if multiple is not None:
        named = [multiple] if isinstance(multiple, str) else multiple
        settings = replace(settings, multiple=[known_heading(columns, each) for each in named])
    for heading, cells in () if rows is None else rows.items():
        if heading not in ("file_name", settings.file_column, *settings.multiple):
            _suggest_multiple(heading, distinct := set(cells))
            _suggest_decimal(heading, distinct, settings.decimal)
    return ReadTable(rows, settings)


def _warn_of_missing(rows: pd.DataFrame, listing: Listing) -> None:
    if lost := sorted(set(rows["file_name"]) - set(listing.images)):
        warnings.warn(
            f"{len(lost):,} rows of the table have no picture: {some(lost)}.", stacklevel=4
        )


def _as_fractions(heading: str, cells: pd.Series) -> pd.Series:
    marked = cells.str.replace(r"^-?\d+\.\d+\Z", rf"\g<0>{IS_NUMBER}", regex=True)
    if len(taken := cells[marked != cells]):
        warnings.warn(
            f"In {heading}, every number has three decimals, as {taken.iloc[0]} does; if those are "
            "thousands, index with --decimal comma.",
            stacklevel=4,
        )
    return marked


def _suggest_decimal(heading: str, cells: set[str], mark: str) -> None:
    doubtful = sorted(e for e in cells if not mark and GROUP.search(e) and len(as_number(e)) > 1)
    if doubtful and as_numbers(pd.Series([doubtful[0], *cells], dtype=object)).isna()[0]:
        warnings.warn(
            f"In {heading}, {shown(doubtful[0])!r} is an ambiguous number; to filter by it, index with "
            "--decimal point or --decimal comma.",
            stacklevel=4,
        )


def _suggest_multiple(heading: str, cells: set[str]) -> None:
    """If short cells have parts in common, a filter on one of those would miss them."""
    short = sorted(each for each in cells if len(each) <= LONGEST_LIST and BETWEEN not in each)
    several = {each: values_in(each, True) for each in short if SEVERAL.search(each)}
    counts = Counter(value for values in several.values() for value in values)
    lists = [
        cell
        for cell, values in several.items()
        if any(each in cells for each in values)
        or min(map(counts.__getitem__, values), default=0) > 1
    ]
    if lists:
        warnings.warn(
            f"In {heading}, a cell such as {lists[0]!r} counts as one value; if it holds several, index "
            f"with --multiple {heading}.",
            stacklevel=4,
        )
