"""The closest of many points to each of many queries, in about linear time.

Both are parted into cells. A cell of queries is measured against the nearest cells of points, and
against more for as long as those still give hits. faiss does much the same, but
it brings a second OpenMP, which crashes beside torch's on macOS, and cannot keep one point of a group.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.interrupts import interruption_point

# The most points that the tree leaves in a cell, how many say where to part one, and k-means's rounds.
CELL, TRIED, ROUNDS = 192, 256, 2
# Cells: in the first step, in all unless hits are still lacking, and that a cell of queries votes on.
FIRST_CELLS, MOST_CELLS, NEAR = 8, 256, 512
# Each query votes for so many, by its rank to this power.
VOTES, POWER = 24, -1.5
# It stops after a step that gave no more than this share of the hits.
LATE = 0.02
# With no more groups than this for each hit, every group is searched apart.
FEW_GROUPS = 4
NOTHING = -1


@dataclass(frozen=True)
class Keys:
    """A number from 0 up for each query and for each point.

    Attributes:
        one_each: Whether a query gets only the closest point of each number. It never gets its own.
    """

    queries: Tensor
    points: Tensor
    one_each: bool = False


def closest(
    queries: Tensor,
    points: Tensor,
    count: int,
    keys: Keys,
    needed: int | None = None,
    most: int = MOST_CELLS,
) -> Iterator[tuple[Tensor, Tensor]]:
    """The places of some queries that lie together, and of their points, closest first or `NOTHING`.

    Args:
        needed: It takes care to find so many of them, and the rest are the best that it came across.
        most: Cells to measure for a query, unless it still lacks hits.
    """
    if not (len(queries) and len(points)):
        return
    blocks, needed = cells_of(queries), needed or count
    if keys.one_each and len(numbers := keys.points.unique()) <= FEW_GROUPS * needed:
        groups = (cells_of(points, (keys.points == each).nonzero()[:, 0]) for each in numbers)
        apart = [_Cells(points, each, Keys(keys.queries, keys.points)) for each in groups]
        for block in blocks:
            asked, own = queries[block], keys.queries[block]
            anyone = torch.full_like(own, NOTHING)
            found = torch.cat([each.search(asked, anyone, 1, 1, most) for each in apart], dim=1)
            gaps = (points[found] - asked[:, None]).square().sum(dim=2)
            gaps, best = gaps.masked_fill(numbers == own[:, None], torch.inf).sort(dim=1)
            yield block, found.gather(1, best).masked_fill(gaps.isinf(), NOTHING)[:, :count]
        return
    cells = _Cells(points, blocks if points is queries else cells_of(points), keys)
    for block in blocks:
        yield block, cells.search(queries[block], keys.queries[block], count, needed, most)


def cells_of(points: Tensor, places: Tensor | None = None) -> list[Tensor]:
    """By a tree, and then by some rounds of k-means, each among the cells that lie near."""
    cells = parted(points, torch.arange(len(points)) if places is None else places, CELL)
    for _ in range(ROUNDS * (len(cells) > FIRST_CELLS)):
        centres = _Centres(points, cells)
        gaps = (centres.gaps(points[each]) for each in cells)
        owners, order = torch.cat([near[own.argmin(dim=1)] for near, own in gaps]).sort(stable=True)
        moved = torch.cat(cells)[order].split(owners.bincount().tolist())
        cells = [part for each in moved if len(each) for part in parted(points, each, 2 * CELL)]
    return cells


def parted(points: Tensor, places: Tensor, most: int) -> list[Tensor]:
    """Each time between two means, but never very unevenly."""
    waiting, found = [places], []
    while waiting:
        interruption_point()
        if len(own := waiting.pop()) <= most:
            found.append(own)
            continue
        some = points[own[:: max(1, len(own) // TRIED)]]
        some = some - (centre := some.mean(dim=0))
        direction, border = some[some.square().sum(dim=1).argmax()], centre.new_zeros(())
        for _ in range(3):
            beyond = (some @ direction > border).to(some)
            first, second = (each @ some / each.sum().clamp(min=1) for each in (beyond, 1 - beyond))
            direction, border = first - second, (first - second) @ (first + second) / 2
        sides = torch.cat([points.index_select(0, each) @ direction for each in own.split(2**15)])
        sides, order = (sides - centre @ direction).sort(stable=True)
        least = len(own) // 6
        waiting += own[order].tensor_split([int((sides <= border).sum().clamp(least, 5 * least))])
    return found


class _Centres:
    def __init__(self, points: Tensor, cells: list[Tensor]) -> None:
        self.centres = torch.stack([points.index_select(0, each).mean(dim=0) for each in cells])
        self.lengths = self.centres.square().sum(dim=1)

    def gaps(self, asked: Tensor, count: int = NEAR) -> tuple[Tensor, Tensor]:
        """The cells near some points that lie together, and how far each point is from each of those."""
        interruption_point()
        gaps = torch.addmv(self.lengths, self.centres, asked.mean(dim=0), alpha=-2)
        near = gaps.topk(min(count, len(gaps)), largest=False).indices
        return near, torch.addmm(self.lengths[near], asked, self.centres[near].T, alpha=-2)


class _Cells:
    def __init__(self, points: Tensor, cells: list[Tensor], keys: Keys) -> None:
        self.points, self.cells, self.keys = points, cells, keys
        self.centres = _Centres(points, cells)

    def _promising(self, asked: Tensor, count: int) -> list[int]:
        """Each query votes for its nearest cells."""
        near, gaps = self.centres.gaps(asked, count)
        best = (best := _least(gaps, VOTES)).gather(1, gaps.gather(1, best).argsort(dim=1))
        weights = (torch.arange(1.0, best.shape[1] + 1) ** POWER).repeat(len(best))
        votes = best.flatten().bincount(weights, len(near))
        return near[votes.argsort(descending=True, stable=True)].tolist()

    def search(self, asked: Tensor, own: Tensor, count: int, needed: int, most: int) -> Tensor:
        order, done, more = self._promising(asked, NEAR), 0, FIRST_CELLS
        gaps = asked.new_full((len(asked), count), torch.inf)
        found = torch.full_like(gaps, NOTHING, dtype=torch.long)
        while True:
            if done + more > len(order) < len(self.cells):
                seen = set(order[:done])
                order[done:] = [e for e in self._promising(asked, len(self.cells)) if e not in seen]
            places = torch.cat([self.cells[each] for each in order[done : done + more]])
            new, done = self._gaps(asked, own, places), done + more
            # Choosing takes longer than measuring, so it is done only where there is something to gain.
            rows = (new.amin(dim=1) < gaps[:, needed - 1]).nonzero()[:, 0]
            new, theirs = self._best(new.index_select(0, rows), places, count)
            both, known = (
                torch.cat([gaps[rows], new], dim=1),
                torch.cat([found[rows], theirs], dim=1),
            )
            if self.keys.one_each:
                both = both.masked_fill(_repeats(both, self.keys.points[known]), torch.inf)
            best = torch.from_numpy(both.numpy().argsort(axis=1)[:, :count])
            gaps[rows], found[rows] = both.gather(1, best), known.gather(1, best)
            is_settled = (best[:, :needed] >= count).sum() <= LATE * len(asked) * needed
            is_full = gaps[:, needed - 1].isfinite().all()
            if done >= len(self.cells) or (is_full and (is_settled or done >= most)):
                return found.masked_fill(gaps.isinf(), NOTHING)
            more = min(max(FIRST_CELLS, done), MOST_CELLS // 4)

    def _gaps(self, asked: Tensor, own: Tensor, places: Tensor) -> Tensor:
        """Squared distances, less a constant in each row."""
        # Near the origin, the products do not cancel.
        points = self.points.index_select(0, places).sub_(asked[0])
        lengths = torch.linalg.vector_norm(points, dim=1).square()
        gaps = torch.addmm(lengths, asked - asked[0], points.T, alpha=-2)
        numbers = self.keys.points[places]
        is_shared = np.isin(numbers.numpy(), own.numpy(), kind="table")
        shared = torch.from_numpy(np.flatnonzero(is_shared))
        rows, columns = (own[:, None] == numbers[shared]).nonzero().T
        gaps[rows, shared[columns]] = torch.inf
        return gaps

    def _best(self, gaps: Tensor, places: Tensor, count: int) -> tuple[Tensor, Tensor]:
        every = places.expand_as(gaps)
        if self.keys.one_each:
            gaps, every = _first_of_each(gaps, every, self.keys.points[places])
        best = _least(gaps, count)
        return gaps.gather(1, best), every.gather(1, best)


def _least(gaps: Tensor, count: int) -> Tensor:
    """Their places in each row, in any order. torch's `topk` takes three times as long."""
    count = min(count, gaps.shape[1])
    return torch.from_numpy(gaps.numpy().argpartition(count - 1, axis=1)[:, :count])


def _first_of_each(gaps: Tensor, places: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    distinct, groups = numbers.unique(return_inverse=True)
    shape, groups = (len(gaps), len(distinct)), groups.expand_as(gaps)
    least = gaps.new_full(shape, torch.inf).scatter_reduce(1, groups, gaps, "amin")
    places = places.masked_fill(gaps > least.gather(1, groups), NOTHING)
    return least, places.new_full(shape, NOTHING).scatter_reduce(1, groups, places, "amax")


def _repeats(gaps: Tensor, numbers: Tensor) -> Tensor:
    """In each row, those whose number a closer one has."""
    order = gaps.argsort(dim=1, stable=True)
    numbers, by_number = numbers.gather(1, order).sort(dim=1, stable=True)
    repeats = F.pad(numbers[:, 1:] == numbers[:, :-1], (1, 0))
    return repeats.scatter(1, order.gather(1, by_number), repeats)
