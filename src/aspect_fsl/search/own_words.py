"""Adding to a user's vocabulary in an index, and taking from it."""

import warnings
from collections.abc import Mapping

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.vocabulary import Entry
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import VOCABULARY
from aspect_fsl.stores.batch import Batch
from aspect_fsl.vocabulary.encoded import Own, packed


def own_entries(now: Snapshot) -> dict[str, Entry]:
    content = now.view.aspects.get(VOCABULARY)
    return Own.from_bytes(content).entries if content else {}


def with_entries(now: Snapshot, entries: dict[str, Entry]) -> Batch:
    if not entries:
        return Batch(now.settings, aspects={VOCABULARY: None})
    now.reader.check_words()
    own = Own(entries, now.settings.encoder, packed(entries, now.reader.config.tower))
    return Batch(now.settings, aspects={VOCABULARY: own.to_bytes()})


def add_entries(collection: Collection, entries: Mapping[str, Entry]) -> None:
    def make(now: Snapshot) -> Batch:
        try:
            old = own_entries(now)
        except InputError:
            warnings.warn("The index's own vocabulary was damaged, and is replaced.", stacklevel=2)
            old = {}
        return with_entries(now, old | dict(entries))

    collection.change(make)
