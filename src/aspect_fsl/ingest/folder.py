"""A run over a folder: it brings a store up to date with the files, and mends what the store has lost."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from aspect_fsl.data.listing import Listing, list_folder
from aspect_fsl.encoding.devices import (
    choose_device,
    from_every_process,
    is_main_process,
)
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.embeddings import encode_files
from aspect_fsl.ingest.encoder import ANEW, Encoder
from aspect_fsl.ingest.run import Run, Spaces
from aspect_fsl.ingest.survey import perhaps_moved, survey
from aspect_fsl.ingest.table import ReadTable, read_table
from aspect_fsl.ingest.users_work import UsersWork, lacking_thumbnails
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import Batch

MOST_IN_A_STAGE = 1000


def ingest_folder(
    build: Build,
    store: Store,
    spaces: Spaces | None,
    first: int | None,
    progress: Callable[[int, int], None],
) -> Iterator[Encoder]:
    """Gives the encoder each time that the store has grown.

    Args:
        first: How many new pictures the first stage takes. Default: all.
        progress: Is told how many of how many pictures are done.
    """
    names = (listing := listed(build)).images
    # Under a launcher, this is what joins the processes.
    choose_device(build.device)
    with store.building(build.overwrite) if is_main_process() else nullcontext():
        from_every_process(None)
        with store.remains() as old:
            refuse_other_folder(build, old)
            table = read_table(build, listing, old)
            run = Run(build, store, old, spaces)
            waiting = _new_files(Path(build.source), names, old) if first else []
        while True:
            progress(done := len(names) - len(waiting), len(names))
            waiting = waiting[min(max(first or 0, done // 2), MOST_IN_A_STAGE) :]
            stage = sorted(set(names) - set(waiting))
            _take(run, stage, table, partial(_tell, progress, done, len(names)))
            yield run.encoder
            if not waiting:
                return


def listed(build: Build) -> Listing:
    if not (listing := list_folder(Path(build.source))).images:
        cure = (
            f"if {build.table.path} holds URLs, give it in place of the folder"
            if build.table
            else "check the path, and that its drive is mounted"
        )
        raise listing.no_images(build.source, cure)
    return listing


def _tell(progress: Callable[[int, int], None], before: int, total: int, count: int) -> None:
    progress(before + count, total)


def refuse_other_folder(build: Build, old: View | None) -> None:
    if old is None or build.overwrite:
        return
    if old.settings.fetched:
        raise InputError(f"The index {old.title} is of {old.source}; {ANEW}.")
    if old.folders[0].is_dir() and not any(
        each.is_dir() and each.samefile(build.source) for each in old.folders
    ):
        raise InputError(f"The index {old.title} is of the folder {old.folders[0]}; {ANEW}.")


def _new_files(folder: Path, names: list[str], old: View | None) -> list[str]:
    """A file that may only have moved is not among them, so that its picture is never gone."""
    known = {} if old is None else {each.name: each for each in old.pictures(old.select())}
    new = [name for name in names if name not in known]
    moved = perhaps_moved(folder, new, [known[name] for name in known.keys() - set(names)])
    return [name for name in new if name not in moved]


def _take(run: Run, names: list[str], table: ReadTable, progress: Callable[[int], None]) -> None:
    """Others may write to the store while pictures are encoded, so it is read again afterwards."""
    folder, store, encoder = Path(run.build.source), run.store, run.encoder
    with store.remains() as old:
        known = [] if old is None else old.pictures()
        work = UsersWork(old)
    files = survey(folder, names, known)
    names_of = {each.hash: each.name for each in files}
    run.misread = {
        hash for hash, name in names_of.items() if run.unchecked.misread(hash, folder / name)
    }
    run.unchecked = run.unchecked.without(np.array(list(names_of), np.int64))
    held = np.setdiff1d(run.held, np.array(list(run.misread), np.int64))
    files = encode_files(
        run.keep, encoder, folder, files, held, run.build.skip_unreadable, progress
    )
    run.held = np.union1d(held, np.array([each.hash for each in files], np.int64))

    def batch(old: View | None) -> Batch:
        whole = run.batch(old, [] if old is None else old.pictures(), files, table, UsersWork(old))
        # Of those that were removed meanwhile.
        late = () if store.path else lacking_thumbnails(store, folder, files)
        return replace(whole, copies=[each for part in late for each in part.items()])

    if is_main_process():
        run.keep_added(known, {each.name for each in files})
        # A shared store has a thumbnail of every picture, since its users may not see the folder.
        shown = work.files_among(known, files) if store.path else files
        for part in lacking_thumbnails(store, folder, shown, run.misread):
            store.keep_fetched((), part)
        known.clear()
        store.append(batch)
        run.model_files = {}
    from_every_process(None)
