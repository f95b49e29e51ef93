"""One pass of a reader over stored embeddings."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.model.reader import Reader

# From one task's pictures, (1, N, ...), to a number or a vector for each, (1, N, ...).
Measure = Callable[[Parts], Tensor]
# A chunk's intermediate results stay in a CPU's cache.
VALUES_PER_CHUNK = 2**20


def as_tensor(reader: Reader, rows: np.ndarray) -> Tensor:
    interruption_point()
    return torch.from_numpy(rows).to(reader.device, torch.float32)


@torch.no_grad()
def scan(reader: Reader, measure: Measure, rows: np.ndarray) -> np.ndarray:
    step = max(1, VALUES_PER_CHUNK // rows[0].size)
    chunks = (as_tensor(reader, rows[start : start + step]) for start in range(0, len(rows), step))
    return torch.cat([measure(reader.parts(each)[None])[0] for each in chunks]).cpu().numpy()
