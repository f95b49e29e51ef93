"""A saved aspect from choices among an index's pictures."""

import os
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.triplets import Triplet, triplet_names
from aspect_fsl.data.listing import some
from aspect_fsl.ingest.changes import named_pictures
from aspect_fsl.ingest.thumbnails import SMALL, thumbnail
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import read_image
from aspect_fsl.model.short_vectors import ShortVectors
from aspect_fsl.model.triplets import from_triplets
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import Picture

# Their embeddings are all in memory.
MOST_PICTURES = 50_000


def triplet_ids(now: Snapshot, given: object) -> np.ndarray:
    """(triplets, 3)."""
    triplets = triplet_names(given)
    names = list(dict.fromkeys(name for each in triplets for name in each))
    try:
        pictures = named_pictures(now.view, names)
    except InputError as error:
        raise type(error)(f"A triplet names an unknown picture. {error}") from None
    if isinstance(given, str | os.PathLike):
        triplets = _still_shown(now, Path(given), dict(zip(names, pictures, strict=True)), triplets)
    ids = {name: each.id for name, each in zip(names, pictures, strict=True)}
    return np.array([[ids[name] for name in each] for each in triplets], np.int64)


def _still_shown(
    now: Snapshot, path: Path, pictures: Mapping[str, Picture], triplets: list[Triplet]
) -> list[Triplet]:
    """Of a study's, those whose names still stand for the pictures that were shown."""
    # These import pandas, which a search does without.
    from aspect_fsl.data.answer_store import AnswerStore, is_store
    from aspect_fsl.data.study_pictures import READ_SIZE, replaced

    if not is_store(path):
        return triplets

    def read(picture: Picture) -> Image.Image:
        return read_image(thumbnail(now.view, picture, SMALL), READ_SIZE)

    store = AnswerStore(path)
    changed = {
        own: partial(read, pictures[name])
        for own, (name, hash) in store.images.items()
        if name in pictures and pictures[name].hash != hash
    }
    others = {store.images[own][0] for own in replaced(store, changed)}
    kept = [each for each in triplets if others.isdisjoint(each)]
    text = f"The index has other pictures as {some(sorted(others))} than the study {path} showed"
    if not kept:
        raise InputError(f"{text}; index the study's folder.")
    if others:
        warnings.warn(f"{text}. The choices among those are left out.", stacklevel=2)
    return kept


def _within_memory(ids: np.ndarray) -> np.ndarray:
    """As many of the triplets, drawn at random, as name no more than `MOST_PICTURES`."""
    drawn = np.random.default_rng(0).permutation(ids)
    firsts = np.sort(np.unique(drawn, return_index=True)[1])
    return ids if len(firsts) <= MOST_PICTURES else drawn[: firsts[MOST_PICTURES] // 3]


def of_triplets(now: Snapshot, name: str, ids: np.ndarray) -> Saved:
    """All are kept. Those count whose pictures are still there."""
    if not len(present := ids[now.view.present()[ids].all(axis=1)]):
        raise InputError(f"The pictures of the triplets of {name} are gone; define it again.")
    present = _within_memory(present)
    distinct, places = np.unique(present, return_inverse=True)
    parts = now.reader.parts(now.stored(distinct))
    rows = torch.from_numpy(places.reshape(-1, 3)).to(now.reader.device)
    aspect, quality = from_triplets(now.fits, parts, rows)
    vectors = ShortVectors(now.reader.with_values(aspect, ()))
    tensors = {"triplets": torch.from_numpy(ids)}
    return Saved({"triplets": len(ids)}, now.settings.encoder, tensors, quality, vectors=vectors)
