"""The sets of copies in an index. Its embeddings say which pairs are worth comparing pixel by pixel."""

import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.scan import Measure
from aspect_fsl.data import copies
from aspect_fsl.data.copy_candidates import close_pairs
from aspect_fsl.data.listing import some
from aspect_fsl.data.same_picture import WHOLE, Box
from aspect_fsl.ingest.changes import named_picture
from aspect_fsl.ingest.thumbnails import original
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.basis import Basis
from aspect_fsl.model.blocks import Features, joined, principal_axes
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.bulk import measured, names_and_hashes
from aspect_fsl.search.snapshot import Snapshot

AXES, SHRINKAGE = 128, 0.003
# Of the usual gap, for a pair to be compared.
WORTH_COMPARING = 0.8
# So many pairs take a moment. A small sample cannot say what gap is usual.
ALWAYS_COMPARED = 1500


class Duplicates(list[str]):
    """The file names of one set, the best first.

    Attributes:
        spare: Those that are copies of an earlier one, and show nothing that it does not.
        differences: For each of the others but the first, the boxes in which it differs from the first.
    """

    def __init__(
        self, names: list[str], spare: list[str], differences: dict[str, list[Box]]
    ) -> None:
        super().__init__(names)
        self.spare, self.differences = spare, differences


def duplicates(now: Snapshot, edited: bool = False) -> list[Duplicates]:
    """The largest set first."""
    sets, names = every_set(now)

    def ranked() -> list[Duplicates]:
        numbers = sets.edited if edited else sets.best
        places = np.flatnonzero(np.bincount(numbers)[numbers] > 1)
        # Of two equal files, "a.jpg" is likelier the first than "a (copy).jpg".
        lengths = np.array([len(each) for each in names[places]])
        places = places[np.lexsort([lengths, sets.rank[places], numbers[places]])]
        groups = np.split(places, np.flatnonzero(np.diff(numbers[places])) + 1)
        found = [_described(now, names[each], sets.best[each]) for each in groups if len(each)]
        return sorted(found, key=lambda each: (-len(each), each[0]))

    kept = now.memory.get(("duplicates", edited), now.view.version, ranked)
    return [Duplicates(each, [*each.spare], {**each.differences}) for each in kept]


def _described(now: Snapshot, names: np.ndarray, best: np.ndarray) -> Duplicates:
    def boxes(name: str) -> list[Box]:
        with suppress(InputError):
            both = (original(now.view, named_picture(now.view, each)) for each in (names[0], name))
            return copies.where_they_differ(*both)
        return [WHOLE]

    is_first = np.diff(best, prepend=-1) != 0
    edited = {name: boxes(name) for name in names[is_first][1:].tolist()}
    return Duplicates(names.tolist(), names[~is_first].tolist(), edited)


def every_set(now: Snapshot) -> tuple[copies.Sets, np.ndarray]:
    """Of all pictures in the order of their names, and those names."""
    found = now.memory.get(
        "sets of copies", now.view.version, lambda: _sets(now, now.view.select(), ALWAYS_COMPARED)
    )
    _warn_of_unread(*found)
    return found


def copy_sets(now: Snapshot, ids: np.ndarray) -> copies.Sets:
    _warn_of_unread(*(found := _sets(now, ids)))
    return found[0]


def _warn_of_unread(sets: copies.Sets, names: np.ndarray) -> None:
    if sets.unread.any():
        warnings.warn(
            f"Some files have changed or are gone ({some(sorted(names[sets.unread]))}), so their copies "
            "were not sought; bring them back, or index again.",
            stacklevel=2,
        )


def _sets(now: Snapshot, ids: np.ndarray, least: int = 0) -> tuple[copies.Sets, np.ndarray]:
    names, hashes = names_and_hashes(now, ids)
    _, first, file = np.unique(hashes, return_index=True, return_inverse=True)
    # In the store's order, which is far quicker to read.
    first, file = np.sort(first), first.argsort().argsort()[file]
    pairs = np.zeros((0, 2), int)
    if len(first) > 1:
        telling = now.once("to tell copies", lambda: _telling(now.basis))
        pairs = _close(torch.from_numpy(measured(now, ids[first], telling)), least)
    sets = copies.sets_among(len(first), pairs, lambda place: _source(now, ids[first[place]]))
    return copies.Sets(*(each[file] for each in sets)), names


def _close(points: Tensor, least: int) -> np.ndarray:
    return close_pairs(points, points, WORTH_COMPARING, least)[0]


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
    return copies.sizes(partial(_source, now), id)
