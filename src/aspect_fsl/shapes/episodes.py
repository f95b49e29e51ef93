"""Episodes over the grid of shapes (Trinh 2022, sections 5.1.3, 5.1.4 and 6.1)."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import combinations, cycle
from typing import Any

import numpy as np

from aspect_fsl.data.tasks import Tasks, from_previous_task
from aspect_fsl.shapes.attributes import ATTRIBUTES, value_grid

SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}
VALUES = 6
GRID_SHAPE = (VALUES,) * len(ATTRIBUTES)
Episode = dict[str, Any]


def lines(aspect: int) -> np.ndarray:
    """The ids of shapes that are equal in all but this aspect, (1296, 6), by value."""
    ids = np.arange(np.prod(GRID_SHAPE)).reshape(GRID_SHAPE)
    return np.moveaxis(ids, aspect, -1).reshape(-1, VALUES)


def split_shapes(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For each split a mask over the shapes, with no shape in two.

    A random fifth of the grid would hold almost no complete auxiliary set, so validation and test
    take whole lines, equally for each attribute.
    """
    free = np.ones(np.prod(GRID_SHAPE), dtype=bool)
    held = {"validation": ~free, "test": ~free}
    for along in cycle([lines(aspect) for aspect in range(len(ATTRIBUTES))]):
        unfilled = [split for split, mask in held.items() if mask.mean() < SHARES[split]]
        if not unfilled:
            break
        for split in unfilled:
            line = rng.choice(
                along[(free | held[split])[along].all(axis=1) & free[along].any(axis=1)]
            )
            held[split][line], free[line] = True, False
    return {"train": free, **held}


def sample_episodes(
    count: int, allowed: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, list[Episode]]:
    """`count` episodes for each combination of three aspects, split 60/20/20; no triplet twice.

    Args:
        allowed: For each split, a mask of the shapes that it may use.
    """
    used: set[frozenset[int]] = set()
    splits: dict[str, list[Episode]] = {}
    for split, share in SHARES.items():
        episodes, sets = [], cache(partial(_auxiliary_sets, allowed[split]))
        for aspects in combinations(range(len(ATTRIBUTES)), 3):
            fresh = (
                each for each in _triplets(aspects, allowed[split], rng) if _is_new(each[0], used)
            )
            for _ in range(max(1, round(count * share))):
                episodes.append(_tasks(*next(fresh), sets, rng))
        first = sum(map(len, splits.values()))
        splits[split] = [
            {"episode": first + number, "tasks": episodes[index]}
            for number, index in enumerate(rng.permutation(len(episodes)))
        ]
    return splits


def _is_new(triplet: list[int], used: set[frozenset[int]]) -> bool:
    before = len(used)
    used.add(frozenset(triplet))
    return len(used) > before


def _triplets(
    aspects: Sequence[int], allowed: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[list[int], list[int]]]:
    """Table 5.1: (a0, b0, c0), (a0, b1, c1), (a1, b1, c0), with the aspects in their roles."""
    starts = value_grid()[allowed]
    while True:
        first = rng.choice(starts, 4096)
        other = (first + rng.integers(1, VALUES, first.shape)) % VALUES
        roles = rng.permuted(np.tile(aspects, (len(first), 1)), axis=1)
        a, b, c = (np.eye(len(ATTRIBUTES), dtype=bool)[role] for role in roles.T)
        members = first, np.where(b | c, other, first), np.where(a | b, other, first)
        ids = np.stack(
            [np.ravel_multi_index(tuple(each.T), GRID_SHAPE) for each in members], axis=1
        )
        inside = allowed[ids].all(axis=1)
        yield from zip(ids[inside].tolist(), roles[inside].tolist(), strict=True)


_GRID = value_grid()


def _auxiliary_sets(allowed: np.ndarray, aspect: int, *values: int) -> np.ndarray:
    """The allowed lines without these values."""
    sets = np.delete(lines(aspect), values, axis=1)
    return sets[allowed[sets].all(axis=1)]


def _tasks(
    triplet: list[int],
    aspects: list[int],
    sets: Callable[..., np.ndarray],
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    tasks = []
    for turn, aspect in enumerate(aspects):
        query, answer, negative = triplet[turn:] + triplet[:turn]
        # The four other values: one of the query's would make a second right answer.
        auxiliary = rng.choice(sets(aspect, *_GRID[[query, negative], aspect].tolist()))
        candidates = rng.permutation([answer, negative, *auxiliary]).tolist()
        tasks.append(
            {
                "aspect": list(ATTRIBUTES)[aspect],
                "query": query,
                "candidates": candidates,
                "answer": candidates.index(answer),
                "negative": candidates.index(negative),
            }
        )
    return tasks


def as_tasks(episodes: Sequence[Episode]) -> Tasks:
    """Stored episodes as tasks in the support form."""
    rows = [task for episode in episodes for task in episode["tasks"]]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    candidates = columns["candidates"]
    places = np.arange(candidates.shape[1])
    auxiliary = (places != columns["answer"][:, None]) & (places != columns["negative"][:, None])
    other_examples = candidates.copy()
    other_examples[auxiliary] = from_previous_task(
        candidates[auxiliary].reshape(len(rows), -1)
    ).ravel()
    return Tasks(
        **columns,
        examples=candidates,
        other_examples=other_examples,
        relaxed=np.zeros(len(rows), dtype=bool),
        per_episode=3,
    )
