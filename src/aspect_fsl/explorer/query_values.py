"""The values that a query has, or a part of it."""

from collections.abc import Sequence
from typing import Any

from aspect_fsl.data.cells import values_in
from aspect_fsl.explorer.facets import facets
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.fits import Fit
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.scope import all_hold
from aspect_fsl.model.sorting import proper
from aspect_fsl.regions import checked_box
from aspect_fsl.search import labels, names
from aspect_fsl.search.columns import Column
from aspect_fsl.search.labels import Sorter
from aspect_fsl.search.parts import boxed_part, cropped
from aspect_fsl.search.snapshot import Snapshot

# Nearly everything has one, though a collection of scenes is seldom divided by it.
ALWAYS = "colour"


def query_values(
    now: Snapshot, query: ImageSource, box: Sequence[float] | None, more: Sequence[str]
) -> list[dict[str, Any]]:
    """For each facet and some `more` aspects, the query's `value` or None, and all `values`."""
    id = now.id_of(query) if box is None else None
    parts, found = _parts(now, query, box), []
    row = {} if id is None else now.view.rows([id])[0]
    every = dict.fromkeys([*facets(now), ALWAYS, *more])
    for name in filter(lambda each: names.known(now, each), every):
        taken = names.taken(now, name, columns_first=True)
        if taken.source == names.COLUMN:
            cell, column = row.get(taken.name, ""), Column.of(now, taken.name)
            own, values = values_in(cell, column.multiple), sorted(column.values, key=str.casefold)
        elif sorter := _own_sorter(now, taken):
            own, values = _read(sorter, parts, is_part=box is not None)
            own = (sorter.saved.labels.get(id) if sorter.saved and id is not None else None) or own
            own = proper(own)
        else:
            continue
        if len(values) > 1 and (own or name in more):
            found.append({"aspect": name, "value": "; ".join(own) or None, "values": values})
    return found


def _parts(now: Snapshot, query: ImageSource, box: Sequence[float] | None) -> Parts:
    """As a search reads it, (1, ...)."""
    if box is None:
        return now.parts([query])
    if not now.settings.regions:
        return now.parts([cropped(now, query, checked_box(box))])
    return now.regions.of_meaning(boxed_part(now, query, checked_box(box))[1][None, None])[0]


def _own_sorter(now: Snapshot, taken: names.Taken) -> Sorter | None:
    """A saved search only borrows its values."""
    saved = names.saved_form(now, taken)
    return None if saved and "search" in saved.definition else labels.sorter_of(now, saved or taken)


def _read(sorter: Sorter, parts: Parts, is_part: bool) -> tuple[list[str], list[str]]:
    """A change may be to any word that is in use, though its pictures lie in another's cluster."""
    place, fit = int(sorter.sorting(parts)[0, 1]), sorter.origin
    own = [sorter.sorting.values[place]] * (place >= 0)
    if not (isinstance(fit, Fit) and fit.is_fitted and not fit.is_wordless):
        return own, sorter.values
    words = [fit.words.entry.values[each] for each in fit.kept]
    # The clusters are of whole pictures, so a part goes by the words.
    if is_part and all_hold(fit.scopes, parts):
        own = [words[int(fit.as_words.logits(parts).argmax())]]
    return own, words
