"""A `datasets.Dataset` as it is stored: its undecoded pictures, and its other columns as cells."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.data.headings import heading_of
from aspect_fsl.data.pictures import refuse_transform
from aspect_fsl.data.sheets import as_written
from aspect_fsl.data.tables import column_cells
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError

ROWS_IN_A_PART = 10_000
STREAMED = datasets.IterableDataset, datasets.IterableDatasetDict, datasets.IterableColumn
# The keys that lead to a column, through any nested ones.
Keys = tuple[str, ...]


def check_dataset(given: object) -> None:
    if isinstance(given, STREAMED):
        raise InputError(
            f"An {type(given).__name__} can only be read in order; load it without streaming=True, or "
            "make a Dataset with datasets.Dataset.from_generator."
        )
    if not isinstance(given, datasets.Dataset | datasets.DatasetDict | datasets.Column):
        raise InputError(
            f"Cannot index an object of type {type(given).__name__}; give a folder, a feed, a bucket or "
            'a datasets.Dataset, such as Dataset.from_dict({"image": pictures}).cast_column("image", '
            "datasets.Image())."
        )
    refuse_transform(given)


def splits_of(given: Any) -> tuple[list["Split"], str | None]:
    """Those that have rows, and the heading of the column that was given, if it was one."""
    keys: Keys = ()
    while isinstance(given, datasets.Column):
        given, keys = given.source, (given.column_name, *keys)
    parts = given if isinstance(given, datasets.DatasetDict) else {"": given}
    # Another format would decode every picture and hide columns.
    rows = {str(key): each.with_format("arrow") for key, each in parts.items() if len(each)}
    # Where one split holds plain numbers, they are those of another's `ClassLabel`.
    labels = {
        _heading(keys): kind
        for each in reversed(rows.values())
        for keys, kind in _leaves(each.features, ())
        if isinstance(kind, datasets.ClassLabel)
    }
    splits = [Split(key, each, labels) for key, each in rows.items()]
    if not splits:
        raise InputError("The Dataset has no rows.")
    return splits, _heading(keys) or None


@dataclass(frozen=True)
class Split:
    """`name` is empty unless it is one of a `DatasetDict`. A nested column's heading is such as `a.b`."""

    name: str
    rows: datasets.Dataset
    labels: Mapping[str, datasets.ClassLabel]

    @cached_property
    def _columns(self) -> dict[str, tuple[Keys, Any]]:
        return {_heading(keys): (keys, kind) for keys, kind in _leaves(self.rows.features, ())}

    @property
    def images(self) -> list[str]:
        return [key for key, (_, e) in self._columns.items() if isinstance(e, datasets.Image)]

    @property
    def headings(self) -> list[str]:
        """Of the columns that give cells."""
        return [key for key, (_, kind) in self._columns.items() if _gives_cells(kind)]

    @property
    def left_out(self) -> list[str]:
        return [each for each in self._columns if each not in self.images + self.headings]

    def image_column(self, wanted: str | None, before: str | None) -> str:
        """The one that is wanted, or the one from before, or the only one."""
        title, images = (
            f"The Dataset's split {self.name}" if self.name else "The Dataset",
            self.images,
        )
        if found := heading_of(images, wanted or before or ""):
            return found
        if len(images) == 1 and not wanted:
            return images[0]
        if images:
            cause = f"no image column {wanted!r}" if wanted else "several image columns"
            raise InputError(f"{title} has {cause}; choose {' or '.join(images)} with file_column.")
        raise InputError(
            f"{title} has no column with the feature datasets.Image(), among {', '.join(self._columns)}. "
            "If one holds paths or bytes, use dataset.cast_column(name, datasets.Image())."
        )

    def parts(self) -> Iterator[pa.Table]:
        """They only point to the pictures' bytes, which stay where they are."""
        for start in range(0, len(self.rows), ROWS_IN_A_PART):
            yield self.rows[start : start + ROWS_IN_A_PART]

    def paths(self, part: pa.Table, image: str) -> Iterator[tuple[str, bool]]:
        """Each picture's path or nothing, and whether its bytes are embedded."""
        paths, contents = (self._array(part, image, key) for key in ("path", "bytes"))
        return zip(paths.fill_null("").to_pylist(), contents.is_valid().to_pylist(), strict=True)

    def picture(self, row: int, image: str) -> bytes | str:
        """Its bytes, or else its path, or else nothing."""
        cell = self._array(self.rows[row], image)[0].as_py() or {}
        return cell.get("bytes") or cell.get("path") or ""

    def values(self, part: pa.Table, heading: str) -> list[Any]:
        """With a `ClassLabel`'s names for its numbers."""
        if heading not in self._columns:
            return [None] * len(part)
        values, kind = as_written(self._array(part, heading)).to_pylist(), self._columns[heading][1]
        if isinstance(kind, datasets.Value) and pa.types.is_integer(kind.pa_type):
            kind = self.labels.get(heading, kind)
        if isinstance(labels := getattr(kind, "feature", kind), datasets.ClassLabel):
            # -1 means that there is no label.
            name = dict(enumerate(labels.names)).get
            return [list(map(name, e)) if isinstance(e, list) else name(e) for e in values]
        return values

    def cells(self, part: pa.Table, heading: str) -> list[str]:
        return column_cells(self.values(part, heading), is_typed=True)[0]

    def _array(self, part: pa.Table, heading: str, *more: str) -> pa.ChunkedArray:
        first, *rest = *self._columns[heading][0], *more
        return pc.struct_field(part[first], rest) if rest else part[first]


def _heading(keys: Keys) -> str:
    return as_text(".".join(keys))


def _leaves(features: Mapping[str, Any], above: Keys) -> Iterator[tuple[Keys, Any]]:
    for key, kind in features.items():
        if isinstance(kind, Mapping):
            yield from _leaves(kind, (*above, key))
        else:
            yield (*above, key), kind


def _gives_cells(kind: object) -> bool:
    """A list of fractions is a box or an embedding, which no filter wants."""
    is_list = isinstance(kind, datasets.List | datasets.LargeList)
    own = getattr(kind, "feature", kind)
    if not isinstance(own, datasets.Value):
        return isinstance(own, datasets.ClassLabel)
    return "binary" not in own.dtype and not (is_list and pa.types.is_floating(own.pa_type))
