"""Whether new content is a light edit of a picture that the index has, or another picture.

The old file is gone by then. Thumbnails are compared if the index has one of it, and else embeddings.
In doubt it is another picture, since a wrong label is worse than one that has to be given again.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.data.copies import to_compare
from aspect_fsl.data.copy_test import Likeness, Verdicts, judged
from aspect_fsl.data.listing import some
from aspect_fsl.data.same_picture import Box, Opened, compared, differences, opened
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Picture

# The side at which turns are tried. One counts if it leaves no more than this share of the difference.
COARSE, TURNED = 24, 0.25
# The agreement at a glance from which two pictures are compared closely.
LEAST_AGREEMENT = 0.5
# The rounding step that is allowed for, since a thumbnail does not tell its file's.
STEP = 10.0
# A stamp's box takes at most this share of the picture, and lies within this share of a side from an edge.
LARGEST_STAMP, MARGIN = 0.1, 0.25
# A picture's series is sought among so many of its closest, of the sample and of the adjacent ids.
CLOSEST, ADJACENT = 4, 8
# The squared distance of two embeddings of length 1: at most, and as a share of that to any other.
FARTHEST, FARTHEST_SHARE = 0.1, 0.15


class Edits:
    def __init__(self, view: View) -> None:
        self._view = view

    def is_edit(
        self,
        old: Picture,
        before: bytes | None,
        new: bytes | None,
        embedding: Callable[[], np.ndarray | None],
    ) -> bool:
        """
        Args:
            before, new: The thumbnails of the old content and of the new.
            embedding: Gives the new content's by the view's encoder, if that is to be had.
        """
        # A thumbnail may be damaged, and an old encoder lost.
        with suppress(InputError):
            if before and new:
                return self._by_pixels(old, before, new)
            return (row := embedding()) is not None and self._by_embeddings(old, row)
        return False

    def _by_pixels(self, old: Picture, before: bytes, new: bytes) -> bool:
        if before == new:
            return True
        pixels = to_compare(before)
        turns, verdict = _glance(pixels, to_compare(new))
        # A mirror turns a left hand into a right one.
        if (
            turns >= 4
            or verdict.likeness == Likeness.OTHER_COLOUR
            or verdict.agreement < LEAST_AGREEMENT
        ):
            return False
        pair = _opened(before, 0), _opened(new, turns), verdict.frames[0].numpy()
        is_same = compared(*pair).agrees
        if is_same and not (turns or verdict.flaws.any()):
            return True
        if not (
            is_same or (verdict.likeness >= Likeness.STAMPED and _is_stamp(differences(*pair)))
        ):
            return False
        # Among a camera's frames, or arrows in four directions, such a change makes another picture.
        least = Likeness.STAMPED if is_same else Likeness.LOOK_ALIKE
        return all(_glance(pixels, each)[1].likeness < least for each in self._closest_pixels(old))

    def _by_embeddings(self, old: Picture, new: np.ndarray) -> bool:
        own, others = self._embedding(old), self._others(old)[1]
        if own is None or len(others) < 2:
            return False
        points = torch.cat([own, _flat(new), others])
        points = F.normalize(points - points[[0, *range(2, len(points))]].mean(dim=0))
        gaps = torch.cdist(points[:2], points[1:]).square()
        return bool(gaps[0, 0] < min(FARTHEST, FARTHEST_SHARE * float(gaps[:, 1:].min())))

    def _closest_pixels(self, old: Picture) -> Iterator[np.ndarray]:
        """A file that has been replaced too serves as well, since it is likely of the same series."""
        view, own, (ids, others) = self._view, self._embedding(old), self._others(old)
        if own is None or not len(ids):
            return
        for each in view.pictures(ids[torch.cdist(own, others)[0].argsort()[:CLOSEST].numpy()]):
            with suppress(InputError):
                yield to_compare(view.copy_of(each.hash) or Path(view.folder, each.name))

    def _embedding(self, picture: Picture) -> Tensor | None:
        rows = self._view.by_hash(np.array([picture.hash], np.int64)).rows
        return _flat(rows) if len(rows) else None

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Tensor]:
        hashes, ids = np.unique(self._view.hashes(), return_index=True)
        return self._embedded(ids[np.isin(hashes, self._view.settings.sample)])

    def _others(self, old: Picture) -> tuple[np.ndarray, Tensor]:
        """Ids and embeddings. A series has adjacent names, and so mostly adjacent ids."""
        hashes, (ids, rows) = self._view.hashes(), self._sample
        adjacent = np.arange(max(0, old.id - ADJACENT), min(len(hashes), old.id + ADJACENT + 1))
        more, more_rows = self._embedded(adjacent[~np.isin(hashes[adjacent], hashes[ids])])
        ids, rows = np.append(ids, more), torch.cat([rows, more_rows])
        return ids[is_other := hashes[ids] != old.hash], rows[is_other]

    def _embedded(self, ids: np.ndarray) -> tuple[np.ndarray, Tensor]:
        found = self._view.by_hash(hashes := self._view.hashes()[ids])
        ids = ids[np.isin(hashes, found.hashes)]
        return ids, _flat(found.rows) if len(ids) else torch.zeros(0)


def warn_of_replaced(names: Sequence[str]) -> None:
    if names:
        warnings.warn(
            f"{len(names):,} names of pictures that you labelled or gave cells now hold another picture "
            f"({some(sorted(names))}), which has no labels. Those stay with the old picture, and "
            "come back if it returns under any name.",
            stacklevel=3,
        )


def _flat(rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows.astype(np.float32)).flatten(1)


def _glance(old: np.ndarray, new: np.ndarray) -> tuple[int, Verdicts]:
    """The quarter turns that lay the new one over the old, from 4 on after mirroring, and the test then."""
    turned = [np.rot90(each, turns) for each in (new, new[:, ::-1]) for turns in range(4)]
    every = torch.from_numpy(np.stack([old, *turned]))
    greys = F.adaptive_avg_pool2d(every.float().mean(dim=3), COARSE).flatten(1)
    greys = F.normalize(greys - greys.mean(dim=1, keepdim=True))
    gaps = (greys[1:] - greys[0]).square().sum(dim=1)
    best = int(gaps.argmin()) if gaps.min() < TURNED * gaps[0] else 0
    return best, judged(every[[0, best + 1]][None])


def _opened(thumbnail: bytes, turns: int) -> Opened:
    own = opened(thumbnail)
    small, large = (each.rotate(90 * turns, expand=True) for each in own.views)
    return own._replace(views=(small, large), step=STEP)


def _is_stamp(boxes: Sequence[Box]) -> bool:
    """One small place, near an edge. Something that has moved makes two."""
    start, end = np.reshape(boxes[0], (2, 2))
    is_aside = min(*end, *(1 - start)) <= MARGIN
    return bool(len(boxes) == 1 and np.prod(end - start) <= LARGEST_STAMP and is_aside)
