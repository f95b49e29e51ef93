"""The sheets of an Excel workbook."""

import re
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from aspect_fsl.data.listing import some
from aspect_fsl.data.numbers import as_number
from aspect_fsl.data.sheets import Sheet
from aspect_fsl.model.errors import InputError

# Excel keeps no more.
DIGITS = 15
ERROR = "hold an error, and count as empty"
NO_RESULT = "hold a formula with no result, and count as empty; open the file in Excel and save it"
CUT_SHORT = f"hold a number that Excel may have cut to {DIGITS} digits; enter long ids as text"


def from_workbook(path: Path, encoding: str) -> list[Sheet]:
    try:
        # openpyxl warns of styles and extensions that it would not write back.
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            formulas = openpyxl.load_workbook(file, read_only=True)
            computed = {each.title: _formulas_in(each) for each in formulas.worksheets}
            book = openpyxl.load_workbook(file, data_only=True)
    except Exception:
        raise InputError(f"{path} is no whole .xlsx workbook; save it as .xlsx or CSV.") from None
    return [_sheet(path, each, computed[each.title]) for each in book.worksheets]


def _formulas_in(sheet: Any) -> set[tuple[int, int]]:
    sheet.reset_dimensions()
    return {(cell.row, cell.column) for row in sheet.rows for cell in row if cell.data_type == "f"}


def _sheet(path: Path, sheet: Any, formulas: set[tuple[int, int]]) -> Sheet:
    rows, faults = defaultdict[int, list[Any]](list), defaultdict[str, list[str]](list)
    prices = defaultdict[int, dict[int, str]](dict)
    # `sheet.rows` would make every cell up to the farthest that has a style.
    for (line, column), cell in sorted(sheet._cells.items()):
        value = cell.value
        if cell.data_type == "e":
            faults[ERROR].append(cell.coordinate)
        elif value is None and cell.data_type == "n" and (line, column) in formulas:
            faults[NO_RESULT].append(cell.coordinate)
        elif value is not None:
            if cell.data_type == "n" and abs(value) >= 10**DIGITS:
                faults[CUT_SHORT].append(cell.coordinate)
            if cell.data_type == "n" and (currency := _currency(cell.number_format)):
                prices[column][line] = currency
            rows[line] += [None] * (column - 1 - len(rows[line])) + [_as_shown(cell)]
    # As bare numbers, prices in several currencies would be compared.
    for column, own in prices.items():
        for line, currency in own.items() if len(set(own.values())) > 1 else ():
            rows[line][column - 1] = f"{float(rows[line][column - 1]):.2f} {currency}"
    return Sheet(
        list(rows.items()),
        name=sheet.title,
        is_hidden=sheet.sheet_state != "visible",
        merged=[
            (each.min_row, each.max_row, each.min_col - 1, each.max_col - 1)
            for each in sheet.merged_cells.ranges
        ],
        notes=[
            f"In {path}, {len(cells):,} cells of the sheet {sheet.title} ({some(cells)}) {fault}."
            for fault, cells in faults.items()
        ],
    )


@cache
def _currency(number_format: str) -> str:
    """In a format such as `#,##0.00 [$€-407]` or `"$"#,##0.00`."""
    written = re.sub(r"\[\$([^]-]*)[^]]*\]", r" \1 ", number_format.partition(";")[0])
    units = (as_number(f"1 {each}") for each in re.findall(r"[^\d\s#,.\"\\_*()?-]+", written))
    return next((each[0].form.unit.upper() for each in units if each), "")


def _as_shown(cell: Any) -> Any:
    value = unescape(cell.value) if isinstance(cell.value, str) else cell.value
    if isinstance(value, float):
        value = float(f"{value:.{DIGITS}g}")
    if cell.data_type == "n" and value % 1 == 0 and re.fullmatch("00+", cell.number_format):
        return f"{int(value):0{len(cell.number_format)}}"
    return value
