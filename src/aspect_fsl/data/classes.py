"""Draw N classes with K images each from labelled images."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.model.errors import InputError


@dataclass(frozen=True)
class Classes:
    """
    Attributes:
        members: The ids of all images, class after class.
        counts: How many each class has.
    """

    names: list[str]
    members: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, catalog: Catalog, label: str, ids: np.ndarray) -> "Classes":
        """The classes among these images; those without a label are left out, and copies count once."""
        codes = catalog.codes([label])[ids, 0]
        _, first = np.unique(np.stack([codes, catalog.copies[ids]]), axis=1, return_index=True)
        kept = np.sort(first[codes[first] != NONE])
        ids, codes = ids[kept], codes[kept]
        present, counts = np.unique(codes, return_counts=True)
        values = catalog.values(label)
        return cls([values[code] for code in present], ids[codes.argsort(kind="stable")], counts)

    def __len__(self) -> int:
        return len(self.names)

    def with_at_least(self, images: int) -> "Classes":
        kept = self.counts >= images
        names = [name for name, is_kept in zip(self.names, kept, strict=True) if is_kept]
        return Classes(names, self.members[kept.repeat(self.counts)], self.counts[kept])

    def require(self, classes: int, images: int, purpose: str) -> None:
        if len(self) < classes:
            raise InputError(f"{purpose} needs {classes} classes, but there are {len(self)}.")
        if self.counts.min() < images:
            smallest, short = self.counts.argmin(), (self.counts < images).sum()
            raise InputError(
                f"{purpose} needs {images} images in each class, but {self.names[smallest]!r} has "
                f"{self.counts[smallest]}"
                + (f", and {short - 1} more have too few." if short > 1 else ".")
            )

    def draw(self, classes: np.ndarray, images: int, rng: np.random.Generator) -> np.ndarray:
        """Distinct images of each of `classes`, (..., images). Only a class that is too small repeats."""
        counts = self.counts[classes]
        places = distinct_below(counts, images, rng)
        return self.members[(self.counts.cumsum()[classes] - counts)[..., None] + places]

    def episodes(self, count: int, ways: int, images: int, rng: np.random.Generator) -> np.ndarray:
        """Ids of shape (count, ways, images)."""
        return self.draw(distinct_below(np.full(count, len(self)), ways, rng), images, rng)

    def one_shot_tasks(
        self,
        count: int,
        ways: int,
        rng: np.random.Generator,
        support_form: bool,
        queries: "Classes | None" = None,
    ) -> Tasks:
        """A query and one image of each class, with those as examples or with none.

        Args:
            queries: Other images to ask about. A task about a class that has none is dropped.
        """
        classes = distinct_below(np.full(count, len(self)), ways, rng)
        drawn = self.draw(classes, 2, rng)
        answer = rng.integers(ways, size=count)
        query = drawn[np.arange(count), answer, 1]
        if queries is not None:
            asked = pd.Index(queries.names).get_indexer(self.names)[
                classes[np.arange(count), answer]
            ]
            drawn, answer, asked = (each[asked != NONE] for each in (drawn, answer, asked))
            query = queries.draw(asked, 1, rng)[:, 0]
        examples = drawn[:, : ways * support_form, 0]
        return Tasks(
            query=query,
            candidates=drawn[..., 0],
            examples=examples,
            other_examples=examples,
            answer=answer,
            negative=(answer + 1) % ways,
            aspect=np.full(len(query), "label"),
            relaxed=np.zeros(len(query), dtype=bool),
        )


def distinct_below(limits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each limit, `count` distinct numbers below it in random order; they cycle if it is less."""
    # Floyd's algorithm, whose cost does not grow with the limit.
    limits = limits[..., None]
    taken = np.minimum(limits, count)
    tops = limits - taken + np.arange(count)
    chosen = (rng.random(tops.shape) * (tops + 1)).astype(int)
    for place in range(1, count):
        used = (chosen[..., :place] == chosen[..., place, None]).any(axis=-1)
        chosen[used, place] = tops[used, place]
    order = (rng.random(tops.shape) + (np.arange(count) >= taken)).argsort(axis=-1)
    return np.take_along_axis(chosen, np.take_along_axis(order, np.arange(count) % taken, -1), -1)
