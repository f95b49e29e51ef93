"""Sets of copies among many pictures: which pairs are worth the test, and the sets that those make."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from aspect_fsl.close_points import NOTHING, Keys, closest
from aspect_fsl.data import overlay
from aspect_fsl.data.copy_test import Likeness, judged
from aspect_fsl.model.images import read_scaled
from aspect_fsl.model.interrupts import interruption_point

# From a picture's number to its pixels as the test takes them. None if it cannot be read.
Read = Callable[[int], np.ndarray | None]
# A picture is tested against its closest few. The last of its neighbours tell how close is usual.
TESTED, NEIGHBOURS, USUAL = 4, 16, 6
# A picture's usual gap is at least this share of that between any two, however many copies it has.
LEAST_USUAL = 0.02
# A set may have so many look-alikes by chance, such as a copy that failed the test.
MOST_ALIKE = 1
# A copy is so close that it lies in one of the nearest few cells.
CELLS = 32
BATCH = 32


class Pairs(NamedTuple):
    """Two places each, (pairs, 2), and their gaps as shares of the usual."""

    places: np.ndarray
    gaps: np.ndarray


def to_compare(source: Any) -> np.ndarray:
    """A JPEG's own quick scaling is coarse, so it does only the first part."""
    picture = read_scaled(source, 2 * overlay.SIZE)
    return np.asarray(picture.resize((overlay.SIZE,) * 2, Image.Resampling.BILINEAR))


def close_pairs(queries: Tensor, points: Tensor, most: float) -> tuple[Pairs, Tensor]:
    """Pictures that are much closer to each other than to the rest, and each one's usual gap.

    Args:
        points: The queries, perhaps followed by other forms of them in the same order.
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
    first, rank = (gaps < most * few).nonzero().T
    places = torch.stack([first, others[first, rank]], dim=1)
    return Pairs(places.numpy(), gaps[first, rank].numpy()), usual * few


def tested(count: int, pairs: np.ndarray, read: Read) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are copies, each once, and the flaws of both."""
    # A picture's pairs come together, so that it is seldom read twice.
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    likeness, flaws = np.zeros(len(pairs), int), np.zeros(pairs.shape, np.float32)
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(pairs), BATCH):
            interruption_point()
            numbers = np.unique(batch := pairs[start : start + BATCH]).tolist()
            pixels = dict(zip(numbers, pool.map(read, numbers), strict=True))
            kept = np.flatnonzero(
                [all(pixels[each] is not None for each in pair) for pair in batch]
            )
            if len(kept):
                both = np.array([list(map(pixels.get, pair)) for pair in batch[kept]])
                likeness[start + kept], flaws[start + kept] = judged(torch.from_numpy(both))
    same = likeness >= _needed(count, pairs, likeness)
    return pairs[same], flaws[same]


def _needed(count: int, pairs: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Where pictures differ in small things on purpose, it takes more to be a copy.

    Among several colours of one design, what seems a stamp may be one more variant.
    """
    sets = joined(count, pairs[likeness >= Likeness.STAMPED])
    first, second = sets[pairs].T

    def has_many(chosen: np.ndarray) -> np.ndarray:
        near = pairs[chosen & (first != second)]
        own, other = np.concatenate([near, near[:, ::-1]]).T
        counts = np.bincount(np.unique([sets[own], other], axis=1)[0], minlength=count)
        return counts[first] > MOST_ALIKE

    is_mixed = np.isin(first, first[(first == second) & (likeness == Likeness.OTHER_COLOUR)])
    crowded = (
        has_many(likeness == Likeness.LOOK_ALIKE),
        has_many(likeness > Likeness.NONE) | is_mixed,
    )
    return np.select(crowded, [Likeness.SURE, Likeness.COPIES], Likeness.STAMPED)


def joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """A number for each picture, which it shares with its copies and with theirs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), pairs.T), (count, count))
    return connected_components(links, directed=False)[1]
