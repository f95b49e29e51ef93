"""Every picture's hits in an aspect, in one pass."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.chances import Scale, way_of
from aspect_fsl.close_points import NOTHING, Keys, closest
from aspect_fsl.data.cells import shown
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.scope import unscoped
from aspect_fsl.model.short_vectors import ShortVectors
from aspect_fsl.search import bulk
from aspect_fsl.search.asking import Query
from aspect_fsl.search.duplicates import every_set
from aspect_fsl.search.filters import as_filter
from aspect_fsl.search.one_per import repeated_column
from aspect_fsl.search.respects import named_codes, recalled, told
from aspect_fsl.search.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

MOST_HITS = 1000
LENGTH = 128
# From cut vectors, so many more candidates are taken, and measured by the whole ones.
SPARE = 16
MOST_VALUES = 2**22


def neighbours(now: Snapshot, asked: Query) -> "pd.DataFrame":
    import pandas as pd

    if asked.top_k > MOST_HITS:
        raise InputError(f"The limit is {MOST_HITS:,} neighbours of each picture; ask for fewer.")
    ids = now.view.select()
    names, hashes = bulk.names_and_hashes(now, ids)
    count = min(asked.top_k, len(ids))
    places = np.full((len(ids), count), NOTHING, np.int32)
    distances, scores = np.zeros((2, *places.shape), np.float32)
    asked = replace(_plain(now, asked), top_k=max(count, 1))
    for block, *found in _found(now, asked, ids, hashes) if count else ():
        for whole, part in zip((places, distances, scores), found, strict=True):
            whole[block.numpy(), : part.shape[1]] = part.numpy()
    kept = (places != NOTHING) & (scores >= (asked.min_score or 0))
    # Each name is held once, however many rows have it.
    columns = {
        "file_name": pd.Series(names.repeat(kept.sum(axis=1)), dtype=object, copy=False),
        "rank": kept.cumsum(axis=1, dtype=np.int32)[kept],
        "neighbour": pd.Series(names[places[kept]], dtype=object, copy=False),
        "distance": distances[kept],
        "score": scores[kept],
    }
    return pd.DataFrame(columns, copy=False)


def _plain(now: Snapshot, asked: Query) -> Query:
    """With a saved search's aspect and filter, as for a query that is not its own."""
    found = recalled(now, asked, for_any=True)
    if found.text or found.focus or found.changes:
        raise InputError(
            f"{asked.aspect} is a saved search with words or a change, which neighbours does not take; "
            "name the aspect itself."
        )
    return found


def _found(
    now: Snapshot, asked: Query, ids: np.ndarray, hashes: np.ndarray
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """The places of some pictures, and the places, distances and scores of their hits."""
    aspect, where = told(now, asked), as_filter(now, asked.where)
    numbers = torch.from_numpy(_numbers(now, asked.one_per, ids, hashes))
    passing = torch.from_numpy(np.flatnonzero(np.isin(ids, now.view.select(where))))
    short = ShortVectors.of(aspect, now.basis.sample, LENGTH)
    queries = torch.from_numpy(bulk.measured(now, ids, short, named_codes(now)))
    keys = Keys(numbers, numbers[passing], bool(asked.one_per))
    count, measure = (
        asked.top_k + SPARE * (not short.exact),
        _Measure(now, aspect, short, queries, ids),
    )
    for block, found in closest(
        queries, queries if where is None else queries[passing], count, keys, asked.top_k
    ):
        distances, scale = measure(block, places := passing[found])
        distances, order = distances.masked_fill(found == NOTHING, torch.inf).sort(stable=True)
        distances, order = distances[:, : asked.top_k], order[:, : asked.top_k]
        places = places.gather(1, order).masked_fill(distances.isinf(), NOTHING)
        yield block, places, distances, scale(distances)


def _numbers(now: Snapshot, one_per: str | None, ids: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Pictures that share one are never each other's hits."""
    files = np.unique(hashes, return_inverse=True)[1]
    if not one_per:
        return files
    if not (column := repeated_column(now, one_per)):
        return every_set(now)[0].best.astype(np.int64)
    cells = (shown(row.get(column, "")) for some in bulk.chunks(ids) for row in now.view.rows(some))
    known = {"": 0}
    codes = np.fromiter((known.setdefault(each, len(known)) for each in cells), np.int64, len(ids))
    return np.where(codes > 0, codes, len(known) + files)


class _Measure:
    """The distances that a search would give, and their scale."""

    def __init__(
        self, now: Snapshot, aspect: Aspect, short: ShortVectors, points: Tensor, ids: np.ndarray
    ) -> None:
        self.now, self.aspect, self.short, self.points, self.ids = now, aspect, short, points, ids
        self.inner, self.probes = unscoped(aspect)[0], now.probes
        self.way, self.usual = way_of(self.inner, False), self.inner.points(self.probes)[0].cpu()
        self.has_points = all(term.has_exact_points for _, term in aspect.terms)

    def __call__(self, block: Tensor, places: Tensor) -> tuple[Tensor, Scale]:
        if not self.has_points:
            return self._one_by_one(block, places)
        if self.short.axes is None:
            asked = self.points[block]
            step = max(1, MOST_VALUES // places[0].numel() // asked.shape[1])
            parts = zip(places.split(step), asked.split(step), strict=True)
            gaps = torch.cat(
                [(self.points[e] - own[:, None]).square().sum(dim=2) for e, own in parts]
            )
        else:
            distinct, inverse = torch.cat([block[:, None], places], dim=1).unique(
                return_inverse=True
            )
            work = self.now.work(self.aspect.points)
            whole = torch.from_numpy(self.now.view.apply(work, self.ids[distinct.numpy()]))
            bulk.let_go(self.now)
            asked = whole[inverse[:, 0]]
            gaps = _gaps(asked, whole).gather(1, inverse[:, 1:])
        # A scope's number comes last.
        return gaps, Scale(self.way, _gaps(asked[:, : self.usual.shape[1]], self.usual))

    def _one_by_one(self, block: Tensor, places: Tensor) -> tuple[Tensor, Scale]:
        gaps, usual = [], []
        for own in torch.cat([block[:, None], places], dim=1).numpy():
            parts = self.now.reader.parts(self.now.stored(self.ids[own]))[None]
            gaps.append(self.aspect.distances(parts[:, :1], parts[:, 1:]))
            usual.append(self.inner.distances(parts[:, :1], self.probes))
        bulk.let_go(self.now)
        return torch.cat(gaps).cpu(), Scale(self.way, torch.cat(usual))


def _gaps(some: Tensor, others: Tensor) -> Tensor:
    some, others = some - some[0], others - some[0]
    lengths = some.square().sum(dim=1, keepdim=True) + torch.linalg.vector_norm(others, dim=1) ** 2
    return torch.addmm(lengths, some, others.T, alpha=-2).relu_()
