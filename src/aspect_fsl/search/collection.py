"""A store, with what has been loaded from it and worked out so far."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from aspect_fsl.encoding.devices import in_turn
from aspect_fsl.encoding.explorer_indexes import index_of
from aspect_fsl.ingest.users_work import keep_older_thumbnails, keep_thumbnails_after
from aspect_fsl.memory import Memory
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores import is_url, store_at
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import Batch
from aspect_fsl.stores.folder.store import Folder


def is_index(place: str) -> bool:
    return is_url(place) or Folder(Path(place)).exists() or Folder(index_of(Path(place))).exists()


class Collection:
    def __init__(self, store: Store, device: str | None) -> None:
        self.store, self.memory, self.device = store, Memory(), device
        self._has_written = False

    @classmethod
    def at(cls, place: str | os.PathLike[str], device: str | None) -> "Collection":
        """A folder that was opened in the explorer stands for its index."""
        if not (is_url(place) or Folder(Path(place)).exists()):
            place = kept if Folder(kept := index_of(Path(place))).exists() else place
        with (store := store_at(place)).view():
            return cls(store, device)

    @contextmanager
    def now(self) -> Iterator[Snapshot]:
        with self.store.view() as view, torch.no_grad(), in_turn(self.device):
            yield Snapshot(view, self.memory, self.device)

    def change(self, make: Callable[[Snapshot], Batch]) -> None:
        """No other write comes between what `make` sees and what it gives."""
        batches = []

        def made(view: View | None) -> Batch:
            with torch.no_grad(), in_turn(self.device):
                batches.append(make(Snapshot(self.store.whole(view), self.memory, self.device)))
            return batches[-1]

        self.store.append(made)
        keep_thumbnails_after(self.store, batches[-1])
        if not self._has_written:
            self._has_written = True
            keep_older_thumbnails(self.store)
