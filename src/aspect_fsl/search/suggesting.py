"""The pictures of an index to label first, and next."""

from numbers import Integral

import numpy as np
import torch

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.suggesting import covering, next_pictures
from aspect_fsl.search.labels import source
from aspect_fsl.search.snapshot import Snapshot

MAX_SUGGESTIONS = 1000
# They are chosen among so many unlabelled pictures, beside so many labelled ones.
POOL = 1024


def suggest(now: Snapshot, name: str | None, count: int) -> list[str]:
    if not (isinstance(count, Integral) and 1 <= count <= MAX_SUGGESTIONS):
        raise InputError(f"The count must be from 1 to {MAX_SUGGESTIONS:,}, not {count!r}.")
    if not isinstance(name, str | None):
        raise InputError("Give the aspect by its name, and the number of pictures as count=.")
    sorter = None if name is None else source(now, name, guess=False)[1]
    hashes, present = now.view.hashes(), now.view.present()
    keys = sorter.saved.labels if sorter and sorter.saved else ()
    given = np.array([each for each in keys if isinstance(each, int)], np.int64)
    given = given[present[given]]
    ids = _drawn(np.flatnonzero(present & ~np.isin(hashes, hashes[given])), hashes)
    if not len(ids):
        return []
    parts = now.reader.parts(now.stored(np.concatenate([ids, _drawn(given, hashes)])))
    pool, labelled = parts[: len(ids)], parts[len(ids) :]
    if sorter:
        places = next_pictures(sorter.sorting, pool, labelled, count)
    else:
        points = now.basis.smoothed_looks.points(pool)
        places = covering(points, points[:0], torch.ones(len(ids)), count)
    return [each.name for each in now.view.pictures(ids[places])]


def _drawn(ids: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Those with the lowest hashes, which is a fixed random draw. Of equal files, one."""
    return ids[np.unique(hashes[ids], return_index=True)[1][:POOL]]
