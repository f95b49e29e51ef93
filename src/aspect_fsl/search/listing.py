"""Every aspect that an index knows by name, and those that its pictures clearly differ in."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.scan import Measure
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.clusters import means_of
from aspect_fsl.model.discovery import discovered
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import Fit, Look
from aspect_fsl.model.sorting import proper
from aspect_fsl.search import bulk, names
from aspect_fsl.search.codes import own_words
from aspect_fsl.search.columns import Column
from aspect_fsl.search.labels import sorter_of
from aspect_fsl.search.names import COLUMN, IN_WORDS, SAVED, SEEN, TRAINED, Taken
from aspect_fsl.search.snapshot import Snapshot

TYPICAL = 6


def every_name(now: Snapshot) -> Iterator[tuple[str, Taken]]:
    """Each with what a search takes it for."""
    from aspect_fsl.data.columns import ID_SHARE

    vocabulary = now.fits.vocabulary
    own = [*now.view.saved_names, *(now.reader.config.aspect_spreads or {})]
    for name in dict.fromkeys(own):
        yield name, names.taken(now, name)
    for name in [*vocabulary.words, *now.fits.looks]:
        if (found := names.taken(now, name)).source == IN_WORDS:
            yield name, found
        elif found.source == COLUMN:
            yield name + SEEN, Taken(IN_WORDS, name)
    for heading in now.settings.columns:
        count = len(Column.of(now, heading).values)
        divides = 2 <= count <= min(reading.MAX_VALUES, ID_SHARE * len(now.view))
        if divides and (found := names.taken(now, heading)).source == COLUMN:
            yield heading, found


def source_of(now: Snapshot, found: Taken) -> str:
    if found.source != IN_WORDS:
        return found.source
    if found.name in now.fits.vocabulary.own:
        return "vocabulary"
    return "built-in" if found.name in now.fits.vocabulary.words else "discovered"


def values_of(now: Snapshot, found: Taken) -> list[str]:
    if found.source == COLUMN:
        return sorted(Column.of(now, found.name).values)
    if found.source == SAVED:
        saved = Saved.from_bytes(now.view.aspects[found.name], found.name)
        if len(saved.definition.get("search", {}).get("parts", ())) != 1:
            return proper(saved.definition.get("values", []))
        # It is listed even if the index's present model cannot read it.
        with suppress(InputError):
            if sorter := sorter_of(now, names.saved_form(now, found) or found):
                return sorter.values
        return []
    return [] if found.source == TRAINED else names.fit_of(now, found.name).values


def known_aspects(now: Snapshot) -> dict[str, dict[str, Any]]:
    known = {}
    for name, found in every_name(now):
        try:
            known[name] = {"source": source_of(now, found), "values": values_of(now, found)}
        except InputError as error:
            warnings.warn(str(error), stacklevel=2)
    return known


def clearest(now: Snapshot) -> list[Fit | Look]:
    return now.memory.get("discovered", now.fits, lambda: discovered(now.fits))


def discover(now: Snapshot) -> list[dict[str, Any]]:
    if not (fits := clearest(now)):
        return []
    made_from = [each.name for each in fits], own_words(now)
    rows = now.memory.get(
        "places", now.fits, lambda: bulk.kept_for_each(now, "places", made_from, _places(now, fits))
    )
    found = rows.update(now.view).take(bulk.VALUES, ids := now.view.select())
    return [_described(now, fit, ids, *own.T) for fit, own in zip(fits, found, strict=True)]


def _places(now: Snapshot, fits: list[Fit | Look]) -> Measure:
    sample, centres = now.basis.sample, []
    for fit in fits:
        members = F.one_hot(fit.sorting.shares(sample).argmax(dim=1), len(fit.sorting.values))
        centres.append(means_of(members.float(), fit.block.term.points(sample)))

    def measure(parts: Parts) -> Tensor:
        """For each aspect, the place of a picture's value, and how far it is from that value's centre."""
        found = []
        for fit, own in zip(fits, centres, strict=True):
            places = fit.sorting(parts)[..., 1]
            gaps = (fit.block.term.points(parts) - own[places.long()]).norm(dim=-1)
            found.append(torch.stack([places, gaps], dim=-1))
        return torch.stack(found, dim=2)

    return measure


def _described(
    now: Snapshot, fit: Fit | Look, ids: np.ndarray, places: np.ndarray, gaps: np.ndarray
) -> dict[str, Any]:
    counts, typical = {}, {}
    for place in np.argsort(-np.bincount(places[places >= 0].astype(int)), kind="stable"):
        if len(own := np.flatnonzero(places == place)):
            value, first = fit.sorting.values[place], own[gaps[own].argsort(kind="stable")]
            pictures = reversed(now.view.pictures(ids[first[: 4 * TYPICAL]]))
            distinct = {each.hash: each.name for each in pictures}
            counts[value], typical[value] = len(own), list(distinct.values())[::-1][:TYPICAL]
    is_hidden = names.known(now, fit.name, columns_first=True) != (IN_WORDS, fit.name)
    return {
        "name": fit.name + SEEN * is_hidden,
        "values": list(counts),
        "counts": counts,
        "typical": typical,
        "without": int((places < 0).sum()),
        "clearness": round(fit.clusters.clearness, 2),
    }
