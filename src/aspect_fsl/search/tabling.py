"""Take a user's table into an index that is being built."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.data.folders import folder_table
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.listing import Listing
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.rows import heading_of, known_heading
from aspect_fsl.storage import relative_path
from aspect_fsl.stores.files import Files, as_table, write_table
from aspect_fsl.stores.log import ADDED


@dataclass(frozen=True)
class TakenTable:
    """
    Attributes:
        settings: What the manifest keeps, so that the next update reads it the same way.
    """

    rows: pd.DataFrame | None
    settings: dict[str, Any]

    def written(self, path: Path, old: Files | None) -> dict[str, Any]:
        """Pictures that were added, and are not in the table, keep their rows."""
        if self.rows is None:
            stored = old.manifest.get("table", {}) if old else {}
            settings = self.settings | {
                key: stored[key] for key in ("file", "columns") if key in stored
            }
            return {"table": settings} if settings else {}
        rows = as_table(self.rows["file_name"], self.rows.drop(columns="file_name").to_dict("list"))
        if old and old.table:
            added = old.files["file_name"].filter(pc.equal(old.files["stamp"], ADDED))
            kept = pc.and_not(pc.is_in(old.table[0], added), pc.is_in(old.table[0], rows[0]))
            if len(more := old.table.filter(kept)):
                rows = pa.concat_tables([rows, more], promote_options="default")
        return {"table": self.settings | {"file": write_table(path, rows)}}


def take_table(
    folder: Path,
    listing: Listing,
    source: TableFile | None,
    encoding: str | None,
    multiple: Sequence[str] | None,
    before: dict[str, Any],
) -> TakenTable:
    """The table that is given, or else the one from before, or else the folder's own.

    Only a fault in one that is given ends the run. Otherwise the rows that the index has stay.
    """
    given, encoding = bool(source), encoding or before.get("encoding", "utf-8")
    if not source and before.get("source"):
        source = TableFile(folder / before["source"], before["file_column"])
    try:
        rows = folder_table(folder, listing, encoding, source)
    except InputError as error:
        if given:
            raise
        warnings.warn(f"The table is not read: {error}", stacklevel=3)
        rows = None
    multiple = [multiple] if isinstance(multiple, str) else multiple
    if rows is None:
        columns = before.get("columns", [])
        named = {"multiple": [known_heading(columns, each) for each in multiple or ()]}
        return TakenTable(None, before | named if multiple else before)
    headings = rows.attrs.get("headings", {}) | {"file_name": "file_name"}
    rows = rows.rename(columns=headings)
    columns = [heading for heading in rows if heading != "file_name"]
    if multiple is None:
        multiple = [each for each in before.get("multiple", []) if heading_of(columns, each)]
    settings = {
        "source": source and relative_path(source.path, folder),
        "file_column": headings.get(rows.attrs.get("file_column")),
        "encoding": encoding,
        "columns": columns,
        "multiple": [known_heading(columns, each) for each in multiple],
    }
    return TakenTable(rows, settings)
