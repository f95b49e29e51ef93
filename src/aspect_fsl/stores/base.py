"""What search needs of a store."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# For each column, the cells that pass.
Filter = Mapping[str, Collection[str]]
# From embeddings as they are stored to a number or a vector for each.
Work = Callable[[np.ndarray], np.ndarray]


def as_tensor(rows: np.ndarray) -> torch.Tensor:
    """Without a copy, and without torch's warning about a read-only array: nothing writes to it."""
    if rows.flags.writeable:
        return torch.from_numpy(rows)
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(rows)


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
    @abstractmethod
    def view(self) -> AbstractContextManager[View]:
        """The newest state, which no later write disturbs."""

    @abstractmethod
    def save_aspect(self, name: str, content: bytes) -> None: ...
