"""One search: what is asked, the aspect that this makes, and the hits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.examples import from_examples
from aspect_fsl.aspects.marks import MAX_MARKS, FromLikes, Scores
from aspect_fsl.aspects.text import from_text
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.ranking import nearest
from aspect_fsl.search.candidates import by_short_vectors, by_traits
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.filters import Where, as_filter
from aspect_fsl.search.names import combined
from aspect_fsl.search.rows import shown_rows
from aspect_fsl.search.snapshot import Name, Pictures, Snapshot
from aspect_fsl.stores.base import Stale
from aspect_fsl.stores.predicates import Filter

# More hits than this are found by measuring every picture.
MOST_APPROXIMATE = 2000


@dataclass(frozen=True)
class Query:
    """The arguments of `Index.search`."""

    query: ImageSource | None
    examples: Pictures = ()
    aspect: reading.Names | None = None
    values: Sequence[str] | None = None
    text: str | None = None
    like: Pictures = ()
    dislike: Pictures = ()
    where: Where | None = None
    top_k: int = 10
    exact: bool = False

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
    while True:
        with suppress(Stale), collection.now() as now:
            return _hits(now, asked)


def prepare(collection: Collection, *aspects: str | None) -> None:
    """Have the store derive now what the first search in each aspect would wait for."""
    with collection.now() as now:
        if now.view.is_quick():
            return
        first = Name(now.view.pictures(now.view.select()[:1])[0].name)
    for aspect in aspects:
        search(collection, Query(first, aspect=aspect, top_k=1))


def _hits(now: Snapshot, asked: Query) -> list[dict[str, Any]]:
    where = as_filter(now, asked.where)
    aspect, query = aspect_and_query(now, asked)
    marked = now.hashes(asked.marks)
    count = asked.top_k + len(marked)
    ids, distances = _measured(now, asked, aspect, query, where, count)
    # A marked picture may have copies, and none of them is a hit.
    while True:
        places = nearest(distances, count)
        found = zip(now.view.pictures(ids[places]), distances[places].tolist(), strict=True)
        hits = [(each, distance) for each, distance in found if each.hash not in marked]
        if len(hits) >= asked.top_k or len(places) < count:
            break
        count *= 2
    hits = hits[: asked.top_k]
    rows = shown_rows(now, [each for each, _ in hits])
    return [
        {"file_name": each.name, "distance": distance} | (row if now.settings.columns else {})
        for (each, distance), row in zip(hits, rows, strict=True)
    ]


def _measured(
    now: Snapshot, asked: Query, aspect: Aspect, query: Parts, where: Filter, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ids that pass, or the likely ones among many, with their distances."""
    view, measure = now.view, partial(aspect.distances, query)
    if asked.exact or count > MOST_APPROXIMATE or view.is_quick(where):
        return view.scan(now.work(measure), where)
    if (
        asked.query is not None
        and isinstance(asked.aspect, str)
        and not (asked.marks or asked.text)
    ):
        ids = by_short_vectors(now, asked.aspect, query, where, count)
        # Among many pictures that are sure of one value, rounding could lose the query itself.
        if (own := now.id_of(asked.query)) is not None:
            row = view.rows([own])[0] if where else {}
            if all(each.admits(row.get(each.column, "")) for each in where):
                ids = np.union1d(ids, [own])
        return ids, view.apply(now.work(measure), ids)
    hint = next((term.hint for _, term in aspect.terms if isinstance(term, Scores)), None)
    if hint is None and asked.query is not None:
        hint = now.sample.traits(query)[0, 0]
    return by_traits(now, measure, hint, where, count)


def aspect_and_query(now: Snapshot, asked: Query) -> tuple[Aspect, Parts]:
    """With no query picture the aspect heeds none, and gets one of zeros."""
    reader, sample = now.reader, now.sample
    # The query first, so that a mistyped one does not wait for a column to be fitted.
    own = None if asked.query is None else now.embed([asked.query])
    query = sample.parts[None, :1].map(torch.zeros_like) if own is None else reader.parts(own)[None]
    aspects = []
    # With marks and no aspect, the query is just one more like.
    if own is not None and (asked.told or not asked.marks):
        aspects.append(_told(now, asked))
    elif asked.told:
        likes = reader.parts(now.embed(asked.like))[:, None]
        aspects.append(Aspect.of(FromLikes(_told(now, asked), likes)))
    if asked.text:
        aspects.append(from_text(reader, asked.text))
    if len(aspects) == 1 and not asked.marks:
        return aspects[0], query
    scores = Scores.of(aspects, query, sample.parts)
    if asked.marks:
        scores = scores.with_marks(sample.traits, query, *_marked(now, asked, own))
    return Aspect.of(scores), query


def _told(now: Snapshot, asked: Query) -> Aspect:
    if asked.aspect:
        return combined(now, asked.aspect)
    if asked.values is not None:
        term = reading.values_term(now.reader, asked.values, now.sample.gallery)
        return reading.from_term(now.reader, term)
    if asked.examples:
        return from_examples(now.sample, now.embed(asked.examples))
    return now.reader.plain()


def _marked(now: Snapshot, asked: Query, query: Tensor | None) -> tuple[Parts, Tensor]:
    marked, liked = now.embed(asked.marks), np.arange(len(asked.marks)) < len(asked.like)
    rows = [each.tobytes() for each in marked.cpu().numpy()]
    for place, row in enumerate(rows[: len(asked.like)], start=1):
        if row in rows[len(asked.like) :]:
            raise InputError(f"A picture is both liked and disliked (like {place}); keep one mark.")
    if query is not None:
        marked, liked = torch.cat([marked, query]), np.append(liked, True)
    return now.reader.parts(marked)[None], torch.as_tensor(liked, device=marked.device)
