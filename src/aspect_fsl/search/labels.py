"""A value of an aspect for every picture, and for new ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.labels import verdicts
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.numbers import is_number
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.expectation import least_confidence
from aspect_fsl.model.fits import Fit, Look
from aspect_fsl.model.scope import Familiar, strays
from aspect_fsl.model.sorting import Sorting, proper
from aspect_fsl.search import bulk, names, respects
from aspect_fsl.search.derived import Derived
from aspect_fsl.search.names import IN_WORDS, Taken
from aspect_fsl.search.snapshot import Pictures, Snapshot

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


def with_familiar(now: Snapshot, sorting: Sorting) -> Sorting:
    """An aspect that knows no strays says how unusual a picture is in the collection as it is now."""
    if any(isinstance(each, Familiar) for each in sorting.scopes):
        return sorting
    sample = now.basis.sample
    own = now.once("familiar", lambda: strays(now.basis, sample, sample[:0]))
    return replace(sorting, familiar=own[0] if own else None)


def label(
    now: Snapshot, name: str, ids: np.ndarray | None = None, precision: float | None = None
) -> "pd.DataFrame":
    if precision is not None and not (is_number(precision) and 0 < precision < 1):
        raise InputError(
            f"The precision must lie between 0 and 1, such as 0.95, not {precision!r}."
        )
    (taken, sorter), ids = source(now, name), now.view.select() if ids is None else ids
    least = 0.0 if precision is None else least_confidence(_tested(name, sorter), precision)
    table, sorting = table_of(now, taken, sorter, ids), with_familiar(now, sorter.sorting)
    table.loc[~table.given & (table.confidence < least), "value"] = ""

    def measure(parts: Parts) -> Tensor:
        return torch.stack([*sorting.measures(parts).values()], dim=2)[:, :, None]

    def make() -> Derived:
        key = respects.made_from(now, taken, sorter.saved)
        return bulk.kept_for_each(now, ("measured", taken), key, measure)

    rows = now.memory.get(("measured", taken), sorter.sorting, make)
    found = rows.update(now.view, None if len(ids) == len(now.view) else ids).take(bulk.VALUES, ids)
    table["unusual"] = found[0, :, 0].astype(float)
    if sorting.head.position:
        # A label outranks what is seen. Within its value, the picture keeps its place.
        ranks = table.value.map({value: place for place, value in enumerate(sorter.values)})
        known = ranks.astype(float).where(table.given)
        seen = table.assign(own=found[0, :, 1].astype(float)).own.clip(known - 0.49, known + 0.49)
        table["position"] = seen.where(table.confidence > 0).mask(table.given & (table.value == ""))
    return table


def _tested(name: str, sorter: Sorter) -> dict[str, Any]:
    """Its quality, or else that of the model that it came from."""
    saved = sorter.saved
    if quality := saved and (saved.quality or saved.definition.get("model", {}).get("quality")):
        return quality
    raise InputError(f"No labels have tested {name}, so it can reach no precision; label some.")


def predict(now: Snapshot, pictures: Pictures, name: str) -> list[dict[str, Any]]:
    sorting = source(now, name)[1].sorting
    return [each for parts in in_parts(now, pictures) for each in sorting.predictions(parts)]


def in_parts(now: Snapshot, pictures: Pictures) -> Iterator[Parts]:
    """Stored and new pictures, a few at a time."""
    if not len(pictures):
        raise InputError("Give at least one picture.")
    for start in range(0, len(pictures), bulk.MEASURED):
        places = range(start, min(len(pictures), start + bulk.MEASURED))
        yield now.parts([pictures[each] for each in places])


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
