"""A space's vectors for the segments of an index. Their files may be deleted at any time."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from aspect_fsl.storage import staged
from aspect_fsl.stores.base import Space

# A shorter segment's vectors are not worth a file.
LEAST_ROWS = 5000
MOST_FILES = 32
CHUNK = 2**14


def derive(space: Space, rows: np.ndarray) -> np.ndarray:
    """Vectors whose product with `probe` is larger the better they are.

    Euclidean ones end in their squared length, and lie column by column, which is scanned twice as fast.
    """
    found = None
    for start in range(0, len(rows), CHUNK):
        part = space.work(rows[start : start + CHUNK])
        if space.euclidean:
            part = np.column_stack([part, np.square(part).sum(axis=1)])
        if found is None:
            shape = len(rows), part.shape[1]
            found = (
                np.empty(shape, np.float32, "F") if space.euclidean else np.empty(shape, np.float16)
            )
        found[start : start + CHUNK] = part
    assert found is not None
    return found


def scores(space: Space, vectors: np.ndarray, target: np.ndarray) -> np.ndarray:
    probe = (
        np.append(2 * target, -1) if space.euclidean else target / (np.linalg.norm(target) + 1e-12)
    )
    return (
        torch.mv(torch.from_numpy(vectors), torch.from_numpy(probe.astype(vectors.dtype)))
        .float()
        .numpy()
    )


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Their positions, in any order. A sample's threshold leaves few to look at."""
    if len(values) <= count:
        return np.arange(len(values))
    sample = values[:: max(1, int((len(values) / count) ** 0.5))]
    high = np.flatnonzero(values >= np.partition(sample, -count)[-count])
    return high[np.argpartition(values[high], -count)[-count:]]


def of_segment(space: Space, segment: Path, rows: np.ndarray) -> np.ndarray:
    if len(rows) < LEAST_ROWS:
        return derive(space, rows)
    prefix = f"derived-{segment.stem.partition('-')[2]}"
    file = segment.with_name(f"{prefix}-{space.key}.npy")
    with suppress(OSError, ValueError, EOFError):
        return np.load(file, mmap_mode="r")
    vectors = derive(space, rows)
    # An index that cannot be written to keeps them in memory.
    with suppress(OSError):
        for old in sorted(file.parent.glob(f"{prefix}-*"), key=lambda each: each.stat().st_mtime)[
            :-MOST_FILES
        ]:
            old.unlink()
        with staged(file) as new:
            np.save(new, vectors)
        return np.load(file, mmap_mode="r")
    return vectors
