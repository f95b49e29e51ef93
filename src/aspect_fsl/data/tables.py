"""Read a table as people save it. Every cell stays text, and an empty cell is the empty string."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

DELIMITERS = ",;\t|"
# The columns that we look for. People also write them as "File Name", "filename" or "votesChosen".
OWN_COLUMNS = {
    name.replace("_", ""): name for name in ("file_name", "votes_chosen", "votes_rejected")
}

Rows = Iterator[tuple[int, list[Any]]]


class NoSuchColumn(InputError):
    pass


def _headings(cells: Iterable[object]) -> list[str]:
    names = [fold(as_text(cell)) for cell in cells]
    for place, name in enumerate(names):
        own = OWN_COLUMNS.get(re.sub(r"[ _.-]", "", name), name)
        names[place] = name if own in names else own
    return names


def read_text(path: Path, encoding: str = "utf-8") -> str:
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}; try cp1252 or utf-16.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text; save it as UTF-8, or name a table's encoding "
            "with --encoding (such as cp1252 or utf-16)."
        ) from None


def read_json_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    for number, line in enumerate(io.StringIO(read_text(path, encoding), newline=None), start=1):
        if not line.strip():
            continue
        if line.lstrip().startswith("["):
            raise InputError(f"{path}, line {number}: a JSON array; write one object a line.")
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: not JSON ({error.msg}); write one object a line."
            ) from None
        if not isinstance(row, dict):
            raise InputError(f"{path}, line {number}: not an object; write one object a line.")
        yield number, row


def read_table(path: Path, key: str, encoding: str, exact: Iterable[str] = ()) -> pd.DataFrame:
    """The table in a CSV, TSV, JSON Lines, parquet or Excel file, indexed by line number.

    Args:
        key: A column that the table must have. The header is the first row that holds it.
    """
    for table in candidate_tables(path, lambda header, _: key in header, encoding, [key, *exact]):
        if isinstance(table, InputError):
            raise table
        return table
    raise NoSuchColumn(f"{path} has no header row with the column {key}; add one.")


def candidate_tables(
    path: Path,
    is_header: Callable[[list[str], list[Any]], bool],
    encoding: str,
    exact: Iterable[str] | None = None,
) -> Iterator[pd.DataFrame | InputError]:
    """For each delimiter or sheet, the table under the first row that `is_header` accepts, or its fault.

    A table's `attrs["headings"]` has each column's name as it was written.

    Args:
        is_header: Takes a row's folded cells, and the next row.
        exact: The columns, by default all, in which inner spaces count, as they do in a file's name.
    """
    for rows, delimiter in _readings(path, encoding):
        try:
            filled = ((line, row) for line, row in rows if any(map(as_text, row)))
            above: list[Any] = []
            for line, row in filled:
                if above and is_header(_headings(above), row):
                    yield _table(path, above, [(line, row), *filled], delimiter, exact)
                    break
                above = row
            else:
                if not above or is_header(_headings(above), []):
                    yield InputError(f"{path} has no rows; list one image a row.")
        except csv.Error as error:
            yield InputError(f"{path}: {error}; check its quotes.")
        except InputError as error:
            yield error


def _readings(path: Path, encoding: str) -> Iterator[tuple[Rows, str]]:
    """The ways to cut a file into rows of cells: by each delimiter, or by each sheet."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"The table {path} does not exist; check the path.")
    if suffix == ".parquet":
        try:
            table = pq.read_table(path)
        except pa.ArrowException:
            raise InputError(f"{path} is not a whole parquet file; export it again.") from None
        cells = map(list, zip(*table.to_pydict().values(), strict=True))
        yield enumerate(chain([table.column_names], cells)), ""
    elif suffix in (".jsonl", ".ndjson", ".json"):
        objects, written = {}, dict[str, str]()
        for line, row in read_json_lines(path, encoding):
            objects[line] = dict(zip(names := _headings(row), row.values(), strict=True))
            written |= dict(zip(names, row, strict=True))
        rows = ((line, list(map(row.get, written))) for line, row in objects.items())
        yield chain([(0, list(written.values()))], rows), ""
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        try:
            sheets = pd.read_excel(
                path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
        except Exception:
            raise InputError(
                f"{path} is no whole .xlsx workbook; save it as .xlsx or CSV."
            ) from None
        yield from ((enumerate(each.to_numpy().tolist(), start=1), "") for each in sheets.values())
    else:
        text = read_text(path, encoding)
        if "\0" in text.partition("\n")[0]:
            raise InputError(
                f"{path} is not UTF-8 text; save it as UTF-8, or try --encoding utf-16-le."
            )
        # The commonest first, so that a table of one column is the last resort.
        for delimiter in sorted(DELIMITERS, key=lambda each: -text.count(each)):
            reader = csv.reader(
                io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
            )
            yield ((reader.line_num, row) for row in reader), delimiter


def _table(
    path: Path,
    written: list[Any],
    rows: list[tuple[int, list[Any]]],
    delimiter: str,
    exact: Iterable[str] | None,
) -> pd.DataFrame:
    header = _headings(written)
    if twins := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twins[0]!r}; rename one.")
    for line, row in rows if delimiter else ():
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {len(header)} headings; "
                f"put quotes round a value that holds {delimiter!r}."
            )
        if any(cell.count("\n") > 1 and cell.count(delimiter) > 1 for cell in row):
            raise InputError(f"{path}, before line {line}: a quote is never closed; close it.")
    # Joined files repeat their header.
    rows = [
        each
        for each in rows
        if _headings(each[1][:1]) != header[:1] or _headings(each[1]) != header
    ]
    columns = {}
    for place, name in enumerate(header):
        cells = (row[place] if place < len(row) else "" for _, row in rows)
        kept, known = exact is None or name in exact, dict[str, str]()
        texts = (
            cell.strip() if kept and isinstance(cell, str) else as_text(cell) for cell in cells
        )
        # Equal cells share one string.
        columns[name] = [known.setdefault(text, text) for text in texts]
    columns.pop("", None)
    table = pd.DataFrame(columns, index=[line for line, _ in rows], dtype=object)
    table.attrs["headings"] = dict(zip(header, map(as_text, written), strict=True))
    return table[(table != "").any(axis=1)]
