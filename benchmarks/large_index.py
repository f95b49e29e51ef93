"""An index of any size, made by perturbing the default model's embeddings of the fashion photos."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.nn import functional as F

from aspect_fsl import Index
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.joining import TableFile
from aspect_fsl.encoding.features import embed_features, encode, model_identity
from aspect_fsl.stores import files
from aspect_fsl.stores.model_copy import save_copy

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
        yield from rows.half().numpy()


def large_index(data, model, path, count):
    """Its pictures are named by number. `shelf` has 100 values, and `hue` is a saved aspect."""
    if (path / files.MANIFEST).exists():
        return Index(path)
    catalog = read_folder(data / "fashion", source=TableFile(data / "fashion/styles.csv", "id"))
    real, numbers = embed_features(model, encode(model, catalog)), np.arange(count)
    path.mkdir(parents=True)
    hashes = np.random.default_rng(0).integers(2**63, size=count)
    names = [f"{each:07}.jpg" for each in numbers]
    rows = perturbed(real, count, model.head.meaning)
    segment = files.write_segment(path, hashes, rows, real.shape[1:], np.dtype("<f2"))
    listed = {
        "file_name": list(map(os.fsencode, names)),
        "stamp": [""] * count,
        "hash": hashes,
        "row": numbers,
    }
    pq.write_table(pa.table(listed), path / (listing := files.new_name("files", ".parquet")))
    table = files.write_table(path, files.as_table(names, {"shelf": (numbers % 100).astype(str)}))
    folder = files.new_name("model")
    manifest = {
        "model": folder,
        "published": save_copy(model, path / folder),
        "folder": "no-pictures",
    }
    manifest |= {"precision": "auto", "identity": model_identity(model, "auto"), "aspects": {}}
    files.commit(
        path, manifest | {"segments": [segment], "files": listing, "table": {"file": table}}
    )
    (index := Index(path)).define("hue", values=COLOURS)
    return index
