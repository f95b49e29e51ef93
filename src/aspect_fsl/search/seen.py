"""A filter on what is seen in the pictures: on an aspect's values, in place of a column's."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.fits import Fit
from aspect_fsl.model.sorting import NO_VALUE
from aspect_fsl.model.vocabulary import bare
from aspect_fsl.search import labels
from aspect_fsl.search.labels import Sorter
from aspect_fsl.search.snapshot import Snapshot


def having(now: Snapshot, name: str, wanted: list[Any]) -> np.ndarray:
    """By id, the pictures that `label` gives one of these values. An empty one stands for no value."""
    taken, sorter = labels.source(now, name, guess=False)
    if any(isinstance(each, Mapping) for each in wanted):
        raise InputError(f"The aspect {name} takes no range; give one of its values, or a list.")
    meant = cache(partial(_meant, sorter, taken.name, cache(bare)))
    values = {value for each in wanted for value in meant(as_text(each))}
    values |= {NO_VALUE} if "" in values else set()
    is_wanted = np.array([each in values for each in (*sorter.sorting.values, "")])
    passes = is_wanted[labels.sorted_by(now, taken, sorter)[:, 1].astype(int)]
    for id, own in sorter.saved.labels.items() if sorter.saved else ():
        if isinstance(id, int) and own:
            passes[id] = not values.isdisjoint(own)
    return passes & now.view.present()


def _meant(sorter: Sorter, name: str, plain: Callable[[str], str], text: str) -> list[str]:
    if not text:
        return [""]
    values, key = sorter.values, plain(text)
    if found := [
        each
        for each in (values if isinstance(sorter.origin, Fit) else sorter.sorting.values)
        if plain(each) == key
    ]:
        return found
    if "," in text:
        parts = dict.fromkeys(filter(None, map(str.strip, text.split(","))))
        return [value for each in parts for value in _meant(sorter, name, plain, each)]
    fit, said = sorter.origin, set(key.split())
    listed = fit.words.entry.values if isinstance(fit, Fit) else values
    words = [each for each in listed if plain(each) == key]
    if not (words := words or [e for e in listed if said and said.issubset(plain(e).split())]):
        check_names([text[:200]], values or listed, f"value of {name}")
    meant = map(fit.merged_into, words) if isinstance(fit, Fit) and fit.is_fitted else words
    if found := list(dict.fromkeys(filter(None, meant))):
        warnings.warn(
            f"Took {text!r} as {' or '.join(found)}, of the values of {name}.", stacklevel=2
        )
    else:
        has = f"it has {', '.join(values)}" if values else "it has none here"
        warnings.warn(f"No picture has {text!r} as its {name}; {has}.", stacklevel=2)
    return found
