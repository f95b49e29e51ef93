"""Teach a model from the embeddings of some pictures, with no index."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.labels import as_values, fitted_on, learned, one_spelling, value_table
from aspect_fsl.aspects.saved import Labels
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.short_vectors import ShortVectors
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.taught import TaughtAspect

if TYPE_CHECKING:
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# Half of an index's sample. It costs up to a point of accuracy, and keeps a fit under a second.
SAMPLE = 512


def teach(
    model: "AspectCTMModel",
    embeddings: Tensor,
    labels: Sequence[Any],
    name: str = "label",
    exact: bool = False,
) -> None:
    """In place. A picture whose label is None helps as an unlabelled one."""
    model.set_taught({fold(name): taught_aspect(model, embeddings, labels, name, exact=exact)})


def told_apart(labels: Sequence[Any]) -> list[Any]:
    """Case does not count in a value, so classes such as a and A get a number to tell them by."""
    twins: dict[str, list[str]] = {}
    for label in sorted({each for each in labels if isinstance(each, str) and each}):
        twins.setdefault(fold(label), []).append(label)
    names = {e: f"{e} ({n})" for own in twins.values() for n, e in enumerate(own[1:], start=2)}
    return [names.get(each, each) for each in labels]


def checked_labels(
    labels: Sequence[Any], what: str, values: Sequence[str] = (), ordered: bool = False
) -> tuple[Labels, list[str]]:
    """By each labelled picture's place, and all values."""
    given: Labels = {place: own for place, each in enumerate(labels) if (own := as_values(each))}
    return one_spelling(what, given, values, ordered=ordered)


@torch.no_grad()
def taught_aspect(
    reader: Reader,
    embeddings: Tensor,
    labels: Sequence[Any],
    what: str,
    values: Sequence[str] = (),
    ordered: bool = False,
    exact: bool = False,
) -> TaughtAspect:
    """The labels are `exact` if they are a catalog's classes, which may differ in case alone."""
    known, values = checked_labels(told_apart(labels) if exact else labels, what, values, ordered)
    embeddings = embeddings.to(reader.device, torch.float32)
    # Copies get one number. The numbers are as good as random, and owe nothing to the pictures' order.
    contents = embeddings.flatten(1).cpu().double().sum(dim=1).mul(1e6).frac().numpy()
    places = fitted_on(sorted((contents[int(e)], int(e)) for e in known), known)
    drawn = np.unique(contents, return_index=True)[1][:SAMPLE]
    fits = reader.fit_basis(embeddings[drawn])
    unlabelled = ~np.isin(contents[drawn], contents[list(map(int, known))])
    has = value_table([known[each] for each in places], values)
    found, quality = learned(fits, values, embeddings[places], has, unlabelled, ordered=ordered)
    aspect = reader.with_values(Aspect.of(found.sorting.head), found.sorting.scopes)
    record = {
        "quality": quality,
        "counts": dict(Counter(value for each in known.values() for value in each)),
        "pictures": len({*drawn.tolist(), *places}),
        "labels": _as_given(values, labels, known),
    }
    return TaughtAspect(ShortVectors.of(aspect, fits.basis.sample), found.sorting, record)


def _as_given(values: Sequence[str], labels: Sequence[Any], known: Labels) -> list[Any]:
    """So that a prediction equals the label that it stands for: 3 stays a number."""
    first: dict[str, Any] = {}
    for place, own in known.items():
        label = labels[int(place)]
        label = label.item() if hasattr(label, "item") and len(own) == 1 else label
        if isinstance(label, str | Integral | float):
            first.setdefault(own[0], label)
    return [first.get(each, each) for each in values]
