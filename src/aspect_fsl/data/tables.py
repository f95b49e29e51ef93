"""Find the header in a table's file, and the cells under it."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from aspect_fsl.data import sheets
from aspect_fsl.data.cells import IS_NUMBER, IS_TEXT, as_cell, shown
from aspect_fsl.data.listing import some
from aspect_fsl.data.products import has_parents, in_words, names_product
from aspect_fsl.data.sheets import Rows, Sheet
from aspect_fsl.data.text import as_text
from aspect_fsl.data.workbooks import from_workbook
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

# Any other file is text with delimiters.
READERS = {
    ".parquet": sheets.from_parquet,
    **dict.fromkeys(sheets.JSON_SUFFIXES, sheets.from_json),
    **dict.fromkeys(sheets.WORKBOOK_SUFFIXES, from_workbook),
}
# The columns that we look for. People also write them as "File Name", "filename" or "votesChosen".
OWN_COLUMNS = {
    name.replace("_", ""): name for name in ("file_name", "votes_chosen", "votes_rejected")
}
# Google's feeds may give each value of these a column of its own, under one heading.
REPEATED = re.compile(
    r"(additional|lifestyle) image link|product (highlight|detail|type)|promotion id|certification"
    r"|(shipping|tax)(\(.*\))?|(in|ex)cluded destination|shopping ads excluded country"
)
MOST_TITLES = 100
ROWS_IN_A_PART = 20_000
DIGITS = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# Takes a row's folded cells, and the next rows.
IsHeader = Callable[[list[str], list[list[Any]]], bool]


class NoSuchColumn(InputError):
    pass


@dataclass(frozen=True)
class Table:
    """Its columns go by their folded names, and its rows by their lines.

    Attributes:
        cells: As `as_cell` gives them. Its `attrs` has the `headings` as they were written, and as
            `points` the columns in which a point is surely a decimal one.
        written: The same cells with their inner spaces, which count in a file's name.
    """

    cells: pd.DataFrame
    written: pd.DataFrame
    notes: list[str]

    def warn(self) -> None:
        for note in self.notes:
            warnings.warn(note, stacklevel=3)


class Headed(NamedTuple):
    """A sheet's header on its line, and the filled rows under that."""

    sheet: Sheet
    line: int
    header: list[Any]
    rows: Rows
    is_ragged: bool


def _headings(cells: Iterable[object]) -> list[str]:
    names = [fold(as_text(cell)) for cell in cells]
    for place, name in enumerate(names):
        own = OWN_COLUMNS.get(re.sub(r"[ _.-]", "", name), name)
        names[place] = name if own in names else own
    return names


def read_table(
    path: Path, key: str, encoding: str, exact: Iterable[str] = (), marked: bool = False
) -> pd.DataFrame:
    """The `cells` of a CSV, TSV, JSON, parquet or Excel file.

    Args:
        key: A column that the table must have. The header is the first row that holds it.
        exact: More columns that are wanted as they are `written`.
        marked: Whether the others keep the marks of their types.
    """
    for table in candidate_tables(path, lambda header, _: key in header, encoding):
        if isinstance(table, InputError):
            raise table
        table.warn()
        cells = table.cells if marked else as_shown(table.cells)
        return cells.assign(**{e: table.written[e] for e in (key, *exact) if e in cells})
    raise NoSuchColumn(f"{path} has no header row with the column {key}; add one.")


def candidate_tables(
    path: Path, is_header: IsHeader, encoding: str
) -> Iterator[Table | InputError]:
    """The table under each header, or its fault, the likeliest first.

    That is by the delimiter whose header comes first, or by the order of the visible sheets. Sheets with
    the same headings are one table.
    """
    for found in _candidates(path, is_header, encoding):
        try:
            yield found if isinstance(found, InputError) else _table(path, *found)
        except InputError as error:
            yield error


def table_in_parts(path: Path, is_header: IsHeader, encoding: str) -> Iterator[Table]:
    """The likeliest, if there is one, with no more of a CSV or parquet file in memory than one part."""
    for found in islice(_candidates(path, is_header, encoding), 1):
        if isinstance(found, InputError):
            raise found
        if (first := found[0][0]).sheet.name:
            yield _table(path, *found)
        else:
            for rows in _parts(first):
                yield _table(path, [first._replace(rows=rows)], [])
            *whole, last = (len(row) for _, row in rows)
            is_short = last < len(first.header) <= min(whole, default=len(first.header))
            if is_short and sheets.lacks_last_break(path, encoding):
                raise sheets.cut_off(path, rows[-1][0])


def _parts(found: Headed) -> Iterator[list[tuple[int, list[Any]]]]:
    """The rows of a product stay together. A variation's parent may stand anywhere, so that is one part."""
    if has_parents(header := _headings(found.header)):
        yield list(found.rows)
        return
    keys = [place for place, name in enumerate(header) if names_product(name)]
    part: list[tuple[int, list[Any]]] = []
    for line, row in found.rows:
        if len(part) >= ROWS_IN_A_PART:
            shared = (
                as_text(row[e : e + 1]) for e in keys if row[e : e + 1] == part[-1][1][e : e + 1]
            )
            if not any(shared) or len(part) >= 1.1 * ROWS_IN_A_PART:
                yield part
                part = []
        part.append((line, row))
    yield part


def _candidates(
    path: Path, is_header: IsHeader, encoding: str
) -> Iterator[tuple[list[Headed], list[str]] | InputError]:
    """Each with the names of the other sheets."""
    if not path.is_file():
        # The rest of a URL may hold a secret.
        if re.match(r"\w\w+:[/\\]", str(path)):
            raise InputError("A table must lie on this machine; download it first.")
        raise InputError(f"The table {path} does not exist; check the path.")
    every = READERS.get(sheets.format_of(path), sheets.delimited)(path, encoding)
    groups, faults = dict[Any, list[Headed]](), []
    for sheet in every:
        try:
            if found := _headed(path, sheet, is_header):
                key = (
                    sheet.is_hidden,
                    sheet.delimiter,
                    frozenset(filter(None, _headings(found.header))),
                )
                groups.setdefault(key, []).append(found)
        except InputError as error:
            faults.append(error)
    visible = [each for each in groups.values() if not each[0].sheet.is_hidden]
    for group in sorted(visible or groups.values(), key=lambda each: _rank(each[0])):
        own = {each.sheet.name for each in group}
        yield group, [each.name for each in every if each.name not in own and each.rows]
    yield from faults


def _rank(found: Headed) -> tuple[int, bool, int]:
    """A heading holds a comma more often than a semicolon or a tab."""
    if not (delimiter := found.sheet.delimiter):
        return 0, False, 0
    return found.line, found.is_ragged, sheets.DELIMITERS.index(delimiter)


def _headed(path: Path, sheet: Sheet, is_header: IsHeader) -> Headed | None:
    filled = ((line, row) for line, row in sheet.rows if any(map(as_text, row)))
    first = list(islice(filled, MOST_TITLES))
    for place, (line, header) in enumerate(first, start=1):
        below = [row for _, row in first[place:]]
        if is_header(_headings(header), below) and below:
            rows = chain(first[place:], filled)
            return Headed(sheet, line, header, rows, len(below[0]) != len(header))
    if not sheet.name and (not first or is_header(_headings(first[-1][1]), [])):
        raise InputError(f"{path} has no rows; list one image a row.")
    return None


def _table(path: Path, group: list[Headed], unread: list[str]) -> Table:
    lines, values, notes = list[int | str](), dict[str, list[Any]](), []
    for each in group:
        rows, header = _rows(path, each), _headings(each.header)
        lines += [line if len(group) == 1 else f"{line} of {each.sheet.name}" for line in rows]
        for name in filter(None, dict.fromkeys(header)):
            columns = [
                [row[place] if place < len(row) else None for row in rows.values()]
                for place in range(len(header))
                if header[place] == name
            ]
            several = map(list, zip(*columns, strict=True))
            values.setdefault(name, []).extend(several if len(columns) > 1 else columns[0])
        notes += [*each.sheet.notes, *_unnamed(path, header, rows)]
    if unread:
        read = some(each.sheet.name + " (hidden)" * each.sheet.is_hidden for each in group)
        notes.append(
            f"Of the sheets in {path}, {read} is read, and not {some(unread)}: only visible ones with "
            "the same headings are joined."
        )
    delimiter, header = group[0].sheet.delimiter, group[0].header
    pairs = {name: column_cells(each, is_typed=not delimiter) for name, each in values.items()}
    cells, written = (
        pd.DataFrame({name: pair[side] for name, pair in pairs.items()}, lines, dtype=object)
        for side in (0, 1)
    )
    cells.attrs = {
        "headings": dict(zip(_headings(header), map(as_text, header), strict=True)),
        "points": [name for name, (own, _) in pairs.items() if _has_points(own, delimiter)],
    }
    filled = (cells != "").any(axis=1)
    return Table(cells[filled], written[filled], notes)


def _rows(path: Path, found: Headed) -> dict[int, list[Any]]:
    header, delimiter, rows = _headings(found.header), found.sheet.delimiter, dict(found.rows)
    single = [name for name in header if name and not REPEATED.fullmatch(in_words(name))]
    if twins := [name for name in single if single.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twins[0]!r}; rename one.")
    for line, row in rows.items() if delimiter else ():
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {len(header)} headings; "
                f"put quotes round a value that holds {delimiter!r}."
            )
    for top, bottom, left, right in found.sheet.merged:
        value, right = rows.get(top, [])[left : left + 1], min(right, len(header) - 1)
        for row in filter(None, map(rows.get, range(top, bottom + 1))) if value else ():
            row += [None] * (right + 1 - len(row))
            row[left : right + 1] = value * (right + 1 - left)
    # Joined files repeat their header.
    return {
        line: row
        for line, row in rows.items()
        if _headings(row[:1]) != header[:1] or _headings(row) != header
    }


def _unnamed(path: Path, header: list[str], rows: dict[int, list[Any]]) -> Iterator[str]:
    """The first column may hold the numbers of the rows."""
    for place in range(max(map(len, rows.values()), default=0)):
        if not any(header[place : place + 1]):
            cells = [text for row in rows.values() if (text := as_text(row[place : place + 1]))]
            if cells and (place or not all(map(str.isdigit, cells))):
                yield f"In {path}, column {place + 1} has no heading, and is not read ({some(cells)})."


def column_cells(values: list[Any], is_typed: bool) -> tuple[list[str], list[str]]:
    """Its cells, and the same as they are written. Equal ones share one string."""
    texts = {each for each in values if isinstance(each, str)}
    is_text = is_typed and all(each is None or isinstance(each, str) for each in values)
    known = {}
    for text in texts:
        cell, written = as_cell(text), text.strip()
        written = cell if written == cell else written
        known[text] = cell + IS_TEXT if is_text and DIGITS.fullmatch(cell) else cell, written
    pairs = [known[each] if isinstance(each, str) else (as_cell(each),) * 2 for each in values]
    return [each[0] for each in pairs], [each[1] for each in pairs]


def _has_points(cells: list[str], delimiter: str) -> bool:
    """Where commas part the cells, 1.250 and 2.375 are fractions if every cell is written so."""
    filled = set(cells) - {""}
    if delimiter:
        return delimiter == "," and bool(filled) and all(map(THREE_DECIMALS.fullmatch, filled))
    with_point = [each for each in filled if "." in each]
    return bool(with_point) and all(each.endswith(IS_NUMBER) for each in with_point)


def as_shown(table: pd.DataFrame) -> pd.DataFrame:
    """Without the marks of types."""
    table = table.copy()
    for name in table.columns.difference(["file_name"]):
        table[name] = pd.Series(list(map(shown, table[name])), table.index, dtype=object)
    return table
