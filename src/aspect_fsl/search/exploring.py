"""What the explorer asks of a collection beyond searching it."""

from typing import Any

import torch
from torch import Tensor

from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.words import entropy
from aspect_fsl.search import labelling, teaching
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.rows import Column
from aspect_fsl.search.saved import Saved

MOST_DIVIDING = 5
# In nats: the values must differ among the pictures. And the share of that which is no doubt.
LEAST_SPREAD, LEAST_CLARITY = 0.6, 0.18
# An aspect is left out if one that was chosen tells so much of it.
MOST_OVERLAP = 0.33
MOST_CHOICES = 200


def dividing(collection: Collection) -> list[str]:
    """The saved and trained aspects, and the built-in ones that divide this collection most clearly."""
    model = collection.model

    def built_in() -> list[str]:
        shares = {
            name: term.logits(collection.sample).softmax(dim=1)
            for name, term in model.vocabulary(collection.gallery).items()
        }
        spreads = {name: float(entropy(each.mean(dim=0))) for name, each in shares.items()}
        clarity = {
            name: 1 - float(entropy(each).mean()) / (spreads[name] + 1e-9)
            for name, each in shares.items()
        }
        chosen: list[str] = []
        for name in sorted(shares, key=lambda name: -clarity[name]):
            clear = spreads[name] >= LEAST_SPREAD and clarity[name] >= LEAST_CLARITY
            told = max((_shared(shares[name], shares[each]) for each in chosen), default=0)
            if clear and told < MOST_OVERLAP * spreads[name] * clarity[name]:
                chosen.append(name)
        return chosen[:MOST_DIVIDING]

    own = [*collection.view.aspects, *(model.config.aspect_spreads or ())]
    return list(dict.fromkeys(own + collection.once("dividing", built_in)))


def _shared(first: Tensor, second: Tensor) -> float:
    """The mutual information of two aspects' values."""
    joint = first.T @ second / len(first)
    return float(entropy(joint.sum(dim=0)) + entropy(joint.sum(dim=1)) - entropy(joint.flatten()))


def filters(collection: Collection) -> list[dict[str, Any]]:
    """For each column that can narrow the collection, its values, or its range if it has many numbers."""
    found: list[dict[str, Any]] = []
    for heading in collection.view.columns:
        column = Column.of(collection, heading)
        if (
            heading == collection.view.settings.get("table", {}).get("file_column")
            or len(column.cells) < 2
        ):
            continue
        if len(column.cells) > 20 and column.numbers.notna().all():
            found.append(
                {"column": heading, "min": column.numbers.min(), "max": column.numbers.max()}
            )
        elif len(column.cells) <= MOST_CHOICES:
            found.append({"column": heading, "values": sorted(column.cells, key=str.casefold)})
    return found


def piles(collection: Collection, aspect: str, most: int) -> dict[str, Any]:
    """The pictures by value, the largest pile first, and in each the least sure first."""
    table = labelling.label(collection, aspect)
    table = table.assign(checked=table.given & (table.instead == "")).sort_values(
        ["checked", "confidence"]
    )
    groups = sorted(table.groupby("value"), key=lambda group: -len(group[1]))
    return {
        "values": labelling.source(collection, aspect)[2],
        "labelled": table[table.given].to_dict("records")
        if table.given.sum() <= MOST_CHOICES
        else [],
        "piles": [
            {"value": value, "count": len(rows), "pictures": rows.head(most).to_dict("records")}
            for value, rows in groups
        ],
    }


@torch.no_grad()
def relabelled(
    collection: Collection, aspect: str, file_name: str, value: str | None
) -> tuple[Saved | None, str | None]:
    """The aspect with one label set or withdrawn (None if built in again), and the old label."""
    saved, _, values = labelling.source(collection, aspect)
    if value is not None and not value.strip():
        raise InputError("A pile needs a name; give one.")
    labels = saved.definition.get("labels", {}) if saved else {}
    before = "; ".join(labels.get(file_name, ())) or None
    labels = labels | teaching.given_labels(collection, {file_name: value})
    if any(labels.values()):
        return teaching.from_labels(collection, aspect, labels, values), before
    own = reading.in_vocabulary(collection.model, aspect)
    if own and set(values) == set((collection.model.config.vocabulary or {})[own]["values"]):
        return None, before
    return teaching.from_values(collection, values), before
