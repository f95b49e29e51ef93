"""Which pictures the user has worked on, and the thumbnails by which those are recognised later."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.devices import side_by_side
from aspect_fsl.ingest.thumbnails import SMALL, as_jpeg
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import VOCABULARY, Store, View
from aspect_fsl.stores.batch import ADDED, Batch, File, Picture, parts_of
from aspect_fsl.stores.settings import READING

# One write reads no more files than this. The next run of `index` reads the rest.
MOST_AT_A_WRITE = 1000


class UsersWork(Container[Picture]):
    """The pictures that have cells of the user's or a place in a saved aspect, or that were removed."""

    def __init__(self, view: View | None) -> None:
        self._labelled = set() if view is None else _ids_in(view, view.aspects.items())
        # Version 2 did not keep the user's cells apart from the table's.
        self._is_mixed = view is not None and view.settings.table.mixed

    def __contains__(self, picture: object) -> bool:
        assert isinstance(picture, Picture)
        return (
            bool(picture.given)
            or picture.is_removed
            or picture.id in self._labelled
            or self._is_mixed
        )

    def files_among(self, known: Iterable[Picture], files: Iterable[File]) -> list[File]:
        """Those that hold such a picture, or have its name."""
        own = [each for each in known if each in self]
        hashes, names = {each.hash for each in own}, {each.name for each in own}
        return [each for each in files if each.hash in hashes or each.name in names]


def _ids_in(view: View, aspects: Iterable[tuple[str, bytes | None]]) -> set[int]:
    found: set[int] = set()
    for name, content in aspects:
        # A damaged one is reported where it is used.
        with suppress(InputError):
            if content and name != VOCABULARY:
                found |= Saved.from_bytes(content, name).by_id(view).picture_ids
    return found


def lacking_thumbnails(
    store: Store, folder: Path, files: Sequence[File], stale: Iterable[int] = ()
) -> Iterator[dict[int, bytes]]:
    """By hash, a few at a time. A file that has changed or cannot be read gets none."""
    hashes, firsts = np.unique(np.array([each.hash for each in files], np.int64), return_index=True)
    lacking = firsts[~np.isin(hashes, store.thumbnails()) | np.isin(hashes, list(stale))]

    def made(places: range) -> dict[int, bytes]:
        found = {}
        for name, hash, _ in (files[lacking[each]] for each in places):
            with suppress(InputError, OSError):
                if content_hash(folder / name) == hash:
                    found[hash] = as_jpeg(folder / name, SMALL)
        return found

    return filter(None, side_by_side(made, list(parts_of(len(lacking), 128))))


def keep_thumbnails_after(store: Store, written: Batch) -> None:
    """Of the pictures that a write has labelled."""
    with_cells = {each.id for each in written.pictures if each.given}
    _keep_thumbnails(store, lambda view: _ids_in(view, written.aspects.items()) | with_cells)


def keep_older_thumbnails(store: Store) -> None:
    """Of the pictures that were labelled with a release that kept none, unless `index` has run since."""

    def ids_in(view: View) -> set[int]:
        if view.settings.reading >= READING:
            return set()
        work = UsersWork(view)
        return {each.id for part in view.in_parts() for each in part if each in work}

    _keep_thumbnails(store, ids_in)


def _keep_thumbnails(store: Store, ids_in: Callable[[View], set[int]]) -> None:
    """Only a local folder's index lacks any. If this fails, the next run of `index` makes them."""
    if not store.path:
        return
    with suppress(InputError, OSError), store.view() as view:
        if view.settings.fetched or not (ids := ids_in(view)):
            return
        hashes = view.hashes()[own := np.array(sorted(ids), np.int64)]
        lacking = own[view.present()[own] & ~np.isin(hashes, store.thumbnails())]
        pictures = (each for each in view.pictures(lacking) if each.stamp != ADDED)
        if files := [File(*each[1:4]) for each in pictures][:MOST_AT_A_WRITE]:
            for part in lacking_thumbnails(store, view.folder, files):
                store.keep_fetched((), part)
