"""An aspect's short vectors in a file, for other databases."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.listing import check_output
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.reading import Names
from aspect_fsl.model.short_vectors import ShortVectors
from aspect_fsl.ranking import TOP, nearest
from aspect_fsl.search import bulk
from aspect_fsl.search.respects import combined, named_codes
from aspect_fsl.search.snapshot import Snapshot

RECALL_QUERIES = 30
RECALL_PICTURES = 20_000


def short_vectors(now: Snapshot, aspect: Names | None) -> ShortVectors:
    """With none, of plain similarity. A model that was taken in keeps the vectors that it gives itself."""
    if aspect is None:
        return ShortVectors.of(now.reader.plain(now.fits), now.basis.sample)
    found = combined(now, aspect)
    saved = now.named[-1].saved
    if saved and saved.vectors and saved.vectors.aspect is found:
        return saved.vectors
    return ShortVectors.of(found, now.basis.sample)


def refuse_own_files(now: Snapshot, output: Path, index: Path | None) -> None:
    source = now.settings.table.source
    check_output(output, index, now.view.folder, source and now.view.folder / source)


def export(now: Snapshot, output: Path, aspect: Names | None, index: Path | None) -> dict[str, Any]:
    from aspect_fsl.data.writing import check_suffix, write_rows

    check_suffix(output, ".parquet", ".jsonl")
    refuse_own_files(now, output, index)
    short = short_vectors(now, aspect)
    vectors = bulk.measured(now, ids := now.view.select(), short, named_codes(now))
    names = [each.name for each in now.view.pictures(ids)]
    write_rows(output, ["file_name", "vector"], zip(names, vectors, strict=True))
    found = {"pictures": len(ids), "length": vectors.shape[1], "exact": short.exact}
    return found if short.exact else found | {"recall": _recall(now, short, ids, vectors)}


def _recall(now: Snapshot, short: ShortVectors, ids: np.ndarray, vectors: np.ndarray) -> float:
    """The share of the aspect's ten best hits that the vectors give too, for some of the pictures."""
    rng = np.random.default_rng(0)
    some = np.sort(rng.permutation(len(ids))[:RECALL_PICTURES])
    queries = rng.permutation(len(some))[:RECALL_QUERIES]
    asked = now.reader.parts(now.stored(ids[some[queries]]))[:, None]

    def measure(parts: Parts) -> Tensor:
        return torch.stack(
            [short.aspect.distances(asked[[each]], parts) for each in range(len(queries))], dim=2
        )

    exact, vectors, shares = now.view.apply(now.work(measure), ids[some]), vectors[some], []
    for query, distances in zip(queries, exact.T, strict=True):
        found = nearest(np.square(vectors - vectors[query]).sum(axis=1), TOP)
        shares.append(np.mean(distances[found] <= distances[nearest(distances, TOP)[-1]]))
    return float(np.mean(shares))
