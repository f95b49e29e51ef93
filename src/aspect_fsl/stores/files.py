"""An index's files.

New data goes into files with new names, and the manifest that names them is replaced last. So a
writer that is killed leaves the old index whole.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.storage import write_text
from aspect_fsl.stores.base import Unavailable

FORMAT_VERSION = 2
MANIFEST = "index.json"
LOCK = ".lock"
OWN_FILES = re.compile(
    r"(model|files|embeddings|hashes|journal|aspect|table|changes|copies|derived)-[0-9a-f]{24}.*|\.index\.json-.*"
)
MOST_SEGMENTS = 8
# Longer embeddings are kept in half precision.
MOST_BYTES = 8000


def new_name(kind: str, suffix: str = "") -> str:
    return f"{kind}-{uuid.uuid4().hex[:24]}{suffix}"


def read_manifest(path: Path) -> dict[str, Any]:
    """In the form of version 2, whatever version it was written in."""
    manifest = json.loads((path / MANIFEST).read_bytes())
    check_format_version(manifest["format_version"], FORMAT_VERSION, f"The index {path}")
    if manifest["format_version"] == 1:
        manifest["segments"] = [{"embeddings": manifest.pop("embeddings")}]
    return {"aspects": {}, "published": {}} | manifest


class Files:
    """An index as it was when it was opened.

    Attributes:
        segments: Embeddings, mapped from disk. Rows are numbered through all of them. A row that no
            file has belongs to a picture that is gone, and waits for its return.
        files: Each present picture's `file_name`, `stamp`, `hash` and `row`, in the order of the names.
        table: The user's rows, if there are any; see `as_table`.
        written: The manifest's bytes.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is no finished index; build one with aspect-fsl index.")
        while True:
            self.written = before = (path / MANIFEST).read_bytes()
            try:
                self._read()
                return
            except InputError:
                raise
            except (OSError, KeyError, TypeError, ValueError, EOFError, pa.ArrowException):
                # Else a writer replaced the index just now.
                if (path / MANIFEST).read_bytes() == before:
                    raise InputError(
                        f"The index {path} is damaged; build it again with --overwrite."
                    ) from None

    def _read(self) -> None:
        path = self.path
        self.manifest = manifest = read_manifest(path)
        files = pq.read_table(path / manifest["files"])
        # As bytes, since not every file's name is UTF-8.
        self.files = files.set_column(0, "file_name", files["file_name"].cast(pa.binary()))
        self.segments = [
            np.load(path / each["embeddings"], mmap_mode="r") for each in manifest["segments"]
        ]
        if manifest["format_version"] == 1:
            self.files = self.files.append_column("row", [np.arange(len(self.files))])
            self.hashes = self.files["hash"].to_numpy()
        else:
            self.hashes = np.concatenate(
                [np.load(path / each["hashes"]) for each in manifest["segments"]]
            )
        table = manifest.get("table")
        self.table = pq.read_table(path / table["file"]) if table else None
        self.rows = self.files["row"].to_numpy()
        self.aspects = {
            name: (path / file).read_bytes() for name, file in manifest["aspects"].items()
        }

    @property
    def folder(self) -> Path:
        return Path(os.path.normpath(self.path.resolve() / self.manifest["folder"]))

    @property
    def old_reading(self) -> dict[str, Any]:
        """How many `rows` come from version 1's way of reading pictures, and whether they were `checked`."""
        rows = len(self.hashes) * (self.manifest["format_version"] == 1)
        return self.manifest.get("old_reading", {"checked": False, "rows": rows})

    def embeddings(self, rows: np.ndarray) -> np.ndarray:
        return gather(self.segments, rows)

    def upgraded(self) -> dict[str, Any]:
        """The manifest to build on. For version 1 this writes what it lacks; no embedding is rewritten."""
        if self.manifest["format_version"] == FORMAT_VERSION:
            return dict(self.manifest)
        hashes, files = new_name("hashes", ".npy"), new_name("files", ".parquet")
        np.save(self.path / hashes, self.hashes)
        pq.write_table(self.files, self.path / files)
        segments = [self.manifest["segments"][0] | {"hashes": hashes}]
        return self.manifest | {
            "files": files,
            "segments": segments,
            "old_reading": self.old_reading,
        }


def gather(segments: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Rows that are numbered through all the segments."""
    if len(segments) == 1:
        return np.asarray(segments[0][rows])
    starts = np.cumsum([0, *map(len, segments)])
    found = np.empty((len(rows), *segments[0].shape[1:]), segments[0].dtype)
    places = np.searchsorted(starts, rows, side="right") - 1
    for place in np.unique(places):
        found[places == place] = segments[place][rows[places == place] - starts[place]]
    return found


def last_rows(known: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The newest row that has each hash, or -1."""
    order = np.append(known.argsort(kind="stable"), -1)
    rows = order[np.searchsorted(known[order[:-1]], hashes, side="right") - 1]
    return np.where(np.append(known, 0)[rows] == hashes, rows, -1)


def journal_path(path: Path, identity: str) -> Path:
    return path / f"journal-{identity}-{FORMAT_VERSION}.sqlite"


def as_table(names: Iterable[str], columns: Mapping[str, Sequence[str]]) -> pa.Table:
    """The pictures' names come first, under an empty heading."""
    arrays = {"": pa.array(map(os.fsencode, names), pa.binary())}
    return pa.table(
        arrays | {heading: pa.array(cells, pa.string()) for heading, cells in columns.items()}
    )


def write_table(path: Path, rows: pa.Table) -> str:
    pq.write_table(rows, path / (file := new_name("table", ".parquet")))
    return file


def row_type(shape: tuple[int, ...]) -> np.dtype:
    return np.dtype("<f4" if 4 * np.prod(shape) <= MOST_BYTES else "<f2")


def write_segment(
    path: Path,
    hashes: np.ndarray,
    rows: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
) -> dict[str, str]:
    names = {kind: new_name(kind, ".npy") for kind in ("embeddings", "hashes")}
    with open(path / names["embeddings"], "wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (len(hashes), *shape)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(row.astype(dtype, copy=False).tobytes() for row in rows)
    with open(path / names["hashes"], "wb") as file:
        np.save(file, hashes)
    return names


def merged(path: Path, segments: list[dict[str, str]]) -> list[dict[str, str]]:
    """Join the last segments when there are too many. Rows keep their numbers.

    A segment is joined only once those after it are half as long, so that a large one is seldom rewritten.
    """
    if len(segments) <= MOST_SEGMENTS:
        return segments
    hashes = [np.load(path / each["hashes"]) for each in segments]
    start = len(segments) - 2
    while start and len(hashes[start - 1]) <= 2 * sum(map(len, hashes[start:])):
        start -= 1
    parts = [np.load(path / each["embeddings"], mmap_mode="r") for each in segments[start:]]
    joined = write_segment(
        path, np.concatenate(hashes[start:]), chain(*parts), parts[0].shape[1:], parts[0].dtype
    )
    return [*segments[:start], joined]


@contextmanager
def writing(path: Path, patience: float = 0, lock: str = LOCK) -> Iterator[None]:
    try:
        with FileLock(path / lock, timeout=patience):
            yield
    except Timeout:
        raise Unavailable(
            f"Another process is writing the index {path}; wait until it ends."
        ) from None


def commit(path: Path, manifest: dict[str, Any]) -> None:
    # Even after a power cut, the manifest must not name a file that is not whole.
    before = (path / MANIFEST).read_text(encoding="utf-8") if (path / MANIFEST).exists() else ""
    for name in re.findall(r'"(\w+-[0-9a-f]{24}\.\w+)"', json.dumps(manifest)):
        if name not in before:
            with open(path / name, "rb+") as file:
                os.fsync(file.fileno())
    write_text(
        path / MANIFEST, json.dumps(manifest | {"format_version": FORMAT_VERSION}, indent=2) + "\n"
    )


def drop_stale_files(path: Path, journals: bool = True) -> None:
    current = (path / MANIFEST).read_text(encoding="utf-8")
    named = set(re.findall(r"-([0-9a-f]{24})", current))
    for stale in path.iterdir():
        # A log's journal and a segment's derived vectors have its number in their names.
        kept = (
            stale.name.partition("-")[2][:24] in named
            if not stale.name.startswith("journal")
            else not journals
        )
        if OWN_FILES.fullmatch(stale.name) and not kept:
            # Windows refuses while a reader has the file mapped. The next writer tries again.
            with suppress(PermissionError):
                shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
