"""What every run of `index` does, whatever its source: it keeps embeddings, and ends in one batch."""

import os
import uuid
import warnings
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.listing import some
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.changes import drawn_sample
from aspect_fsl.ingest.embeddings import encode_copies
from aspect_fsl.ingest.encoder import chosen_encoder
from aspect_fsl.ingest.survey import with_ids
from aspect_fsl.ingest.table import ReadTable
from aspect_fsl.ingest.upgrade import advise_once
from aspect_fsl.model.basis import SAMPLE
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import relative_path
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import ADDED, WHOLE, WINDOWS, Batch, Embeddings, File, Picture, Space
from aspect_fsl.stores.settings import Settings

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


def among(hashes: np.ndarray | int, held: np.ndarray) -> np.ndarray:
    """`held` is sorted. `np.isin` would copy it several times."""
    return np.searchsorted(held, hashes, "right") > np.searchsorted(held, hashes)


class Run:
    """
    Attributes:
        held: The hashes that the store has all embeddings of, sorted.
        overrules: Whether the source and its table undo what the user did.
    """

    def __init__(self, build: Build, store: Store, old: View | None, spaces: Spaces | None) -> None:
        self.build, self.store, self._spaces = build, store, spaces
        device = "cpu" if build.ray else build.device
        self.encoder = chosen_encoder(
            old, build.model, build.precision, build.overwrite, device
        ).with_regions(build.regions, old)
        if old is not None and old.settings.encoder == self.encoder.identity:
            advise_once(old)
        # Errors advise such runs, so they undo nothing.
        mends = self.encoder.mends or (old is not None and bool(old.lost))
        self.overrules = not (mends or (build.overwrite and not build.table))
        self.held, self.model_files = (
            np.sort(store.holds(self.encoder.identity)),
            self.encoder.files,
        )
        self._without_regions = self.held[:0]
        if self.encoder.regions:
            has = among(self.held, np.sort(store.holds(self.encoder.identity, WINDOWS)))
            self.held, self._without_regions = self.held[has], self.held[~has]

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
        others: Others = NO_OTHERS,
    ) -> Batch:
        """Once the source holds these files in place of those pictures."""
        encoder, path, source = self.encoder, self.store.path, self.build.source
        known, next_id = {e.id: e for e in before}, 0 if old is None else old.settings.next_id
        # A Dataset's names pass to other pictures when it is shuffled or filtered.
        pictures = with_ids(before, files, next_id, by_name=self.build.dataset is None)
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
        _warn_of_losses(known, pictures, anew, fetched)
        stated, columns, table_settings = table.laid_over(pictures, old, self.overrules)
        changed = [each for each in pictures.values() if each != known.get(each.id)]
        settings = Settings(
            encoder.identity,
            encoder.precision,
            encoder.half,
            encoder.stored,
            os.fspath(source.resolve() if isinstance(source, Path) else source),
            relative_path(Path(source), path) if path and not fetched else "",
            table_settings,
            columns,
            drawn_sample(
                [*(each.hash for each in pictures.values() if each.present), *others.lowest]
            ),
            next_id=max(next_id, max(pictures, default=-1) + 1) + others.new,
            built=(("" if old is None else old.settings.lineage) + uuid.uuid4().hex)[:32],
            regions=encoder.regions,
            fetched=fetched,
        )
        if old is not None:
            settings = self._with_old_sample(
                settings, old, _come_or_gone(known, changed) + others.new
            )
        return Batch(
            settings,
            changed,
            embeddings,
            table=stated,
            aspects={} if old is None else _aspects_by_id(old),
            model_files=self.model_files,
            whole=True,
            spaces=self._spaces,
        )

    def _with_old_sample(self, settings: Settings, old: View, changes: int) -> Settings:
        """If it still serves. With a new one, all codes are derived again."""
        sample, unsampled = old.settings.sample, old.settings.unsampled + changes
        is_fair = len(old) > 4 * SAMPLE and unsampled <= MOST_UNSAMPLED * len(old)
        if is_fair and among(np.array(sample, np.int64), self.held).all():
            return replace(settings, sample=sample, unsampled=unsampled)
        return settings


def _come_or_gone(known: dict[int, Picture], changed: list[Picture]) -> int:
    pairs = ((known.get(each.id), each) for each in changed)
    return sum(not old or (old.hash, old.present) != (new.hash, new.present) for old, new in pairs)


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


def _warn_of_losses(
    known: dict[int, Picture], pictures: dict[int, Picture], anew: bool, fetched: bool
) -> None:
    before = [(old, pictures[old.id]) for old in known.values() if old.present]
    gone = [old.name for old, new in before if not new.present and old.stamp != ADDED]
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
