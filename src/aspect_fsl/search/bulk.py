"""Something of every picture at once, without holding all their embeddings or rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.scan import Measure
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.search.codes import Codes
from aspect_fsl.search.snapshot import Snapshot

CHUNK, MEASURED = 2**13, 2**9
# A smaller collection stays mapped, so that searches beside the pass do not slow down.
MOST_HELD = 50_000


def chunks(ids: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(ids), CHUNK):
        interruption_point()
        yield ids[start : start + CHUNK]


def let_go(now: Snapshot) -> None:
    if len(now.view) > MOST_HELD:
        now.view.let_go()


def points_of(
    now: Snapshot, ids: np.ndarray, points: Measure, kept: Sequence[Codes] = ()
) -> Tensor:
    found = torch.empty(len(ids), points(now.basis.sample[None, :1]).shape[2])
    kept = [each for each in kept if each.has_points]
    for start in range(0, len(ids), MEASURED):
        interruption_point()
        parts = now.stored_parts(some := ids[start : start + MEASURED], False)
        for each in kept:
            each.rows.update(now.view)
            each.recall(now, parts, some)
        found[start : start + MEASURED] = points(parts)[0]
        if start and not start % CHUNK:
            let_go(now)
    return found


def names_and_hashes(now: Snapshot, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    names, hashes = np.empty(len(ids), object), np.empty(len(ids), np.int64)
    pictures = (each for some in chunks(ids) for each in now.view.pictures(some))
    for place, each in enumerate(pictures):
        names[place], hashes[place] = each.name, each.hash
    return names, hashes
