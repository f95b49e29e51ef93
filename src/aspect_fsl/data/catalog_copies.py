"""The copies in a catalog. It has no model, so blurred windows say which pairs are worth the test."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.close_points import parted
from aspect_fsl.data import overlay
from aspect_fsl.data.copies import Find, joined, sets_among, to_compare
from aspect_fsl.data.copy_candidates import close_pairs
from aspect_fsl.memory import Memory
from aspect_fsl.model.errors import InputError

# Of the usual gap, for two sketches to be worth the test.
CLOSE = 0.5
# Windows at this step, of up to so many cuts a side, and of so many pictures at a time.
STEP, CUTS, CHUNK = 0.125, 3, 8
# A crop is sought among so many lots of pictures with similar colours, of up to this size.
LOTS, LOT = 2, 2500
# A picture that looks like windows of so many others about equally is too plain to be told as a crop.
TOO_MANY, STANDS_OUT = 8, 0.5
SIDE, COLOURS = overlay.SIZE // 3, 64
# The last catalog's groups, which training and then testing on it would work out twice.
_last = Memory()


def copy_groups(hashes: np.ndarray, find: Find, edited: bool) -> np.ndarray:
    """For each picture, the lowest hash among its copies, and with `edited` among its look-alikes too."""
    return _last.get("groups", hashes.tobytes(), lambda: _groups(hashes, find))[edited]


def _groups(hashes: np.ndarray, find: Find) -> list[np.ndarray]:
    def glance(id: int) -> bytes:
        try:
            pixels = to_compare(find(id))
        except InputError:
            # It is like no other. Whatever needs its pixels names the fault.
            return hashlib.shake_128(hashes[id].tobytes()).digest(8 + COLOURS + SIDE**2)
        small = overlay.grey(F.avg_pool2d(torch.tensor(pixels).permute(2, 0, 1).float(), 3))
        counts = np.bincount((pixels[::3, ::3] // 64 @ [16, 4, 1]).ravel(), minlength=COLOURS)
        seen = np.append(255 * np.sqrt(counts) / SIDE, small).astype(np.uint8)
        return hashlib.sha256(pixels.tobytes()).digest()[:8] + seen.tobytes()

    distinct, ids, file = np.unique(hashes, return_index=True, return_inverse=True)
    with ThreadPoolExecutor(4) as pool:
        parts = np.array_split(ids, len(ids) // 1000 + 1)
        glances = np.frombuffer(b"".join(e for part in parts for e in pool.map(glance, part)), "u1")
    digests, seen = np.split(glances.reshape(len(ids), -1), [8], axis=1)
    _, first, version = np.unique(digests.copy().view("i8")[:, 0], True, True)
    colours, greys = torch.from_numpy(seen[first]).tensor_split([COLOURS], dim=1)
    pairs = first[_by_sketches(greys.unflatten(1, (SIDE, SIDE)), colours.float())]
    own = np.arange(len(ids))
    equal = np.column_stack([first[version], own])[first[version] != own]
    sets = sets_among(len(ids), np.concatenate([pairs, equal]), lambda place: find(ids[place]))
    # Blank pictures have no detail to agree in.
    alike = joined(len(ids), sets.edited[equal])[sets.edited]
    return [
        pd.Series(distinct).groupby(e).transform("min").to_numpy()[file] for e in (sets.best, alike)
    ]


def _by_sketches(greys: Tensor, colours: Tensor) -> np.ndarray:
    """The pairs in which one picture looks like the other, or like a window of it."""
    sides = overlay.spans(STEP)[: (CUTS + 1) * (CUTS + 2) // 2]
    own = torch.cat([overlay.sketches(e / 255, sides[:1])[:, 0, 0] for e in greys.split(LOT)])
    forms = torch.stack([own, overlay.mirrored(own)])
    whole, usual = close_pairs(own, forms.flatten(0, 1), CLOSE)
    found = []
    for sources, crops in _lots(colours):
        theirs = forms[:, crops].flatten(0, 1)
        # Made once: small results that are kept between large products fragment the heap, by gigabytes.
        least = torch.empty(len(sources), min(2 * TOO_MANY, len(crops)))
        best = torch.empty_like(least, dtype=torch.long)
        for start in range(0, len(sources), CHUNK):
            part = sources[rows := slice(start, start + CHUNK)]
            fits = overlay.sketches(greys[part] / 255, sides).flatten(1, 2) @ theirs.T
            gaps = (2 - 2 * fits.amax(dim=1).unflatten(1, (2, -1)).amax(dim=1)) / usual[crops]
            gaps = gaps.masked_fill(part[:, None] == crops, torch.inf)
            least[rows], best[rows] = gaps.topk(least.shape[1], largest=False)
        close = least < CLOSE
        found.append((crops[best[close]], sources[close.nonzero()[:, 0]], least[close]))
    columns = (torch.cat(each).numpy() for each in zip(*found, strict=True))
    return np.concatenate([whole, _likeliest(*columns)])


def _lots(colours: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Some pictures, and those that may be crops of them. This keeps the time linear."""
    lots = parted(colours, torch.arange(len(colours)), LOT)
    gaps = torch.cdist(colours, torch.stack([colours[each].mean(dim=0) for each in lots]))
    nearest = gaps.topk(min(LOTS, len(lots)), largest=False).indices
    for number, lot in enumerate(lots):
        yield lot, torch.cat([lot, (nearest == number).nonzero()[:, 0]]).unique()


def _likeliest(crops: np.ndarray, sources: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Each crop with its two best sources, if those stand out."""
    best = pd.DataFrame({"crop": crops, "source": sources, "gap": gaps})
    rank = (best := best.sort_values("gap", kind="stable")).groupby("crop").cumcount()
    limits = best.crop.map(best[rank == TOO_MANY].set_index("crop").gap * STANDS_OUT)
    return best.loc[(rank < 2) & ~(best.gap > limits), ["crop", "source"]].to_numpy()
