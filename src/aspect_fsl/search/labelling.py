"""A value of an aspect for every picture."""

import pandas as pd
import torch
from torch import Tensor

from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.words import Values
from aspect_fsl.search import naming
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.fitting import Fitted
from aspect_fsl.search.saved import Saved

# A given label is in doubt if another value is this likely, and the label itself this unlikely.
RIVAL, OWN = 0.6, 0.15


def source(collection: Collection, name: str) -> tuple[Saved | None, Values | Fitted, list[str]]:
    """A saved aspect, else a column, else a built-in one; what gives its logits; its values."""
    model, key = collection.model, fold(name)
    saved = naming.saved_aspect(collection, key) or naming.column_aspect(collection, key)
    if saved and (term := saved.term(model)):
        return saved, term, saved.definition["values"]
    if not saved and (own := reading.in_vocabulary(model, key)):
        return (
            None,
            model.vocabulary(collection.gallery)[own],
            (model.config.vocabulary or {})[own]["values"],
        )
    naming.named(collection, name)
    raise InputError(
        f"The aspect {name} has no values to label with; define it by values, a column or labels."
    )


def label(collection: Collection, name: str) -> pd.DataFrame:
    view, (saved, term, values) = collection.view, source(collection, name)

    def likeliest(parts: Parts) -> Tensor:
        best = term.logits(parts).softmax(dim=2).max(dim=2)
        return torch.stack([best.values, best.indices.to(best.values)], dim=2)

    ids, found = view.scan(collection.work(likeliest), {})
    given = _given(saved) if saved else {}
    rows = [
        (record.name, *given.get(record.name, (values[int(place)], confidence, False, "")))
        for record, (confidence, place) in zip(view.records(ids), found.tolist(), strict=True)
    ]
    table = pd.DataFrame(
        rows, columns=["file_name", "value", "confidence", "given", "instead"], dtype=object
    )
    return table.astype({"confidence": float, "given": bool})


def _given(saved: Saved) -> dict[str, tuple[str, float, bool, str]]:
    """Each label, the probability that the others give it, and a likelier value if it is in doubt."""
    if "labels" not in saved.definition:
        return {}
    values, verdicts = saved.definition["values"], saved.tensors["verdicts"].tolist()
    return {
        name: (
            "; ".join(own),
            share,
            True,
            values[int(place)] if rival >= RIVAL and share <= OWN else "",
        )
        for (name, own), (share, rival, place) in zip(
            saved.definition["labels"].items(), verdicts, strict=True
        )
    }
