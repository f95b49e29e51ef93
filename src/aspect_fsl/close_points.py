"""The closest of many points to each of many queries, in about linear time.

Both are parted into cells. A cell of queries is measured against the nearest cells of points, and
against twice as many for as long as the farther half still gives hits. faiss does much the same, but
it brings a second OpenMP, which crashes beside torch's on macOS, and cannot keep one point of a group.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

CELL, FIRST_CELLS = 192, 8
# The share of the hits that may come from the farther half of the cells.
LATE = 0.02
# Of a cell's points, so many say where to part it.
TRIED = 256
MOST_GAPS = 2**23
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
    queries: Tensor, points: Tensor, count: int, keys: Keys, most_cells: int | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """The places of some queries that lie together, and of their points, closest first or `NOTHING`."""
    if not (len(queries) and len(points)):
        return
    blocks, groups = cells_of(queries), [torch.arange(len(points))]
    if keys.one_each and len(numbers := keys.points.unique()) <= FEW_GROUPS * count:
        groups = [(keys.points == each).nonzero()[:, 0] for each in numbers]
    searched = [
        _Cells(points, blocks if points is queries and len(groups) == 1 else cells_of(points, own))
        for own in groups
    ]
    for block in blocks:
        asked, own = queries[block], keys.queries[block]
        if len(searched) == 1:
            yield block, searched[0].search(asked, own, count, keys, most_cells)
            continue
        # A query of the group itself would never be content.
        anyone = torch.full_like(own, NOTHING)
        plain = Keys(keys.queries, keys.points)
        found = torch.cat([each.search(asked, anyone, 1, plain, None) for each in searched], dim=1)
        gaps = (points[found] - asked[:, None]).square().sum(dim=2)
        gaps, best = gaps.masked_fill(keys.points[found] == own[:, None], torch.inf).sort(dim=1)
        yield block, found.gather(1, best).masked_fill(gaps.isinf(), NOTHING)[:, :count]


def cells_of(points: Tensor, places: Tensor | None = None) -> list[Tensor]:
    """Each is parted between its two means, but never very unevenly. Close cells follow each other."""
    waiting, found = [torch.arange(len(points)) if places is None else places], []
    while waiting:
        if len(own := waiting.pop()) <= CELL:
            found.append(own)
            continue
        some = points[own[:: max(1, len(own) // TRIED)]]
        some = some - (centre := some.mean(dim=0))
        direction, border = some[some.square().sum(dim=1).argmax()], centre.new_zeros(())
        for _ in range(5):
            beyond = (some @ direction > border).to(some)
            first, second = (each @ some / each.sum().clamp(min=1) for each in (beyond, 1 - beyond))
            direction, border = first - second, (first - second) @ (first + second) / 2
        sides = torch.cat([points[each] @ direction for each in own.split(2**15)])
        sides, order = (sides - centre @ direction).sort(stable=True)
        least = len(own) // 6
        waiting += own[order].tensor_split([int((sides <= border).sum().clamp(least, 5 * least))])
    return found


class _Cells:
    def __init__(self, points: Tensor, cells: list[Tensor]) -> None:
        self.points, self.cells, self.enough = points, cells, FIRST_CELLS
        self.centres = torch.stack([points[each].mean(dim=0) for each in cells])
        self.lengths = self.centres.square().sum(dim=1)

    def search(
        self, asked: Tensor, own: Tensor, count: int, keys: Keys, most_cells: int | None
    ) -> Tensor:
        gaps = torch.addmm(self.lengths, asked, self.centres.T, alpha=-2)
        leads = (gaps - gaps.amin(dim=1, keepdim=True)).amin(dim=0)
        most, tried = min(most_cells or len(leads), len(leads)), max(FIRST_CELLS, self.enough // 2)
        while True:
            nearest = leads.topk(tried := min(tried, most), largest=False).indices.tolist()
            places = torch.cat([self.cells[each] for each in nearest])
            found = _best(asked, own, self.points[places], keys.points[places], count, keys)
            early = sum(len(self.cells[each]) for each in nearest[: tried // 2])
            is_full = found.shape[1] == count and (found != NOTHING).all()
            if tried == most or (is_full and (found >= early).sum() <= LATE * found.numel()):
                self.enough = tried
                return places[found].masked_fill(found == NOTHING, NOTHING)
            tried *= 2


def _best(
    asked: Tensor, own: Tensor, points: Tensor, numbers: Tensor, count: int, keys: Keys
) -> Tensor:
    # Near the origin, the products do not cancel.
    points, asked, found = points - asked[0], asked - asked[0], []
    lengths, shared = points.square().sum(dim=1), torch.isin(numbers, own).nonzero()[:, 0]
    step = max(1, MOST_GAPS // len(points))
    for some, theirs in zip(asked.split(step), own.split(step), strict=True):
        gaps = torch.addmm(lengths, some, points.T, alpha=-2)
        gaps[:, shared] = gaps[:, shared].masked_fill(theirs[:, None] == numbers[shared], torch.inf)
        places = torch.arange(len(points)).expand_as(gaps)
        if keys.one_each:
            gaps, places = _first_of_each(gaps, places, numbers)
        gaps, best = gaps.topk(min(count, gaps.shape[1]), largest=False)
        found.append(places.gather(1, best).masked_fill(gaps.isinf(), NOTHING))
    return torch.cat(found)


def _first_of_each(gaps: Tensor, places: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    distinct, groups = numbers.unique(return_inverse=True)
    shape, groups = (len(gaps), len(distinct)), groups.expand_as(gaps)
    least = gaps.new_full(shape, torch.inf).scatter_reduce(1, groups, gaps, "amin")
    places = places.masked_fill(gaps > least.gather(1, groups), NOTHING)
    return least, places.new_full(shape, NOTHING).scatter_reduce(1, groups, places, "amax")
