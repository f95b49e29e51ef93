"""Write a table for people and for programs."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from aspect_fsl.data.text import valid
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import staged


def check_suffix(target: Path, *suffixes: str) -> None:
    if target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {target}; end its name in {' or '.join(suffixes)}.")


def write_rows(target: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """As CSV, JSON Lines or parquet, by the suffix."""
    suffix = target.suffix.lower()
    texts = ([valid(each) if isinstance(each, str) else each for each in row] for row in rows)
    with staged(target) as path:
        if suffix == ".parquet":
            columns = list(map(list, zip(*texts, strict=True))) or [[] for _ in header]
            pq.write_table(pa.table(columns, names=header), path)
            return
        with path.open("w", encoding="utf-8", newline="") as file:
            if suffix == ".jsonl":
                objects = (dict(zip(header, row, strict=True)) for row in texts)
                file.writelines(
                    json.dumps(each, default=lambda array: array.tolist()) + "\n"
                    for each in objects
                )
            else:
                # The mark tells a spreadsheet that the text is UTF-8.
                file.write("\ufeff")
                csv.writer(file).writerows(map(_as_cell, row) for row in [header, *texts])


def _as_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        else value
    )
