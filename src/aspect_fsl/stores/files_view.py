"""An index's files as a view."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aspect_fsl.memory import Memory
from aspect_fsl.model.gallery import SAMPLE
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.stores import derived
from aspect_fsl.stores.base import Filter, Record, Space, View, Work
from aspect_fsl.stores.files import Files, gather
from aspect_fsl.stores.log import read_copy
from aspect_fsl.stores.model_copy import load_copy

QUICK_ROWS = 10_000


class FilesView(View):
    """An id is a place in the list of files."""

    def __init__(self, files: Files) -> None:
        self.files, self.settings, self.folder = files, files.manifest, files.folder
        self.aspects, self.version = files.aspects, files.written
        self.columns = files.table.column_names[1:] if files.table else []
        self.half = files.segments[0].itemsize == 2
        self.epoch = (
            self.settings["model"],
            tuple(self.settings.get("sample", [self.settings["files"]])),
        )
        self._derived = Memory()
        self.names = files.files["file_name"].combine_chunks()
        self.hashes = files.files["hash"].to_numpy()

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

    def sample_rows(self) -> np.ndarray:
        """Those with the lowest hashes, whatever order they were indexed in, unless they were fixed."""
        if "sample" in self.settings:
            return np.array(self.settings["sample"])
        return self.files.rows[np.unique(self.hashes, return_index=True)[1][:SAMPLE]]

    def sample(self) -> np.ndarray:
        return self.files.embeddings(self.sample_rows())

    def copy_of(self, hash: int) -> bytes | None:
        return (
            read_copy(self.files.path / self.settings["copies"], hash)
            if "copies" in self.settings
            else None
        )

    def is_quick(self, where: Filter) -> bool:
        # Embeddings in full precision are short, or from version 1, whose hits stay as they are.
        return not self.half or (self.passing(where).sum() if where else len(self)) <= QUICK_ROWS

    def _of_segments(self, space: Space) -> list[np.ndarray]:
        names = (self.files.path / each["embeddings"] for each in self.settings["segments"])
        pairs = zip(names, self.files.segments, strict=True)
        return self._derived.get(
            space.key, None, lambda: [derived.of_segment(space, *each) for each in pairs]
        )

    def nearest(self, space: Space, target: np.ndarray, where: Filter, count: int) -> np.ndarray:
        found = np.concatenate(
            [derived.scores(space, each, target) for each in self._of_segments(space)]
        )
        if not where:
            return derived.largest(found[self.files.rows], count)
        ids = self.select(where)
        return ids[derived.largest(found[self.files.rows[ids]], count)]

    def vectors(self, space: Space, ids: np.ndarray) -> np.ndarray:
        return gather(self._of_segments(space), self.files.rows[ids])

    def scan(self, work: Work, where: Filter) -> tuple[np.ndarray, np.ndarray]:
        ids = self.select(where)
        if 2 * len(ids) < len(self.files.hashes):
            return ids, self.apply(work, ids)
        # Whole segments are read without a copy.
        return ids, np.concatenate(list(map(work, self.files.segments)))[self.files.rows[ids]]
