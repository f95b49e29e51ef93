"""A catalog: images with ids, and an optional table of their attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from PIL import Image

from aspect_fsl.data.catalog_copies import copy_groups
from aspect_fsl.data.content import Made, Source, content_hash
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import WHITE, read_image, read_pixels
from aspect_fsl.model.spelling import fold


@dataclass(frozen=True, eq=False)
class _Picked(Sequence[Source]):
    """Some of the sources, without fetching any."""

    sources: Sequence[Source]
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, position: Any) -> Any:
        return self.sources[self.ids[position]]


@dataclass(frozen=True, eq=False)
class Catalog:
    """An image's id is its position.

    Attributes:
        name: The collection's name, without any path.
        file_names: What each image is called in messages and results.
        sources: Each image's file, its bytes, or what makes it.
        table: One row of text for each image; an empty string is an empty cell.
        episodes: Tasks that are stored with the images, by split.
    """

    name: str
    file_names: Sequence[str]
    sources: Sequence[Source]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    episodes: Mapping[str, Tasks] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.file_names)

    @cached_property
    def hashes(self) -> np.ndarray:
        return np.array([content_hash(source) for source in self.sources], dtype=np.int64)

    @cached_property
    def contents(self) -> np.ndarray:
        """A number that copies share with their look-alikes, which differ from them only in a part.

        Those may be other pictures with other labels, so it serves only to keep them in one split.
        """
        return self._groups(edited=True)

    @cached_property
    def copies(self) -> np.ndarray:
        """A number that copies of one picture share, however they were saved or cropped."""
        return self._groups(edited=False)

    def _groups(self, edited: bool) -> np.ndarray:
        drawn = self.episodes or not len(self) or isinstance(self.sources[0], Made)
        return self.hashes if drawn else copy_groups(self.hashes, self._file, edited)

    def _file(self, id: int) -> Path | bytes:
        return cast(Path | bytes, self.sources[id])

    def read(
        self, id: int, size: int | None = None, background: Sequence[int] = WHITE
    ) -> Image.Image:
        source = self.sources[id]
        if isinstance(source, Made):
            return source.draw(size, background)
        return read_image(source, size, background, self._title(id, source))

    def pixels(self, id: int, size: int, background: Sequence[int], squeezed: bool) -> np.ndarray:
        source = self.sources[id]
        picture = source.draw(size, background) if isinstance(source, Made) else source
        return read_pixels(picture, size, background, squeezed, self._title(id, source))

    def _title(self, id: int, source: Source) -> str:
        return str(source) if isinstance(source, Path) else f"{self.name}: {self.file_names[id]}"

    def subset(self, ids: np.ndarray) -> "Catalog":
        """These images, numbered from 0."""
        table = self.table.iloc[ids].reset_index(drop=True) if len(self.table) else self.table
        names = [self.file_names[i] for i in ids]
        part = Catalog(self.name, names, _Picked(self.sources, ids), table)
        known = {"hashes", "contents", "copies"} & set(vars(self))
        vars(part).update({key: vars(self)[key][ids] for key in known})
        return part

    def column(self, name: str) -> pd.Series:
        if fold(name) not in self.table:
            known = ", ".join(self.table.columns)
            cure = (
                f"choose from {known}" if known else "add a metadata.csv with file_name and columns"
            )
            raise InputError(f"{self.name} has no column {name!r}; {cure}.")
        return self.table[fold(name)]

    def values(self, name: str) -> list[str]:
        """The distinct values of a column; a value's code is its position here."""
        return sorted(set(self.column(name)) - {""}, key=lambda value: (fold(value), value))

    def codes(self, names: Sequence[str]) -> np.ndarray:
        """The value codes of these columns, (images, columns), with `NONE` for empty cells."""
        codes = np.full((len(self), len(names)), NONE)
        for position, name in enumerate(names):
            codes[:, position] = pd.Index(self.values(name)).get_indexer(self.column(name))
        return codes
