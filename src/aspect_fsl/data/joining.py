"""Join a user's own table with the pictures that it names by path, by bare name or by id."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from aspect_fsl.data.listing import IMAGE_SUFFIXES, some
from aspect_fsl.data.tables import candidate_tables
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


class Finder:
    """The pictures that a cell may mean. The longest end of its path that fits any decides."""

    def __init__(self, present: list[str]) -> None:
        self.present = set(present)
        self.whole: dict[str, list[str]] = defaultdict(list)
        self.ends: dict[str, list[str]] = defaultdict(list)
        for name in present:
            stem = os.path.splitext(key := fold(name))[0]
            for each in (key, stem):
                self.whole[each].append(name)
            # A spreadsheet drops an id's leading zeros.
            for each in {
                *_ends(key),
                *_ends(stem),
                re.sub(r"^0+(?=\d+$)", "#", stem.rpartition("/")[2]),
            }:
                self.ends[each].append(name)

    def __call__(self, cell: str) -> list[str]:
        if cell in self.present:
            return [cell]
        key = re.sub(r"^(\d+)\.0$", r"\1", fold(cell).replace("\\", "/").removeprefix("./"))
        # Only a picture's path may lie elsewhere than it says, and not a category such as shoes/7.
        keys = list(_ends(key)) if os.path.splitext(key)[1] in IMAGE_SUFFIXES else [key, f"#{key}"]
        return next(
            (found for each in keys if (found := self.whole.get(each) or self.ends.get(each))), []
        )


def _ends(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def joined_table(
    source: TableFile, present: list[str], encoding: str, objects: bool = False
) -> pd.DataFrame:
    """The rows that have a picture, with its name as `file_name`. `attrs` has the `file_column` too.

    Args:
        objects: Whether a picture may have several rows, if the table has boxes.
    """
    path, find = source.path, Finder(present)
    table, column = _table_and_column(source, find, encoding)
    found = table[column].map(find)
    for line, names in found[found.map(len) > 1].items():
        raise InputError(
            f"{path}, line {line}: {table[column][line]} fits {len(names)} pictures ({some(names)}); "
            "write its path."
        )
    if len(lost := table[column][found.map(len) == 0]):
        cells = some(f"{cell!r} on line {line}" for line, cell in lost.items())
        warnings.warn(f"{len(lost):,} rows of {path} have no picture: {cells}.", stacklevel=2)
    rows = table.drop(lost.index)
    # Inner spaces count only in the pictures' names.
    rows = rows.apply(
        lambda cells: cells.map({cell: as_text(cell) for cell in cells.unique()})
    ).astype(object)
    rows["file_name"] = pd.Series([found[line][0] for line in rows.index], rows.index, dtype=object)
    repeated = rows.duplicated()
    again = repeated if objects and has_boxes(rows) else rows["file_name"].duplicated()
    for line in [*rows.index[again & ~repeated], *rows.index[repeated]][:1]:
        first = rows.index[rows["file_name"] == rows["file_name"][line]][0]
        text = f"{path}, line {line}: {table[column][line]} is a duplicate of line {first}"
        if not repeated[line]:
            raise InputError(f"{text}, with other values; keep one row.")
        warnings.warn(f"{text}, and counts once.", stacklevel=2)
    rows.attrs = table.attrs | {"file_column": column}
    return rows[~again]


def has_boxes(table: pd.DataFrame) -> bool:
    return set(CORNERS) <= set(table)


def _table_and_column(source: TableFile, find: Finder, encoding: str) -> tuple[pd.DataFrame, str]:
    path, wanted, faults, tables = source.path, source.file_column, [], []
    for table in candidate_tables(path, _is_header, encoding):
        if isinstance(table, InputError):
            faults.append(table)
            continue
        tables.append(table)
        headings = table.attrs["headings"]
        named = [name for name in table if wanted and fold(wanted) in (name, fold(headings[name]))]
        # A picture has a row for each of its objects.
        cells = {name: table[name] for name in (named if wanted else table)}
        if has_boxes(table):
            cells = {
                name: each.drop_duplicates() for name, each in cells.items() if name not in CORNERS
            }
        counts = {name: _pictures_named(each, find) for name, each in cells.items()}
        columns = [name for name, count in counts.items() if count > max(counts.values()) / 2]
        if "file_name" in columns or (wanted and columns):
            return table, "file_name" if "file_name" in columns else columns[0]
        if len(columns) > 1:
            candidates = ", ".join(headings[name] for name in columns)
            raise InputError(
                f"In {path}, several columns name pictures: {candidates}; choose with --file-column."
            )
        if columns:
            warnings.warn(
                f"In {path}, the column {headings[columns[0]]} names the pictures.", stacklevel=2
            )
            return table, columns[0]
    if faults or not tables:
        raise (
            faults[0]
            if faults
            else InputError(f"{path} has no header row above its rows; add one.")
        )
    headings = list(filter(None, tables[0].attrs["headings"].values()))
    if wanted and fold(wanted) not in map(fold, headings):
        check_names([wanted], headings, f"column of {path}")
    raise InputError(
        f"In {path}, no cell of {wanted or ', '.join(headings)} names one of the pictures, such as "
        f"{min(find.present)}; check the table and the folder."
    )


def _is_header(cells: list[str], below: list[Any]) -> bool:
    """A title has fewer cells than the table under it."""
    filled = [place for place, cell in enumerate(cells) if cell]
    return len(filled) > 1 and 2 * len(filled) > sum(bool(as_text(cell)) for cell in below)


def _pictures_named(cells: pd.Series, find: Finder) -> int:
    """None, if most cells repeat, as a year's do that is also some picture's id."""
    counts = cells.value_counts()
    named = counts[[bool(cell and find(cell)) for cell in counts.index]]
    return len(named) if 2 * len(named) >= named.sum() else 0
