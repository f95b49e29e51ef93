"""`fit`: from a few labelled pictures to a taught model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from aspect_fsl.aspects.fitting import SAMPLE, checked_labels, taught_aspect, told_apart
from aspect_fsl.aspects.labels import checked_order, fitted_on
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.pictures import is_dataset, pictures_of, refuse_transform
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold

LABEL = "label"


def fit(
    images: Any,
    labels: Iterable[Any] | str | None = None,
    *,
    unlabelled: Any = None,
    values: Sequence[str] | None = None,
    ordered: bool = False,
    name: str | None = None,
    model: AspectCTMModel | str | os.PathLike[str] | None = None,
    table: str | os.PathLike[str] | None = None,
    file_column: str | None = None,
    encoding: str = "utf-8",
    device: str | None = None,
) -> AspectCTMModel:
    """A model that has learned an aspect from one or more pictures of each value.

    Args:
        images: Paths, PIL images, arrays or a Dataset's column. Or, with their labels in it, a Dataset
            or a folder. If that has a `train` split, the others are left out.
        labels: One for each picture. None leaves it unlabelled, and "none of these" teaches what has no
            value. For a Dataset or a folder, the name of a column. Default: `label`, or the only one.
        unlabelled: More pictures of the same collection, in any of those forms. Up to 512 are read.
        values: Those that have no labelled picture yet. If they are `ordered`, all of them, in order.
        name: The aspect's. Default: its column's, or `label`.
        model: The one whose encoder is used, and which stays as it is. Default: the default model.
        table, file_column, encoding: Of a folder, as for `build_index`.
    """
    pictures, given, column = _labelled(
        images, labels, encoding, TableFile.given(table, file_column)
    )
    name, more = name or column, checked_order(values, ordered)
    exact = isinstance(labels, str | None)
    known, _ = checked_labels(told_apart(given) if exact else given, name, more, ordered)
    # Only the pictures that will count are encoded.
    rng = np.random.default_rng(0)
    order = rng.permutation(len(given)).tolist()
    kept = sorted(fitted_on([(each, each) for each in order if each in known], known))
    rest = [(pictures, each) for each in range(len(given)) if each not in known]
    if unlabelled is not None:
        others = _labelled(unlabelled, None, encoding, None, needs_labels=False)[0]
        rest += [(others, each) for each in range(len(others))]
    chosen = [(pictures, each) for each in kept]
    chosen += [rest[each] for each in sorted(rng.permutation(len(rest))[:SAMPLE])]
    base = placed_model(model, device)
    embeddings = base.embed_pictures(_Chosen(chosen))
    own = [given[each] for each in kept] + [None] * (len(chosen) - len(kept))
    aspect = taught_aspect(base, embeddings, own, name, more, ordered, exact)
    return base.with_taught({fold(name): aspect})


class _Chosen(Sequence[ImageSource]):
    """Pictures by their source and their place in it, which are fetched only when they are encoded."""

    def __init__(self, places: list[tuple[Sequence[Any], int]]) -> None:
        self._places = places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: Any) -> Any:
        source, place = self._places[number]
        return source[place]


def _labelled(
    images: Any, labels: Any, encoding: str, table: TableFile | None, needs_labels: bool = True
) -> tuple[Sequence[Any], list[Any], str]:
    """The pictures, their labels, and what those are called."""
    is_whole = is_dataset(images) or isinstance(images, str | os.PathLike)
    if is_whole:
        from aspect_fsl.data.splits import training_part
        from aspect_fsl.sources import open_catalog

        refuse_transform(images)
        catalog = open_catalog(images, encoding, table=table)
        if isinstance(labels, str | None) and needs_labels:
            catalog = training_part(catalog)
            column = labels or _label_column(catalog.name, list(catalog.table))
            return catalog.sources, list(catalog.column(column)), column
    pictures = catalog.sources if is_whole else pictures_of(images, "pictures")
    if not needs_labels:
        return pictures, [], LABEL
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise InputError("Give the labels as a list, with one for each picture.")
    if getattr(labels, "ndim", 1) != 1:
        raise InputError(
            "The labels are a table, as one-hot ones are; give each picture's value itself."
        )
    given = list(labels)
    if len(given) != len(pictures):
        raise InputError(
            f"There are {len(pictures):,} pictures but {len(given):,} labels; give one label for each, "
            "and None where there is none."
        )
    # A Dataset's column of class labels holds their numbers.
    if names := getattr(getattr(labels, "features", None), "names", None):
        given = [None if each is None or each < 0 else names[each] for each in given]
    return pictures, given, getattr(labels, "column_name", LABEL)


def _label_column(name: str, columns: list[str]) -> str:
    if not (columns := [each for each in columns if each != "split"]):
        raise InputError(
            f"{name} has no labels; put each value's pictures into a subfolder, or add a column."
        )
    if LABEL not in columns and len(columns) > 1:
        raise InputError(
            f"{name} has the columns {', '.join(columns)}; name the one that has the labels, with "
            "--label, or as the second argument."
        )
    return LABEL if LABEL in columns else columns[0]
