"""Split a catalog's images into training, validation and test, before any task is sampled."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.listing import some
from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
HELD_SHARE = 0.2
TRIES = 20
SPLIT_COLUMN = "split"
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["validation", "valid", "val", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], TEST),
}

Splits = dict[str, np.ndarray]


def split_images(
    catalog: Catalog,
    holdout: str | None,
    seed: int,
    usable: Callable[[Splits], bool] = bool,
    seen: ArrayLike = (),
) -> Splits:
    """The ids in each split. Copies of one picture never land in two.

    Whole values of `holdout` go to validation and test, a fifth each. Without it the table's own
    `split` column decides, or else the seed. A small collection may need a few draws before its
    splits are `usable`; the last draw stands if none is. `seen` has the hashes that a model has
    learned from already. They can be no test of it, so the others are held out first.
    """
    rng, is_seen = np.random.default_rng(seed), np.isin(catalog.hashes, seen)
    for _ in range(TRIES):
        splits = _as_splits(catalog, _places(catalog, holdout, is_seen, rng))
        if usable(splits):
            break
    return splits


def split_within(catalog: Catalog, classes: np.ndarray, seed: int, seen: ArrayLike = ()) -> Splits:
    """Hold out a fifth of each class's images for each split that the table does not give.

    A small class keeps two for training. Then the test gets two, and validation what is left.
    """
    rng, is_seen = np.random.default_rng(seed), np.isin(catalog.hashes, seen)
    own = own_splits(catalog)
    place = np.where(classes == NONE, NONE, TRAIN if own is None else own)
    fewest = {
        split: least for split, least in {TEST: 2, VALIDATION: 1}.items() if split not in place
    }
    for code in np.unique(classes[classes != NONE]):
        ids = np.flatnonzero((classes == code) & (place == TRAIN))
        left = _unseen_first(catalog.contents[ids], is_seen[ids], rng)
        share = max(2, round(HELD_SHARE * len(left)))
        for split, least in fewest.items():
            if (count := min(share, len(left) - 2)) >= least:
                place[ids[np.isin(catalog.contents[ids], left[:count])]] = split
                left = left[count:]
    return _as_splits(catalog, place)


def _as_splits(catalog: Catalog, place: np.ndarray) -> Splits:
    """Where copies of a picture got different places, only those in the most held-out one stay."""
    _, file = np.unique(catalog.contents, return_inverse=True)
    most_held = np.full(file.max() + 1, NONE)
    np.maximum.at(most_held, file, place)
    kept = place == most_held[file]
    return {name: np.flatnonzero(kept & (place == number)) for number, name in enumerate(SPLITS)}


def own_splits(catalog: Catalog) -> np.ndarray | None:
    """Each image's place according to the table's `split` column, if that names a training split."""
    if SPLIT_COLUMN not in catalog.table:
        return None
    place = np.array([SPLIT_NAMES.get(fold(value), NONE) for value in catalog.table[SPLIT_COLUMN]])
    return place if TRAIN in place else None


def check_splits(catalog: Catalog) -> None:
    """Warn of values that are no split, in a `split` column that has some that are."""
    if SPLIT_COLUMN not in catalog.table:
        return
    counts = catalog.table[SPLIT_COLUMN].value_counts()
    unknown = {value: count for value, count in counts.items() if fold(value) not in SPLIT_NAMES}
    if 0 < len(unknown) < len(counts):
        used = own_splits(catalog) is not None
        effect = "those rows are left out" if used else "with no train, the column is ignored"
        warnings.warn(
            f"In the column split, {sum(unknown.values()):,} rows have a value that is no split "
            f"({some(map(repr, unknown))}), and {effect}; write train, validation or test.",
            stacklevel=2,
        )


def _places(
    catalog: Catalog, holdout: str | None, is_seen: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    place = np.full(len(catalog), TRAIN)
    if holdout:
        groups = catalog.codes([holdout])[:, 0]
        if groups.max() < 1:
            raise InputError(f"--holdout {holdout} needs a column with at least two values.")
        place[groups == NONE] = NONE
        _hold_out(place, groups, is_seen, rng)
    elif (own := own_splits(catalog)) is not None:
        place = own
    _hold_out(place, catalog.contents, is_seen, rng)
    return place


def _unseen_first(groups: np.ndarray, is_seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The distinct groups in random order."""
    order = rng.permutation(np.unique(groups))
    return order[np.argsort(np.isin(order, groups[is_seen]), kind="stable")]


def _hold_out(
    place: np.ndarray, groups: np.ndarray, is_seen: np.ndarray, rng: np.random.Generator
) -> None:
    """Move whole groups from training to each split that is still empty, while one would remain."""
    left = _unseen_first(groups[place == TRAIN], is_seen[place == TRAIN], rng)
    count = max(1, round(HELD_SHARE * len(left)))
    for split in (TEST, VALIDATION):
        if split not in place and len(left) > count:
            place[(place == TRAIN) & np.isin(groups, left[:count])] = split
            left = left[count:]
