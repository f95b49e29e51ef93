"""Group the copies of one picture, also where they were saved again in another format or size."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from aspect_fsl.model.errors import InputError

SIZE = 64
# Of 255. Copies differ by no more than this anywhere in their 16 x 16 thumbnails.
TOLERANCE = 3
# Each picture is compared with so many that follow it in the order of brightness.
NEIGHBOURS = 64
# More different pictures that look the same are no copies: they differ in something small.
MOST_VERSIONS = 8


def copy_groups(hashes: np.ndarray, read: Callable[[int, int], Image.Image]) -> np.ndarray:
    """For each picture, the lowest hash among its copies.

    Args:
        read: From a picture's id and a size to its pixels.
    """

    def glance(id: int) -> bytes:
        try:
            picture = read(id, SIZE)
        except InputError:
            # It is like no other. Whatever needs its pixels names the fault.
            return hashlib.shake_128(hashes[id].tobytes()).digest(8 + 16 * 16 * 3)
        return hashlib.sha256(picture.tobytes()).digest()[:8] + picture.reduce(SIZE // 16).tobytes()

    distinct, ids, file = np.unique(hashes, return_index=True, return_inverse=True)
    known: dict[bytes, int] = {}
    thumbnails, version = np.empty((len(ids), 16 * 16 * 3), np.uint8), []
    with ThreadPoolExecutor(4) as pool:
        for part in np.array_split(ids, len(ids) // 1000 + 1):
            for each in pool.map(glance, part):
                version.append(known.setdefault(each[:8], len(known)))
                thumbnails[version[-1]] = np.frombuffer(each, np.uint8, offset=8)
    group = _alike(thumbnails[: len(known)])[version]
    lowest = np.full(len(known), distinct[-1])
    np.minimum.at(lowest, group, distinct)
    return lowest[group][file]


def _alike(thumbnails: np.ndarray) -> np.ndarray:
    order = thumbnails.sum(axis=1).argsort(kind="stable")
    own = np.arange(len(order))
    group, sparse = own.copy(), thumbnails[order, ::29].astype(np.int16)
    pairs = []
    for step in range(1, min(NEIGHBOURS + 1, len(order))):
        near = np.flatnonzero(abs(sparse[step:] - sparse[:-step]).max(axis=1) <= TOLERANCE)
        first, second = order[near], order[near + step]
        same = abs(thumbnails[first].astype(np.int16) - thumbnails[second]).max(axis=1) <= TOLERANCE
        pairs.append((first[same], second[same]))
    for first, second in pairs * 2:
        lower = np.minimum(group[first], group[second])
        np.minimum.at(group, first, lower)
        np.minimum.at(group, second, lower)
    return np.where(np.bincount(group)[group] <= MOST_VERSIONS, group, own)
