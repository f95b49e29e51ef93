"""Indexes of any size, for timing. Their rows are mixed from the fashion sample's embeddings."""

import numpy as np
import torch
from bare import bare
from torch.nn import functional as F

from aspect_fsl import Index
from aspect_fsl.ingest.changes import drawn_sample
from aspect_fsl.ingest.encoder import new_encoder
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.query import prepare
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch, Embeddings, Picture, coded
from aspect_fsl.stores.settings import Settings

# Where the pictures would lie, from the working directory.
NO_FOLDER = "no-pictures"
COLOURS = [
    "black",
    "white",
    "grey",
    "red",
    "pink",
    "orange",
    "yellow",
    "green",
    "blue",
    "navy blue",
    "purple",
    "brown",
]


def perturbed(real, count, meaning):
    """Each row lies up to half way from one real embedding to another, with a little of two more."""
    rng = torch.Generator().manual_seed(0)
    for start in range(0, count, 256):
        ids = torch.randint(len(real), (min(256, count - start), 4), generator=rng)
        share = torch.rand(len(ids), 1, generator=rng) / 2
        weights = torch.cat(
            [1 - share, share, 0.1 * torch.tensor([1, -1]).expand(len(ids), 2)], dim=1
        )
        rows = F.embedding_bag(ids, real, per_sample_weights=weights, mode="sum")
        rows[:, -meaning:] = F.normalize(rows[:, -meaning:])
        yield rows.half().numpy()


def large_index(data, work, count):
    """Its path. `hue` is a saved aspect, and the codes are there, as after `index`."""
    if not ((path := work / f"large-{count}") / "index.json").exists():
        index, _ = bare(data, "fashion", work)
        with store_at(work / "bare-fashion/index").view() as view:
            real = torch.from_numpy(view.embeddings(view.select())).float()
        index_around(real, index.model, path, count).define("hue", values=COLOURS)
        prepare(Collection.at(path, None))
    return path


def index_around(real, model, path, count):
    return index_of_rows(perturbed(real, count, model.head.meaning), model, path, count)


def shop_table(count):
    """`shelf` has 100 values, and `price` 200,000."""
    numbers, cents = np.arange(count), np.random.default_rng(0).integers(200_000, size=count)
    columns = {"shelf": map(str, numbers % 100), "price": (f"{each / 100:.2f}" for each in cents)}
    return {heading: coded(numbers, cells, count) for heading, cells in columns.items()}


def _embeddings(encoder, hashes, parts):
    done = 0
    for rows in (each[at : at + 4096] for each in parts for at in range(0, len(each), 4096)):
        yield Embeddings(encoder, hashes[done : (done := done + len(rows))], rows)


def index_of_rows(parts, model, path, count):
    """Its pictures are named by number."""
    hashes, encoder = np.random.default_rng(0).integers(2**63, size=count), new_encoder(model, None)
    settings = Settings(
        *(encoder.identity, encoder.precision, encoder.half, encoder.stored, NO_FOLDER),
        columns=list(table := shop_table(count)),
        sample=drawn_sample(hashes),
        next_id=count,
    )
    batch = Batch(
        settings,
        [Picture(id, f"{id:07}.jpg", hash, "") for id, hash in enumerate(hashes.tolist())],
        _embeddings(encoder.identity, hashes, parts),
        table=table,
        model_files=encoder.files,
        whole=True,
    )
    with (store := store_at(path)).building(overwrite=False):
        store.append(lambda _: batch)
    return Index(path)
