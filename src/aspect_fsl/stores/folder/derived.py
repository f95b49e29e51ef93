"""A space's vectors for each row of embeddings. Their files may be deleted at any time."""

import threading
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from aspect_fsl.storage import staged
from aspect_fsl.stores.batch import Space
from aspect_fsl.stores.folder.embeddings import Mapped, gather

# Fewer rows' vectors are not worth a file, or writing one again.
LEAST_ROWS = 5000
MOST_FILES = 32
CHUNK = 2**12


class Derived:
    """Of one space, for embeddings that only grow. Those that came after its file stay in memory.

    Args:
        stem: How its file's path begins. It ends in a checksum of the vectors and of what they are of.
    """

    def __init__(self, stem: Path) -> None:
        self._stem, self._lock = stem, threading.Lock()
        self._parts: list[np.ndarray] = []

    def of(self, space: Space, rows: Mapped) -> list[np.ndarray]:
        with self._lock:
            self._parts = self._parts or self._read(rows)
            if (done := sum(map(len, self._parts))) < len(rows.hashes):
                parts = [*self._parts, _derive(space, rows, done)]
                self._parts = [parts[0], np.concatenate(parts[1:])] if len(parts) > 2 else parts
                if len(self._parts[-1]) >= LEAST_ROWS:
                    self._write(rows)
            return self._parts

    def _file(self, vectors: np.ndarray, rows: Mapped) -> Path:
        checksum = zlib.crc32(vectors.ravel("K").data, zlib.crc32(rows.hashes[: len(vectors)].data))
        return self._stem.with_name(f"{self._stem.name}-{checksum:08x}.npy")

    def _read(self, rows: Mapped) -> list[np.ndarray]:
        for file in self._stem.parent.glob(f"{self._stem.name}-*.npy"):
            with suppress(OSError, ValueError, EOFError):
                vectors = np.asarray(np.load(file, mmap_mode="r"))
                if len(vectors) <= len(rows.hashes) and self._file(vectors, rows) == file:
                    return [vectors]
        return []

    def _write(self, rows: Mapped) -> None:
        vectors = np.concatenate(self._parts) if len(self._parts) > 1 else self._parts[0]
        self._parts, folder = [vectors], self._stem.parent
        # An index that cannot be written to keeps them in memory.
        with suppress(OSError):
            files = sorted(folder.glob("derived-*"), key=lambda each: each.stat().st_mtime)
            for old in {*files[:-MOST_FILES], *folder.glob(f"{self._stem.name}-*")}:
                old.unlink()
            if folder.is_dir():
                with staged(file := self._file(vectors, rows), durable=False) as new:
                    np.save(new, vectors)
                self._parts = [np.asarray(np.load(file, mmap_mode="r"))]


def as_scanned(space: Space, rows: np.ndarray) -> np.ndarray:
    """The vectors of some embeddings. Euclidean ones end in their squared length."""
    part = space.work(rows)
    if space.euclidean:
        return np.column_stack([part, np.square(part).sum(axis=1)]).astype("f4")
    return part.astype("f2")


def _derive(space: Space, rows: Mapped, first: int) -> np.ndarray:
    """Euclidean vectors lie by columns, which scans twice as fast."""
    found, count = None, len(rows.hashes) - first
    for start in range(0, count, CHUNK):
        places = first + np.arange(start, min(count, start + CHUNK))
        part = as_scanned(space, gather(rows.parts, places))
        if found is None:
            found = np.empty((count, part.shape[1]), part.dtype, "F" if space.euclidean else "C")
        found[start : start + CHUNK] = part
    assert found is not None
    return found


def scores(space: Space, vectors: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The larger the better."""
    probe = (
        np.append(2 * target, -1) if space.euclidean else target / (np.linalg.norm(target) + 1e-12)
    )
    found = torch.mv(torch.from_numpy(vectors), torch.from_numpy(probe.astype(vectors.dtype)))
    return found.float().numpy()
