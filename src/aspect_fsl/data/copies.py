"""Sets of copies among many pictures, and of pictures that differ only in a part."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from aspect_fsl.data import overlay
from aspect_fsl.data.copy_test import Likeness, judged
from aspect_fsl.data.same_picture import PLAUSIBLE, Box, Comparison, compared, differences, opened
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import check_header, read_scaled
from aspect_fsl.model.interrupts import interruption_point

# From a picture's number to its file. It raises an InputError if there is none.
Find = Callable[[int], Path | bytes]
Pair = tuple[int, int]
# A set may have so many look-alikes by chance, such as a copy that failed the test.
MOST_ALIKE = 1
# The agreement at a glance from which two pictures are compared closely.
WORTH_COMPARING = 0.75
# A picture's pairs are compared, the likeliest first, until so many have failed. So many of all
# pairs take a moment, and are compared in any case.
MOST_FAILED, FEW = 2, 128
# The excess that a copy may have beside second shots, which can pass for copies in all else.
BESIDE_SECOND_SHOTS = 0.7
# If more than this share and this number of the pictures have a second shot, any of them may.
MANY_SECOND_SHOTS = 0.15, 10
BATCH = 32


class Sets(NamedTuple):
    """Each has an entry for each picture.

    Attributes:
        best: The best copy of it, which may be itself.
        edited: A number that it shares with its copies, and with pictures that differ in a part.
        rank: Among the pictures with that number, the best has the lowest.
        unread: Whether it should have been compared, and could not be.
    """

    best: np.ndarray
    edited: np.ndarray
    rank: np.ndarray
    unread: np.ndarray


def to_compare(source: Any) -> np.ndarray:
    """A JPEG's own quick scaling is coarse, so it does only the first part."""
    picture = read_scaled(source, 2 * overlay.SIZE)
    return np.asarray(picture.resize((overlay.SIZE,) * 2, Image.Resampling.BILINEAR))


def sizes(find: Find, number: int) -> tuple[int, int]:
    """In pixels and in bytes."""
    with suppress(InputError, OSError):
        source = find(number)
        nbytes = len(source) if isinstance(source, bytes) else source.stat().st_size
        return check_header(source), nbytes
    return 0, 0


def where_they_differ(first: Path | bytes, second: Path | bytes) -> list[Box]:
    """Boxes in the second."""
    pixels = np.array([[to_compare(first), to_compare(second)]])
    return differences(
        opened(first), opened(second), judged(torch.from_numpy(pixels)).frames[0].numpy()
    )


def sets_among(count: int, pairs: np.ndarray, find: Find) -> Sets:
    """Of so many pictures, of which these pairs may be copies."""
    # A picture's pairs come together, so that it is seldom read twice.
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    with ThreadPoolExecutor(4) as pool:
        tests = _Tests(count, find, pool)
        likeness, flaws, frames, agreement = tests.glanced(pairs)
        is_worth = (agreement > WORTH_COMPARING) & (likeness != Likeness.OTHER_COLOUR)
        is_worth |= likeness >= Likeness.STAMPED
        order = np.flatnonzero(is_worth)[np.argsort(-agreement[is_worth], kind="stable")]
        tests.compare_likeliest(pairs[order], frames[order])
        limits = _limits(count, pairs, results := tests.results(pairs))
        same = tests.passed(pairs, limits)
        alike = same | (likeness >= _needed(count, pairs, likeness))
        linked, edited = joined(count, pairs[same]), joined(count, pairs[alike])
        shared = np.flatnonzero(np.bincount(edited)[edited] > 1)
        size = np.zeros((count, 2))
        size[shared] = np.reshape([sizes(find, each) for each in shared.tolist()], (-1, 2))
        (pixels, nbytes), own = size.T, _mean_flaws(count, pairs[same], flaws[same])
        # A glance misses a small stamp.
        flaws = np.maximum(flaws, results[:, 3:] * [-1, 1])
        stamped = _mean_flaws(count, pairs[alike], flaws[alike])
        # A crop that leaves out a stamp is a copy of the clean picture, and not of the stamped one.
        among_copies = np.lexsort([-nbytes, stamped, -pixels, own.round()]).argsort()
        best = _best(linked, among_copies, tests, limits)
    among_edited = np.lexsort([-nbytes, -pixels, stamped.round()]).argsort()
    return Sets(best, edited, among_edited[best] * count + among_copies, tests.unread)


def _mean_flaws(count: int, pairs: np.ndarray, flaws: np.ndarray) -> np.ndarray:
    sums, counts = (np.bincount(pairs.ravel(), each, count) for each in (flaws.ravel(), None))
    return sums / counts.clip(min=1)


class _Tests:
    """Both tests, on files that are read when they are needed."""

    def __init__(self, count: int, find: Find, pool: ThreadPoolExecutor) -> None:
        self._find, self._pool, self.unread = find, pool, np.zeros(count, bool)
        self._opened = lru_cache(BATCH)(lambda number: opened(find(number)))
        self._known: dict[Pair, Comparison] = {}

    def glanced(self, pairs: np.ndarray) -> list[np.ndarray]:
        """The fields of `Verdicts`."""
        shapes = (), (2,), (2, 4), ()
        found = [np.zeros((len(pairs), *shape), np.float32) for shape in shapes]
        for start in range(0, len(pairs), BATCH):
            interruption_point()
            numbers = np.unique(batch := pairs[start : start + BATCH]).tolist()
            pixels = dict(zip(numbers, self._pool.map(self._pixels, numbers), strict=True))
            if len(kept := np.flatnonzero(~self.unread[batch].any(axis=1))):
                both = np.array([list(map(pixels.get, pair)) for pair in batch[kept]])
                for field, each in zip(found, judged(torch.from_numpy(both)), strict=True):
                    field[start + kept] = each.numpy()
        return found

    def _pixels(self, number: int) -> np.ndarray | None:
        with suppress(InputError):
            if not self.unread[number]:
                return to_compare(self._find(number))
        self.unread[number] = True
        return None

    def compare_likeliest(self, pairs: np.ndarray, frames: np.ndarray) -> None:
        failed = np.zeros(len(self.unread), int)
        for start in range(0, len(pairs), BATCH):
            part = np.arange(start, min(start + BATCH, len(pairs)))
            part = part[(failed[pairs[part]] < MOST_FAILED).any(axis=1) | (part < FEW)]
            self._compare(pairs[part], frames[part])
            np.add.at(failed, pairs[part][self.results(pairs[part])[:, 1] == 0], 1)

    def passed(self, pairs: np.ndarray, limits: np.ndarray) -> np.ndarray:
        excess, agrees, *_ = self.results(np.sort(pairs, axis=1)).T
        return (agrees == 1) & (excess < limits[pairs].min(axis=1))

    def compare(self, pairs: np.ndarray) -> None:
        pairs = np.sort(pairs, axis=1)
        new = pairs[[each not in self._known for each in _tuples(pairs)]]
        frames, agreement = self.glanced(new)[2:]
        self._compare(new[agreement > 0], frames[agreement > 0])

    def results(self, pairs: np.ndarray) -> np.ndarray:
        """The fields of each `Comparison`, (pairs, 4)."""
        return np.reshape([self._known.get(e, Comparison()) for e in _tuples(pairs)], (-1, 4))

    def _compare(self, pairs: np.ndarray, frames: np.ndarray) -> None:
        def one(pair: Pair, own: np.ndarray) -> Comparison:
            with suppress(InputError):
                return compared(self._opened(pair[0]), self._opened(pair[1]), own)
            return Comparison()

        for start in range(0, len(pairs), BATCH):
            interruption_point()
            part = list(_tuples(pairs[start : start + BATCH]))
            self._known.update(zip(part, self._pool.map(one, part, frames[start:]), strict=True))


def _tuples(pairs: np.ndarray) -> Iterable[Pair]:
    return ((first, second) for first, second in pairs.tolist())


def _limits(count: int, pairs: np.ndarray, results: np.ndarray) -> np.ndarray:
    """The excess that each picture's copies may have."""
    _, agrees, is_second_shot, _ = results.T == 1
    sets = joined(count, pairs[agrees])
    ends = sets[pairs[is_second_shot]]
    crowded = np.isin(sets, ends[ends[:, 0] != ends[:, 1]])
    crowded |= crowded.sum() > max(MANY_SECOND_SHOTS[0] * count, MANY_SECOND_SHOTS[1])
    return np.where(crowded, BESIDE_SECOND_SHOTS, PLAUSIBLE)


def _best(linked: np.ndarray, ranks: np.ndarray, tests: _Tests, limits: np.ndarray) -> np.ndarray:
    """Each is compared with the best of its set itself. A crop of two pictures does not join them."""
    best, left = np.arange(len(linked)), np.argsort(ranks)
    while len(left):
        _, first, own = np.unique(linked[left], return_index=True, return_inverse=True)
        pairs = np.column_stack([left[first][own], left])[first[own] != np.arange(len(left))]
        tests.compare(pairs)
        agree = tests.passed(pairs, limits)
        best[pairs[agree, 1]], left = pairs[agree, 0], pairs[~agree, 1]
    return best


def _needed(count: int, pairs: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Where pictures differ in small things on purpose, it takes more to be one picture.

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
