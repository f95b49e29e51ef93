"""Catalogs of small collections, whose pictures are made only when they are read."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.content import Made, content_hash
from aspect_fsl.data.split_names import SPLITS
from aspect_fsl.data.splits import Splits
from aspect_fsl.generator import changes, drawn, solids
from aspect_fsl.generator.layout import IMAGES, VALUES, Painter, Plan, plan
from aspect_fsl.generator.tasks import collection_tasks
from aspect_fsl.model.errors import InputError
from aspect_fsl.shapes import drawing

COLLECTIONS = 2400
CHANGED_COLLECTIONS = 300
MOST_COLLECTIONS = 20_000
HELD_COLLECTIONS = 60
# The share of each kind of collection in what each name stands for.
GENERATED = {
    "generated": {"figures": 0.33, "tokens": 0.3, "solids": 0.22, "rings": 0.15},
    "generated-rings": {"plain rings": 1.0},
}
KINDS: dict[str, tuple[Mapping[str, float], Callable[..., Painter]]] = {
    **{kind: (odds, partial(drawn.drawn_painter, kind=kind)) for kind, odds in drawn.ODDS.items()},
    "plain rings": (drawn.ODDS["rings"], partial(drawn.drawn_painter, kind="rings", plain=True)),
    "solids": (solids.ODDS, solids.solid_painter),
}


@dataclass(frozen=True, eq=False)
class Collections(Catalog):
    """Each collection's pictures are consecutive.

    Attributes:
        codes_within: Each picture's values within its collection, (collections, IMAGES, ASPECTS).
        splits: The ids in each split.
    """

    codes_within: np.ndarray = field(kw_only=True)
    splits: Splits = field(kw_only=True)


@dataclass(frozen=True)
class _Design:
    """
    Attributes:
        seed: Stands for everything that the collection's pictures depend on.
        painter: Takes a generator, the plan, the side of the pictures and their background.
    """

    seed: list[int]
    plan: Plan
    painter: Callable[[np.random.Generator, Plan, int, Sequence[int]], Painter]


def generated(name: str, count: int | None = None) -> Collections:
    """`count` collections for training, and others that are always the same for validation and test."""
    kinds = GENERATED[name]

    def design(seed: list[int]) -> _Design:
        rng = np.random.default_rng([*seed, 0])
        odds, painter = KINDS[rng.choice(list(kinds), p=list(kinds.values()))]
        return _Design(seed, plan(rng, odds), lambda rng, plan, size, _: painter(rng, plan, size))

    counts = dict.fromkeys(SPLITS, HELD_COLLECTIONS) | {"train": count or COLLECTIONS}
    place = list(GENERATED).index(name)
    return _catalog(
        name,
        {
            split: [design([place, SPLITS.index(split), number]) for number in range(each)]
            for split, each in counts.items()
        },
    )


def changed(
    catalog: Catalog, splits: Splits, count: int | None = None, seed: int = 0
) -> Collections:
    """Collections of changed pictures, each of which draws on one of these splits alone."""

    def design(ids: np.ndarray, number: int) -> _Design:
        rng = np.random.default_rng([seed, number])
        chosen = rng.permutation(ids)[:VALUES]

        def painter(
            rng: np.random.Generator, plan: Plan, size: int, background: Sequence[int]
        ) -> Painter:
            return changes.changes_painter(
                rng, plan, [catalog.read(id, size, background) for id in chosen]
            )

        contents = catalog.hashes[chosen].view(np.uint64).tolist()
        return _Design([seed, number, *contents], plan(rng, changes.ODDS, len(chosen)), painter)

    designs = {}
    for split, ids in splits.items():
        distinct = ids[np.unique(catalog.hashes[ids], return_index=True)[1]]
        if len(distinct) < 2:
            raise InputError(
                f"The {split} split of {catalog.name} has fewer than 2 different images, so no task can "
                "be made by changing them; add images."
            )
        each = (count or CHANGED_COLLECTIONS) if split == "train" else HELD_COLLECTIONS
        designs[split] = [design(distinct, number) for number in range(each)]
    return _catalog(catalog.name, designs)


def _catalog(name: str, by_split: Mapping[str, list[_Design]]) -> Collections:
    designs: list[_Design] = []
    splits, episodes = {}, {}
    for split, own in by_split.items():
        splits[split] = len(designs) * IMAGES + np.arange(len(own) * IMAGES)
        designs += own
        if split != "train":
            tasks = collection_tasks([each.plan for each in own], np.random.default_rng(0))
            episodes[split] = tasks.renumbered(splits[split])
    return Collections(
        name,
        [f"{id // IMAGES}-{id % IMAGES}" for id in range(len(designs) * IMAGES)],
        _Pictures(designs),
        episodes=episodes,
        codes_within=np.stack([each.plan.codes for each in designs]),
        splits=splits,
    )


class _Pictures(Sequence[Made]):
    def __init__(self, designs: list[_Design]) -> None:
        self._designs = designs
        self._painter = lru_cache(maxsize=16)(self._new_painter)
        # The code counts as content, so that no cached feature outlives a change to it.
        files = [*sorted(Path(__file__).parent.glob("*.py")), Path(drawing.__file__)]
        self._code = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

    def __len__(self) -> int:
        return len(self._designs) * IMAGES

    def __getitem__(self, id: Any) -> Any:
        number, row = divmod(int(id), IMAGES)
        hash = content_hash(repr((self._code, self._designs[number].seed, row)).encode())
        return Made(hash, partial(self._draw, number, row))

    def _new_painter(self, number: int, size: int, background: tuple[int, ...]) -> Painter:
        design = self._designs[number]
        return design.painter(
            np.random.default_rng([*design.seed, 1]), design.plan, size, background
        )

    def _draw(
        self, number: int, row: int, size: int | None, background: Sequence[int]
    ) -> Image.Image:
        design = self._designs[number]
        paint = self._painter(number, size or drawing.SIZE, tuple(background))
        return paint(design.plan.codes[row], np.random.default_rng([*design.seed, 2 + row]))
