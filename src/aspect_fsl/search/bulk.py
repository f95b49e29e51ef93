"""Something of every picture at once, without holding all their embeddings or rows."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.scan import Measure
from aspect_fsl.search.snapshot import Snapshot

CHUNK = 2**13
# A smaller collection stays mapped, so that searches beside the pass do not slow down.
MOST_HELD = 50_000


def chunks(ids: np.ndarray) -> Iterator[np.ndarray]:
    return (ids[start : start + CHUNK] for start in range(0, len(ids), CHUNK))


def let_go(now: Snapshot) -> None:
    if len(now.view) > MOST_HELD:
        now.view.let_go()


def points_of(now: Snapshot, ids: np.ndarray, points: Measure) -> Tensor:
    found = torch.empty(len(ids), points(now.basis.sample[None, :1]).shape[2])
    for rows, some in zip(found.split(CHUNK), chunks(ids), strict=False):
        rows.copy_(torch.from_numpy(now.view.apply(now.work(points), some)))
        if len(ids) > CHUNK:
            let_go(now)
    return found


def names_and_hashes(now: Snapshot, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    names, hashes = np.empty(len(ids), object), np.empty(len(ids), np.int64)
    pictures = (each for some in chunks(ids) for each in now.view.pictures(some))
    for place, each in enumerate(pictures):
        names[place], hashes[place] = each.name, each.hash
    return names, hashes
