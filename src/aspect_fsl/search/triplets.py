"""A saved aspect from choices among an index's pictures."""

import numpy as np
import torch

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.triplets import triplet_names
from aspect_fsl.ingest.changes import named_pictures
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.short_vectors import ShortVectors
from aspect_fsl.model.triplets import from_triplets
from aspect_fsl.search.snapshot import Snapshot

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
    ids = {name: each.id for name, each in zip(names, pictures, strict=True)}
    return np.array([[ids[name] for name in each] for each in triplets], np.int64)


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
