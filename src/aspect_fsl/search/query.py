"""One search: what is asked, the distance that this makes, and the hits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.marks import MAX_MARKS, marked_direction
from aspect_fsl.search.naming import chosen_aspect
from aspect_fsl.search.rows import Where, as_filter, shown_row
from aspect_fsl.search.scan import nearest
from aspect_fsl.search.shortlist import by_short_vectors, by_traits

# From one task's candidates, (1, N, ...), to their distances, (1, N).
Measure = Callable[[Parts], Tensor]

# More hits than this are found by measuring every picture.
MOST_APPROXIMATE = 2000


@dataclass(frozen=True)
class Query:
    """The arguments of `Index.search`."""

    query: ImageSource | None
    examples: list[ImageSource]
    aspect: reading.Names | None
    values: Sequence[str] | None
    text: str | None
    like: list[ImageSource]
    dislike: list[ImageSource]
    where: Where | None
    top_k: int
    exact: bool

    def __post_init__(self) -> None:
        check_examples(len(self.examples))
        reading.check_one_way(
            examples=self.examples or None, aspect=self.aspect or None, values=self.values
        )
        if self.top_k < 1:
            raise InputError(f"top_k must be at least 1, not {self.top_k}.")
        if len(self.marks) > MAX_MARKS:
            raise InputError(f"The limit is {MAX_MARKS:,} likes and dislikes; give fewer.")
        if self.text is not None and not (isinstance(self.text, str) and self.text.strip()):
            raise InputError("The text is empty; give some words, such as 'a striped shirt'.")
        if self.query is None and not (self.text or self.like):
            raise InputError("Nothing to search for; give a query picture, --text or --like.")
        if self.told and self.query is None and not self.like:
            raise InputError("An aspect says how to be like a picture; give a query picture too.")

    @property
    def told(self) -> bool:
        """Whether the aspect is given."""
        return bool(self.examples or self.aspect or self.values is not None)

    @property
    def marks(self) -> list[ImageSource]:
        return [*self.like, *self.dislike]


def search(collection: Collection, asked: Query) -> list[dict[str, Any]]:
    view, where = collection.view, as_filter(collection, asked.where)
    # The query first, so that a mistyped one does not wait for a column to be fitted.
    query = None if asked.query is None else collection.embed([asked.query])
    aspect = chosen_aspect(collection, asked.examples, asked.aspect, asked.values)
    (measure, hint) = _measure(collection, asked, aspect, query)
    marked = collection.hashes(asked.marks)
    work, count = collection.work(measure), asked.top_k + len(marked)
    if asked.exact or count > MOST_APPROXIMATE or view.is_quick(where):
        ids, distances = view.scan(work, where)
    elif (
        asked.query is not None
        and query is not None
        and isinstance(asked.aspect, str)
        and not (asked.marks or asked.text)
    ):
        name, parts = fold(asked.aspect), collection.model.parts(query)[None]
        ids = by_short_vectors(collection, name, aspect, parts, where, count)
        # Among many pictures that are sure of one value, rounding could lose the query itself.
        if (own := collection.id_of(asked.query)) is not None:
            row = view.records([own])[0].row
            if all(row.get(key) in cells for key, cells in where.items()):
                ids = np.union1d(ids, [own])
        distances = view.apply(work, ids)
    else:
        ids, distances = by_traits(collection, measure, hint(), where, count)
    # A marked picture may have copies, and none of them is a hit.
    while True:
        places = nearest(distances, count)
        found = zip(view.records(ids[places]), distances[places].tolist(), strict=True)
        hits = [(record, distance) for record, distance in found if record.hash not in marked]
        if len(hits) >= asked.top_k or len(places) < count:
            break
        count *= 2
    return [
        {"file_name": record.name, "distance": distance}
        | ({"row": shown_row(collection, record)} if view.columns else {})
        for record, distance in hits[: asked.top_k]
    ]


def _measure(
    collection: Collection, asked: Query, aspect: Aspect, query: Tensor | None
) -> tuple[Measure, Callable[[], Tensor | None]]:
    """The distance, and what gives traits that close pictures probably have."""
    model, measures = collection.model, list[Measure]()
    # With marks and no aspect, the query is just one more like.
    if asked.told or (query is not None and not asked.marks):
        anchors = model.parts(collection.embed(asked.like) if query is None else query)[:, None]

        def from_anchors(parts: Parts) -> Tensor:
            each = [aspect.distances(anchors[[place]], parts) for place in range(len(anchors.raw))]
            return each[0] if len(each) == 1 else torch.stack(each).mean(dim=0)

        measures.append(from_anchors)
    if asked.text:
        words = reading.encode_words(model, [asked.text])[0]
        measures.append(lambda parts: (parts.meaning - words).square().sum(dim=2))

    def own_traits() -> Tensor | None:
        return None if query is None else collection.traits(model.parts(query)[None])[0, 0]

    if len(measures) == 1 and not asked.marks:
        return measures[0], own_traits
    scores = [_as_score(each, collection.sample, len(measures)) for each in measures]

    def prior(parts: Parts) -> Tensor:
        return sum((each(parts) for each in scores), parts.raw.new_zeros(parts.raw.shape[:2]))

    if not asked.marks:
        return lambda parts: (-prior(parts)).exp(), own_traits
    marked, liked = _marked(collection, asked, query)
    traits = collection.traits
    direction = marked_direction(traits(marked)[0], liked, prior(marked)[0])
    hint = direction + (traits(marked)[0][liked].mean(dim=0) if scores else 0)
    return lambda parts: (-prior(parts) - traits(parts) @ direction).exp(), lambda: hint


def _as_score(measure: Measure, sample: Parts, among: int) -> Measure:
    """The sample's best picture gets its share of 1, and a typical one 0."""
    usual = measure(sample[None])
    typical, span = usual.mean(), (usual.mean() - usual.min()).clamp(min=0.05 * usual.mean() + 1e-9)
    return lambda parts: (typical - measure(parts)) / (span * among)


def _marked(collection: Collection, asked: Query, query: Tensor | None) -> tuple[Parts, Tensor]:
    marked, liked = collection.embed(asked.marks), np.arange(len(asked.marks)) < len(asked.like)
    rows = [each.tobytes() for each in marked.cpu().numpy()]
    for place, row in enumerate(rows[: len(asked.like)], start=1):
        if row in rows[len(asked.like) :]:
            raise InputError(f"A picture is both liked and disliked (like {place}); keep one mark.")
    if query is not None:
        marked, liked = torch.cat([marked, query]), np.append(liked, True)
    return collection.model.parts(marked)[None], torch.as_tensor(liked, device=marked.device)
