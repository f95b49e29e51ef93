"""The sets of copies in an index. Its embeddings say which pairs are worth comparing pixel by pixel."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.scan import Measure
from aspect_fsl.data import copies
from aspect_fsl.data.listing import some
from aspect_fsl.ingest.thumbnails import original
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.basis import Basis
from aspect_fsl.model.blocks import Features, joined, principal_axes
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import check_header
from aspect_fsl.search.bulk import measured, names_and_hashes
from aspect_fsl.search.snapshot import Snapshot

AXES, SHRINKAGE = 128, 0.003
# Of the usual gap: for a pair to be compared, and to count as copies if it cannot be.
WORTH_COMPARING, SURE = 0.8, 0.1


class Sets(NamedTuple):
    """
    Attributes:
        numbers: One for each picture, which its copies share.
        flaws: In how many ways each is worse than a copy of it, on average.
    """

    numbers: np.ndarray
    flaws: np.ndarray
    names: np.ndarray


def duplicates(now: Snapshot) -> list[list[str]]:
    """The largest set first."""
    numbers, flaws, names = every_set(now)

    def ranked() -> list[list[str]]:
        ids, places = now.view.select(), np.flatnonzero(np.bincount(numbers)[numbers] > 1)
        places = places[numbers[places].argsort(kind="stable")]

        def rank(place: int) -> tuple[float, ...]:
            # Of two equal files, "a.jpg" is likelier the first than "a (copy).jpg".
            return flaws[place], *(-each for each in sizes(now, ids[place])), len(names[place])

        groups = np.split(places, np.flatnonzero(np.diff(numbers[places])) + 1)
        found = [names[sorted(each, key=rank)].tolist() for each in groups if len(each)]
        return sorted(found, key=lambda each: (-len(each), each[0]))

    return list(map(list, now.memory.get("duplicates", now.view.version, ranked)))


def every_set(now: Snapshot) -> Sets:
    """Of all pictures, in the order of their names."""
    found, unread = now.memory.get(
        "sets of copies", now.view.version, lambda: _sets(now, now.view.select())
    )
    _warn_of(unread)
    return found


def copy_sets(now: Snapshot, ids: np.ndarray) -> Sets:
    found, unread = _sets(now, ids)
    _warn_of(unread)
    return found


def _warn_of(unread: list[str]) -> None:
    if unread:
        warnings.warn(
            f"Some files have changed or are gone ({some(sorted(unread))}), so only their embeddings "
            "were compared, which miss crops and mistake other colours for copies; bring them back, or "
            "index again.",
            stacklevel=2,
        )


def _sets(now: Snapshot, ids: np.ndarray) -> tuple[Sets, list[str]]:
    """And the names of the files that it could not read."""
    names, hashes = names_and_hashes(now, ids)
    _, first, file = np.unique(hashes, return_index=True, return_inverse=True)
    # In the store's order, which is far quicker to read.
    first, file = np.sort(first), first.argsort().argsort()[file]
    if len(first) < 2:
        return Sets(file, np.zeros(len(ids)), names), []
    missing = np.zeros(len(first), bool)

    def read(place: int) -> np.ndarray | None:
        with suppress(InputError):
            if not missing[place]:
                return copies.to_compare(_source(now, ids[first[place]]))
        missing[place] = True
        return None

    telling = now.once("to tell copies", lambda: _telling(now.basis))
    points = torch.from_numpy(measured(now, ids[first], telling))
    (pairs, gaps), _ = copies.close_pairs(points, points, WORTH_COMPARING)
    del points
    same, own = copies.tested(len(first), pairs, read)
    flaws, counts = (np.bincount(same.ravel(), e, len(first)) for e in (own.ravel(), None))
    flaws = np.where(missing, np.inf, flaws / counts.clip(min=1))
    same = np.concatenate([same, pairs[missing[pairs].any(axis=1) & (gaps < SURE)]])
    numbers = copies.joined(len(first), same)[file]
    return Sets(numbers, flaws[file].round(), names), names[first[missing]].tolist()


def _telling(basis: Basis) -> Measure:
    """Whitened, so that what is peculiar to a picture counts as much as what it is of."""
    parts, terms = basis.sample, [Features(each) for each in ("learned", "raw", "meaning")]
    raw = basis.reader.layout.sizes if parts.raw.shape[1] else []
    widths, features = (
        [parts.learned[0].numel(), *raw, parts.meaning.shape[1]],
        joined(terms, parts),
    )
    # What is learned ignores much on purpose.
    shares = features.new_tensor([0.0 if raw else 0.6, *(0.6 / len(raw) for _ in raw), 0.4])
    centre = features.mean(dim=0)
    spreads = torch.stack(
        [e.square().sum(dim=1).mean() for e in (features - centre).split(widths, 1)]
    )
    scales = (shares / (spreads + 1e-4)).sqrt().repeat_interleave(shares.new_tensor(widths).long())
    axes, variances = principal_axes(features * scales, AXES)
    axes = scales[:, None] * axes * (variances + SHRINKAGE).rsqrt()

    def points(some: Parts) -> Tensor:
        return F.normalize((joined(terms, some) - centre) @ axes, dim=-1)

    return points


def _source(now: Snapshot, id: int) -> Path | bytes:
    return original(now.view, now.view.pictures([id])[0])


def sizes(now: Snapshot, id: int) -> tuple[int, int]:
    """In pixels and in bytes."""
    with suppress(InputError, OSError):
        source = _source(now, id)
        return check_header(source), len(source) if isinstance(source, bytes) else os.stat(
            source
        ).st_size
    return 0, 0
