"""Decide which columns of a table can serve as aspects."""

import warnings
from collections.abc import Sequence

import numpy as np

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.class_folders import LABEL
from aspect_fsl.data.split_names import SPLIT_COLUMN
from aspect_fsl.data.splits import own_splits
from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

# With more distinct values than this share of its cells, few images have a partner in a column.
ID_SHARE = 0.6


def column_problems(catalog: Catalog, names: Sequence[str]) -> dict[str, str]:
    """For each of these columns that cannot be an aspect, the reason."""
    codes = dict(zip(names, catalog.codes(names).T, strict=True))
    problems: dict[str, str] = {}
    for name, column in codes.items():
        filled = column[column != NONE]
        distinct = len(np.unique(filled))
        earlier = [other for other in names[: names.index(name)] if other not in problems]
        if name == SPLIT_COLUMN and own_splits(catalog) is not None:
            problems[name] = "it names the splits"
        elif name in catalog.table.attrs.get("levels", ()) and LABEL in names:
            problems[name] = f"it is one level of the folders that give {LABEL}"
        elif distinct < 2:
            problems[name] = "it is constant" if distinct else "it is empty"
        elif distinct > ID_SHARE * len(filled):
            problems[name] = "nearly every image has a value of its own, like an id"
        elif twin := next((other for other in earlier if _are_twins(column, codes[other])), None):
            problems[name] = f"it and {twin} determine each other"
    return problems


def _are_twins(first: np.ndarray, second: np.ndarray) -> bool:
    both = (first != NONE) & (second != NONE)
    first, second = first[both], second[both]
    return _decides(first, second) and _decides(second, first) and len(np.unique(first)) > 1


def _decides(first: np.ndarray, second: np.ndarray) -> bool:
    partners = np.zeros(first.max(initial=0) + 1, int)
    partners[first] = second
    return bool((partners[first] == second).all())


def choose_aspects(catalog: Catalog, wanted: Sequence[str] | None) -> list[str]:
    """The wanted columns, or all, less those that cannot be aspects; each of those is named."""
    for name in wanted or ():
        catalog.column(name)
    names = list(dict.fromkeys(map(fold, wanted or catalog.table.columns)))
    problems = column_problems(catalog, names)
    aspects = [name for name in names if name not in problems]
    reasons = [f"column {name} is left out: {reason}" for name, reason in problems.items()]
    if len(aspects) < 2:
        raise InputError(
            "; ".join(
                [f"{catalog.name} has {len(aspects)} of the two aspects that tasks need", *reasons]
            )
            + ". List the images in a metadata.csv with two or more columns such as colour and shape."
        )
    for reason in reasons:
        warnings.warn(f"The {reason}.", stacklevel=2)
    return aspects
