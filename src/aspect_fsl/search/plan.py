"""The one distance that a search's aspect, part, text and marks make together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.changes import apart
from aspect_fsl.aspects.mixes import Mix
from aspect_fsl.aspects.parts import AmongParts, Sought, Text, by_words
from aspect_fsl.model import scope
from aspect_fsl.model.aspect import Aspect, Mask, Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.marks import Corrected, FromLikes
from aspect_fsl.regions import checked_box
from aspect_fsl.search.asking import Query
from aspect_fsl.search.codes import Codes
from aspect_fsl.search.pairs import Marked, marked_in
from aspect_fsl.search.parts import boxed_part, cropped, focused_part
from aspect_fsl.search.respects import named_codes, said_scope, told
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import WHOLE, WINDOWS


class Plan(NamedTuple):
    """
    Attributes:
        query: Zeros if there is none, and the aspect then heeds none.
        sought: What it looks for among each picture's regions, if it reads those.
        words: The distance from its text alone.
        query_ids: The query's id, if it has one.
        named: In a large collection, the codes of the aspects that it names.
    """

    aspect: Aspect
    query: Parts
    sought: Sought | None
    words: Aspect | None = None
    query_ids: np.ndarray | None = None
    named: Sequence[Codes] = ()

    def distances(self, candidates: Parts) -> Tensor:
        return self.aspect.distances(self.query, candidates)


def planned(now: Snapshot, asked: Query) -> Plan:
    asked.check_subject()
    reader, picture, own, sought = now.reader, asked.query, None, None
    in_parts = picture is not None and asked.of_a_part and bool(asked.focus or now.settings.regions)
    # The query first, so that a mistyped one does not wait for a column to be fitted.
    if picture is not None and not in_parts:
        shown = picture if asked.box is None else cropped(now, picture, checked_box(asked.box))
        (own,) = _embedded(now, [shown], bool(asked.text and asked.marks))
    query = now.parts([own])[None] if own else now.sample[:, :1].map(torch.zeros_like)
    ids = now.ids_of([own]) if own else None
    if own and not (asked.marks or asked.text):
        return Plan(told(now, asked), query, None, None, ids, _named(now, query, ids))
    marks = _embedded(now, asked.marks, in_parts or bool(asked.text))
    # The query counts as a like, unless it has what is to change.
    liked = [own] if own and not asked.changes else []
    marked = marked_in(now, asked, [*marks, *liked]).weighed(now) if marks else None
    scopes: list[scope.Limit]
    if picture is not None and in_parts:
        sought, aspects = _in_parts(now, asked, picture)
        scopes = list(filter(None, [said_scope(now, asked)]))
    else:
        aspects, scopes = _of_whole(now, asked, marked)
    if asked.text and now.settings.regions:
        aspects.append(Aspect.of(words := by_words(reader, asked.text)))
        sought = sought or words
    elif asked.text:
        aspects.append(Aspect.of(Text(reader.encode_words([asked.text])[0])))
    usual, named = now.regions.sample if sought else now.sample, _named(now, query, ids)
    aspect = aspects[0] if len(aspects) == 1 else Aspect.of(Mix.of(aspects, query, usual))
    if marked:
        parts = now.parts([*marks, *liked], True)[None] if sought else marked.parts
        start = parts.view(np.s_[:, -1:]) if liked else query
        to_marks, to_sample = (aspect.distances(start, each)[0] for each in (parts, usual))
        aspect = Aspect.of(
            Corrected.of(aspect, to_marks, to_sample, marked.evidence, marked.weights)
        )
    if scopes:
        aspect = scope.scoped(aspect, scopes, aspect.distances(query, usual), has_query=False)
    return Plan(aspect, query, sought, aspects[-1] if asked.text else None, ids, named)


def _named(now: Snapshot, query: Parts, ids: np.ndarray | None) -> list[Codes]:
    found = named_codes(now)
    for codes in found:
        codes.rows.update(now.view)
        if ids is not None:
            codes.recall(now, query, ids)
    return found


def _embedded(now: Snapshot, pictures: list[ImageSource], windows: bool) -> list:
    """So that a new picture is encoded once."""
    return now.embedded(pictures, [WHOLE, WINDOWS] if windows and now.settings.regions else [WHOLE])


def _of_whole(
    now: Snapshot, asked: Query, marked: Marked | None
) -> tuple[list[Aspect], list[scope.Limit]]:
    """How far a hit is from the query or from the likes, if it has any, and the scopes to stay within."""
    scopes = list(filter(None, [None if asked.told else said_scope(now, asked)]))
    # Dislikes alone show no aspect. They only correct plain similarity.
    if asked.told or (asked.query is not None and not asked.like):
        aspect, scopes = scope.unscoped(told(now, asked))
        if asked.query is not None or not marked:
            return [aspect], scopes
    elif marked and marked.liked.any():
        aspect = marked.aspect
    else:
        return [], scopes
    likes = marked.parts.view((0, marked.liked))
    return [Aspect.of(FromLikes.of(aspect, likes))], scopes


def _in_parts(now: Snapshot, asked: Query, picture: ImageSource) -> tuple[Sought, list[Aspect]]:
    """A hit should have the part, and with an aspect or words, that should be like the query's."""
    if asked.focus:
        sought, part = focused_part(now, picture, asked.focus)
    else:
        sought, part = boxed_part(now, picture, checked_box(asked.box))
    if not (asked.focus or asked.told):
        return sought, [Aspect.of(sought)]
    aspect = scope.unscoped(told(now, asked))[0]
    if (asked.aspect or asked.made) and all(isinstance(e, Mask) for _, e in aspect.terms):
        raise InputError(
            "A trained aspect is read from whole pictures, so it cannot compare parts; give a built-in "
            "one, values or a column."
        )
    # What was fitted to whole pictures says less of a part than the words themselves do.
    fit = now.fits[aspect.name] if aspect.name in now.fits.vocabulary.words else None
    if fit and not fit.is_wordless:
        aspect = Aspect.of(fit.as_words)
    among = (AmongParts(each, part, sought, now.regions) for each in apart(aspect))
    return sought, list(map(Aspect.of, [sought, *among]))
