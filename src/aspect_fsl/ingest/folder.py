"""A run over a folder: it brings a store up to date with the files, and mends what the store has lost."""

import os
import uuid
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.listing import Listing, list_folder, some
from aspect_fsl.encoding.backbone import Named
from aspect_fsl.encoding.devices import choose_device, from_every_process, is_main_process
from aspect_fsl.ingest.changes import drawn_sample
from aspect_fsl.ingest.embeddings import encode_copies, encode_files, misread
from aspect_fsl.ingest.encoder import ANEW, Encoder, chosen_encoder
from aspect_fsl.ingest.survey import File, perhaps_moved, sparing, survey, with_ids
from aspect_fsl.ingest.table import read_table
from aspect_fsl.ingest.thumbnails import SMALL, as_jpeg
from aspect_fsl.ingest.upgrade import advise_once
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import relative_path
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import ADDED, WINDOWS, Batch, Picture
from aspect_fsl.stores.settings import Settings

MOST_IN_A_STAGE = 1000


@dataclass(frozen=True)
class Build:
    """The arguments of `build_index`."""

    folder: Path
    output: str | os.PathLike[str]
    model: Named = None
    precision: str | None = None
    skip_unreadable: bool = False
    overwrite: bool = False
    device: str | None = None
    table: TableFile | None = None
    multiple: Sequence[str] | None = None
    encoding: str | None = None
    regions: bool | None = None
    decimal: str | None = None


def ingest_folder(
    build: Build, store: Store, first: int | None, progress: Callable[[int, int], None]
) -> Iterator[Encoder]:
    """Gives the encoder each time that the store has grown.

    Args:
        first: How many new pictures the first stage takes. Default: all.
        progress: Is told how many of how many pictures are done.
    """
    listing = list_folder(folder := build.folder)
    if not (names := listing.images):
        raise InputError(
            f"{folder} holds no images; check the path, and that its drive is mounted."
        )
    # Under a launcher, this is what joins the processes.
    choose_device(build.device)
    with store.building(build.overwrite) if is_main_process() else nullcontext():
        from_every_process(None)
        with store.remains() as old:
            if old is not None and not build.overwrite:
                _refuse_other_folder(old, folder)
            run = Run(build, store, old, listing)
            waiting = _new_files(folder, names, old) if first else []
        while True:
            progress(done := len(names) - len(waiting), len(names))
            waiting = waiting[min(max(first or 0, done // 2), MOST_IN_A_STAGE) :]
            stage = sorted(set(names) - set(waiting))
            run.take(stage, partial(_tell, progress, done, len(names)))
            yield run.encoder
            if not waiting:
                return


def _tell(progress: Callable[[int, int], None], before: int, total: int, count: int) -> None:
    progress(before + count, total)


def _refuse_other_folder(old: View, folder: Path) -> None:
    if old.folders[0].is_dir() and not any(
        each.is_dir() and each.samefile(folder) for each in old.folders
    ):
        raise InputError(f"The index {old.title} is of the folder {old.folders[0]}; {ANEW}.")


def _new_files(folder: Path, names: list[str], old: View | None) -> list[str]:
    """A file that may only have moved is not among them, so that its picture is never gone."""
    known = {} if old is None else {each.name: each for each in old.pictures(old.select())}
    new = [name for name in names if name not in known]
    moved = perhaps_moved(folder, new, [known[name] for name in known.keys() - set(names)])
    return [name for name in new if name not in moved]


class Run:
    def __init__(self, build: Build, store: Store, old: View | None, listing: Listing) -> None:
        self.build, self.store = build, store
        self.table = read_table(
            build.folder, listing, build.table, build.encoding, build.multiple, build.decimal, old
        )
        self.encoder = chosen_encoder(
            old, build.model, build.precision, build.overwrite, build.device
        ).with_regions(build.regions, old)
        if old is not None and old.settings.encoder == self.encoder.identity:
            advise_once(old)
        # Errors advise such runs, so in them the folder and its table undo nothing that the user did.
        mends = self.encoder.mends or (old is not None and bool(old.lost))
        self.overrules = not (mends or (build.overwrite and not build.table))
        self.held, self.model_files = store.holds(self.encoder.identity), self.encoder.files
        self.without_regions: set[int] = set()
        if self.encoder.regions:
            has = np.isin(self.held, store.holds(self.encoder.identity, WINDOWS))
            self.held, self.without_regions = self.held[has], set(self.held[~has].tolist())

    def take(self, names: list[str], progress: Callable[[int], None]) -> None:
        """Others may write to the store while pictures are encoded, so it is read again afterwards."""
        build, store, encoder = self.build, self.store, self.encoder
        with store.remains() as old:
            known = [] if old is None else old.pictures()
            same = old is not None and old.settings.encoder == encoder.identity
        files = survey(build.folder, names, known)
        files = files if self.overrules else sparing(known, files)
        wrong = misread(build.folder, files, known if same else [], encoder)
        held = self.held[~np.isin(self.held, wrong)]
        files = encode_files(
            store,
            encoder,
            build.folder,
            files,
            held,
            self.without_regions,
            build.skip_unreadable,
            progress,
        )
        self.held = np.append(held, np.array([each.hash for each in files], np.int64))
        if is_main_process():
            with store.remains() as old:
                added = self._unencoded(known, {each.name for each in files})
                for new in encode_copies(old, encoder, added) if old is not None else ():
                    store.keep(new)
                    self.held = np.append(self.held, new.hashes)
            del known
            store.append(partial(self._batch, files))
            self.model_files = {}
        from_every_process(None)

    def _unencoded(self, pictures: Iterable[Picture], but: Container[str] = ()) -> list[int]:
        """The hashes of added pictures that lack an embedding."""
        added = (each for each in pictures if each.present and each.stamp == ADDED)
        hashes = np.array([each.hash for each in added if each.name not in but], np.int64)
        return np.unique(hashes[~np.isin(hashes, self.held)]).tolist()

    def _batch(self, files: list[File], old: View | None) -> Batch:
        build, encoder, path = self.build, self.encoder, self.store.path
        known = {} if old is None else {each.id: each for each in old.pictures()}
        pictures = with_ids(list(known.values()), files, 0 if old is None else old.settings.next_id)
        # Those that were added during this run, and those whose copy is lost.
        lacking = self._unencoded(pictures.values())
        embeddings = [] if old is None else list(encode_copies(old, encoder, lacking))
        lost = set(lacking).difference(*(each.hashes.tolist() for each in embeddings))
        pictures |= {
            id: each._replace(present=False) for id, each in pictures.items() if each.hash in lost
        }
        anew = old is not None and old.settings.encoder != encoder.identity
        _warn_of_losses(known, pictures, anew)
        table, columns, table_settings = self.table.laid_over(pictures, old, self.overrules)
        settings = Settings(
            encoder.identity,
            encoder.precision,
            encoder.half,
            encoder.stored,
            os.fspath(build.folder.resolve()),
            relative_path(build.folder, path) if path else "",
            table_settings,
            columns,
            drawn_sample([each.hash for each in pictures.values() if each.present]),
            next_id=max(pictures) + 1,
            built=uuid.uuid4().hex,
            regions=encoder.regions,
        )
        changed = [each for each in pictures.values() if each != known.get(each.id)]
        return Batch(
            settings,
            changed,
            embeddings,
            () if path else _thumbnails(build.folder, changed, known),
            table,
            {} if old is None else _aspects_by_id(old),
            self.model_files,
            whole=True,
        )


def _thumbnails(
    folder: Path, changed: list[Picture], known: dict[int, Picture]
) -> Iterator[tuple[int, bytes]]:
    shown = {each.hash for each in known.values() if each.present}
    new = {each.hash: each.name for each in changed if each.present and each.hash not in shown}
    for hash, name in new.items():
        with suppress(InputError):
            yield hash, as_jpeg(folder / name, SMALL)


def _aspects_by_id(old: View) -> dict[str, bytes]:
    """Version 2 saved the names of pictures, which may be about to change."""
    found: dict[str, bytes] = {}
    for name in old.saved_names:
        try:
            saved = Saved.from_bytes(old.aspects[name], name)
        except InputError as error:
            warnings.warn(str(error), stacklevel=2)
        else:
            found |= {} if (new := saved.by_id(old)) is saved else {name: new.to_bytes()}
    return found


def _warn_of_losses(known: dict[int, Picture], pictures: dict[int, Picture], anew: bool) -> None:
    before = [(old, pictures[old.id]) for old in known.values() if old.present]
    gone = [old.name for old, new in before if not new.present and old.stamp != ADDED]
    if gone and not anew:
        warnings.warn(
            f"{len(gone):,} pictures are gone ({some(sorted(gone))}), and are no longer hits. If a drive "
            "is not mounted, index again when it is: their embeddings and labels are kept.",
            stacklevel=2,
        )
    added = [(old, new) for old, new in before if old.stamp == ADDED]
    if names := [old.name for old, new in added if not new.present or new.hash != old.hash]:
        warnings.warn(
            f"{len(names):,} added pictures are no longer hits ({some(names)}), since the folder has "
            "another file of that name, or their copy is lost.",
            stacklevel=2,
        )
