"""Read a `datasets.Dataset` or `DatasetDict` into a catalog."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas as pd

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.dataset_columns import Split, splits_of
from aspect_fsl.data.folders import one_spelling
from aspect_fsl.data.split_names import SPLIT_COLUMN, TRAIN, split_named
from aspect_fsl.data.tasks import NONE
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
    parts = data.values() if isinstance(data, datasets.DatasetDict) else [data]
    splits = splits_of(data)[0] if any(map(len, parts)) else []
    if not (splits and all(each.images for each in splits)):
        raise InputError(
            f"{name} has no images; give it a column with the feature datasets.Image()."
        )
    # Each split is read by its own features, since their columns and class labels may differ.
    tables = [_table(each, len(splits) > 1) for each in splits]
    table = pd.concat(tables, ignore_index=True).fillna("").astype(object)
    names = table.pop("file_name") if "file_name" in table else [""] * len(table)
    file_names = [each or f"row {number}" for number, each in enumerate(names)]
    kinds = {fold(key): kind for each in splits for key, kind in each.rows.features.items()}
    # A ClassLabel says that a and A are two classes.
    exact = [key for key, kind in kinds.items() if _has_twins(getattr(kind, "names", ()))]
    table = one_spelling(table, exact)
    table.attrs["points"] = [
        key
        for key, kind in kinds.items()
        if getattr(kind, "dtype", "").startswith(("float", "dec"))
    ]
    starts = np.cumsum([0, *map(len, tables)]).tolist()
    return Catalog(name, file_names, _ImageColumn(splits, starts, name, trust_paths), table)


def _has_twins(names: Sequence[str]) -> bool:
    return len(set(map(fold, names))) < len(set(names))


def _table(split: Split, is_one_of_several: bool) -> pd.DataFrame:
    columns = {
        fold(heading): [as_text(e) for part in split.parts() for e in split.values(part, heading)]
        for heading in split.headings
        if isinstance(split.rows.features.get(heading), datasets.Value | datasets.ClassLabel)
    }
    if is_one_of_several:
        # A column of that name may part the training split further, but lets no test picture into it.
        own, place = columns.get(SPLIT_COLUMN, [""] * len(split.rows)), split_named(split.name)
        columns[SPLIT_COLUMN] = [
            cell if place in (TRAIN, NONE) and split_named(cell) != NONE else split.name
            for cell in own
        ]
    return pd.DataFrame(columns, range(len(split.rows)), dtype=object)


@dataclass(frozen=True)
class _ImageColumn(Sequence[Path | bytes]):
    """Fetches an image when it is asked for, so that a large data set stays on disk.

    Attributes:
        starts: The number of each split's first row, and then that of all rows.
    """

    splits: list[Split]
    starts: list[int]
    name: str
    trust_paths: bool

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, row: Any) -> Any:
        row = range(len(self))[row]
        split = self.splits[place := bisect(self.starts, row) - 1]
        wanted = next((e for e in self.splits[0].images if e in split.images), split.images[0])
        cell = split.picture(row - self.starts[place], wanted)
        if isinstance(cell, bytes) or not cell:
            return cell or b""
        if not self.trust_paths:
            raise InputError(
                f"{self.name}, row {row}: the image is a path, which is not followed; embed it."
            )
        if found := ZIPPED.fullmatch(cell):
            return unzipped(found)
        if re.match(r"\w\w+://", cell):
            # It is not repeated, since it may be signed.
            raise InputError(
                f"{self.name}, row {row}: the image is a URL, which is not opened; embed it."
            )
        return Path(cell)
