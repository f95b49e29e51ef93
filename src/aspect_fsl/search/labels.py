"""A value of an aspect for every picture, and a label that the user corrects."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from aspect_fsl.aspects.labels import from_labels, verdicts
from aspect_fsl.aspects.saved import Labels, Saved
from aspect_fsl.aspects.values import from_values
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.changes import named_pictures
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import Fit, Look, Sorting, proper
from aspect_fsl.model.labelling import Start
from aspect_fsl.search import bulk, names, respects
from aspect_fsl.search.derived import Derived
from aspect_fsl.search.names import IN_WORDS, Taken
from aspect_fsl.search.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd


class Sorter(NamedTuple):
    """What gives an aspect's values, and the saved aspect or the fit that this comes from."""

    sorting: Sorting
    origin: Saved | Fit | Look

    @property
    def saved(self) -> Saved | None:
        return self.origin if isinstance(self.origin, Saved) else None

    @property
    def values(self) -> list[str]:
        own = self.origin
        return proper(own.definition["values"] if isinstance(own, Saved) else own.values)


def sorter_of(now: Snapshot, part: Saved | Taken) -> Sorter | None:
    """None if it has no values. A saved search has those of its aspect, if it names just one."""
    if isinstance(part, Taken):
        # A trained aspect has no words, but the vocabulary may have some by its name.
        name = part.name if part.source == IN_WORDS else now.fits.vocabulary.general(part.name)
        return Sorter((fit := names.fit_of(now, name)).sorting, fit) if name else None
    if sorting := part.sorting:
        return Sorter(sorting, part)
    parts = respects.parts_of(now, part) if "search" in part.definition else []
    inner = sorter_of(now, parts[0]) if len(parts) == 1 else None
    if inner and part.scopes:
        return inner._replace(sorting=replace(inner.sorting, scopes=part.scopes))
    return inner


def source(now: Snapshot, name: str, guess: bool = True) -> tuple[Taken, Sorter]:
    """A saved aspect, else a column, else one in words."""
    found = names.told_of(now, name, columns_first=True, guess=guess)
    part = names.saved_form(now, found, newest=True) or found
    sorter = now.memory.get(("sorter", found), (now.fits, part), lambda: sorter_of(now, part))
    if not sorter:
        raise InputError(
            f"The aspect {name} has no values to label with; define it by values, a column or labels."
        )
    return found, sorter


def sorted_by(
    now: Snapshot, taken: Taken, sorter: Sorter, among: np.ndarray | None = None
) -> np.ndarray:
    """For some ids, or else by id, a confidence and the place of the value. Given labels play no part."""

    def make() -> Derived:
        is_own = now.is_large and taken.source == names.SAVED and sorter.saved
        codes = respects.codes_of(now, respects.named(now, taken.name)) if is_own else None
        key, sorting = respects.made_from(now, taken, sorter.saved), sorter.sorting
        return bulk.kept_for_each(
            now, ("sorted", taken), key, lambda e: sorting(e)[:, :, None], [codes] if codes else []
        )

    rows = now.memory.get(("sorted", taken), sorter.sorting, make)
    rows.update(now.view, None if among is None or len(among) == len(now.view) else among)
    if among is None:
        return rows.column(bulk.VALUES, 0, len(now.view.hashes()))
    return rows.take(bulk.VALUES, among)[0]


def label(now: Snapshot, name: str) -> "pd.DataFrame":
    return table_of(now, *source(now, name), now.view.select())


def table_of(now: Snapshot, taken: Taken, sorter: Sorter, ids: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    values = [*sorter.sorting.values, ""]
    found = sorted_by(now, taken, sorter, ids)
    given = verdicts(sorter.saved) if sorter.saved else {}
    rows = [
        (each.name, own.value, own.confidence, True, own.instead)
        if (own := given.get(each.id))
        else (each.name, values[int(place)], confidence, False, "")
        for each, (confidence, place) in zip(now.view.pictures(ids), found.tolist(), strict=True)
    ]
    table = pd.DataFrame(
        rows, columns=["file_name", "value", "confidence", "given", "instead"], dtype=object
    )
    return table.astype({"confidence": float, "given": bool})


def relabelled(
    now: Snapshot, aspect: str, file_names: Sequence[str], value: str | None
) -> tuple[Saved | None, list[str | None]]:
    """The aspect with some labels set or withdrawn (None if built in again), and the old labels."""
    found, (sorting, origin) = source(now, aspect)
    if found.source == names.SAVED and origin is not names.saved_form(now, found):
        raise InputError(
            f"{aspect} is a saved search, which a label would replace; sort by the aspect that it names."
        )
    saved = origin if isinstance(origin, Saved) else None
    old, definition = (saved.labels, saved.definition) if saved else ({}, {"corrects": found.name})
    start, applies_to = (
        _start(now, definition.get("corrects"), sorting),
        definition.get("applies_to", ()),
    )
    values = [] if start else definition["values"]
    new = labels_by_id(now, dict.fromkeys(file_names, value))
    before = ["; ".join(old.get(id, ())) or None for id in new]
    left = [id for id, own in (old | new).items() if own]
    if any(each.present for each in now.view.pictures([e for e in left if isinstance(e, int)])):
        return from_labels(
            now.fits, now.view, aspect, old | new, values, applies_to, start, sorting.scopes
        ), before
    if left:
        raise InputError(
            f"All other labels of {aspect} are of pictures that are gone, and would be lost; label "
            "another picture first, or delete the aspect."
        )
    words = proper(values)
    return None if start else from_values(now.fits, now.settings.encoder, words, applies_to), before


def _start(now: Snapshot, name: str | None, sorting: Sorting) -> Start | None:
    """An aspect in words is read anew. The numbers of groups may have changed, so those stay as they are."""
    if name is None:
        return None
    own = names.in_words(now, name + names.SEEN)
    fit = now.fits[own] if own and own in now.fits.vocabulary.words else None
    return Start.of(name, fit.sorting if fit else sorting, now.fits, fit)


def labels_by_id(now: Snapshot, labels: Mapping[str, Any]) -> Labels:
    if not isinstance(labels, Mapping):
        raise InputError(
            'Give the labels as a mapping from file names to values, such as {"a.jpg": "red"}.'
        )
    pictures = named_pictures(now.view, list(map(os.fspath, labels)))
    return {
        picture.id: list(filter(None, map(as_text, e if isinstance(e, list | tuple) else [e])))
        for picture, e in zip(pictures, labels.values(), strict=True)
    }
