"""What is written to a store in one step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aspect_fsl.stores.settings import Settings

if TYPE_CHECKING:
    from aspect_fsl.stores.base import View

# The stamps of a picture that lies in no folder, and that the user took out.
ADDED, REMOVED = "added", "removed"
# Those of one that this version of the index read, perhaps wrongly.
VERSION_1, VERSION_3 = "version 1", "version 3"
# The region that is the whole picture, and the one whose row holds all its windows.
WHOLE, WINDOWS = 0, 1
# From embeddings as they are stored to a number or a vector for each.
Work = Callable[[np.ndarray], np.ndarray]
Cells = Mapping[str, str]
NO_CELLS: Cells = MappingProxyType({})
# Among the given cells, after a heading: the table's cell that a label corrects. No heading has it.
CORRECTED = "\n"
# For so many new pictures, an array by id needs no copying.
ROOM = 1024


class File(NamedTuple):
    """As a `Picture`, before it is known which one it is."""

    name: str
    hash: int
    stamp: str


class Picture(NamedTuple):
    """It keeps its id for good, when it is renamed or edited, and while it is not `present`.

    Attributes:
        hash: Of the file's bytes.
        stamp: What shows whether the file has changed: its size and times, or its ETag.
        given: The cells that the user set. They come before the table's, even if they are empty.
    """

    id: int
    name: str
    hash: int
    stamp: str
    present: bool = True
    given: Cells = NO_CELLS

    @property
    def is_removed(self) -> bool:
        return not self.present and self.stamp.startswith(REMOVED)

    @property
    def plain_cells(self) -> dict[str, str]:
        """Those of its given cells that are no labels."""
        labels = {key.removesuffix(CORRECTED) for key in self.given if key.endswith(CORRECTED)}
        return {
            key: e for key, e in self.given.items() if key.removesuffix(CORRECTED) not in labels
        }

    def as_removed(self) -> "Picture":
        stamp = f"{REMOVED} {VERSION_1}" if self.stamp.endswith(VERSION_1) else REMOVED
        return self._replace(stamp=stamp, present=False)


class Coded(NamedTuple):
    """A column: some cells, of which the first is empty, and by id each picture's place among them.

    A cell may be listed twice, or be no picture's.
    """

    cells: list[str]
    codes: np.ndarray

    def at(self, id: int) -> str:
        return self.cells[self.codes[id]] if id < len(self.codes) else ""

    def with_cells(self, cells: Mapping[int, str]) -> "Coded":
        """By id. Both share one list of cells, which only grows, so what is known of it stays true."""
        if not (new := {id: cell for id, cell in cells.items() if cell != self.at(id)}):
            return self
        places = {"": 0}
        for cell in filter(None, dict.fromkeys(new.values())):
            places[cell] = len(self.cells)
            self.cells.append(cell)
        codes = np.zeros(max(len(self.codes), max(new) + 1), np.int32)
        codes[: len(self.codes)] = self.codes
        codes[list(new)] = [places[cell] for cell in new.values()]
        return Coded(self.cells, codes)


def empty_column() -> Coded:
    return Coded([""], np.zeros(0, np.int32))


Table = Mapping[str, Coded]


def coded(ids: Sequence[int] | np.ndarray, cells: Iterable[str], count: int) -> Coded:
    """A column for `count` ids, of which some have cells."""
    places, codes = {"": 0}, np.zeros(count, np.int32)
    codes[ids] = [places.setdefault(cell, len(places)) for cell in cells]
    return Coded(list(places), codes)


def row_in(table: Table, id: int) -> dict[str, str]:
    return {heading: cell for heading, column in table.items() if (cell := column.at(id))}


# From consecutive ids to the filled cells of each.
Rows = Callable[[range], Sequence[Cells]]


def parts_of(count: int, size: int = 2048) -> Iterator[range]:
    return (range(start, min(start + size, count)) for start in range(0, count, size))


def among(hashes: np.ndarray | int, held: np.ndarray) -> np.ndarray:
    """`held` is sorted. `np.isin` would copy it several times."""
    return np.searchsorted(held, hashes, "right") > np.searchsorted(held, hashes)


def with_values(
    old: np.ndarray | None, count: int, ids: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """An array of `count` with these values at these ids. The old one is never written to."""
    if old is not None and len(old) == count and np.array_equal(old[ids], values):
        return old
    new = np.zeros(count + ROOM, values.dtype)[:count]
    if old is not None:
        new[: len(old)] = old
    new[ids] = values
    return new


class Embeddings(NamedTuple):
    """Of one region of some pictures. They go by content, so that copies share them."""

    encoder: str
    hashes: np.ndarray
    rows: np.ndarray
    region: int = WHOLE


class Space(NamedTuple):
    """Rows that are derived from embeddings, such as codes.

    Attributes:
        key: Letters and digits that change whenever `work` does.
        work: From a view and some ids to a `row` for each.
    """

    key: str
    row: np.dtype
    work: "Callable[[View, np.ndarray], np.ndarray]"


@dataclass(frozen=True)
class Batch:
    """What it does not name stays as it is.

    Attributes:
        pictures: Each takes the place of the one with its id.
        embeddings: Those that the store has already are left out.
        copies: JPEGs by hash. One is deleted when its last picture goes.
        table: As it was read. One that is too long to hold gives its `rows` part by part.
        aspects: Saved ones by name. None deletes one.
        model_files: All those that `settings.model` names.
        whole: Whether it ends a run over the folder. Other encoders' embeddings then go.
        spaces: From the new view to those that a shared store is to have ready when it appears.
    """

    settings: Settings
    pictures: Iterable[Picture] = ()
    embeddings: Iterable[Embeddings] = ()
    copies: Iterable[tuple[int, bytes]] = ()
    table: Table | None = None
    aspects: Mapping[str, bytes | None] = field(default_factory=dict)
    model_files: Mapping[str, bytes] = field(default_factory=dict)
    whole: bool = False
    spaces: "Callable[[View], Iterable[Space]] | None" = None
    rows: Rows | None = None

    def as_rows(self) -> Rows | None:
        if (table := self.table) is None:
            return self.rows
        return lambda ids: [row_in(table, id) for id in ids]

    def as_table(self) -> Table | None:
        if self.rows is None:
            return self.table
        places: dict[str, dict[str, int]] = defaultdict(lambda: {"": 0})
        codes: Mapping[str, np.ndarray] = defaultdict(
            lambda: np.zeros(self.settings.next_id, np.int32)
        )
        for ids in parts_of(self.settings.next_id):
            for id, row in zip(ids, self.rows(ids), strict=True):
                for heading, cell in row.items():
                    codes[heading][id] = (own := places[heading]).setdefault(cell, len(own))
        return {heading: Coded(list(own), codes[heading]) for heading, own in places.items()}
