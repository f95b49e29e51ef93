"""A value of an aspect for every picture, and a label that the user corrects."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from aspect_fsl.aspects.labels import from_labels, verdicts
from aspect_fsl.aspects.ridge import Fitted
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.values import from_values
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.words import Values
from aspect_fsl.search import names
from aspect_fsl.search.definitions import labels_by_id
from aspect_fsl.search.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd


def source(now: Snapshot, name: str) -> tuple[Saved | None, Values | Fitted, list[str]]:
    """A saved aspect, else a column, else a built-in one; what gives its logits; its values."""
    reader, key = now.reader, fold(name)
    saved = names.saved_aspect(now, key) or names.column_aspect(now, key, newest=True)
    if saved and (term := saved.term(reader)):
        return saved, term, saved.definition["values"]
    if not saved and (own := reading.in_vocabulary(reader, key)):
        values = reader.config.vocabulary[own]["values"]
        return None, reader.vocabulary(now.sample.gallery)[own], values
    names.named(now, name)
    raise InputError(
        f"The aspect {name} has no values to label with; define it by values, a column or labels."
    )


def label(now: Snapshot, name: str) -> "pd.DataFrame":
    import pandas as pd

    saved, term, values = source(now, name)

    def likeliest(parts: Parts) -> Tensor:
        best = term.logits(parts).softmax(dim=2).max(dim=2)
        return torch.stack([best.values, best.indices.to(best.values)], dim=2)

    (ids, found), given = now.view.scan(now.work(likeliest)), verdicts(saved) if saved else {}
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
    now: Snapshot, aspect: str, file_name: str, value: str | None
) -> tuple[Saved | None, str | None]:
    """The aspect with one label set or withdrawn (None if built in again), and the old label."""
    saved, _, values = source(now, aspect)
    if value is not None and not value.strip():
        raise InputError("A pile needs a name; give one.")
    old, new = saved.labels if saved else {}, labels_by_id(now, {file_name: value})
    before = "; ".join(old.get(next(iter(new)), ())) or None
    if any((old | new).values()):
        return from_labels(now.sample, now.view, aspect, old | new, values), before
    own = reading.in_vocabulary(now.reader, aspect)
    if own and set(values) == set(now.reader.config.vocabulary[own]["values"]):
        return None, before
    return from_values(now.sample, values), before
