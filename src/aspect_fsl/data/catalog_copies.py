"""The copies in a catalog. It has no model, so blurred windows say which pairs are worth the test."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.close_points import NOTHING, Keys, closest
from aspect_fsl.data import overlay
from aspect_fsl.data.copies import Read, close_pairs, joined, tested
from aspect_fsl.memory import Memory

# Of the usual gap, for two sketches to be worth the test; and for those of a window and of a picture.
CLOSE, CLOSE_TO_WINDOW = 0.5, 0.5
# Windows at this step, of up to so many cuts a side, and of so many pictures at a time.
STEP, CUTS, CHUNK = 0.125, 3, 4096
# A picture that looks like windows of so many others about equally is too plain to be told as a crop.
TOO_MANY, STANDS_OUT = 8, 0.5
# The last catalog's groups, which training and then testing on it would work out twice.
_last = Memory()


def copy_groups(hashes: np.ndarray, read: Read) -> np.ndarray:
    """For each picture, the lowest hash among its copies. It needs no model."""
    return _last.get("groups", hashes.tobytes(), lambda: _groups(hashes, read))


def _groups(hashes: np.ndarray, read: Read) -> np.ndarray:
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
    same, _ = tested(len(first), pairs, lambda place: read(ids[first[place]]))
    group = joined(len(first), same)[version]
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
    found = []
    for part in torch.arange(count).split(CHUNK):
        windows = [overlay.sketches(greys[each] / 255, sides) for each in part.split(256)]
        asked, owners = torch.cat(windows).flatten(0, 2), part.repeat_interleave(len(sides) ** 2)
        keys = Keys(owners, torch.arange(2 * count) % count)
        gaps, others = torch.full((len(asked),), torch.inf), torch.zeros_like(owners)
        for block, best in closest(asked, forms, 1, keys):
            others[block] = best[:, 0] % count
            gap = (forms[best[:, 0]] - asked[block]).square().sum(dim=1) / usual[others[block]]
            gaps[block] = gap.masked_fill(best[:, 0] == NOTHING, torch.inf)
        close = gaps < CLOSE_TO_WINDOW
        found.append((others[close], owners[close], gaps[close]))
    return np.concatenate(
        [whole.places, _likeliest(*(torch.cat(e).numpy() for e in zip(*found, strict=True)))]
    )


def _likeliest(crops: np.ndarray, sources: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Each crop with its two best sources, if those stand out."""
    best = pd.DataFrame({"crop": crops, "source": sources, "gap": gaps})
    best = best.sort_values("gap", kind="stable").drop_duplicates(["crop", "source"])
    rank = best.groupby("crop").cumcount()
    limits = best.crop.map(best[rank == TOO_MANY].set_index("crop").gap * STANDS_OUT)
    return best.loc[(rank < 2) & ~(best.gap > limits), ["crop", "source"]].to_numpy()
