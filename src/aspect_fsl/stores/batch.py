"""What is written to a store in one step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from aspect_fsl.stores.settings import Settings

# The stamps of a picture that lies in no folder, that the user took out, and that version 1 read.
ADDED, REMOVED, VERSION_1 = "added", "removed", "version 1"
# The region that is the whole picture, and the one whose row holds all its windows.
WHOLE, WINDOWS = 0, 1
Cells = Mapping[str, str]
NO_CELLS: Cells = MappingProxyType({})


class Picture(NamedTuple):
    """It keeps its id for good, when it is renamed or edited, and while it is not `present`.

    Attributes:
        hash: Of the file's bytes.
        stamp: The file's size and times when it was hashed.
        given: The cells that the user set. They come before the table's, even if they are empty.
    """

    id: int
    name: str
    hash: int
    stamp: str
    present: bool = True
    given: Cells = NO_CELLS


class Coded(NamedTuple):
    """A column: some cells, of which the first is empty, and by id each picture's place among them."""

    cells: list[str]
    codes: np.ndarray

    def at(self, id: int) -> str:
        return self.cells[self.codes[id]] if id < len(self.codes) else ""


Table = Mapping[str, Coded]


def coded(ids: Sequence[int] | np.ndarray, cells: Iterable[str], count: int) -> Coded:
    """A column for `count` ids, of which some have cells."""
    places, codes = {"": 0}, np.zeros(count, np.int32)
    codes[ids] = [places.setdefault(cell, len(places)) for cell in cells]
    return Coded(list(places), codes)


def row_in(table: Table, id: int) -> dict[str, str]:
    return {heading: cell for heading, column in table.items() if (cell := column.at(id))}


class Embeddings(NamedTuple):
    """Of one region of some pictures. They go by content, so that copies share them."""

    encoder: str
    hashes: np.ndarray
    rows: np.ndarray
    region: int = WHOLE


@dataclass(frozen=True)
class Batch:
    """What it does not name stays as it is.

    Attributes:
        pictures: Each takes the place of the one with its id.
        embeddings: Those that the store has already are left out.
        copies: JPEGs by hash. One is deleted when its last picture goes.
        table: As it was read.
        aspects: Saved ones by name. None deletes one.
        model_files: All those that `settings.model` names.
        whole: Whether it ends a run over the folder. Other encoders' embeddings then go.
    """

    settings: Settings
    pictures: Sequence[Picture] = ()
    embeddings: Iterable[Embeddings] = ()
    copies: Iterable[tuple[int, bytes]] = ()
    table: Table | None = None
    aspects: Mapping[str, bytes | None] = field(default_factory=dict)
    model_files: Mapping[str, bytes] = field(default_factory=dict)
    whole: bool = False
