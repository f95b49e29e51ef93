"""What every store does."""

import os
import unicodedata
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import chain, product
from pathlib import Path

import numpy as np

from aspect_fsl.memory import Memory
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.batch import (
    ADDED,
    WHOLE,
    Batch,
    Coded,
    Embeddings,
    File,
    Picture,
    Space,
    Table,
    Work,
    parts_of,
)
from aspect_fsl.stores.settings import Settings

Ids = Sequence[int] | np.ndarray
LOST_TABLE = "its table"
# Among the saved aspects, the user's vocabulary. No aspect's name has a capital.
VOCABULARY = "Vocabulary"
# By id, whether a picture is present and passes. With None, all pass.
Filter = np.ndarray | None

# Mapped rows are read-only, and nothing here writes to them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


class Unavailable(InputError):
    """The store cannot be reached or written just now. Trying again later may work."""


class Damaged(Unavailable):
    """Something that was computed is lost."""


class Forbidden(InputError):
    """The store may be read, and not written."""


class NotFound(InputError):
    pass


def no_such_picture(name: str) -> NotFound:
    if name.lower().startswith(("http://", "https://")):
        # It is not repeated, since it may be signed.
        return NotFound("No URL is opened. A feed's picture is named by its host and path alone.")
    return NotFound(f"The index has no picture named {name!r:.300}.")


def both(first: Filter, second: Filter) -> Filter:
    return second if first is None else first if second is None else first & second


def spellings(name: str) -> list[str]:
    """A Mac writes é as two characters, and a keyboard as one. A folder and its file may differ in that."""
    folder, slash, file = name.rpartition("/")
    forms = (
        [part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part)]
        for part in (folder, file)
    )
    return list(dict.fromkeys(map(slash.join, product(*forms))))


def _encoded_spellings(name: str) -> list[bytes]:
    try:
        return list(map(os.fsencode, spellings(name)))
    except UnicodeError:
        return []


class View(ABC):
    """A store at one moment. Only the pictures that are present count, unless it says otherwise.

    Attributes:
        title: The store, for messages.
        aspects: The saved ones by name, and the `VOCABULARY`.
        version: It stays the same for as long as everything does.
        folders: Where the pictures may lie, the likeliest first.
        lost: What it lacks, in words.
        path: Its own folder, if it has one.
        memory: What is worked out from it, which later views mostly share.
    """

    title: str
    settings: Settings
    aspects: Mapping[str, bytes]
    version: Hashable
    folders: list[Path]
    memory: Memory
    lost: Sequence[str] = ()
    path: Path | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _find(self, names: list[bytes], present: bool) -> Mapping[bytes, int | None]: ...

    def find(self, name: str, present: bool = True) -> int | None:
        """The id of the picture with this name, or of the newest that had it and is gone."""
        return self.find_all([name], present)[0]

    def find_all(self, names: Sequence[str], present: bool = True) -> list[int | None]:
        """As `find`, with one round trip to a server."""
        spelled = list(map(_encoded_spellings, names))
        found = self._find(list(chain(*spelled)), present)
        return [next((id for id in map(found.get, e) if id is not None), None) for e in spelled]

    @abstractmethod
    def select(self, where: Filter = None, limit: int | None = None) -> np.ndarray:
        """The ids that pass, in the order of their names."""

    def count(self, where: Filter) -> int:
        return len(self) if where is None else int(np.count_nonzero(where))

    @abstractmethod
    def present(self) -> np.ndarray:
        """By id."""

    @abstractmethod
    def hashes(self) -> np.ndarray:
        """By id."""

    @abstractmethod
    def pictures(self, ids: Ids | None = None) -> list[Picture]:
        """These, present or not, or else all that it has ever had, by id."""

    def in_parts(self) -> Iterator[list[Picture]]:
        """All that it has ever had, a few at a time."""
        return map(self.pictures, parts_of(self.settings.next_id))

    @abstractmethod
    def rows(self, ids: Ids) -> list[dict[str, str]]:
        """The filled cells of each."""

    @abstractmethod
    def column(self, heading: str) -> Coded:
        """With the cells that the user set. Later views mostly have the same list of cells, grown."""

    @abstractmethod
    def table(self) -> Table:
        """As it was read, without the cells that the user set."""

    @abstractmethod
    def regions(self) -> list[int]:
        """Those that it has embeddings of."""

    @abstractmethod
    def embeddings(self, ids: np.ndarray, region: int = WHOLE) -> np.ndarray: ...

    @abstractmethod
    def ends(self, ids: np.ndarray, count: int) -> np.ndarray:
        """The last so many numbers of their embeddings."""

    @abstractmethod
    def by_hash(self, hashes: np.ndarray, region: int = WHOLE) -> Embeddings:
        """Those of these that it has, in order."""

    @abstractmethod
    def copy_of(self, hash: int) -> bytes | None:
        """A JPEG of the picture, if the store keeps one."""

    @abstractmethod
    def _model_file(self, name: str) -> bytes: ...

    def derived(self, space: Space, ids: np.ndarray) -> np.ndarray | None:
        """Their rows, if a shared store has been given all of them."""
        return None

    def let_go(self) -> None:  # noqa: B027
        """Of the embeddings that it has read, during a pass over more than fit in memory."""

    @cached_property
    def folder(self) -> Path:
        """An index may have moved with its pictures, or have been copied without them."""
        if len(set(self.folders)) > 1:
            names = [
                each.name for each in self.pictures(self.select(limit=20)) if each.stamp != ADDED
            ]
            for folder in self.folders:
                if any((folder / name).exists() for name in names):
                    return folder
        return next((each for each in self.folders if each.is_dir()), self.folders[-1])

    @property
    def source(self) -> str:
        """What `index` was given."""
        return self.settings.folder if self.settings.fetched else str(self.folder)

    @property
    def saved_names(self) -> list[str]:
        return [name for name in self.aspects if name != VOCABULARY]

    def damaged(self, what: str) -> Damaged:
        command = "build_index" if self.settings.is_of_dataset else "aspect-fsl index"
        return Damaged(
            f"The index {self.title} has lost {what}; run {command} on {self.source} again, "
            "with this --output. That computes only what is missing, and keeps all that you gave."
        )

    def model_file(self, name: str) -> bytes:
        if zlib.crc32(content := self._model_file(name)) != self.settings.model.files.get(name):
            raise self.damaged(f"its model's {name}")
        return content

    def sample(self) -> np.ndarray:
        return self.by_hash(np.array(self.settings.sample, np.int64)).rows

    def scan(self, work: Work, where: Filter = None) -> tuple[np.ndarray, np.ndarray]:
        """The ids that pass, and what `work` makes of each."""
        ids = self.select(where)
        return ids, self.apply(work, ids)

    def apply(self, work: Work, ids: np.ndarray) -> np.ndarray:
        if not len(ids):
            return np.zeros(0)
        parts = np.array_split(ids, len(ids) // 2048 + 1)
        return np.concatenate([work(self.embeddings(part)) for part in parts])


class Store(ABC):
    """
    Attributes:
        path: Its folder. If it has none, its users may not see the pictures' either.
    """

    path: Path | None = None

    @abstractmethod
    def remains(self) -> AbstractContextManager[View | None]:
        """The newest state, which no later write disturbs, whatever it has lost. None if it is new."""

    @abstractmethod
    def nothing_here(self) -> InputError: ...

    @contextmanager
    def view(self) -> Iterator[View]:
        with self.remains() as view:
            yield self.whole(view)

    def whole(self, remains: View | None) -> View:
        if remains is None:
            raise self.nothing_here()
        if remains.lost:
            raise remains.damaged(" and ".join(remains.lost))
        return remains

    @abstractmethod
    def append(self, make: Callable[[View | None], Batch]) -> None:
        """Write what `make` makes of what remains, while other writers wait.

        All of it is on disk when this returns, and none of it counts if this raises.
        """

    @abstractmethod
    def building(self, overwrite: bool) -> AbstractContextManager[None]:
        """Around a run over a folder. There is one at a time."""

    @abstractmethod
    def keep(self, embeddings: Embeddings) -> None:
        """Put these by for a later batch, so that a run that is killed resumes. The newest count."""

    @abstractmethod
    def holds(self, encoder: str, region: int = WHOLE) -> np.ndarray:
        """The hashes that it has sound embeddings of."""

    @abstractmethod
    def keep_fetched(self, files: Sequence[File], thumbnails: Mapping[int, bytes]) -> None:
        """As `keep`. A `whole` batch ends the files, and the thumbnails that no picture needs."""

    @abstractmethod
    def fetched(self) -> Iterator[File]:
        """By runs that did not finish."""

    @abstractmethod
    def thumbnails(self) -> np.ndarray:
        """The hashes that it keeps one of."""
