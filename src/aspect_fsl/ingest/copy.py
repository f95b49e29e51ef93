"""All that one store holds, as a batch for another."""

import uuid
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from aspect_fsl.ingest.thumbnails import SMALL, thumbnail
from aspect_fsl.stores.base import NotFound, View
from aspect_fsl.stores.batch import Batch, Picture


def copied(view: View) -> Batch:
    """With a thumbnail of every picture, since the copy's users may not see the folder."""
    pictures, settings = view.pictures(), view.settings
    hashes = np.unique(np.array([*(each.hash for each in pictures), *settings.sample], np.int64))
    parts = np.array_split(hashes, len(hashes) // 500 + 1)
    shown = tqdm(parts, desc="Copying", unit="batch", disable=len(parts) < 3, mininterval=1)
    regions = view.regions()
    return Batch(
        replace(settings, folder=view.source, relative="", built=uuid.uuid4().hex),
        pictures,
        (view.by_hash(part, region) for part in shown for region in regions),
        _thumbnails(view, pictures),
        view.table(),
        view.aspects,
        {name: view.model_file(name) for name in settings.model.files},
        whole=True,
    )


def _thumbnails(view: View, pictures: list[Picture]) -> Iterator[tuple[int, bytes]]:
    unseen = []
    for each in {each.hash: each for each in pictures if each.present}.values():
        try:
            yield each.hash, view.copy_of(each.hash) or thumbnail(view, each, SMALL)
        except NotFound:
            unseen.append(each.name)
    if unseen:
        warnings.warn(
            f"{len(unseen):,} files, such as {unseen[0]}, cannot be read, and have no thumbnail.",
            stacklevel=2,
        )
