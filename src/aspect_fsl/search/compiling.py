"""From any aspect to one query over a few blocks of codes. It only has to rank the hits early."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.mixes import Mix
from aspect_fsl.aspects.parts import Sought, Text
from aspect_fsl.aspects.quantizer import AT_ONCE, Probe, scan
from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.evidence import Stretched
from aspect_fsl.model.marks import Corrected, FromLikes
from aspect_fsl.model.scope import Outside, Scope
from aspect_fsl.search.codes import (
    CODES,
    OUTSIDE,
    Codes,
    block_codes,
    decoded,
    meaning_codes,
    plain_codes,
    scope_codes,
)
from aspect_fsl.search.plan import Plan
from aspect_fsl.search.snapshot import Snapshot

# A scan reads the blocks that make this share of the scores' spread. A rough one reads all of its own.
SCANNED = 0.7
# So many blocks stand in for the terms that are no blocks.
FITTED_BLOCKS, RIDGE = 6, 0.003
# The fit heeds the nearest pictures most. Of the others it takes one in so many.
NEAREST, THINNED, EASING = 256, 4, 50
# A block's squared distance is scaled by this, so that the ridge holds it back less.
SQUARES = 3.0
# For `spare`: after a scan of blocks, of a text alone or in a mix, of fitted blocks, and for a part.
SPARE, TEXT_SPARE, MIXED_SPARE, FITTED_SPARE, PART_SPARE = 6, 250, 1000, 400, 300
# A model that reads no blocks is farther from them, and cheaper to measure, so it takes so many times more.
NO_BLOCKS = 4
# More than any score.
PENALTY = 2**30


class Centre(NamedTuple):
    """The pictures whose mean a distance is taken from, (1, N, ...), and their ids if all have one."""

    parts: Parts
    ids: np.ndarray | None


class Compiled:
    """
    Attributes:
        spare: How many more than the hits to measure at first. The rougher the scan, the more.
        refines: How many blocks `refined` reads, or 0 if it knows no more than `scanned`.
    """

    def __init__(self, now: Snapshot, plan: Plan) -> None:
        self._now, self._plan = now, plan
        self._probes: dict[tuple[Codes, int], Probe] = {}
        self._scopes: list[Outside] = []
        self._rest: list[tuple[float, Term]] = []
        self.spare = SPARE
        self._add(plan.aspect, 1.0, Centre(plan.query, plan.query_ids))
        if self._rest:
            self._fit(Aspect(tuple(self._rest)))
        self._heaviest = self._chosen()
        across = any(each.across for each in self._probes.values())
        self.refines = len(self._probes) if across or len(self._heaviest) < len(self._probes) else 0

    def scanned(self) -> np.ndarray:
        """By id, a score from the heaviest blocks. The higher, the closer."""
        view, count = self._now.view, len(self._now.view.hashes())
        for codes, _ in self._probes:
            codes.rows.update(view)
        blocks = [
            e.rows.segments(CODES, block, count + -count % AT_ONCE) for e, block in self._heaviest
        ]
        probes = [self._probes[each] for each in self._heaviest]
        scores = scan(probes, blocks)[:count] if blocks else np.zeros(count, np.int32)
        if is_far := [each for each in map(self._far, self._scopes) if each is not None]:
            scores[np.flatnonzero(reduce(np.logical_or, is_far))] -= PENALTY
        return scores

    def refined(self, ids: np.ndarray, scanned: np.ndarray) -> np.ndarray:
        """Their scores from all its blocks."""
        found = (scanned < -PENALTY // 2) * -float(PENALTY)
        for (codes, block), probe in self._probes.items():
            found += probe.scores(codes.rows.take(CODES, ids, slice(block, block + 1))[0])
        return found

    def _chosen(self) -> list[tuple[Codes, int]]:
        if len(self._probes) < 2 or self.spare > SPARE:
            return list(self._probes)
        spreads = {
            (e, block): e.quantizer.spread(block, own) for (e, block), own in self._probes.items()
        }
        order = sorted(spreads, key=spreads.__getitem__, reverse=True)
        sums = list(accumulate(map(spreads.__getitem__, order)))
        return order[: 1 + bisect_left(sums, SCANNED * sums[-1])]

    def _far(self, term: Outside) -> np.ndarray | None:
        """By id. Strays are rare, so no pass is made for them alone."""
        now, scope = self._now, term.scope
        if codes := next((each for each in self._plan.named if scope in each.scopes), None):
            block = codes.scopes.index(scope)
        elif isinstance(scope, Scope):
            codes, block = scope_codes(now, scope), 0
        else:
            return None
        outside = codes.rows.update(now.view).column(OUTSIDE, block, len(now.view.hashes()))[:, 0]
        return ~outside if term.has_query and not scope.holds(self._plan.query).all() else outside

    def _add(self, aspect: Aspect, factor: float, centre: Centre) -> None:
        for weight, term in aspect.terms:
            if weight := factor * float(weight):
                self._add_term(term, weight, centre)

    def _add_term(self, term: Term, weight: float, centre: Centre) -> None:
        match term:
            case Outside():
                self._scopes.append(term)
            case Mix():
                for aspect, _, span in term.aspects:
                    self._add(aspect, weight / float(span), centre)
            case Corrected():
                self._add(term.aspect, weight, centre)
                directions = weight * term.span * term.leaning.directions
                for own, direction in zip(term.leaning.blocks, directions, strict=True):
                    if place := self._place_of(own):
                        self._add_direction(*place, direction)
            case FromLikes():
                self._add(term.aspect, weight, Centre(term.likes.view(None), None))
            case Stretched() if place := self._place_of(term.block):
                directions = term.directions[0] * (weight * float(term.along)) ** 0.5
                self._add_distance(*place, centre, weight * float(term.whole), directions)
            case Text() | Sought() if isinstance(term, Text) or term.least == -math.inf:
                spare = TEXT_SPARE if self._plan.words is self._plan.aspect else MIXED_SPARE
                self.spare = max(self.spare, spare if isinstance(term, Text) else PART_SPARE)
                self._add_direction(meaning_codes(self._now), 0, 2 * weight * term.direction)
            case _ if place := self._place_of(term):
                self._add_distance(*place, centre, weight)
            case _ if centre.parts is self._plan.query:
                self._rest.append((weight, term))
            case _:
                self._rest.append((weight, FromLikes.of(Aspect.of(term), centre.parts[0])))

    def _place_of(self, term: Term) -> tuple[Codes, int] | None:
        """The vocabulary is fitted only for a term that the quicker codes lack."""
        for codes in self._every():
            for block, own in enumerate(codes.terms):
                if own is term:
                    return codes, block
        return None

    def _every(self) -> Iterator[Codes]:
        yield from self._plan.named
        yield plain_codes(self._now)
        yield from block_codes(self._now)

    def _add_probe(self, place: tuple[Codes, int], probe: Probe) -> None:
        self._probes[place] = probe.plus(self._probes[place]) if place in self._probes else probe

    def _add_distance(
        self,
        codes: Codes,
        block: int,
        centre: Centre,
        weight: float,
        directions: Tensor | None = None,
    ) -> None:
        mean = codes.centre_of(self._now, block, *centre)
        self._add_probe((codes, block), codes.quantizer.near(block, mean, weight, directions))

    def _add_direction(self, codes: Codes, block: int, direction: Tensor) -> None:
        self._add_probe((codes, block), codes.quantizer.along(block, direction))

    def _fit(self, aspect: Aspect) -> None:
        """For the terms that are no blocks: regress their distances in the sample on a few that are."""
        now, plan = self._now, self._plan
        spare = PART_SPARE if plan.sought else FITTED_SPARE
        self.spare = max(self.spare, spare if now.reader.reads_blocks else NO_BLOCKS * spare)
        sample = now.regions.sample if plan.sought else now.sample
        distances, order = aspect.distances(plan.query, sample)[0].cpu().sort()
        ranks = torch.arange(len(order))
        ranks = ranks[(ranks < NEAREST) | (ranks % THINNED == 0)]
        shares = torch.where(ranks < NEAREST, 1, THINNED) / (ranks + EASING)
        every = [(codes, block) for codes in block_codes(now) for block in range(len(codes.terms))]
        query = decoded(now, plan.query, plan.query_ids)
        own = torch.cat([codes.terms[block].points(query) for codes, block in every]).cpu()
        offsets = torch.cat([codes.sample[:, order[ranks]] for codes in block_codes(now)]) - own
        for place, weight, direction in pursued(offsets, distances[ranks], shares / shares.sum()):
            codes, block = every[place]
            self._add_distance(codes, block, Centre(plan.query, plan.query_ids), weight)
            self._add_direction(codes, block, -direction)


def pursued(
    offsets: Tensor, distances: Tensor, shares: Tensor
) -> Iterator[tuple[int, float, Tensor]]:
    """Some blocks, each with a w and a v, whose w ‖offset‖² + v · offset sum to about the distances.

    Each next block is the one that explains most of what is left (orthogonal matching pursuit).

    Args:
        offsets: Of some pictures from the query, (blocks, N, WIDTH).
        shares: What each picture counts.
    """
    features = torch.cat([offsets, SQUARES * offsets.square().sum(dim=2, keepdim=True)], dim=2)
    features = (features - (shares @ features)[:, None]) * shares.sqrt()[:, None]
    left = wanted = (distances - shares @ distances) * shares.sqrt()

    def gram(each: Tensor) -> Tensor:
        return each.mT @ each + RIDGE * torch.eye(each.shape[-1])

    inverses, chosen = torch.linalg.inv(gram(features)), list[int]()
    for _ in range(min(FITTED_BLOCKS, len(offsets))):
        products = (left @ features)[:, None]
        gains = (products @ inverses @ products.mT).flatten()
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        joined = torch.cat(list(features[chosen]), dim=1)
        left = wanted - joined @ (found := torch.linalg.solve(gram(joined), wanted @ joined))
    for place, own in zip(chosen, found.view(len(chosen), -1), strict=True):
        yield place, SQUARES * float(own[-1]), own[:-1]
