"""Backbone features on disk, so that a frozen backbone meets each image once."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from aspect_fsl.data.content import content_hash
from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import naming_write_faults, private_folder

BATCH = 8


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return private_folder(Path(os.environ.get("ASPECT_FSL_CACHE") or base / "aspect-fsl"))


class FeatureCache:
    """One encoder's features by image hash. SQLite keeps it whole under a kill or a second writer."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __len__(self) -> int:
        return self._connection.execute("SELECT count(*) FROM features").fetchone()[0]

    def holds(self, hashes: np.ndarray) -> np.ndarray:
        rows = self._connection.execute("SELECT hash FROM features")
        return np.isin(hashes, np.fromiter((key for (key,) in rows), np.int64))

    def put(self, hashes: np.ndarray, features: np.ndarray) -> None:
        rows = zip(hashes.tolist(), (row.astype("<f4").tobytes() for row in features), strict=True)
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    def get(self, hash: int) -> np.ndarray:
        row = self._connection.execute(
            "SELECT value FROM features WHERE hash = ?", (hash,)
        ).fetchone()
        return np.frombuffer(row[0], dtype="<f4")


def open_cache(key: str | None) -> AbstractContextManager[FeatureCache]:
    """With no key, it lasts only while it is open."""
    return open_store(cache_folder() / "features" / f"{key}.sqlite" if key else Path(":memory:"))


def cached_vectors(
    key: str | None, things: Sequence[Any], encode: Callable[[list[Any]], Tensor], title: str
) -> Tensor:
    """Of texts, files or bytes, by their content. Only those that the cache lacks are encoded."""
    contents = (each.encode(errors="replace") if isinstance(each, str) else each for each in things)
    hashes = np.array(list(map(content_hash, contents)), np.int64)
    with open_cache(key) as cache:
        distinct = np.sort(np.unique(hashes, return_index=True)[1])
        new = distinct[~cache.holds(hashes[distinct])].tolist()
        with tqdm(desc=title, total=len(new), disable=len(new) < 8 * BATCH, mininterval=1) as bar:
            for start in range(0, len(new), BATCH):
                places = new[start : start + BATCH]
                cache.put(hashes[places], encode([things[each] for each in places]).cpu().numpy())
                bar.update(len(places))
        return torch.from_numpy(np.stack(list(map(cache.get, hashes.tolist()))))


def cached_encoders() -> Iterator[tuple[str, int, int]]:
    """The key of each, its number of images, and its bytes."""
    for path in sorted(cache_folder().glob("features/*.sqlite")):
        with open_store(path) as cache:
            yield path.stem, len(cache), path.stat().st_size


def clear_cache() -> int:
    """Delete every feature, thumbnail, code and converted tower, and give the bytes freed."""
    kinds: tuple[str, ...] = "features/*.sqlite*", "thumbnails/*/*.jpg", "codes/*/derived-*"
    kinds += "runtimes/*/*.xml", "runtimes/*/*.bin"
    files = [path for kind in kinds for path in cache_folder().glob(kind)]
    sizes = {path: path.stat().st_size for path in files}
    for path in sizes:
        path.unlink(missing_ok=True)
    return sum(sizes.values())


@contextmanager
def open_store(path: Path) -> Iterator[FeatureCache]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=120)) as connection:
            connection.execute(
                "CREATE TABLE IF NOT EXISTS features (hash INTEGER UNIQUE, value BLOB)"
            )
            yield FeatureCache(connection)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot keep features in {path} ({error}); make room, or delete it."
        ) from error


def on_disk(rows: Iterable[np.ndarray], shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """The rows as one array, mapped from a file that goes with it."""
    # Beside the cache, since the system's temporary folder is often held in memory.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with naming_write_faults(cache_folder()), tempfile.TemporaryFile(dir=cache_folder()) as file:
        # Written and not filled through the map, where a full disk would crash the process.
        file.writelines(row.tobytes() for row in rows)
        file.flush()
        return np.asarray(np.memmap(file, dtype=dtype, mode="r+", shape=shape))
