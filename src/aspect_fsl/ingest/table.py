"""A user's table, laid over the pictures. It overrules only the cells that it states."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from aspect_fsl.data.cells import shown
from aspect_fsl.data.folders import folder_table
from aspect_fsl.data.headings import heading_of, known_heading
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.listing import Listing, some
from aspect_fsl.ingest import doubts
from aspect_fsl.ingest.build import Build
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import relative_path
from aspect_fsl.stores.base import LOST_TABLE, View
from aspect_fsl.stores.batch import CORRECTED, Picture, Table, coded
from aspect_fsl.stores.settings import TableSettings

MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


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
        rows = rows.loc[[name in ids for name in rows.index]]
        listed, count = [ids[name] for name in rows.index], max(pictures, default=-1) + 1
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
    was_present = old.present()
    for picture in [each for each in pictures.values() if each.given]:
        has_returned = (
            picture.present and picture.id < len(was_present) and not was_present[picture.id]
        )
        given = {}
        for name, cell in picture.given.items():
            if name.endswith(CORRECTED):
                continue
            heading, corrected = headings.get(name, name), picture.given.get(name + CORRECTED)
            stated = table[heading].at(picture.id) if heading in table else ""
            # Removing a picture empties its cells.
            is_users = bool(cell) or not has_returned
            # A label stays until the table says something new.
            is_label = corrected is not None and shown(corrected) == shown(stated)
            if not stated or is_label or (is_users and not overrules):
                given[heading] = cell
                given |= {} if corrected is None else {heading + CORRECTED: corrected}
            elif is_users and shown(cell) != shown(stated):
                changed.append(f"{heading} of {picture.name} was {shown(cell)!r}")
        pictures[picture.id] = picture._replace(given=given)
    if changed:
        warnings.warn(
            f"The table overrules {len(changed):,} cells that were set in the index ({some(changed)}).",
            stacklevel=2,
        )


def settings_before(old: View | None, encoding: str | None, decimal: str | None) -> TableSettings:
    """The index's own, with what the user says anew."""
    before = TableSettings() if old is None else old.settings.table
    if decimal is not None and decimal not in MARKS:
        raise InputError(f"--decimal is point or comma, not {decimal!r}.")
    mark = MARKS[decimal] if decimal else before.decimal
    return replace(before, decimal=mark, encoding=encoding or before.encoding)


def read_table(build: Build, listing: Listing, old: View | None) -> ReadTable:
    """The table that is given, or else the one from before, or else the folder's own.

    Only a fault in one that is given ends the run.
    """
    folder, source = Path(build.source), build.table
    before = settings_before(old, build.encoding, build.decimal)
    if not source and before.source and not (old is not None and old.settings.fetched):
        source = TableFile(folder / before.source, before.file_column)
    try:
        rows = folder_table(folder, listing, before.encoding, source)
    except InputError as error:
        if build.table:
            raise
        warnings.warn(f"The table is not read: {error}", stacklevel=3)
        rows = None
    if rows is not None and not (source or rows.attrs.get("file_column")):
        doubts.warn_of_missing(rows, listing)
    path = relative_path(source.path, folder) if source else None
    return as_read(rows, path, before, build.multiple, old)


def as_read(
    rows: pd.DataFrame | None,
    path: str | None,
    settings: TableSettings,
    multiple: Sequence[str] | None,
    old: View | None,
    suggests: bool = True,
) -> ReadTable:
    """Under their own headings, and with the settings to read them again from `path`."""
    columns = [] if old is None else old.settings.columns
    if rows is not None:
        headings = rows.attrs.get("headings", {}) | {"file_name": "file_name"}
        file_column = headings.get(rows.attrs.get("file_column"))
        rows = rows.rename(columns=headings)
        columns = [*(heading for heading in rows if heading != "file_name"), *columns]
        settings = replace(settings, source=path, file_column=file_column, mixed=False)
    elif old is not None and LOST_TABLE in old.lost:
        warnings.warn("The index has lost its table; give --table to read it again.", stacklevel=3)
    if multiple is not None:
        named = [multiple] if isinstance(multiple, str) else multiple
        settings = replace(settings, multiple=[known_heading(columns, each) for each in named])
    for heading, cells in rows.items() if rows is not None and suggests else ():
        if heading not in ("file_name", settings.file_column, *settings.multiple):
            doubts.suggest_multiple(heading, distinct := set(cells))
            doubts.suggest_decimal(heading, distinct, settings.decimal)
    return ReadTable(rows, settings)
