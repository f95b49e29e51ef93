"""The closest pictures of a search. One scan orders a large collection, and the first are then measured."""

from functools import partial

import numpy as np

from aspect_fsl.aspects.parts import Text
from aspect_fsl.aspects.scan import as_tensor
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.model.scope import unscoped
from aspect_fsl.ranking import largest
from aspect_fsl.search import bulk
from aspect_fsl.search.compiling import Compiled
from aspect_fsl.search.plan import Plan
from aspect_fsl.search.snapshot import MOST_HELD, Snapshot
from aspect_fsl.stores.base import Filter

# A shortlist grows up to this length. Where the points are kept, measuring is nearly free.
LONGEST, KEPT_LONGEST, KEPT_SPARE = 3000, 100_000, 60
# The share of a shortlist that is not late, and by how much a shortlist grows.
EARLY, GROWTH = 0.7, 3
# For each of its blocks, a scan is refined among so many times a shortlist, or one picture in so many.
REFINED, ONE_IN = 12, 1200
MEASURED_AT_ONCE = 256
LOWEST = np.iinfo(np.int32).min
HELD_AT_ONCE = 2048

Measured = tuple[np.ndarray, np.ndarray]


def all_measured(now: Snapshot, plan: Plan, where: Filter) -> Measured:
    """The ids that pass, and their distances."""
    view = now.view
    if plan.sought:
        return (ids := view.select(where)), now.measured(plan.distances, ids, True)
    if plan.named:
        return (ids := view.select(where)), bulk.measured(now, ids, plan.distances, plan.named)
    if not 0 < len(view) <= MOST_HELD:
        return view.scan(now.work(plan.distances), where)
    ids, held = now.memory.get("held", view.version, lambda: (view.select(), _held(now)))
    distances = np.empty(len(view.hashes()), np.float32)
    for own, parts in held:
        distances[own] = plan.distances(parts)[0].cpu().numpy()
    return (ids := ids if where is None else ids[where[ids]]), distances[ids]


def _held(now: Snapshot) -> list[tuple[np.ndarray, Parts]]:
    """They remember their blocks, which cost far more than a search in them."""
    ids, found = np.flatnonzero(now.view.present()), []
    for start in range(0, len(ids), HELD_AT_ONCE):
        own = ids[start : start + HELD_AT_ONCE]
        made_from = now.settings.epoch, now.view.hashes()[own].tobytes()
        found.append(
            (own, now.memory.get(("held", start), made_from, partial(now.stored_parts, own, False)))
        )
    return found


def _absent(now: Snapshot) -> np.ndarray:
    present = now.view.present()
    return now.memory.get("absent", id(present), lambda: (np.flatnonzero(~present), present))[0]


class Shortlist:
    """
    Args:
        left_out: The ids of some pictures that cannot be hits, and would come early.

    Attributes:
        plan: With a query whose blocks were worked out beside the candidates'.
    """

    def __init__(self, now: Snapshot, plan: Plan, left_out: list[int]) -> None:
        self._now, self.plan, self._compiled = now, plan, (compiled := Compiled(now, plan))
        self._scores = compiled.scanned()
        self._scores[left_out] = self._scores[_absent(now)] = LOWEST
        inner, scopes = unscoped(plan.aspect)
        terms = [term for _, term in inner.terms]
        kept = {
            id(e) for each in plan.named if each.has_points for e in (*each.terms, *each.scopes)
        }
        self._is_kept = kept.issuperset(map(id, [*terms, *scopes]))
        self._is_text = not scopes and all(isinstance(each, Text) for each in terms)
        self._spare = KEPT_SPARE if self._is_kept else compiled.spare
        self._most = KEPT_LONGEST if self._is_kept else LONGEST
        self._ids, self._distances = np.zeros(0, np.int64), np.zeros(0, np.float32)

    def closest(self, where: Filter, count: int) -> Measured:
        """Some that pass, among which are probably the best `count`.

        More are measured for as long as one of those came late, since others as good may lie beyond.
        """
        passing = None if where is None else np.flatnonzero(where)
        scores = self._scores if passing is None else self._scores[passing]
        length, own = 2 * count + self._spare, self.plan.query_ids
        while True:
            ids = self._best(scores, passing, length)
            is_all = len(ids) < length
            # Among many pictures with one code, the query itself could be lost.
            if own is not None and (where is None or where[own[0]]):
                ids = np.concatenate([own, ids[ids != own[0]]])
            distances, early = self._measured(ids), int(EARLY * length)
            if is_all or length >= self._most:
                break
            if distances[early:].min() >= np.partition(distances[:early], count - 1)[count - 1]:
                break
            length *= GROWTH
        order = ids.argsort()
        return ids[order], distances[order]

    def _best(self, scores: np.ndarray, passing: np.ndarray | None, length: int) -> np.ndarray:
        """By their codes, the best first. `scores` are of the pictures that are `passing`."""
        refines = self._compiled.refines
        places = largest(scores, refines * max(REFINED * length, len(scores) // ONE_IN) or length)
        places = np.sort(places[scores[places] > LOWEST])
        ids, own = places if passing is None else passing[places], scores[places]
        own = self._compiled.refined(ids, own) if refines else own
        best = np.sort(own.argpartition(-length)[-length:]) if len(own) > length else slice(None)
        return ids[best][np.argsort(-own[best], kind="stable")]

    def _measured(self, ids: np.ndarray) -> np.ndarray:
        """None is measured twice."""
        if not len(self._ids):
            self._ids, self._distances = ids, self._measure(ids)
            return self._distances
        new = np.setdiff1d(ids, self._ids, assume_unique=True)
        self._ids = np.append(self._ids, new)
        self._distances = np.append(self._distances, self._measure(new))
        order = self._ids.argsort()
        return self._distances[order[np.searchsorted(self._ids, ids, sorter=order)]]

    def _measure(self, ids: np.ndarray) -> np.ndarray:
        found, most = [np.zeros(0, np.float32)], len(ids) if self._is_kept else MEASURED_AT_ONCE
        for start in range(0, len(ids), most or 1):
            interruption_point()
            parts = self._parts(ids[start : start + most])
            found.append(self.plan.distances(parts)[0].cpu().numpy())
        return np.concatenate(found)

    def _parts(self, ids: np.ndarray) -> Parts:
        now, plan = self._now, self.plan
        nothing = plan.query.raw.new_empty(1, len(ids), 0)
        if self._is_text:
            meanings = now.view.ends(ids, now.reader.layout.meaning)
            return Parts(nothing, nothing, as_tensor(now.reader, meanings)[None])
        parts = (
            Parts(nothing, nothing) if self._is_kept else now.stored_parts(ids, bool(plan.sought))
        )
        for each in plan.named:
            each.recall(now, parts, ids)
        if not (self._is_kept or plan.query_ids is None) and ids[0] == plan.query_ids[0]:
            self.plan = plan._replace(query=parts.view(np.s_[:, :1]))
        return parts
