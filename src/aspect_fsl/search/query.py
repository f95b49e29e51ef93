"""One search, from its plan to the hits."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from aspect_fsl.aspects.parts import BOXES
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.scope import Outside
from aspect_fsl.search.asking import Query
from aspect_fsl.search.changing import changed
from aspect_fsl.search.codes import Codes, block_codes, meaning_codes
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.filters import as_filter
from aspect_fsl.search.paging import page_of
from aspect_fsl.search.plan import planned
from aspect_fsl.search.respects import codes_of, named, recalled
from aspect_fsl.search.rows import shown_rows
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import both


def search(collection: Collection, asked: Query, by_user: bool = True) -> list[dict[str, Any]]:
    with collection.now() as now:
        now.advise()
        return _hits(now, recalled(now, asked), by_user)


def usual_codes(now: Snapshot) -> Iterator[Codes]:
    """Those that a large collection's searches need: with no name, and in each saved aspect."""
    if now.is_large:
        yield from block_codes(now)
        yield from [meaning_codes(now)] if now.reader.config.knows_words else ()
        for name in now.view.saved_names:
            with suppress(InputError):
                yield from filter(None, [codes_of(now, named(now, name))])


def prepare(collection: Collection, aspect: str | None = None) -> None:
    """Derive now what the first search in an aspect would wait for, or else any usual search."""
    with collection.now() as now:
        if now.is_large:
            for codes in filter(
                None, [codes_of(now, named(now, aspect))] if aspect else usual_codes(now)
            ):
                codes.rows.update(now.view)


def _hits(now: Snapshot, asked: Query, by_user: bool) -> list[dict[str, Any]]:
    where = as_filter(now, asked.where)
    asked, by_cells = changed(now, asked)
    plan = planned(now, asked)
    if by_user and any(
        isinstance(term, Outside) and term.has_query and term.points(plan.query).any()
        for _, term in plan.aspect.terms
    ):
        warnings.warn(
            "The aspect does not seem to apply to the query, so the hits are others that it does not "
            "apply to; if it does, say what it is for with applies_to.",
            stacklevel=2,
        )
    hits = page_of(now, asked, plan, both(where, by_cells))
    rows = shown_rows(now, [each.picture for each in hits])
    boxes: list[dict[str, Any]] = [{}] * len(hits)
    if plan.sought and hits:
        places = now.measured(plan.sought.best, np.array([each.picture.id for each in hits]), True)
        boxes = [{"box": list(BOXES[place])} for place in places]
    return [
        {"file_name": picture.name, "distance": distance, "score": score}
        | box
        | (row if now.settings.columns else {})
        for (picture, distance, score), box, row in zip(hits, boxes, rows, strict=True)
    ]
