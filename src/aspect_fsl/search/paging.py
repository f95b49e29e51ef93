"""A page of a search's hits.

In a large collection, more candidates can find a hit that fewer missed. So hits are taken in steps
whose sizes do not depend on the page, and each step leaves out what those before it took. All pages
then cut one and the same list.
"""

from typing import NamedTuple

from aspect_fsl.ranking import nearest
from aspect_fsl.search.asking import Query
from aspect_fsl.search.one_per import Sieve
from aspect_fsl.search.plan import Plan
from aspect_fsl.search.scoring import scorer
from aspect_fsl.search.shortlist import Shortlist, all_measured
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import Filter, both
from aspect_fsl.stores.batch import Picture

FIRST_STEP, GROWTH = 12, 4


class Hit(NamedTuple):
    picture: Picture
    distance: float
    score: float


def page_of(now: Snapshot, asked: Query, plan: Plan, where: Filter) -> list[Hit]:
    sieve, least, end = Sieve(now, asked), asked.min_score or 0, asked.offset + asked.top_k
    hits, taken, step, scores = list[Hit](), set[int](), FIRST_STEP, None
    if now.is_large and not asked.exact:
        shortlist, every = Shortlist(now, plan, sieve.marked_ids), None
    else:
        every = all_measured(now, plan, where)
    while len(hits) < end:
        ids, distances = every or shortlist.closest(both(where, sieve.filter), step)
        if not len(places := nearest(distances, step)):
            break
        is_last, places = len(places) < step, places[[e not in taken for e in ids[places].tolist()]]
        pictures = now.view.pictures(ids[places])
        taken.update(each.id for each in pictures)
        scores = scores or scorer(now, plan if every else shortlist.plan, ids[places[:1]])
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
