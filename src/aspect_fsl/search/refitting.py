"""Saved aspects that were made from misread pictures are made again, once those are encoded anew."""

import warnings
from contextlib import suppress
from dataclasses import replace

from aspect_fsl.aspects.saved import OUTDATED, Saved
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.corrections import relabelled
from aspect_fsl.search.remaking import loaded
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import Batch


def refit_outdated(collection: Collection) -> None:
    def batch(now: Snapshot) -> Batch:
        refitted = {name: _refitted(now, name, each) for name, each in _outdated(now).items()}
        return Batch(now.settings, aspects={key: e.to_bytes() for key, e in refitted.items()})

    with collection.now() as now:
        is_needed = bool(now.settings.rereads and _outdated(now))
    if is_needed:
        collection.change(batch)


def _outdated(now: Snapshot) -> dict[str, Saved]:
    found: dict[str, Saved] = {}
    for name in now.view.saved_names:
        # The run has warned of one that is damaged.
        with suppress(InputError):
            saved = Saved.from_bytes(now.view.aspects[name], name, now.reader.device)
            found |= {name: saved} if saved.definition.pop(OUTDATED, False) else {}
    return found


def _refitted(now: Snapshot, name: str, saved: Saved) -> Saved:
    try:
        if saved.labels:
            return relabelled(now, name, {})[0] or saved
        return loaded(now, name, replace(saved, encoder="").to_bytes())
    except InputError as error:
        warnings.warn(f"The aspect {name} was made from misread pictures. {error}", stacklevel=2)
        return saved
