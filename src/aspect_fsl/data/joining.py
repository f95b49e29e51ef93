"""Join a user's own table with the pictures that it names."""

import os
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aspect_fsl.data.cells import shown
from aspect_fsl.data.finder import NAMED, Finder
from aspect_fsl.data.listing import some
from aspect_fsl.data.numbers import as_number
from aspect_fsl.data.products import one_for_each_picture, with_variants_joined, without_shared
from aspect_fsl.data.shop_exports import gallery_column, with_products_cells
from aspect_fsl.data.tables import Table, candidate_tables
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
# A table with these has a row for each object, with its box in pixels.
CORNERS = ["x0", "y0", "x1", "y1"]


@dataclass(frozen=True)
class TableFile:
    path: Path
    file_column: str | None = None

    @classmethod
    def given(
        cls, path: str | os.PathLike[str] | None, file_column: str | None
    ) -> "TableFile | None":
        if path is None and file_column:
            raise InputError("--file-column names a column of the table; give --table too.")
        return None if path is None else cls(Path(path), file_column)


def suggest_table(folder: Path, others: list[str]) -> None:
    if tables := [
        name for name in others if "/" not in name and name.lower().endswith(TABLE_SUFFIXES)
    ]:
        warnings.warn(
            f"{folder} holds {some(tables)}; if that describes the pictures, "
            f"pass --table {folder / tables[0]}.",
            stacklevel=2,
        )


def joined_table(
    source: TableFile, present: list[str], encoding: str, objects: bool = False
) -> pd.DataFrame:
    """A row for each picture that is named, with its `file_name`. `attrs` has the `file_column` too.

    Args:
        objects: Whether a picture may have several rows, if the table has boxes.
    """
    path, find = source.path, Finder(present)
    table, column = _table_and_column(source, find, encoding)
    table.warn()
    if not has_boxes(table.cells):
        table = with_products_cells(path, table, column, find.parts)
    rows, parts = one_for_each_picture(table.cells, table.written[column], find.parts)
    found = list(map(find, parts))
    for (line, part), names in zip(parts.items(), found, strict=True):
        if len(names) > 1:
            raise InputError(
                f"{path}, line {line}: {part} fits {len(names)} pictures ({some(names)}); write its path."
            )
    is_there = np.array(list(map(bool, found)))
    if len(lost := parts[~is_there]):
        named = some(f"{cell!r} on line {line}" for line, cell in lost.items())
        warnings.warn(f"{len(lost):,} rows of {path} have no picture: {named}.", stacklevel=2)
    rows = rows[is_there].copy()
    rows["file_name"] = pd.Series([each[0] for each in found if each], rows.index, dtype=object)
    if objects and has_boxes(rows):
        rows = _without_repeats(path, rows, rows.duplicated())
    else:
        rows = without_shared(path, with_variants_joined(path, rows, column))
        rows = _without_repeats(path, rows, rows["file_name"].duplicated(), column)
    rows.attrs = table.cells.attrs | {"file_column": column}
    return rows


def _without_repeats(
    path: Path, rows: pd.DataFrame, again: pd.Series, column: str = "file_name"
) -> pd.DataFrame:
    repeated, names = rows.duplicated().to_numpy(), rows["file_name"].to_numpy()
    for place in [*np.flatnonzero(again.to_numpy() & ~repeated), *np.flatnonzero(repeated)][:1]:
        first, cell = rows.index[names == names[place]][0], shown(rows[column].iloc[place])
        text = f"{path}, line {rows.index[place]}: {cell} is a duplicate of line {first}"
        if not repeated[place]:
            raise InputError(f"{text}, with other values; keep one row.")
        warnings.warn(f"{text}, and counts once.", stacklevel=3)
    return rows[~again.to_numpy()]


def has_boxes(table: pd.DataFrame) -> bool:
    return set(CORNERS) <= set(table)


def _table_and_column(source: TableFile, find: Finder, encoding: str) -> tuple[Table, str]:
    path, wanted, tried = source.path, source.file_column, []
    for table in candidate_tables(path, partial(is_header, find), encoding):
        tried.append(table)
        if isinstance(table, Table) and (column := _file_column(source, table, find)):
            return table, column
    if not tried:
        raise InputError(f"{path} has no header row above its rows; add one.")
    if faults := [each for each in tried if isinstance(each, InputError)]:
        raise faults[0]
    assert isinstance(tried[0], Table)
    headings = list(filter(None, tried[0].cells.attrs["headings"].values()))
    if wanted and fold(wanted) not in map(fold, headings):
        check_names([wanted], headings, f"column of {path}")
    raise InputError(
        f"In {path}, no cell of {wanted or ', '.join(headings)} names one of the pictures, such as "
        f"{min(find.present)}; check the table and the folder."
    )


def _file_column(source: TableFile, table: Table, find: Finder) -> str | None:
    wanted, headings, written = source.file_column, table.cells.attrs["headings"], table.written
    cells = {
        # A picture has a row for each of its objects.
        name: written[name].drop_duplicates() if has_boxes(written) else written[name]
        for name in written
        if (fold(wanted) in (name, fold(headings[name])) if wanted else name not in CORNERS)
    }
    for of_ids in (False, True):
        named = {name: _pictures_named(each, find, of_ids) for name, each in cells.items()}
        if most := max(map(len, named.values()), default=0):
            break
    columns = [name for name, each in named.items() if len(each) > most / 2]
    if columns and not wanted and named.get(gallery := gallery_column(list(written)) or ""):
        return gallery
    if "file_name" in columns or wanted or not columns:
        return "file_name" if "file_name" in columns else next(iter(columns), None)
    # An id beside its URL leaves no choice, nor does a main picture beside a list that has it.
    for name in columns:
        if all(
            named[other].get(theirs, set()) <= named[name].get(own, set())
            for other in set(columns) - {name}
            for own, theirs in zip(written[name], written[other], strict=True)
        ):
            warnings.warn(
                f"In {source.path}, the column {headings[name]} names the pictures.", stacklevel=2
            )
            return name
    candidates = ", ".join(headings[name] for name in columns)
    raise InputError(
        f"In {source.path}, several columns name pictures: {candidates}; choose with --file-column."
    )


def is_header(find: Finder, cells: list[str], below: list[list[Any]]) -> bool:
    """A title has fewer cells than the rows under it, or than a row of words before the first picture."""
    filled, rows = (
        list(filter(None, cells)),
        [list(filter(None, map(as_text, row))) for row in below[:20]],
    )
    if len(filled) < 2 or any(2 * len(filled) <= len(row) for row in rows[:1]):
        return False
    # Some feeds explain each heading in a row of comments above it.
    is_comment = filled[0].startswith("# ") and "".join(filled).count("# ") > 1
    if is_comment or any(map(NAMED.search, filled)):
        return False
    words = takewhile(lambda row: not any(NAMED.search(e) or find(e) for e in row), rows)
    return not any(len(row) > len(filled) and not any(map(as_number, row)) for row in words)


def _pictures_named(cells: pd.Series, find: Finder, of_ids: bool) -> dict[str, set[str]]:
    """By cell. None, if most cells repeat, as a year's do that is also some picture's id."""
    counts = cells.value_counts()
    found = {
        cell: names
        for cell in filter(None, counts.index)
        if (names := {name for part in find.parts(cell, of_ids) for name in find(part)})
    }
    return found if 2 * len(found) >= counts[list(found)].sum() else {}
