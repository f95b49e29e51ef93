"""An index with the methods that our own commands and pages need. They are no part of the public surface."""

import json
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

from PIL import Image

from aspect_fsl.ingest.changes import named_picture
from aspect_fsl.ingest.thumbnails import thumbnail
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.spelling import fold
from aspect_fsl.regions import Box
from aspect_fsl.search import labels, listing, names
from aspect_fsl.search.asking import Query, Where
from aspect_fsl.search.changing import is_picture
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.corrections import relabelled
from aspect_fsl.search.export import refuse_own_files
from aspect_fsl.search.files_out import Wanted, write_archive
from aspect_fsl.search.filters import page
from aspect_fsl.search.index import Index
from aspect_fsl.search.parts import focus_box
from aspect_fsl.search.query import prepare, search
from aspect_fsl.search.rows import shown_rows
from aspect_fsl.search.snapshot import Name, Snapshot
from aspect_fsl.stores.batch import Batch, Picture

# A service is expected to encode so many.
SERVED_PICTURES = 1000
Result = TypeVar("Result")


class ServedIndex(Index):
    @property
    def collection(self) -> Collection:
        return self._collection

    @property
    def config(self) -> Any:
        """The model's, without loading its encoder."""
        with self._collection.now() as now:
            return now.reader.config

    def prepare(self) -> None:
        """Load and derive what the first requests would wait for."""
        with self._collection.now() as now:
            # To whoever starts the service, and not to its first client.
            now.advise()
            now.runtime.expect(SERVED_PICTURES, in_bulk=False)
            saved, has_words = now.view.saved_names, now.reader.config.knows_words
            some = [Name(each.name) for each in now.view.pictures(now.view.select(limit=1))]
            now.fits.code(now.basis.sample[:1])
            listing.clearest(now)
        prepare(self._collection)
        trials = {"a new picture": Query(Image.new("RGB", (64, 64)))}
        trials |= {"words": Query(None, text="a picture")} if has_words else {}
        trials |= {f"the aspect {e}": Query(first, aspect=e) for first in some for e in saved}
        for what, asked in trials.items():
            try:
                search(self._collection, asked, by_user=False)
            except InputError as error:
                warnings.warn(f"Searches by {what} will fail: {error}", stacklevel=2)

    def from_model(self, name: str, make: Callable[[], Result]) -> Result:
        """It is made once for as long as the model stays the same."""
        with self._collection.now() as now:
            return now.memory.get(name, now.settings.model.name, make)

    def check_table(self, output: Path) -> None:
        """Refuse to write one there, before the work for it is done."""
        from aspect_fsl.data.writing import check_suffix

        check_suffix(output, ".csv", ".jsonl", ".parquet")
        with self._collection.now() as now:
            refuse_own_files(now, output, self._collection.store.path)

    def page(self, where: Where | None, offset: int, limit: int) -> dict[str, Any]:
        with self._collection.now() as now:
            return page(now, where, offset, limit)

    def add_labels(self, name: str, labels: Mapping[str, str]) -> dict[str, Any] | None:
        """As `define`, but a saved aspect that has values keeps its other labels, and its order."""
        key, made = fold(name), list[Any]()

        def added(now: Snapshot) -> Batch:
            made[:] = [saved := relabelled(now, name, labels)[0]]
            return Batch(now.settings, aspects={key: saved.to_bytes() if saved else None})

        with self._collection.now() as now:
            has_values = labels and (old := names.saved_aspect(now, key)) and old.head
        if not has_values:
            return self.define(name, labels=labels)
        self._collection.change(added)
        return made[0].quality

    def label_page(
        self, aspect: str, offset: int, limit: int, precision: float | None = None
    ) -> dict[str, Any]:
        """Only these pictures are read."""
        with self._collection.now() as now:
            ids = now.view.select(limit=min(len(now.view), offset + limit))[offset:]
            table = labels.label(now, aspect, ids, precision)
            rows = table.astype(object).where(table.notna(), None).to_dict("records")
            return {"total": len(now.view), "labels": rows}

    def neighbours_page(self, offset: int, limit: int, **asked: Any) -> dict[str, Any]:
        """The last table is kept, for its other pages."""
        with self._collection.now() as now:
            made_from = now.view.version, json.dumps(asked)
        table = self._collection.memory.get(
            "neighbours", made_from, lambda: self.neighbours(**asked)
        )
        return {
            "total": len(table),
            "neighbours": table[offset : offset + limit].to_dict("records"),
        }

    def archive(self, pictures: Wanted, file: IO[bytes]) -> None:
        with self._collection.now() as now:
            write_archive(now, pictures, file)

    def is_picture(self, value: str) -> bool:
        """Of a new value."""
        with self._collection.now() as now:
            return is_picture(now, value)

    def picture(self, file_name: str) -> Picture:
        with self._collection.now() as now:
            return named_picture(now.view, file_name)

    def row(self, file_name: str) -> dict[str, Any]:
        with self._collection.now() as now:
            return shown_rows(now, [named_picture(now.view, file_name)])[0]

    def focus_box(self, picture: ImageSource, focus: str) -> Box:
        with self._collection.now() as now:
            return focus_box(now, picture, focus)

    def thumbnail(self, picture: Picture, size: int) -> bytes:
        with self._collection.now() as now:
            return thumbnail(now.view, picture, size)

    def taken(self, name: str, columns_first: bool = False) -> str | None:
        """A sentence that says which it is taken for, if a column and an aspect both have the name."""
        with self._collection.now() as now:
            column, found = names.column_named(now, name), names.known(now, name, columns_first)
            if not (
                column and found and (found.source != names.COLUMN or names.in_words(now, name))
            ):
                return None
            if found.source == names.COLUMN:
                return f"Took the column {column}; for the aspect in words, write '{name}{names.SEEN}'."
            source = listing.source_of(now, found)
            return (
                f"Took the {source} aspect {found.name}, and not the column {column}; to use that, save "
                "it under another name with aspect-fsl aspects --column."
            )

    def taken_by_filter(self, name: str) -> str | None:
        """As `taken`. A filter takes a column before all else."""
        with self._collection.now() as now:
            if not (found := names.known(now, name, columns_first=True)):
                return None
            if not (column := names.column_named(now, name)):
                return f"Filtered by the {found.name} that is seen in the pictures."
            both = found.source != names.COLUMN or names.in_words(now, name)
            return f"Filtered by the column {column}, and not by the aspect." if both else None

    def aspect(self, name: str) -> dict[str, dict[str, Any]]:
        """As `aspects`, for the one that a search takes this name for."""
        with self._collection.now() as now:
            found = names.told_of(now, name)
            values = listing.values_of(now, found)
            return {found.name: {"source": listing.source_of(now, found), "values": values}}
