"""A page of a search's hits.

In a large collection, more candidates can find a hit that fewer missed. So hits are taken in steps
whose sizes do not depend on the page, and each step leaves out what those before it took. All pages
then cut one and the same list.
"""

from typing import NamedTuple

import numpy as np

from aspect_fsl.ranking import nearest
from aspect_fsl.search.asking import Query
from aspect_fsl.search.candidates import by_short_vectors, by_traits
from aspect_fsl.search.one_per import Sieve
from aspect_fsl.search.plan import Plan
from aspect_fsl.search.scoring import scorer
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import Filter, both
from aspect_fsl.stores.batch import Picture

FIRST_STEP, GROWTH = 24, 4
# More hits than this are found by measuring every picture.
MOST_APPROXIMATE = 2000
# Traits say less of a picture's parts than of the whole, so more candidates are measured.
SPARE_FOR_PARTS = 150
# The embeddings of so many pictures stay in memory.
MOST_HELD = 10_000


class Hit(NamedTuple):
    picture: Picture
    distance: float
    score: float


def page_of(now: Snapshot, asked: Query, plan: Plan, where: Filter) -> list[Hit]:
    sieve, least, end = Sieve(now, asked), asked.min_score or 0, asked.offset + asked.top_k
    hits, taken, step = list[Hit](), np.zeros(0, np.int64), FIRST_STEP + len(asked.marks)
    every, scores = None, None
    while len(hits) < end:
        passing = None if every else both(where, sieve.filter)
        if not every and (asked.exact or step > MOST_APPROXIMATE or now.view.is_quick(passing)):
            every = _all_measured(now, plan, passing)
        ids, distances = every or _likely(now, asked, plan, passing, step)
        if not len(places := nearest(distances, step)):
            break
        is_last, places = len(places) < step, places[~np.isin(ids[places], taken)]
        pictures, taken = now.view.pictures(ids[places]), np.append(taken, ids[places])
        scores = scores or scorer(now, plan, ids[places[:1]])
        found = list(map(Hit, pictures, distances[places].tolist(), scores(distances[places])))
        good = [each for each in found if each.score >= least]
        kept = sieve.kept([each.picture for each in good])
        hits += map(good.__getitem__, kept)
        if is_last or len(good) < len(found):
            break
        # If a column has few values, leaving out those that were seen is quicker than a longer step.
        if every or not sieve.has_filter or not 0 < GROWTH * len(kept) < len(found):
            step *= GROWTH
    return sorted(hits[asked.offset : end], key=lambda each: each.distance)


def _all_measured(now: Snapshot, plan: Plan, where: Filter) -> tuple[np.ndarray, np.ndarray]:
    if plan.sought:
        return (ids := now.view.select(where)), now.measured(plan.distances, ids, True)
    if not (now.reader.reads_blocks and 0 < len(now.view) <= MOST_HELD):
        return now.view.scan(now.work(plan.distances), where)
    # Its pictures remember their blocks, which cost far more than a search in them.
    ids = now.view.select()
    made_from = now.settings.epoch, ids.tobytes(), now.view.hashes()[ids].tobytes()
    parts = now.memory.get("held", made_from, lambda: now.reader.parts(now.stored(ids))[None])
    passes = slice(None) if where is None else where[ids]
    return ids[passes], plan.distances(parts)[0].cpu().numpy()[passes]


def _likely(
    now: Snapshot, asked: Query, plan: Plan, where: Filter, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Candidates that pass, with their distances."""
    view, measure, query, sought = now.view, plan.distances, plan.query, plan.sought
    if (
        asked.query is not None
        and isinstance(asked.aspect, str)
        and not (asked.marks or asked.text or asked.applies_to or sought)
    ):
        ids = by_short_vectors(now, asked.aspect, query, where, count)
        # Among many pictures that are sure of one value, rounding could lose the query itself.
        if (own := now.id_of(asked.query)) is not None and (where is None or where[own]):
            ids = np.union1d(ids, [own])
        return ids, view.apply(now.work(measure), ids)
    return by_traits(
        now, measure, plan.likes, where, count + SPARE_FOR_PARTS * bool(sought), bool(sought)
    )
