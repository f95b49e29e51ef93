"""Which pairs of many pictures are worth the test for copies, by their points."""

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.close_points import NOTHING, Keys, closest

# A picture is tested against its closest few. The last of its neighbours tell how close is usual.
TESTED, NEIGHBOURS, USUAL = 4, 16, 6
# A picture's usual gap is at least this share of that between any two, however many copies it has.
LEAST_USUAL = 0.02
# A copy is so close that it lies in one of the nearest few cells.
CELLS = 32


def close_pairs(
    queries: Tensor, points: Tensor, most: float, least: int = 0
) -> tuple[np.ndarray, Tensor]:
    """Pictures that are much closer to each other than to the rest, (pairs, 2), and each one's usual gap.

    Args:
        points: The queries, perhaps followed by other forms of them in the same order.
        most: The widest gap, as a share of the usual.
        least: So many of the closest pairs count, however wide their gaps.
    """
    count = len(queries)
    keys = Keys(torch.arange(count), torch.arange(len(points)) % count)
    others, gaps = torch.full((count, TESTED), NOTHING), torch.full((count, TESTED), torch.inf)
    usual = torch.zeros(count)
    for block, found in closest(queries, points, NEIGHBOURS, keys, 1, CELLS):
        own = (points[found] - queries[block, None]).square().sum(dim=2)
        own = own.masked_fill(found == NOTHING, torch.inf)
        usual[block] = own[:, -USUAL:].mean(dim=1)
        others[block, : found.shape[1]] = found[:, :TESTED] % count
        gaps[block, : found.shape[1]] = own[:, :TESTED]
    between_any = 2 * float(queries[:10_000].var(0, correction=0).sum()) + 1e-9
    usual = usual.clamp(LEAST_USUAL * between_any).nan_to_num(posinf=between_any)
    gaps /= (usual[:, None] * usual[others]).sqrt()
    # So few pictures do not say what is usual, and are soon tested.
    few = 1 if count > NEIGHBOURS else 1e9
    is_among_closest = (gaps.flatten().argsort().argsort() < least).view_as(gaps) & gaps.isfinite()
    first, rank = ((gaps < most * few) | is_among_closest).nonzero().T
    places = torch.stack([first, others[first, rank]], dim=1)
    return places.numpy(), usual * few
