"""What search needs of a store."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# For each column, the cells that pass.
Filter = Mapping[str, Collection[str]]
# From embeddings as they are stored to a number or a vector for each.
Work = Callable[[np.ndarray], np.ndarray]


# Mapped rows are read-only, and nothing here writes to them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


class Unavailable(InputError):
    """The store cannot be reached or written just now. Trying again later may work."""


class NotFound(InputError):
    pass


class Stale(Exception):
    """The view has prepared something that only a newer one can see."""


@dataclass(frozen=True)
class Space:
    """Vectors that a store derives from its embeddings and keeps, to find candidates fast.

    Attributes:
        key: Letters and digits that change whenever `work` does.
        euclidean: Whether the closest vectors are sought, and not the largest products.
    """

    key: str
    work: Work
    euclidean: bool


@dataclass(frozen=True)
class Picture:
    """
    Attributes:
        copy: A JPEG to show it by, since it lies in no folder.
    """

    hash: int
    embedding: np.ndarray
    copy: bytes


@dataclass(frozen=True)
class Change:
    """What is None stays as it is. The `cells` go into the row, and an empty one is taken out."""

    name: str
    picture: Picture | None = None
    cells: Mapping[str, str] | None = None
    remove: bool = False

    def row_after(self, row: Mapping[str, str]) -> dict[str, str]:
        return {heading: cell for heading, cell in {**row, **(self.cells or {})}.items() if cell}


def no_such_picture(name: str) -> NotFound:
    return NotFound(f"The index has no picture named {name!r}.")


@dataclass(frozen=True)
class Record:
    """
    Attributes:
        hash: Of the file's bytes.
        row: Its filled cells, by heading.
    """

    name: str
    hash: int
    row: dict[str, str]


class View(ABC):
    """A store at one moment. An id means something only in the view that gave it.

    Attributes:
        settings: The `model`'s name in the store, its `identity`, the `precision`, and the `table`'s
            `multiple` columns and `source`.
        folder: Where the pictures lay when they were indexed.
        aspects: The saved ones, by name.
        columns: The table's headings.
        half: Whether embeddings are kept in half precision.
        epoch: It stays the same for as long as the model and the sample do.
        version: It stays the same for as long as everything does.
    """

    settings: Mapping[str, Any]
    folder: Path
    aspects: Mapping[str, bytes]
    columns: list[str]
    half: bool
    epoch: Hashable
    version: Hashable

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load_model(self, device: str | None) -> AspectCTMModel: ...

    @abstractmethod
    def find(self, name: str) -> int | None:
        """The id of the picture with this name."""

    @abstractmethod
    def select(self, where: Filter) -> np.ndarray:
        """The ids that pass, in ascending order."""

    @abstractmethod
    def records(self, ids: Sequence[int] | np.ndarray) -> list[Record]: ...

    @abstractmethod
    def embeddings(self, ids: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def sample(self) -> np.ndarray:
        """The embeddings of up to a thousand or so pictures, drawn fairly."""

    @abstractmethod
    def cells(self, column: str) -> list[str]:
        """The distinct cells of a column, but for the empty one."""

    @abstractmethod
    def copy_of(self, hash: int) -> bytes | None:
        """A JPEG of the picture, if the store keeps one."""

    @abstractmethod
    def is_quick(self, where: Filter) -> bool:
        """Whether to measure every picture that passes, and not only candidates."""

    @abstractmethod
    def nearest(self, space: Space, target: np.ndarray, where: Filter, count: int) -> np.ndarray:
        """The ids of the best `count` that pass, and perhaps of some more, in any order."""

    @abstractmethod
    def vectors(self, space: Space, ids: np.ndarray) -> np.ndarray: ...

    def scan(self, work: Work, where: Filter) -> tuple[np.ndarray, np.ndarray]:
        """The ids that pass, and what `work` makes of each."""
        ids = self.select(where)
        return ids, self.apply(work, ids)

    def apply(self, work: Work, ids: np.ndarray) -> np.ndarray:
        parts = np.array_split(ids, len(ids) // 2048 + 1)
        return (
            np.concatenate([work(self.embeddings(part)) for part in parts])
            if len(ids)
            else np.zeros(0)
        )


class Store(ABC):
    # Of its files, if it has any.
    path = Path()

    @abstractmethod
    def view(self) -> AbstractContextManager[View]:
        """The newest state, which no later write disturbs."""

    @abstractmethod
    def save_aspect(self, name: str, content: bytes | None) -> None:
        """None deletes it."""

    @abstractmethod
    def write(self, change: Change, model: str) -> None:
        """It is on disk when this returns.

        Args:
            model: The name of the one that made the embedding.
        """
