"""One pass over a gallery's embeddings, and its closest rows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# A chunk's intermediate results stay in a CPU's cache.
VALUES_PER_CHUNK = 2**20


@torch.no_grad()
def scan(model: AspectCTMModel, work: Callable[[Parts], Tensor], rows: np.ndarray) -> np.ndarray:
    """What `work` makes of every row. It takes and gives one task, (1, rows, ...)."""
    chunks = torch.from_numpy(rows).split(max(1, VALUES_PER_CHUNK // rows[0].size))
    found = [work(model.parts(each.to(model.device, torch.float32))[None])[0] for each in chunks]
    return torch.cat(found).cpu().numpy()


def nearest(distances: np.ndarray, top_k: int) -> np.ndarray:
    """The positions of the smallest distances. An infinite one is never among them."""
    if not len(distances):
        return np.zeros(0, int)
    # A sample's k-th distance bounds the gallery's, and leaves few rows to sort. The sort is stable,
    # so that equal images come in the order of their names.
    sample = distances[:: max(1, int((len(distances) / top_k) ** 0.5))]
    close = np.flatnonzero(distances <= min(np.sort(sample)[:top_k][-1], np.finfo(np.float32).max))
    return close[distances[close].argsort(kind="stable")[:top_k]]
