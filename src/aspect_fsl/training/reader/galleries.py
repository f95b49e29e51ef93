"""What a user might show of a labelled collection, drawn at random."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.sampling import sample_tasks
from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.basis import LEAST_PICTURES, SAMPLE
from aspect_fsl.model.discovery import discovered
from aspect_fsl.model.evidence import Way
from aspect_fsl.model.fits import Fit
from aspect_fsl.model.reader import Reader

# Each collection also serves in so many parts, so that no one basis is learned by heart.
PARTS = 3
# How often the aspect is one that is discovered. Users mean such aspects, and few tables have them.
DISCOVERED = 0.25
# A value with fewer pictures is never asked for.
LEAST_OF_VALUE = 3
MOST_VALUES, TRIPLETS = 10, 3000


class Gallery:
    """Some pictures with their blocks.

    Args:
        columns: The number of each picture's value in each aspect, or `NONE`, (pictures, aspects).
    """

    def __init__(self, reader: Reader, embeddings: Tensor, columns: np.ndarray) -> None:
        self.embeddings, self.fits = embeddings, reader.fit_basis(embeddings)
        self.bare = reader.bare_code(bool(self.fits.basis.sample.raw.shape[1]))
        self.columns = np.column_stack([_common(each) for each in columns.T])
        self.columns = self.columns[:, [len(set(each) - {NONE}) > 1 for each in self.columns.T]]

    @cached_property
    def bare_points(self) -> list[Tensor]:
        return self.bare(self.fits.basis.sample)

    @cached_property
    def plain(self) -> Tensor:
        """Between each two pictures."""
        points = self.fits.basis.plain.points(self.fits.basis.sample[None])[0]
        return torch.cdist(points, points).square()

    @cached_property
    def _discovered(self) -> list[np.ndarray]:
        named = (each for each in discovered(self.fits) if isinstance(each, Fit))
        found = (
            _common(e.sorting(self.fits.basis.sample)[:, 1].long().cpu().numpy()) for e in named
        )
        return [each for each in found if len(set(each) - {NONE}) > 1]

    @cached_property
    def triplets(self) -> dict[int, np.ndarray]:
        """By column, queries with an answer, and with a negative that is like them in another column."""
        names = list(map(str, range(self.columns.shape[1])))
        if not (tasks := sample_tasks(self.columns, names, TRIPLETS, np.random.default_rng(0))):
            return {}
        ids = np.column_stack([tasks.query, *map(tasks.candidate, (tasks.answer, tasks.negative))])
        return {int(each): ids[tasks.aspect == each] for each in np.unique(tasks.aspect)}

    def column(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """Each picture's value in one aspect, and in the others."""
        return self.columns[:, place], np.delete(self.columns, place, axis=1)

    def any_aspect(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if rng.random() < DISCOVERED and self._discovered:
            return self._discovered[rng.integers(len(self._discovered))], self.columns
        return self.column(int(rng.integers(self.columns.shape[1])))

    def shown(
        self, way: Way, values: np.ndarray, others: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The places of each group's pictures. Of marks, the first like is the query."""
        order = rng.permutation(np.flatnonzero(values != NONE))
        if way == Way.MARKS:
            count, query = rng.choice([1, 2, 4, 10, 20, 20, 30]), order[0]
            near = order[1:][self.plain[query, order[1:]].argsort().cpu().numpy()]
            # The first hits, or some among more of them, as in a second round.
            near = rng.permutation(near[: min(count * rng.choice([1, 1, 4]), len(near) // 2)])[
                :count
            ]
            marked = np.append(query, near)
            return [
                marked[values[marked] == values[query]],
                marked[values[marked] != values[query]],
            ]
        if way == Way.EXAMPLES and rng.random() < 0.8:
            # As equal in all else as the collection allows.
            order = order[(others[order] != others[order[0]]).sum(axis=1).argsort(kind="stable")]
        count = MOST_VALUES if way == Way.LABELS else rng.choice([2, 3, 4, 4, 4, 6])
        shots = rng.choice(
            {Way.EXAMPLES: [1], Way.GROUPS: [2, 2, 3, 5], Way.LABELS: [1, 1, 2, 3]}[way]
        )
        chosen = list(dict.fromkeys(values[order]))[:count]
        return [
            (own := order[values[order] == each])[: min(shots, len(own) - 1)] for each in chosen
        ]


def _common(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(counts[places] >= LEAST_OF_VALUE, values, NONE)


def galleries(
    reader: Reader, embeddings: Tensor, columns: np.ndarray, seed: int
) -> Iterator[Gallery]:
    """The collection's sample, and then parts of it that lack some values. Each has an aspect."""
    rng = np.random.default_rng(seed)
    for part in range(1 + PARTS):
        rows, column = rng.permutation(len(columns)), columns[:, rng.integers(columns.shape[1])]
        if part:
            kept = rng.permutation(np.unique(column))
            kept = kept[: max(2, round(len(kept) * rng.uniform(0.4, 1)))]
            rows = rows[np.isin(column[rows], kept) & (rng.random(len(rows)) < rng.uniform(0.5, 1))]
        if len(rows := rows[:SAMPLE]) >= LEAST_PICTURES:
            gallery = Gallery(reader, embeddings[rows], columns[rows])
            yield from [gallery] * bool(gallery.columns.size)


def padded(tasks: list[list[np.ndarray]]) -> tuple[Tensor, Tensor]:
    """The places of the pictures that each task shows, and their groups, as `Evidence` takes them."""
    places = np.zeros((len(tasks), max(sum(map(len, each)) for each in tasks)), np.int64)
    members = np.zeros((*places.shape, max(map(len, tasks))), np.float32)
    for row, groups in enumerate(tasks):
        numbers = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        places[row, : len(numbers)] = np.concatenate(groups)
        members[row, np.arange(len(numbers)), numbers] = 1
    return torch.from_numpy(places), torch.from_numpy(members)
