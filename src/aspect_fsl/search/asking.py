"""What a search asks, and the one aspect that this makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from aspect_fsl.aspects.examples import from_examples
from aspect_fsl.aspects.marks import MAX_MARKS, FromLikes, Scores
from aspect_fsl.aspects.parts import AmongParts, Sought, by_words
from aspect_fsl.aspects.ridge import features_of
from aspect_fsl.aspects.text import from_text
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Mask, Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.regions import checked_box
from aspect_fsl.search.filters import Where
from aspect_fsl.search.names import combined
from aspect_fsl.search.parts import boxed_part, cropped, focused_part
from aspect_fsl.search.snapshot import Pictures, Snapshot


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
    box: Sequence[float] | None = None
    focus: str | None = None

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
        reading.check_one_way(box=self.box, focus=self.focus)
        if self.box is not None:
            checked_box(self.box)
        if self.focus is not None and not (isinstance(self.focus, str) and self.focus.strip()):
            raise InputError("The focus is empty; name a part of the query, such as 'shoes'.")
        if self.query is None and self.of_a_part:
            raise InputError(
                "A box or a focus is a part of a query; give a picture too, or search by --text."
            )
        if self.query is None and not (self.text or self.like):
            raise InputError("Nothing to search for; give a query picture, --text or --like.")
        if self.told and self.query is None and not self.like:
            raise InputError("An aspect says how to be like a picture; give a query picture too.")

    @property
    def told(self) -> bool:
        """Whether the aspect is given."""
        return bool(self.examples or self.aspect or self.values is not None)

    @property
    def of_a_part(self) -> bool:
        return self.box is not None or self.focus is not None

    @property
    def marks(self) -> list[ImageSource]:
        return [*self.like, *self.dislike]


class Plan(NamedTuple):
    """
    Attributes:
        query: Zeros if there is none, and the aspect then heeds none.
        sought: What it looks for among each picture's regions, if it reads those.
    """

    aspect: Aspect
    query: Parts
    sought: Sought | None

    def distances(self, candidates: Parts) -> Tensor:
        return self.aspect.distances(self.query, candidates)


def planned(now: Snapshot, asked: Query) -> Plan:
    reader, sample, picture = now.reader, now.sample, asked.query
    query, own, sought = sample.parts[None, :1].map(torch.zeros_like), None, None
    # The query first, so that a mistyped one does not wait for a column to be fitted.
    if picture is not None and asked.of_a_part and (asked.focus or now.settings.regions):
        sought, aspects = _in_parts(now, asked, picture)
    elif picture is not None:
        shown = picture if asked.box is None else cropped(now, picture, checked_box(asked.box))
        own = now.parts([shown], bool(asked.text and asked.marks and now.settings.regions))
        query = replace(own, windows=None)[None]
        # With marks and no aspect, the query is just one more like.
        aspects = [_told(now, asked)] if asked.told or not asked.marks else []
    else:
        likes = [now.parts(asked.like)[:, None]] if asked.told else []
        aspects = [Aspect.of(FromLikes(_told(now, asked), each)) for each in likes]
    if asked.text and now.settings.regions:
        aspects.append(Aspect.of(words := by_words(reader, asked.text)))
        sought = sought or words
    elif asked.text:
        aspects.append(from_text(reader, asked.text))
    if len(aspects) == 1 and not asked.marks:
        return Plan(aspects[0], query, sought)
    scores = Scores.of(aspects, query, now.regions.sample[0] if sought else sample.parts)
    if asked.marks:
        scores = scores.with_marks(sample.traits, query, *_marked(now, asked, own, bool(sought)))
    return Plan(Aspect.of(scores), query, sought)


def _in_parts(now: Snapshot, asked: Query, picture: ImageSource) -> tuple[Sought, list[Aspect]]:
    """A hit should have the part, and with an aspect or words, that should be like the query's."""
    if asked.focus:
        sought, part = focused_part(now, picture, asked.focus)
    else:
        sought, part = boxed_part(now, picture, checked_box(asked.box))
    if not (asked.focus or asked.told):
        return sought, [Aspect.of(sought)]
    term = AmongParts(_told(now, asked), part, sought, now.regions)
    if asked.aspect and all(isinstance(each, Mask) for _, each in term.aspect.terms):
        raise InputError(
            "A trained aspect is read from whole pictures, so it cannot compare parts; give a built-in "
            "one, values or a column."
        )
    return sought, [Aspect.of(sought), Aspect.of(term)]


def _told(now: Snapshot, asked: Query) -> Aspect:
    if asked.aspect:
        return combined(now, asked.aspect)
    if asked.values is not None:
        term = reading.values_term(now.reader, asked.values, now.sample.gallery)
        return reading.from_term(now.reader, term)
    if asked.examples:
        return from_examples(now.sample, now.embed(asked.examples))
    return now.reader.plain(now.sample.seen_by_gate)


def _marked(
    now: Snapshot, asked: Query, query: Parts | None, windows: bool
) -> tuple[Parts, Tensor]:
    marks, likes = asked.marks, len(asked.like)
    marked = now.parts(marks, windows)
    rows = [each.tobytes() for each in features_of(marked).cpu().numpy()]
    for place, row in enumerate(rows[:likes], start=1):
        if row in rows[likes:]:
            raise InputError(f"A picture is both liked and disliked (like {place}); keep one mark.")
    marked = marked if query is None else marked.joined(query)
    places = torch.arange(len(marked.raw), device=marked.raw.device)
    return marked[None], (places < likes) | (places >= len(marks))
