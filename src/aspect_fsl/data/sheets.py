"""A table's file as rows of values, by the reader of its format."""

import csv
import gzip
import json
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

DELIMITERS = "\t;,|"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
Rows = Iterable[tuple[int, list[Any]]]


@dataclass(frozen=True)
class Sheet:
    """One way to cut a file into rows, each with its line's number.

    Attributes:
        delimiter: Empty if the values have types.
        merged: The first and last line and the first and last place of each merged range.
        notes: What the user should be told if this one is read.
    """

    rows: Rows
    delimiter: str = ""
    name: str = ""
    is_hidden: bool = False
    merged: Sequence[tuple[int, int, int, int]] = ()
    notes: Sequence[str] = ()


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Each ends in a newline, whatever the file's do."""
    cure = "save it as UTF-8, or name a table's encoding with --encoding (such as cp1252 or utf-16)"
    opened: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opened(path, "rt", encoding=encoding) as file:
            yield from filter(None, [file.readline().removeprefix("\ufeff")])
            yield from file
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}; try cp1252 or utf-16.") from None
    except UnicodeError as error:
        if getattr(error, "reason", "") in ("unexpected end of data", "truncated data"):
            cure = f"if it is cut off in a character, get it again, and else {cure}"
        raise InputError(f"{path} is not {encoding.upper()} text; {cure}.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is not a whole gzip file; download it again.") from None


def lacks_last_break(path: Path, encoding: str) -> bool:
    """Whether it is text with delimiters whose last line does not end. Other formats show a cut anyway."""
    if format_of(path) in (".parquet", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES):
        return False
    return not "".join(deque(read_lines(path, encoding), 1)).endswith("\n")


def cut_off(path: Path, line: object) -> InputError:
    return InputError(
        f"{path} ends in the middle of line {line}, so it seems cut off; get it again, or end that line."
    )


def delimited(path: Path, encoding: str) -> list[Sheet]:
    if "\0" in next(read_lines(path, encoding), ""):
        raise InputError(
            f"{path} is not UTF-8 text; save it as UTF-8, or try --encoding utf-16-le."
        )
    csv.field_size_limit(2**31 - 1)
    return [Sheet(_records(path, read_lines(path, encoding), each), each) for each in DELIMITERS]


def _records(path: Path, lines: Iterator[str], delimiter: str) -> Rows:
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    # A quote that is open at the end takes in this further line, and so is checked as any other.
    lines, again = tee(chain(lines, ["\n"]))
    reader, done, width = csv.reader(lines, **dialect), 0, 0
    try:
        for row in reader:
            # A stray quote within one line loses no row, and feeds are full of those.
            if len(own := list(islice(again, reader.line_num - done))) > 1:
                list(csv.reader(own, strict=True, **dialect))
                # Text seldom holds a tab or a bar, so such lines are rows between two stray quotes.
                if delimiter in "\t|" and {e.count(delimiter) + 1 for e in own} == {width} - {1}:
                    raise csv.Error(f"it takes in {len(own)} rows")
            yield done + 1, row
            done, width = reader.line_num, len(row) or width
    except csv.Error as error:
        cure = (
            "if the file is cut off, get it again; else close"
            if "end of" in str(error)
            else "close"
        )
        raise InputError(
            f"{path}, line {done + 1}: a quote is not closed where it should be ({error}); {cure} it, "
            "and double each quote inside a cell."
        ) from None


def read_json_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    return _json_lines(path, "".join(read_lines(path, encoding)), json.JSONDecoder())


def _json_lines(
    path: Path, text: str, decoder: json.JSONDecoder
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip().startswith("["):
            raise InputError(f"{path}, line {number}: a JSON array; write one object a line.")
        if line.strip():
            yield number, _an_object(path, number, _decoded(path, number, line, decoder))


def _decoded(path: Path, first: int, text: str, decoder: json.JSONDecoder) -> Any:
    try:
        return decoder.decode(text)
    except (ValueError, RecursionError) as error:
        line, cause = first + getattr(error, "lineno", 1) - 1, getattr(error, "msg", "too large")
        cure = "write one object a line"
        if cause.startswith("Unterminated") or getattr(error, "pos", 0) >= len(text.rstrip()):
            cure = f"if the file is cut off, get it again; else {cure}"
        raise InputError(f"{path}, line {line}: not JSON ({cause}); {cure}.") from None


def _an_object(path: Path, line: int, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{path}, line {line}: not an object; write one object a line.")
    return value


def _exact(text: str) -> float | Decimal:
    return number if Decimal(repr(number := float(text))) == Decimal(text) else Decimal(text)


def _records_in(path: Path, whole: Any) -> list[Any]:
    """Of an array, of an object that wraps one, or of a file of one line."""
    if not isinstance(whole, dict) or format_of(path) != ".json":
        return whole if isinstance(whole, list) else [whole]
    lists = [e for e in whole.values() if isinstance(e, list) and e and isinstance(e[0], dict)]
    if len(lists) != 1 and all(isinstance(each, list | dict) for each in whole.values()):
        raise InputError(
            f'{path} holds no list of rows; write one object for each row, as orient="records" does.'
        )
    return lists[0] if len(lists) == 1 else [whole]


def from_json(path: Path, encoding: str) -> list[Sheet]:
    """One object a line, or an array of them, whose places then count as lines."""
    text, decoder = "".join(read_lines(path, encoding)), json.JSONDecoder(parse_float=_exact)
    lines = text.strip().split("\n", 2)
    if len(lines) > 1 and lines[0].startswith("{") and lines[0].rstrip().endswith("}"):
        found = list(_json_lines(path, text, decoder))
    else:
        listed = _records_in(path, _decoded(path, 1, text, decoder)) if lines[0] else []
        found = [(place, _an_object(path, place, each)) for place, each in enumerate(listed, 1)]
    # Keys that are spelt in two ways are one column, unless one object has both.
    keys = {key: fold(key) for key in dict.fromkeys(key for _, each in found for key in each)}
    header = list({name: key for key, name in keys.items()}.values())
    rows = []
    for line, each in found:
        if len(cells := {keys[key]: value for key, value in each.items()}) < len(each):
            raise InputError(f"{path}, line {line}: two keys differ only in case; rename one.")
        rows.append((line, [cells.get(keys[key]) for key in header]))
    return [Sheet([(0, header), *rows])]


def from_parquet(path: Path, encoding: str) -> list[Sheet]:
    return [Sheet(enumerate(_parquet_rows(path)))]


def _parquet_rows(path: Path) -> Iterator[list[Any]]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            # pandas writes its row numbers so.
            names = [
                e for e in file.schema_arrow.names if not re.fullmatch(r"__index_level_\d+__", e)
            ]
            yield names
            for part in file.iter_batches(4096):
                named = zip(part.column_names, part.columns, strict=True)
                columns = [as_written(each).to_pylist() for name, each in named if name in names]
                yield from map(list, zip(*columns, strict=True))
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is not a whole parquet file; export it again.") from None


def as_written(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A float of 32 bits stands for the shortest number that gives it, 19.99 and not 19.98999977."""
    holds = getattr(column.type, "value_type", None)
    if (holds or column.type) != pa.float32():
        return column
    is_list = holds is not None and not pa.types.is_dictionary(column.type)
    for kind in (pa.string(), pa.float64()):
        column = column.cast(pa.large_list(kind) if is_list else kind)
    return column
