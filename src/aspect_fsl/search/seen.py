"""A filter on what is seen in the pictures: on an aspect's values, in place of a column's."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from aspect_fsl.aspects.fits import Fit
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.search import labels
from aspect_fsl.search.labels import Sorter
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.predicates import Among
from aspect_fsl.vocabulary.known import bare


def having(now: Snapshot, name: str, wanted: Any) -> Among:
    """The pictures that `label` gives one of these values."""
    taken, sorter = labels.source(now, name, guess=False)
    values = set(_meant(sorter, taken.name, wanted))
    ids, found = labels.sorted_by(now, taken, sorter.sorting)
    places = [place for place, value in enumerate(sorter.sorting.values) if value in values]
    passes = np.isin(found[:, 1], places)
    if sorter.saved and (given := sorter.saved.labels):
        labelled = {id: bool(values & set(own)) for id, own in given.items() if isinstance(id, int)}
        passes &= ~np.isin(ids, list(labelled))
        passes |= np.isin(ids, [id for id, has in labelled.items() if has])
    return Among(ids[passes])


def _meant(sorter: Sorter, name: str, wanted: Any) -> list[str]:
    if isinstance(wanted, list | tuple | set):
        return [value for each in wanted for value in _meant(sorter, name, each)]
    if isinstance(wanted, Mapping):
        raise InputError(f"The aspect {name} takes no range; give one of its values, or a list.")
    text, values = as_text(wanted), sorter.values
    if found := [each for each in filter(None, sorter.sorting.values) if bare(each) == bare(text)]:
        return found
    if "," in text:
        return _meant(sorter, name, text.split(","))
    fit, said = sorter.origin, set(bare(text).split())
    listed = fit.words.entry.values if isinstance(fit, Fit) else values
    words = [each for each in listed if bare(each) == bare(text)]
    if not (
        words := words or [each for each in listed if said and said <= set(bare(each).split())]
    ):
        check_names([text], values or listed, f"value of {name}")
    piles = map(fit.pile_of, words) if isinstance(fit, Fit) and fit.is_sharp else words
    if found := list(dict.fromkeys(filter(None, piles))):
        warnings.warn(
            f"Took {text!r} as {' or '.join(found)}, of the values of {name}.", stacklevel=2
        )
    else:
        has = f"it has {', '.join(values)}" if values else "it has none here"
        warnings.warn(f"No picture has {text!r} as its {name}; {has}.", stacklevel=2)
    return found
