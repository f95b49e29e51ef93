"""Split a catalog's images into training, validation and test, before any task is sampled.

Pictures are placed in *units*: the groups of `Catalog.contents`, or the true copies within a group that
is too large to keep together. Every picture that has a place keeps one.
"""

import warnings
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.copies import joined
from aspect_fsl.data.listing import some
from aspect_fsl.data.split_names import SPLIT_COLUMN, SPLITS, TEST, TRAIN, VALIDATION, split_named
from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.errors import InputError

HELD_SHARE = 0.2
TRIES = 20
# Of each split's size, what must be left when look-alikes are kept together.
LEAST_SHARES = np.array([0.5, 0.25, 0.25])
# The pictures of a class that are worth a place in each split.
FEWEST = np.array([2, 1, 2])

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
    units = catalog.contents
    while True:
        finer = _finer(catalog, units, np.ones(len(catalog), bool))
        for _ in range(TRIES):
            least = np.zeros(len(SPLITS))
            if finer is not None:
                apart = _places(catalog, catalog.copies, holdout, is_seen, deepcopy(rng))
                least = LEAST_SHARES * _sizes(apart)
            place = _places(catalog, units, holdout, is_seen, rng)
            if (_sizes(place) >= least).all() and usable(_as_splits(place)):
                return _reported(catalog, place, holdout)
        if finer is None:
            return _reported(catalog, place, holdout)
        units = finer


def split_within(catalog: Catalog, classes: np.ndarray, seed: int, seen: ArrayLike = ()) -> Splits:
    """Hold out a fifth of each class's images for each split that the table does not give.

    A small class keeps two for training. Then the test gets two, and validation what is left.
    """
    own, is_seen = own_splits(catalog), np.isin(catalog.hashes, seen)
    given = np.where(classes == NONE, NONE, TRAIN if own is None else own)
    # Copies count once in a class.
    counted = ~pd.DataFrame({"class": classes, "copy": catalog.copies, "at": given}).duplicated()

    def drawn(units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        place, rng = _together(given, units), np.random.default_rng(seed)
        _hold_out_of_each(place, np.where(counted, classes, NONE), units, is_seen, rng)
        sizes = np.zeros((classes.max() + 1, len(SPLITS)), int)
        np.add.at(sizes, (classes[used := counted & (place != NONE)], place[used]), 1)
        return place, sizes

    units, (_, apart) = catalog.contents, drawn(catalog.copies)
    least = np.minimum(apart, FEWEST)
    least[:, TRAIN] = np.maximum(least[:, TRAIN], LEAST_SHARES[TRAIN] * apart[:, TRAIN])
    while True:
        place, sizes = drawn(units)
        is_short = sizes < least
        # Some classes are enough to validate on.
        is_short[:, VALIDATION] &= not sizes[:, VALIDATION].any()
        finer = _finer(catalog, units, np.isin(classes, np.flatnonzero(is_short.any(axis=1))))
        if finer is None:
            return _reported(catalog, place, None)
        units = finer


def own_splits(catalog: Catalog) -> np.ndarray | None:
    """Each image's place according to the table's `split` column, if that leaves some to train on.

    With no training split, the rows that name no split are that, or else those of validation.
    """
    if SPLIT_COLUMN not in catalog.table:
        return None
    place = np.array(list(map(split_named, catalog.table[SPLIT_COLUMN])), int)
    if TRAIN not in place and len(kinds := np.unique(place[listed := _has_cells(catalog)])) > 1:
        place[listed & (place == kinds[0])] = TRAIN
    return place if TRAIN in place else None


def training_part(catalog: Catalog) -> Catalog:
    """Its training split, if it has one. That is all that may be learned from without a run."""
    own = own_splits(catalog)
    return catalog if own is None else catalog.subset(np.flatnonzero(own == TRAIN))


def check_splits(catalog: Catalog) -> None:
    """Warn of values that are no split, in a `split` column that has some that are."""
    if (own := own_splits(catalog)) is None:
        return
    unknown = catalog.table[SPLIT_COLUMN][(own == NONE) & _has_cells(catalog)]
    if len(unknown):
        warnings.warn(
            f"In the column split, {len(unknown):,} rows have a value that is no split "
            f"({some(map(repr, unknown))}), and those rows are left out; write train, validation or test.",
            stacklevel=2,
        )


def parted_look_alikes(catalog: Catalog, splits: Splits) -> np.ndarray:
    """The ids of the pictures whose group lies in several of these splits."""
    present = np.concatenate([np.unique(catalog.contents[ids]) for ids in splits.values()])
    groups, counts = np.unique(present, return_counts=True)
    return np.flatnonzero(np.isin(catalog.contents, groups[counts > 1]))


def _has_cells(catalog: Catalog) -> np.ndarray:
    """A picture with none is a stray, such as a preview beside the splits' folders."""
    return (catalog.table != "").any(axis=1).to_numpy()


def _as_splits(place: np.ndarray) -> Splits:
    return {name: np.flatnonzero(place == number) for number, name in enumerate(SPLITS)}


def _sizes(place: np.ndarray) -> np.ndarray:
    return np.bincount(place[place != NONE], minlength=len(SPLITS))


def _reported(catalog: Catalog, place: np.ndarray, holdout: str | None) -> Splits:
    """Say where the splits are not what the user would expect."""
    splits = _as_splits(place)

    def names(ids: np.ndarray) -> str:
        return some(catalog.file_names[id] for id in ids)

    if not holdout and (own := own_splits(catalog)) is not None:
        is_tested = np.isin(catalog.contents, catalog.contents[own == TEST])
        leaked = np.flatnonzero((place == TEST) & (own != TEST) & is_tested)
        if len(leaked) and not len(splits["train"]):
            raise InputError(
                f"Every training picture of {catalog.name} has a copy in its test split "
                f"({names(leaked)}); remove that split, and one is drawn."
            )
        if len(leaked):
            warnings.warn(
                f"{len(leaked):,} pictures are copies or look-alikes of test pictures ({names(leaked)}), "
                "so they are not trained on.",
                stacklevel=3,
            )
    if len(parted := parted_look_alikes(catalog, splits)):
        warnings.warn(
            f"{len(parted):,} pictures differ from others only in a part ({names(parted)}), and are too "
            "many to keep in one split. Among them, only true copies stay together.",
            stacklevel=3,
        )
    return splits


def _finer(catalog: Catalog, units: np.ndarray, among: np.ndarray) -> np.ndarray | None:
    """The same units, with the largest of some pictures' parted into true copies. None if none can be."""
    sizes = pd.Series(catalog.copies).groupby(units).transform("nunique").to_numpy()
    if (largest := sizes[among].max(initial=1)) == 1:
        return None
    return np.where(np.isin(units, units[among & (2 * sizes > largest)]), catalog.copies, units)


def _together(place: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A unit that was given several places goes to the test if that is one of them, and else to training."""
    together = place.copy()
    for split in (TRAIN, TEST):
        together[(place != NONE) & np.isin(units, units[place == split])] = split
    return together


def _places(
    catalog: Catalog,
    units: np.ndarray,
    holdout: str | None,
    is_seen: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    place = np.full(len(catalog), TRAIN)
    if holdout:
        values = catalog.codes([holdout])[:, 0]
        if values.max() < 1:
            raise InputError(f"--holdout {holdout} needs a column with at least two values.")
        place[values == NONE] = NONE
        _hold_out(place, _linked(values, units), is_seen, rng)
    elif (own := own_splits(catalog)) is not None:
        place = own
    place = _together(place, units)
    _hold_out(place, units, is_seen, rng)
    return place


def _linked(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Values that share a unit are held out as one, unless that makes one of most."""
    filled = values != NONE
    firsts = pd.Series(values[filled]).groupby(units[filled]).transform("first")
    sets = joined(values.max() + 1, np.column_stack([values[filled], firsts]))
    return sets[values] if np.bincount(sets).max() <= LEAST_SHARES[TRAIN] * len(sets) else values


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


def _hold_out_of_each(
    place: np.ndarray,
    classes: np.ndarray,
    units: np.ndarray,
    is_seen: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """The same class by class. A unit may hold several classes, and then counts for each of them."""
    missing = [split for split in (TEST, VALIDATION) if split not in place]
    ids = np.flatnonzero((place == TRAIN) & (classes != NONE))
    members: dict[int, dict[int, int]] = {}
    for unit, code in zip(units[ids].tolist(), classes[ids].tolist(), strict=True):
        own = members.setdefault(unit, {})
        own[code] = own.get(code, 0) + 1
    totals = np.bincount(classes[ids])
    sizes, moved = np.zeros((len(totals), len(SPLITS)), int), {}
    sizes[:, TRAIN] = totals
    for code in np.flatnonzero(totals).tolist():
        own_ids = ids[classes[ids] == code]
        order = _unseen_first(units[own_ids], is_seen[own_ids], rng).tolist()
        share = max(2, round(HELD_SHARE * totals[code]))
        for split in missing:
            wanted = min(share, sizes[code, split] + sizes[code, TRAIN] - FEWEST[TRAIN])
            if wanted < FEWEST[split]:
                continue
            # First the units that fit. If those are too few, then the smallest of the others.
            by_size = sorted(order, key=lambda unit: members[unit][code])
            for turn, limit, enough in ((order, wanted, wanted), (by_size, np.inf, FEWEST[split])):
                for unit in (each for each in turn if each not in moved):
                    if sizes[code, split] >= enough:
                        break
                    codes, counts = map(list, zip(*members[unit].items(), strict=True))
                    spares = (sizes[codes, TRAIN] - counts >= FEWEST[TRAIN]).all()
                    if spares and sizes[code, split] + members[unit][code] <= limit:
                        moved[unit] = split
                        sizes[codes, TRAIN] -= counts
                        sizes[codes, split] += counts
    for split in missing:
        chosen = [unit for unit, own_split in moved.items() if own_split == split]
        place[(place == TRAIN) & np.isin(units, chosen)] = split
