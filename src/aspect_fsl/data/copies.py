"""Sets of copies among many pictures: which pairs are worth the test, and the sets that those make."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.close_points import NOTHING, Keys, closest
from aspect_fsl.data import overlay
from aspect_fsl.data.copy_test import judged
from aspect_fsl.model.images import read_scaled

# From a picture's number to its pixels as the test takes them. None if it cannot be read.
Read = Callable[[int], np.ndarray | None]
# A picture is tested against its closest few. The last of its neighbours tell how close is usual.
TESTED, NEIGHBOURS, USUAL = 4, 16, 6
# A picture's usual gap is at least this share of that between any two, however many copies it has.
LEAST_USUAL = 0.02
MOST_CELLS = 32
# Of the usual gap, for two sketches to be worth the test; and for those of a window and of a picture.
CLOSE, CLOSE_TO_WINDOW = 0.5, 0.5
# Windows at this step, of up to so many cuts a side, and of so many pictures at a time.
STEP, CUTS, CHUNK = 0.125, 3, 4096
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
    for block, found in closest(queries, points, NEIGHBOURS, keys, MOST_CELLS):
        own = (points[found] - queries[block, None]).square().sum(dim=2)
        own, usual[block] = (
            own.masked_fill(found == NOTHING, torch.inf),
            own[:, -USUAL:].mean(dim=1),
        )
        others[block, : found.shape[1]] = found[:, :TESTED] % count
        gaps[block, : found.shape[1]] = own[:, :TESTED]
    usual = usual.clamp(
        min=LEAST_USUAL * 2 * float(queries[:10_000].var(0, correction=0).sum()) + 1e-9
    )
    # So few pictures do not say what is usual.
    usual = usual if count > NEIGHBOURS else torch.full_like(usual, 1e9)
    gaps /= (usual[:, None] * usual[others]).sqrt()
    first, rank = (gaps < most).nonzero().T
    places = torch.stack([first, others[first, rank]], dim=1)
    return Pairs(places.numpy(), gaps[first, rank].numpy()), usual


def tested(pairs: np.ndarray, read: Read) -> Iterator[tuple[list[int], list[float]]]:
    """Those that are copies, each once, with the flaws of both."""
    # A picture's pairs come together, so that it is seldom read twice.
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(pairs), BATCH):
            numbers = np.unique(batch := pairs[start : start + BATCH]).tolist()
            pixels = dict(zip(numbers, pool.map(read, numbers), strict=True))
            if kept := [
                pair for pair in batch.tolist() if all(pixels[e] is not None for e in pair)
            ]:
                same, flaws = judged(
                    torch.from_numpy(np.array([[*map(pixels.get, e)] for e in kept]))
                )
                for place in same.nonzero()[:, 0].tolist():
                    yield kept[place], flaws[place].tolist()


def joined(count: int, pairs: list[list[int]]) -> np.ndarray:
    """A number for each picture, which it shares with its copies and with theirs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), (count, count))
    return connected_components(links, directed=False)[1]


def copy_groups(hashes: np.ndarray, read: Read) -> np.ndarray:
    """For each picture, the lowest hash among its copies. It needs no model."""

    def glance(id: int) -> bytes:
        if (pixels := read(id)) is None:
            # It is like no other. Whatever needs its pixels names the fault.
            return hashlib.shake_128(hashes[id].tobytes()).digest(8 + (overlay.SIZE // 3) ** 2)
        small = overlay.grey(F.avg_pool2d(torch.tensor(pixels).permute(2, 0, 1).float(), 3))
        return hashlib.sha256(pixels.tobytes()).digest()[:8] + small.byte().numpy().tobytes()

    distinct, ids, file = np.unique(hashes, return_index=True, return_inverse=True)
    with ThreadPoolExecutor(4) as pool:
        parts = np.array_split(ids, len(ids) // 1000 + 1)
        glances = np.frombuffer(b"".join(e for part in parts for e in pool.map(glance, part)), "u1")
    digests, small = np.split(glances.reshape(len(ids), -1), [8], axis=1)
    _, first, version = np.unique(digests.copy().view("i8")[:, 0], True, True)
    pairs = _by_sketches(torch.from_numpy(small[first]).unflatten(1, (overlay.SIZE // 3, -1)))
    found = tested(pairs, lambda place: read(ids[first[place]]))
    group = joined(len(first), [pair for pair, _ in found])[version]
    lowest = np.full(len(first), distinct[-1])
    np.minimum.at(lowest, group, distinct)
    return lowest[group][file]


def _by_sketches(greys: Tensor) -> np.ndarray:
    """The pairs in which one picture looks like the other, or like a window of it."""
    count, sides = len(greys), overlay.spans(STEP)[: (CUTS + 1) * (CUTS + 2) // 2]
    own = torch.cat(
        [overlay.sketches(each / 255, sides[:1])[:, 0, 0] for each in greys.split(CHUNK)]
    )
    forms = torch.cat([own, overlay.mirrored(own)])
    whole, usual = close_pairs(own, forms, CLOSE)
    found = [whole.places]
    for part in torch.arange(count).split(CHUNK):
        windows = [overlay.sketches(greys[each] / 255, sides) for each in part.split(256)]
        asked, owners = torch.cat(windows).flatten(0, 2), part.repeat_interleave(len(sides) ** 2)
        keys = Keys(owners, torch.arange(2 * count) % count)
        gaps, others = torch.full((len(asked),), torch.inf), torch.zeros_like(owners)
        for block, best in closest(asked, forms, 1, keys, MOST_CELLS // 2):
            others[block] = best[:, 0] % count
            gap = (forms[best[:, 0]] - asked[block]).square().sum(dim=1) / usual[others[block]]
            gaps[block] = gap.masked_fill(best[:, 0] == NOTHING, torch.inf)
        gaps, places = gaps.view(len(part), -1).topk(TESTED, largest=False)
        first, rank = (gaps < CLOSE_TO_WINDOW).nonzero().T
        others = others.view(len(part), -1).gather(1, places)[first, rank]
        found.append(torch.stack([part[first], others], dim=1).numpy())
    return np.concatenate(found)
