"""A run over a feed, a bucket or a Dataset, or on Ray: it lists, has workers encode, and writes one batch."""

import errno
import sqlite3
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from aspect_fsl.data.listing import some
from aspect_fsl.encoding.devices import choose_device, from_every_process
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.encoder import ANEW, Encoder
from aspect_fsl.ingest.fetching import cluster, dead_links, redacting
from aspect_fsl.ingest.fetching.bucket import Bucket
from aspect_fsl.ingest.fetching.feed import Feed
from aspect_fsl.ingest.fetching.ledger import Job, Ledger, Problem
from aspect_fsl.ingest.fetching.source import SharedFolder, Source
from aspect_fsl.ingest.fetching.worker import Done, Work, Worker
from aspect_fsl.ingest.product_cells import Products
from aspect_fsl.ingest.run import Others, Run, Spaces
from aspect_fsl.ingest.table import ReadTable
from aspect_fsl.ingest.users_work import UsersWork, lacking_thumbnails
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import warn_of_parts
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import ADDED, VERSION_1, VERSION_3, Batch, among

NO_URL = "The picture's cell holds no URL of http or https."
# With no more pictures, no progress is shown, and any number of them may go.
FEW = 20


def ingest_fetched(build: Build, store: Store, spaces: Spaces | None) -> Encoder:
    choose_device(None if build.ray else build.device)
    if len(from_every_process(None)) > 1:
        raise InputError("A launcher's processes share only a folder; start one, with --ray.")
    if build.ray:
        cluster.check(build.ray)
    source = _source(build)
    with _new_ledger() as ledger, store.building(build.overwrite):
        with store.remains() as old:
            table = source.list(build, old, ledger)
        build = replace(build, source=source.title(build))
        ledger.name_apart()
        redacting.redact_names(store, ledger)
        with store.remains() as old:
            ledger.know(old)
            _check_listing(ledger, build, source, old)
            run = Run(build, store, old, spaces)
        ledger.remember(store.fetched())
        suspects = _suspects(run, source, ledger)
        _fetch(run, source, ledger, suspects)
        dead_links.report(ledger, build.source, build.skip_unreadable)
        dead_links.spare(ledger, run.held, source.has_hosts)
        _remember_unchecked(ledger, suspects)
        if not (build.overwrite or source.may_shrink):
            _refuse_mass_loss(ledger, build)
        run.keep_added(ledger.known(ADDED))
        if store.path and isinstance(source, SharedFolder):
            _keep_thumbnails(run, source, ledger)
        store.append(partial(_batch, run, ledger, table))
    return run.encoder


def _source(build: Build) -> Source:
    if build.dataset is not None:
        from aspect_fsl.ingest.fetching.dataset import DatasetRows

        return DatasetRows(build.dataset)
    if isinstance(place := build.source, str):
        return Bucket(place)
    return Feed(place, build.private_hosts) if place.is_file() else SharedFolder(place.resolve())


@contextmanager
def _new_ledger() -> Iterator[Ledger]:
    try:
        with closing(Ledger()) as ledger:
            yield ledger
    except sqlite3.OperationalError as error:
        text = f"The scratch file failed ({error}); set TMPDIR to a folder with room, and run it again."
        raise OSError(errno.EIO, text) from error


def _check_listing(ledger: Ledger, build: Build, source: Source, old: View | None) -> None:
    """A feed may have another name each night, so it is known by its pictures."""
    if not ledger.count("listed"):
        raise InputError(f"{build.source} lists no pictures.")
    if ledger.repeats:
        warnings.warn(
            f"In {build.source}, {ledger.repeats:,} rows name the picture of an earlier one "
            f"({some(ledger.repeated)}), and are not read.",
            stacklevel=2,
        )
    if old is not None and not (build.overwrite or source.may_shrink):
        own = str(build.source.resolve()) if isinstance(build.source, Path) else build.source
        if old.source != own and not ledger.count("listed WHERE name IN (SELECT name FROM known)"):
            raise InputError(
                f"The index {old.title} is of {old.source}, with other pictures; {ANEW}."
            )
    ledger.take((), [Problem(name, NO_URL, False) for name in ledger.unaddressed()])
    if not build.skip_unreadable:
        dead_links.report(ledger, build.source, skip=False)


def _refuse_mass_loss(ledger: Ledger, build: Build) -> None:
    """Nobody watches a nightly run, and an export that failed half way looks like a small shop."""
    before = ledger.count(f"known WHERE present AND stamp <> '{ADDED}'")
    if before > max(FEW, 2 * (left := ledger.count("files"))):
        raise InputError(
            f"{build.source} gives {left:,} pictures, where the index has {before:,}. If that is right, "
            "pass --overwrite. The index is as it was."
        )


def _suspects(run: Run, source: Source, ledger: Ledger) -> set[str]:
    """The names that are fetched even if they have not changed, since they may have been misread."""
    unchecked = run.unchecked
    befores = (e.before for part in ledger.jobs() for e in part) if len(unchecked.hashes) else ()
    with run.store.remains() as old:
        view = old if isinstance(source, Feed | Bucket) else None
        return {
            name
            for name, hash, _ in filter(None, befores)
            if among(hash, unchecked.hashes) and unchecked.is_worth_fetching(name, hash, view)
        }


def _remember_unchecked(ledger: Ledger, suspects: set[str]) -> None:
    """One that could not be fetched is tried again in the next run."""
    failed = suspects.intersection(each.name for each, *_ in ledger.problems())
    spared = (
        [e for e in ledger.files() if e.name in failed and e.stamp != VERSION_1] if failed else []
    )
    ledger.take(each._replace(stamp=VERSION_3) for each in spared)


def _keep_thumbnails(run: Run, source: SharedFolder, ledger: Ledger) -> None:
    """Of the pictures that the user has worked on, as in any folder's index."""
    with run.store.remains() as old:
        known = chain.from_iterable(() if old is None else old.in_parts())
        files = UsersWork(old).files_among(known, ledger.files())
    for part in lacking_thumbnails(run.store, source.path, files, run.misread):
        run.store.keep_fetched((), part)


def _fetch(run: Run, source: Source, ledger: Ledger, suspects: set[str]) -> None:
    build, store, held = run.build, run.store, run.held
    shown = None if store.path and isinstance(source, SharedFolder) else np.sort(store.thumbnails())
    complete = held if shown is None else held[among(held, shown)]

    def jobs() -> Iterator[Job]:
        for part in ledger.jobs():
            hashes = np.array([each.before.hash if each.before else 0 for each in part], np.int64)
            for job, is_complete in zip(part, among(hashes, complete), strict=True):
                yield job if is_complete and job.name not in suspects else job._replace(before=None)

    total = expected = 0
    for job in jobs():
        if job.before and job.stamp and job.stamp == job.before.stamp:
            ledger.take([job.before])
        else:
            total, expected = total + 1, expected + bool(job.stamp or not job.before)
    if not total:
        return
    work = Work(source, held, shown, build.connections, expected, run.unchecked.misread)
    every = (
        cluster.on_ray(build, work, run.encoder, jobs(), total)
        if build.ray
        else _here(work, run.encoder, jobs())
    )
    bar = tqdm(total=total, desc="Indexing", unit="image", disable=total <= FEW, mininterval=1)
    parts: list[tuple[str, str]] = []
    with bar, closing(every):
        for done in every:
            for embeddings in done.embeddings:
                run.keep(embeddings)
            if done.new:
                store.keep_fetched(done.new, done.thumbnails)
            run.misread.update(done.misread)
            ledger.take(done.files, done.problems)
            parts += done.parts
            bar.update(len(done.files) + len(done.problems))
    warn_of_parts(parts)


def _here(work: Work, encoder: Encoder, jobs: Iterator[Job]) -> Generator[Done, None, None]:
    with closing(Worker(work, encoder)) as worker:
        yield from worker(jobs)


def _batch(run: Run, ledger: Ledger, table: ReadTable, old: View | None) -> Batch:
    """Others may have written to the store meanwhile, so it is read again."""
    ledger.know(old)
    known, work = (
        ledger.loose_pictures(old is not None and old.settings.table.mixed),
        UsersWork(old),
    )
    headings = [] if table.rows is None else [each for each in table.rows if each != "file_name"]
    files = ledger.loose_files(Products.of(old, known, work).among_rows(headings))
    if table.rows is not None:
        names = {each.name for each in files} | {each.name for each in known}
        rows = [[name, *cells] for name in names if (cells := ledger.cells_of(name))]
        table = replace(
            table, rows=pd.DataFrame(rows, columns=["file_name", *headings], dtype=object)
        )
    others = Others(ledger.lowest(), ledger.count("files WHERE id IS NULL"))
    batch = run.batch(old, known, files, table, work, others)
    loose = {each.id: each for each in (*known, *batch.pictures)}
    ledger.number(batch.settings.next_id - others.new, loose.values())
    batch = replace(batch, pictures=chain(batch.pictures, ledger.changed()))
    return (
        batch
        if table.rows is None
        else replace(batch, table=None, rows=partial(ledger.rows, headings))
    )
