"""One search, from its plan to the hits."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from aspect_fsl.aspects.marks import Scores
from aspect_fsl.aspects.parts import BOXES
from aspect_fsl.aspects.scope import Outside
from aspect_fsl.ranking import nearest
from aspect_fsl.search.asking import Query
from aspect_fsl.search.candidates import by_short_vectors, by_traits
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.filters import as_filter
from aspect_fsl.search.plan import Plan, planned
from aspect_fsl.search.respects import recalled
from aspect_fsl.search.rows import shown_rows
from aspect_fsl.search.snapshot import Name, Snapshot
from aspect_fsl.stores.base import Stale
from aspect_fsl.stores.predicates import Filter, passes

# More hits than this are found by measuring every picture.
MOST_APPROXIMATE = 2000
# Traits say less of a picture's parts than of the whole, so more candidates are measured.
SPARE_FOR_PARTS = 150


def search(collection: Collection, asked: Query, by_user: bool = True) -> list[dict[str, Any]]:
    while True:
        with suppress(Stale), collection.now() as now:
            now.advise()
            return _hits(now, recalled(now, asked), by_user)


def prepare(collection: Collection, *aspects: str | None) -> None:
    """Have the store derive now what the first search in each aspect would wait for."""
    with collection.now() as now:
        if now.view.is_quick():
            return
        first = Name(now.view.pictures(now.view.select()[:1])[0].name)
    for aspect in aspects:
        search(collection, Query(first, aspect=aspect, top_k=1), by_user=False)


def _hits(now: Snapshot, asked: Query, by_user: bool) -> list[dict[str, Any]]:
    where = as_filter(now, asked.where)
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
    marked = now.hashes(asked.marks)
    count = asked.top_k + len(marked)
    ids, distances = _measured(now, asked, plan, where, count)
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
    boxes: list[dict[str, Any]] = [{}] * len(hits)
    if plan.sought and hits:
        places = now.measured(plan.sought.best, np.array([each.id for each, _ in hits]), True)
        boxes = [{"box": list(BOXES[place])} for place in places]
    return [
        {"file_name": each.name, "distance": distance} | box | (row if now.settings.columns else {})
        for (each, distance), box, row in zip(hits, boxes, rows, strict=True)
    ]


def _measured(
    now: Snapshot, asked: Query, plan: Plan, where: Filter, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ids that pass, or the likely ones among many, with their distances."""
    view, measure, (aspect, query, sought) = now.view, plan.distances, plan
    if asked.exact or count > MOST_APPROXIMATE or view.is_quick(where):
        if sought:
            return (ids := view.select(where)), now.measured(measure, ids, True)
        return view.scan(now.work(measure), where)
    if (
        asked.query is not None
        and isinstance(asked.aspect, str)
        and not (asked.marks or asked.text or asked.applies_to or sought)
    ):
        ids = by_short_vectors(now, asked.aspect, query, where, count)
        # Among many pictures that are sure of one value, rounding could lose the query itself.
        if (own := now.id_of(asked.query)) is not None:
            row = view.rows([own])[0] if where else {}
            if all(passes(each, own, row) for each in where):
                ids = np.union1d(ids, [own])
        return ids, view.apply(now.work(measure), ids)
    hint = next((term.hint for _, term in aspect.terms if isinstance(term, Scores)), None)
    if hint is None and asked.query is not None and not (sought and asked.of_a_part):
        hint = now.sample.traits(query)[0, 0]
    return by_traits(
        now, measure, hint, where, count + SPARE_FOR_PARTS * bool(sought), bool(sought)
    )
