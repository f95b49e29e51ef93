"""Embeddings in files that only grow, and are mapped into memory.

One encoder's rows of one region lie end to end in a `.bin`, whose name says their type and shape. The
`.keys` beside it has each row's hash and checksum. A row counts once it is in both.
"""

import mmap
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from aspect_fsl.stores.batch import Embeddings

KEY = np.dtype([("hash", "<i8"), ("checksum", "<u4")])


@dataclass(frozen=True)
class Mapped:
    """Rows that are numbered through some `parts`. Of those with one hash, the last counts.

    Attributes:
        checksums: None if they were not recorded.
    """

    parts: Sequence[np.ndarray]
    hashes: np.ndarray
    checksums: np.ndarray | None = None

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = self.hashes.argsort(kind="stable")
        return np.append(order, -1), self.hashes[order]

    def places(self, hashes: np.ndarray) -> np.ndarray:
        """The row of each, or -1."""
        if len(hashes) <= 4 or not len(self.hashes):
            found = [np.flatnonzero(self.hashes == each).max(initial=-1) for each in hashes]
            return np.array(found, np.int64)
        (order, known), asked = self._sorted, hashes.argsort()
        places = np.empty(len(hashes), np.int64)
        places[asked] = order[np.searchsorted(known, hashes[asked], side="right") - 1]
        return np.where(self.hashes[places] == hashes, places, -1)

    def let_go(self) -> None:
        """Pages that were read count as the process's memory until they are given back."""
        for each in self.parts:
            if isinstance(file := getattr(each.base, "base", None), mmap.mmap) and os.name != "nt":
                file.madvise(mmap.MADV_DONTNEED)

    def sound(self, places: np.ndarray) -> np.ndarray:
        """Whether each of these rows is there, and as it was written."""
        found = places >= 0
        if self.checksums is not None and found.any():
            there = places[found]
            # A few at a time, since they are copied.
            chunks = np.array_split(there, len(there) // 64 + 1)
            rows = (row for each in chunks for row in gather(self.parts, each))
            found[found] = self.checksums[there] == list(map(zlib.crc32, rows))
        return found


def gather(parts: Sequence[np.ndarray], places: np.ndarray) -> np.ndarray:
    if len(parts) <= 1 or places.max(initial=0) < len(parts[0]):
        return np.asarray(parts[0][places]) if parts else np.zeros(0)
    starts = np.cumsum([0, *map(len, parts)])
    found = np.empty((len(places), *parts[0].shape[1:]), parts[0].dtype)
    owners = np.searchsorted(starts, places, side="right") - 1
    for part in np.unique(owners):
        found[owners == part] = parts[part][places[owners == part] - starts[part]]
    return found


def files_of(folder: Path, encoder: str) -> dict[int, Path]:
    """By region."""
    return {
        int(each.name.split("-")[2]): each for each in folder.glob(f"embeddings-{encoder}-*.bin")
    }


def _row_type(file: Path) -> np.dtype:
    kind, shape = file.stem.split("-")[3:]
    return np.dtype((f"<{kind}", tuple(map(int, shape.split("x")))))


def _count(file: Path) -> int:
    keys = file.with_suffix(".keys")
    known = keys.stat().st_size // KEY.itemsize if keys.exists() else 0
    return min(known, file.stat().st_size // _row_type(file).itemsize)


def mapped(file: Path | None, before: Mapped | None = None) -> Mapped:
    """If the file has only grown since it was mapped `before`, the first part is the same.

    The system would take long to map all its pages again.
    """
    if not (file and (count := _count(file))):
        return Mapped([], np.zeros(0, np.int64))
    keys, kind = file.with_suffix(".keys"), _row_type(file)
    if before and before.checksums is not None and (known := len(before.hashes)) <= count:
        new = np.fromfile(keys, KEY, count - known + 1, offset=(known - 1) * KEY.itemsize)
        if new["hash"][0] == before.hashes[-1]:
            if known == count:
                return before
            done = len(before.parts[0])
            tail = np.memmap(file, kind, "r", done * kind.itemsize, count - done)
            return Mapped(
                [before.parts[0], np.asarray(tail)],
                np.append(before.hashes, new["hash"][1:]),
                np.append(before.checksums, new["checksum"][1:]),
            )
    every, rows = np.fromfile(keys, KEY, count), np.memmap(file, kind, "r", shape=count)
    return Mapped([np.asarray(rows)], every["hash"].copy(), every["checksum"])


def extend(folder: Path, new: Embeddings) -> list[Path]:
    """Gives the files, which are not synced. The caller holds the lock."""
    rows = np.ascontiguousarray(new.rows)
    shape = "x".join(map(str, rows.shape[1:]))
    file = folder / f"embeddings-{new.encoder}-{new.region}-{rows.dtype.str[1:]}-{shape}.bin"
    keys = np.empty(len(rows), KEY)
    keys["hash"], keys["checksum"] = new.hashes, list(map(zlib.crc32, rows))
    for each in (files := [file, file.with_suffix(".keys")]):
        each.touch()
    # Over whatever a killed writer left. Keys that have lost their rows must not get these.
    os.truncate(files[1], (count := _count(file)) * KEY.itemsize)
    for each, content in zip(files, (rows, keys), strict=True):
        with open(each, "r+b") as stream:
            stream.seek(count * content[0].nbytes)
            stream.write(content.tobytes())
    return files
