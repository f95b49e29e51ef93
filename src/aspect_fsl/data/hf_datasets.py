"""Read a `datasets.Dataset` or `DatasetDict` into a catalog."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import pandas as pd

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.folders import one_spelling
from aspect_fsl.data.text import as_text
from aspect_fsl.data.zipped import ZIPPED, unzipped
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold


def read_dataset(
    data: datasets.Dataset | datasets.DatasetDict, name: str, trust_paths: bool
) -> Catalog:
    """Its first image column, with every column of text, numbers or class labels as the table.

    Args:
        trust_paths: Whether an image may be a path on this machine. A downloaded table's may not.
    """
    splits = dict(data) if isinstance(data, datasets.DatasetDict) else {"": data}
    rows = datasets.concatenate_datasets(list(splits.values())).with_format(None)
    image = next(
        (key for key, kind in rows.features.items() if isinstance(kind, datasets.Image)), None
    )
    if image is None or not len(rows):
        raise InputError(
            f"{name} has no images; give it a column with the feature datasets.Image()."
        )
    columns = {}
    for key, kind in rows.features.items():
        if isinstance(kind, datasets.ClassLabel):
            columns[fold(key)] = [
                "" if code in (None, -1) else as_text(kind.names[code]) for code in rows[key][:]
            ]
        elif isinstance(kind, datasets.Value) and "binary" not in kind.dtype:
            columns[fold(key)] = list(map(as_text, rows[key][:]))
    if len(splits) > 1:
        columns.setdefault(
            "split", [split for split, part in splits.items() for _ in range(len(part))]
        )
    file_names = columns.pop("file_name", None) or [f"row {number}" for number in range(len(rows))]
    stored = rows.select_columns(image).cast_column(image, datasets.Image(decode=False))[image]
    table = one_spelling(pd.DataFrame(columns, dtype=object))
    kinds = {fold(key): getattr(kind, "dtype", "") for key, kind in rows.features.items()}
    table.attrs["points"] = [
        key for key, each in kinds.items() if each.startswith(("float", "dec"))
    ]
    return Catalog(name, file_names, _ImageColumn(stored, name, trust_paths), table)


@dataclass(frozen=True)
class _ImageColumn(Sequence[Path | bytes]):
    """Fetches an image when it is asked for, so that a large data set stays on disk."""

    cells: Any
    name: str
    trust_paths: bool

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: Any) -> Any:
        cell = self.cells[int(row)] or {}
        if cell.get("bytes") or not cell.get("path"):
            return cell.get("bytes") or b""
        if not self.trust_paths:
            raise InputError(
                f"{self.name}, row {row}: the image is a path, which is not followed; embed it."
            )
        return unzipped(found) if (found := ZIPPED.fullmatch(cell["path"])) else Path(cell["path"])
