"""The exact nearest rows of a gallery's embeddings, in one pass over them."""

import warnings

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# A chunk's intermediate results stay in a CPU's cache.
VALUES_PER_CHUNK = 2**20


@torch.no_grad()
def nearest(
    model: AspectCTMModel, aspect: Aspect, query: Tensor, gallery: np.ndarray, top_k: int
) -> tuple[list[int], list[float]]:
    """The rows closest to a query's embedding, (1, ...), and their distances."""
    # torch warns of every read-only array, but nothing here writes to it.
    with warnings.catch_warnings(action="ignore"):
        chunks = torch.from_numpy(gallery).split(max(1, VALUES_PER_CHUNK // query.numel()))
    asked = model.parts(query)[None]
    found = [aspect.distances(asked, model.parts(each.to(query))[None])[0] for each in chunks]
    distances = torch.cat(found).cpu().numpy()
    # A sample's k-th distance bounds the gallery's, and leaves few rows to sort. The sort is stable,
    # so that equal images come in the order of their names.
    sample = distances[:: max(1, int((len(distances) / top_k) ** 0.5))]
    close = np.flatnonzero(distances <= np.sort(sample)[:top_k][-1])
    rows = close[distances[close].argsort(kind="stable")[:top_k]]
    return rows.tolist(), distances[rows].tolist()
