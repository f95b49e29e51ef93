"""An index of any size, made by perturbing the default model's embeddings of the fashion photos."""

import numpy as np
import torch
from torch.nn import functional as F

from aspect_fsl import Index
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.joining import TableFile
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.ingest.changes import drawn_sample
from aspect_fsl.ingest.encoder import new_encoder
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch, Embeddings, Picture, coded
from aspect_fsl.stores.settings import Settings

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
        yield slice(start, start + 256), rows.half().numpy()


def large_index(data, model, path, count):
    """Its pictures are named by number. `shelf` has 100 values, and `hue` is a saved aspect."""
    if (path / "index.json").exists():
        return Index(path)
    catalog = read_folder(data / "fashion", source=TableFile(data / "fashion/styles.csv", "id"))
    (
        index := index_around(embed_features(model, encode(model, catalog)), model, path, count)
    ).define("hue", values=COLOURS)
    return index


def index_around(real, model, path, count):
    numbers = np.arange(count)
    hashes, encoder = np.random.default_rng(0).integers(2**63, size=count), new_encoder(model, None)
    settings = Settings(
        *(encoder.identity, encoder.precision, encoder.half, encoder.stored, "no-pictures"),
        columns=["shelf"],
        sample=drawn_sample(hashes),
        next_id=count,
    )
    batch = Batch(
        settings,
        [Picture(id, f"{id:07}.jpg", hash, "") for id, hash in enumerate(hashes.tolist())],
        (
            Embeddings(encoder.identity, hashes[part], rows)
            for part, rows in perturbed(real, count, model.head.meaning)
        ),
        table={"shelf": coded(numbers, map(str, numbers % 100), count)},
        model_files=encoder.files,
        whole=True,
    )
    with (store := store_at(path)).building(overwrite=False):
        store.append(lambda _: batch)
    return Index(path)
