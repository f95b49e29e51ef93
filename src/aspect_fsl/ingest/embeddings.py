"""Encode what a store lacks of a folder, and of the pictures that were added to it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.checks import skip_or_refuse
from aspect_fsl.encoding.devices import from_every_process, keep_freed_memory, own_share
from aspect_fsl.encoding.features import map_pixels
from aspect_fsl.ingest.encoder import Encoder
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import check_header
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import WHOLE, Embeddings, File


def encode_files(
    keep: Callable[[Embeddings], None],
    encoder: Encoder,
    folder: Path,
    files: list[File],
    held: np.ndarray,
    skip_unreadable: bool,
    progress: Callable[[int], None],
) -> list[File]:
    """Those whose hash is not `held`, and copies once. Gives all the files that can be read.

    A file that is cut short shows only when it is decoded. It is refused after the rest, since decoding
    everything twice would double the time for large photographs.
    """
    hashes, done = np.array([each.hash for each in files], np.int64), 0
    new = np.flatnonzero(~np.isin(hashes, held))
    names, hashes = [files[place].name for place in new], hashes[new]
    paths, problems = [folder / name for name in names], dict[int, str]()

    def everyones_problems() -> dict[int, str]:
        return dict(sorted(each for own in from_every_process(problems) for each in own.items()))

    for place in own_share(np.arange(len(new))).tolist():
        try:
            check_header(paths[place])
        except InputError as error:
            problems[place] = str(error)
    if (found := everyones_problems()) and not skip_unreadable:
        skip_or_refuse(found, len(files), skip=False)
    distinct = own_share(np.sort(np.unique(hashes, return_index=True)[1]))
    for each in _encoded(encoder, Catalog(folder.name, names, paths), hashes, distinct, problems):
        keep(each)
        if each.region == WHOLE:
            progress(done := done + len(each.rows))
    found = everyones_problems()
    bad = np.flatnonzero(np.isin(hashes, hashes[list(found)])).tolist()
    copies = {place: f"{paths[place]} is a copy of an unreadable file." for place in bad}
    skip_or_refuse(copies | found, len(files), skip_unreadable)
    unreadable = {names[place] for place in bad}
    return [each for each in files if each.name not in unreadable]


def encode_copies(view: View, encoder: Encoder, hashes: Sequence[int]) -> Iterator[Embeddings]:
    """Of added pictures, from their JPEGs. One that has none that can be read is left out."""
    for start in range(0, len(hashes), 1000):
        copies = {
            hash: jpeg for hash in hashes[start : start + 1000] if (jpeg := view.copy_of(hash))
        }
        catalog = Catalog("added", list(map(str, copies)), list(copies.values()))
        yield from _encoded(encoder, catalog, np.array(list(copies)), np.arange(len(copies)), {})


def embedding_of(encoder: Encoder, jpeg: bytes) -> np.ndarray | None:
    one = np.zeros(1, np.int64)
    found = _encoded(encoder, Catalog("thumbnail", ["thumbnail"], [jpeg]), one, one, {})
    return {each.region: each.rows for each in found}.get(WHOLE)


def _encoded(
    encoder: Encoder,
    catalog: Catalog,
    hashes: np.ndarray,
    places: np.ndarray,
    problems: dict[int, str],
) -> Iterator[Embeddings]:
    keep_freed_memory()
    encoder.model.eval().backbone.to(memory_format=torch.channels_last)
    encoder.runtime.expect(len(places))
    config = encoder.model.config
    for batch, regions in map_pixels(encoder, catalog, places, config, "Indexing", problems):
        for region, rows in regions.items():
            yield Embeddings(encoder.identity, hashes[batch], rows, region)
