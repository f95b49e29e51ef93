"""What every run of `index` does, whatever its source: it keeps embeddings, and ends in one batch."""

import os
import uuid
import warnings
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aspect_fsl.aspects.saved import OUTDATED, Saved
from aspect_fsl.data.listing import some
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.changes import drawn_sample
from aspect_fsl.ingest.edits import Edits, warn_of_replaced
from aspect_fsl.ingest.embeddings import embedding_of, encode_copies
from aspect_fsl.ingest.encoder import Encoder, chosen_encoder
from aspect_fsl.ingest.product_cells import Products
from aspect_fsl.ingest.rereading import Unchecked
from aspect_fsl.ingest.survey import sparing, with_ids
from aspect_fsl.ingest.table import ReadTable
from aspect_fsl.ingest.upgrade import advise_once
from aspect_fsl.ingest.users_work import UsersWork
from aspect_fsl.model.basis import SAMPLE
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import relative_path
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import (
    ADDED,
    WHOLE,
    WINDOWS,
    Batch,
    Embeddings,
    File,
    Picture,
    Space,
    among,
    parts_of,
)
from aspect_fsl.stores.folder.store import Folder
from aspect_fsl.stores.settings import READING, Settings

Spaces = Callable[[View], Iterable[Space]]
# Of a large shared collection, the share that may come or go before its sample is drawn anew.
MOST_UNSAMPLED = 0.1


class Others(NamedTuple):
    """The pictures of a batch that are not held in memory.

    Attributes:
        lowest: Enough of their lowest hashes for a sample.
        new: How many need ids. They get the last ones.
    """

    lowest: Sequence[int] = ()
    new: int = 0


NO_OTHERS = Others()


class Run:
    """
    Attributes:
        held: The hashes that the store has all embeddings of, sorted.
        unchecked: Those that an earlier release has read.
        misread: Those of them that are encoded again, since the last batch.
    """

    def __init__(self, build: Build, store: Store, old: View | None, spaces: Spaces | None) -> None:
        self.build, self.store, self._spaces = build, store, spaces
        device = "cpu" if build.ray else build.device
        self.encoder = chosen_encoder(
            old, build.model, build.precision, build.overwrite, device
        ).with_regions(build.regions, old)
        if old is not None and old.settings.encoder == self.encoder.identity:
            advise_once(old)
        self.held, self.model_files = (
            np.sort(store.holds(self.encoder.identity)),
            self.encoder.files,
        )
        self._without_regions = self.held[:0]
        if self.encoder.regions:
            has = among(self.held, np.sort(store.holds(self.encoder.identity, WINDOWS)))
            self.held, self._without_regions = self.held[has], self.held[~has]
        self._repairs = old is not None and self._is_repair(old)
        every = np.append(self.held, self._without_regions)
        self.unchecked = Unchecked.of(old, every, self.encoder.model.config.background)
        self._without_regions = np.setdiff1d(self._without_regions, self.unchecked.hashes)
        self.misread: set[int] = set()

    def _is_repair(self, old: View) -> bool:
        """Errors and warnings advise such a run, so it undoes nothing that the user did."""
        build, settings = self.build, old.settings
        needed = np.append(old.hashes()[old.present()], np.array(settings.sample, np.int64))
        if self.encoder.mends or old.lost or not among(needed, self.held).all():
            return True
        if settings.fetched or not self.store.path:
            unshown = np.flatnonzero(
                old.present() & ~np.isin(old.hashes(), self.store.thumbnails())
            )
            parts = (old.pictures(unshown[e.start : e.stop]) for e in parts_of(len(unshown)))
            if any(each.stamp != ADDED for part in parts for each in part):
                return True
        is_moved = _as_text(build.source) != old.source
        lacks_table = bool(build.table) and not settings.columns
        return lacks_table or (build.overwrite and (is_moved or not build.table))

    def _overrules(self, old: View | None, table: ReadTable) -> bool:
        """Whether the source and its table undo what the user did."""
        before, now = table.settings if old is None else old.settings.table, table.settings
        reads_anew = (before.decimal, before.encoding, before.multiple) != (
            now.decimal,
            now.encoding,
            now.multiple,
        )
        return not (self._repairs or self.misread or reads_anew)

    def keep(self, new: Embeddings) -> None:
        """Put them by at once, so that a run that is killed resumes."""
        if (lacking := ~(among(new.hashes, self._without_regions) & (new.region == WHOLE))).any():
            self.store.keep(new._replace(hashes=new.hashes[lacking], rows=new.rows[lacking]))

    def keep_added(self, pictures: Iterable[Picture], but: Container[str] = ()) -> None:
        """Encode the added pictures that lack an embedding, before writers must wait for that."""
        with self.store.remains() as old:
            added = self._unencoded(pictures, but)
            for new in encode_copies(old, self.encoder, added) if old is not None else ():
                self.store.keep(new)
                self.held = np.union1d(self.held, new.hashes)

    def _unencoded(self, pictures: Iterable[Picture], but: Container[str] = ()) -> list[int]:
        added = (each for each in pictures if each.present and each.stamp == ADDED)
        hashes = np.array([each.hash for each in added if each.name not in but], np.int64)
        return np.unique(hashes[~among(hashes, self.held)]).tolist()

    def batch(
        self,
        old: View | None,
        before: Sequence[Picture],
        files: Sequence[File],
        table: ReadTable,
        work: UsersWork,
        others: Others = NO_OTHERS,
    ) -> Batch:
        """Once the source holds these files in place of those pictures."""
        encoder, path, source = self.encoder, self.store.path, self.build.source
        known, next_id = {e.id: e for e in before}, 0 if old is None else old.settings.next_id
        overrules = self._overrules(old, table)
        products = Products.of(old, before, work).in_table(table.rows)
        taken = files if overrules else sparing(before, files)
        pictures = with_ids(before, taken, next_id, work, self._edits(old), products.product_of)
        pictures |= {each.id: each for each in before if each.is_removed and not overrules}
        products.carry_cells(known, pictures)
        # Those that were added during this run, and those whose copy is lost.
        lacking = self._unencoded(pictures.values())
        embeddings = [] if old is None else list(encode_copies(old, encoder, lacking))
        lost = set(lacking).difference(*(each.hashes.tolist() for each in embeddings))
        pictures |= {
            id: each._replace(present=False)
            for id, each in pictures.items()
            if each.hash in lost and each.stamp == ADDED
        }
        anew = old is not None and old.settings.encoder != encoder.identity
        fetched = not (isinstance(source, Path) and source.is_dir())
        _warn_of_losses(known, pictures, work, anew, fetched)
        stated, columns, table_settings = table.laid_over(pictures, old, overrules)
        changed = [each for each in pictures.values() if each != known.get(each.id)]
        settings = Settings(
            encoder.identity,
            encoder.precision,
            encoder.half,
            encoder.stored,
            _as_text(source),
            relative_path(Path(source), path) if path and not fetched else "",
            table_settings,
            columns,
            drawn_sample(
                [*(each.hash for each in pictures.values() if each.present), *others.lowest]
                or [each.hash for each in files]
            ),
            next_id=max(next_id, max(pictures, default=-1) + 1) + others.new,
            built=(("" if old is None else old.settings.lineage) + uuid.uuid4().hex)[:32],
            regions=encoder.regions,
            fetched=fetched,
            reading=READING,
            oldest_reading=READING if old is None or anew else old.settings.oldest_reading,
            rereads=(0 if old is None else old.settings.rereads) + bool(self.misread),
        )
        if old is not None:
            settings = self._with_old_sample(
                settings, old, _come_or_gone(known, changed) + others.new
            )
        if self.misread:
            warnings.warn(
                f"{len(self.misread):,} pictures that an earlier release read wrongly were encoded "
                "again. They keep their labels.",
                stacklevel=2,
            )
        return Batch(
            settings,
            changed,
            embeddings,
            table=stated,
            aspects={} if old is None else _changed_aspects(old, self.misread),
            model_files=self.model_files,
            whole=True,
            spaces=self._spaces,
        )

    def _edits(self, old: View | None) -> Callable[[Picture, File], bool]:
        """Both thumbnails are in the store by now, as far as it has any."""
        if old is None:
            return lambda *_: False

        @cache
        def with_new_rows() -> View:
            """A folder's view maps only the rows that there were at its last write."""
            with Folder(old.path).remains() if old.path else nullcontext(old) as view:
                return old if view is None else view

        @cache
        def old_encoder() -> Encoder:
            return chosen_encoder(old, None, None, False, str(self.encoder.model.device))

        def embedding(file: File) -> np.ndarray | None:
            if old.settings.encoder != self.encoder.identity:
                jpeg = old.copy_of(file.hash)
                return embedding_of(old_encoder(), jpeg) if jpeg else None
            rows = with_new_rows().by_hash(np.array([file.hash], np.int64)).rows
            return rows if len(rows) else None

        edits = Edits(old)
        return lambda was, file: edits.is_edit(
            was, old.copy_of(was.hash), old.copy_of(file.hash), partial(embedding, file)
        )

    def _with_old_sample(self, settings: Settings, old: View, changes: int) -> Settings:
        """If it still serves. With a new one, all codes are derived again."""
        sample, unsampled = old.settings.sample, old.settings.unsampled + changes
        is_fair = len(old) > 4 * SAMPLE and unsampled <= MOST_UNSAMPLED * len(old)
        if is_fair and among(np.array(sample, np.int64), self.held).all():
            return replace(settings, sample=sample, unsampled=unsampled)
        return settings


def _as_text(source: Path | str) -> str:
    return os.fspath(source.resolve() if isinstance(source, Path) else source)


def _come_or_gone(known: dict[int, Picture], changed: list[Picture]) -> int:
    pairs = ((known.get(each.id), each) for each in changed)
    return sum(not old or (old.hash, old.present) != (new.hash, new.present) for old, new in pairs)


def _changed_aspects(old: View, misread: set[int]) -> dict[str, bytes]:
    """Version 2 saved the names of pictures, which may be about to change.

    One that was made from misread pictures is marked, to be made again after the run.
    """
    found: dict[str, bytes] = {}
    reread = np.flatnonzero(np.isin(old.hashes(), list(misread))).tolist() if misread else []
    for name in old.saved_names:
        try:
            saved = Saved.from_bytes(old.aspects[name], name)
        except InputError as error:
            warnings.warn(str(error), stacklevel=2)
            continue
        new = saved.by_id(old)
        if reread and new.picture_ids.intersection(reread):
            new = replace(new, definition=new.definition | {OUTDATED: True})
        found |= {} if new is saved else {name: new.to_bytes()}
    return found


def _warn_of_losses(
    known: dict[int, Picture],
    pictures: dict[int, Picture],
    work: UsersWork,
    anew: bool,
    fetched: bool,
) -> None:
    holders = {each.name: each for each in pictures.values() if each.present}

    def is_replaced(old: Picture) -> bool:
        if pictures[old.id].present or old.is_removed or not (new := holders.get(old.name)):
            return False
        return old in work and (
            (was := known.get(new.id)) is None or was.hash != new.hash or old.present
        )

    warn_of_replaced(list({each.name for each in known.values() if is_replaced(each)}))
    removed = (each for each in known.values() if each.is_removed)
    if back := [e.name for e in removed if (new := pictures[e.id]).present and new.hash == e.hash]:
        warnings.warn(
            f"{len(back):,} pictures that you removed are back ({some(sorted(back))}), since their "
            "source still has them.",
            stacklevel=2,
        )
    before = [(old, pictures[old.id]) for old in known.values() if old.present]
    gone = [
        old.name
        for old, new in before
        if not (new.present or old.name in holders or old.stamp == ADDED)
    ]
    if gone and not anew:
        cure = (
            "In case they return,"
            if fetched
            else "If a drive is not mounted, index again when it is:"
        )
        warnings.warn(
            f"{len(gone):,} pictures are gone ({some(sorted(gone))}), and are no longer hits. {cure} "
            "their embeddings and labels are kept.",
            stacklevel=2,
        )
    added = [(old, new) for old, new in before if old.stamp == ADDED]
    if names := [old.name for old, new in added if not new.present or new.hash != old.hash]:
        warnings.warn(
            f"{len(names):,} added pictures are no longer hits ({some(names)}), since the folder has "
            "another file of that name, or their copy is lost.",
            stacklevel=2,
        )
