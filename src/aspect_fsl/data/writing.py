"""Write a table for people and for programs."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aspect_fsl.data.outputs import staged_output
from aspect_fsl.data.text import valid
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import staged

BATCH = 2**18


def check_suffix(target: Path, *suffixes: str) -> None:
    if target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {target}; end its name in {' or '.join(suffixes)}.")


def write_rows(
    target: Path, header: Sequence[str], rows: Iterable[Iterable[Any]], scratch: bool = False
) -> None:
    """As CSV, JSON Lines or parquet, by the suffix.

    Args:
        scratch: Whether we chose the place, so that nothing there is the user's.
    """
    with (staged if scratch else staged_output)(target) as path:
        _write_rows(path, header, rows)


def _write_rows(target: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    if (suffix := target.suffix.lower()) == ".parquet":
        columns = list(map(list, zip(*rows, strict=True))) or [[] for _ in header]
        return _write_parquet(target, header, [columns])
    texts = ([valid(each) if isinstance(each, str) else each for each in row] for row in rows)
    with target.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".jsonl":
            objects = (dict(zip(header, row, strict=True)) for row in texts)
            file.writelines(
                json.dumps(each, default=lambda array: array.tolist()) + "\n" for each in objects
            )
        else:
            # The mark tells a spreadsheet that the text is UTF-8.
            file.write("\ufeff")
            csv.writer(file).writerows(map(_as_cell, row) for row in [header, *texts])


def write_columns(target: Path, columns: Mapping[str, np.ndarray]) -> None:
    """As `write_rows`, for millions of them."""
    count = len(next(iter(columns.values())))
    batches = (
        [each[start : start + BATCH] for each in columns.values()]
        for start in range(0, max(count, 1), BATCH)
    )
    if target.suffix.lower() == ".parquet":
        with staged_output(target) as path:
            return _write_parquet(path, list(columns), batches)
    rows = (row for each in batches for row in zip(*map(np.ndarray.tolist, each), strict=True))
    write_rows(target, list(columns), rows)


def _write_parquet(target: Path, header: Sequence[str], batches: Iterable[list[Any]]) -> None:
    tables = (
        pa.table(
            [[*map(valid, e)] if len(e) and isinstance(e[0], str) else e for e in each], header
        )
        for each in batches
    )
    with pq.ParquetWriter(target, (first := next(tables)).schema) as file:
        for each in chain([first], tables):
            file.write_table(each)


def _as_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        else value
    )
