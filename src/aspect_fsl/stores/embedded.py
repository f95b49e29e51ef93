"""The store that needs no set-up: a folder of files."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.model.gallery import SAMPLE
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.storage import naming_write_faults
from aspect_fsl.stores.base import Filter, Record, Store, View, Work
from aspect_fsl.stores.files import MANIFEST, Files, commit, drop_stale_files, new_name, writing
from aspect_fsl.stores.model_copy import load_copy


class FilesView(View):
    """An id is a place in the list of files."""

    def __init__(self, files: Files) -> None:
        self.files, self.settings, self.folder = files, files.manifest, files.folder
        self.aspects, self.version = files.aspects, files.written
        self.columns = files.table.column_names[1:] if files.table else []
        self.half = files.segments[0].itemsize == 2
        self.epoch = self.settings["model"], self.settings["files"]
        self.names, self.hashes = (
            files.files["file_name"].combine_chunks(),
            files.files["hash"].to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.names)

    def load_model(self, device: str | None) -> AspectCTMModel:
        return load_copy(
            self.files.path / self.settings["model"], self.settings["published"], device
        )

    @cached_property
    def _places(self) -> dict[bytes, int]:
        return {name: place for place, name in enumerate(self.names.to_pylist())}

    def find(self, name: str) -> int | None:
        with suppress(UnicodeError):
            return self._places.get(os.fsencode(name))
        return None

    @cached_property
    def _table(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """Each column's distinct cells, and each file's place among those."""
        if not (table := self.files.table):
            return {}
        rows, found = pc.index_in(self.names, table[0].combine_chunks()), {}
        for heading in self.columns:
            coded = table[heading].take(rows).fill_null("").combine_chunks().dictionary_encode()
            found[heading] = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        return found

    def passing(self, where: Filter) -> np.ndarray:
        passes = np.ones(len(self), bool)
        for column, wanted in where.items():
            cells, codes = self._table.get(column, ([""], np.zeros(1, int)))
            passes &= np.array(list(map(set(wanted).__contains__, cells)))[codes]
        return passes

    def select(self, where: Filter) -> np.ndarray:
        return np.flatnonzero(self.passing(where))

    def cells(self, column: str) -> list[str]:
        return list(filter(None, self._table[column][0])) if column in self._table else []

    def records(self, ids: Sequence[int] | np.ndarray) -> list[Record]:
        names, table = self.names.take(pa.array(ids, pa.int64())).to_pylist(), self._table.items()
        return [
            Record(
                os.fsdecode(name),
                int(self.hashes[id]),
                {heading: cell for heading, (cells, codes) in table if (cell := cells[codes[id]])},
            )
            for id, name in zip(ids, names, strict=True)
        ]

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        return self.files.embeddings(self.files.rows[ids])

    def sample(self) -> np.ndarray:
        """Those with the lowest hashes, whatever order they were indexed in."""
        return self.embeddings(np.unique(self.hashes, return_index=True)[1][:SAMPLE])

    def scan(self, work: Work, where: Filter) -> tuple[np.ndarray, np.ndarray]:
        ids = self.select(where)
        if 2 * len(ids) < len(self.files.hashes):
            return ids, self.apply(work, ids)
        # Whole segments are read without a copy.
        return ids, np.concatenate(list(map(work, self.files.segments)))[self.files.rows[ids]]


class Embedded(Store):
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._files = FilesView(Files(path))

    def _newest(self) -> FilesView:
        # An index that was moved or deleted goes on from what is mapped.
        with suppress(FileNotFoundError):
            if (self.path / MANIFEST).read_bytes() != self._files.version:
                self._files = FilesView(Files(self.path))
        return self._files

    @contextmanager
    def view(self) -> Iterator[View]:
        with self._lock:
            newest = self._newest()
        yield newest

    def save_aspect(self, name: str, content: bytes) -> None:
        path = self.path
        with writing(path), naming_write_faults(path):
            manifest, file = Files(path).upgraded(), new_name("aspect", ".safetensors")
            (path / file).write_bytes(content)
            commit(path, manifest | {"aspects": manifest["aspects"] | {name: file}})
            drop_stale_files(path, journals=False)
