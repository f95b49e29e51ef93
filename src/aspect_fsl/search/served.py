"""An index with the methods that our own commands and pages need. They are no part of the public surface."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from aspect_fsl.aspects.discovery import dividing
from aspect_fsl.ingest.changes import named_picture
from aspect_fsl.ingest.thumbnails import thumbnail
from aspect_fsl.model import reading
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.task_forms import choose_examples
from aspect_fsl.regions import Box
from aspect_fsl.search import labels, names
from aspect_fsl.search.export import refuse_own_files
from aspect_fsl.search.filters import Where, page
from aspect_fsl.search.index import Index
from aspect_fsl.search.parts import focus_box
from aspect_fsl.search.query import prepare
from aspect_fsl.search.rows import Column, shown_rows
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import Batch, Picture

MOST_CHOICES = 200
# A service is expected to encode so many.
SERVED_PICTURES = 1000
Result = TypeVar("Result")


class ServedIndex(Index):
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
        saved = [name for name, each in self.aspects().items() if each["source"] == "saved"]
        prepare(self._collection, None, *saved)

    def from_model(self, name: str, make: Callable[[], Result]) -> Result:
        """It is made once for as long as the model stays the same."""
        with self._collection.now() as now:
            return now.memory.get(name, now.settings.model.name, make)

    def check_output(self, output: Path) -> None:
        with self._collection.now() as now:
            refuse_own_files(now, output, self._collection.store.path)

    def page(self, where: Where | None, offset: int, limit: int) -> dict[str, Any]:
        with self._collection.now() as now:
            return page(now, where, offset, limit)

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

    def overview(self) -> dict[str, Any]:
        """Of the aspects, `dividing` are the saved and trained ones, and the clearest built-in ones."""
        with self._collection.now() as now:
            known = names.known_aspects(now)
            own = [name for name, each in known.items() if each["source"] in ("saved", "trained")]
            built_in = now.once("dividing", lambda: dividing(now.sample))
            return {
                "words": now.reader.config.knows_words,
                "aspects": known,
                "dividing": list(dict.fromkeys(own + built_in)),
                "filters": _filters(now),
            }

    def match(
        self, query: ImageSource, candidates: list[ImageSource], examples: list[ImageSource] | None
    ) -> dict[str, Any]:
        with self._collection.now() as now:
            embeddings = now.embed([query, *candidates, *choose_examples(candidates, examples)])
            reader, shown = now.reader, embeddings[1 + len(candidates) :]
            distances = reading.match_distances(reader, embeddings, len(candidates))
            return {
                "scores": (-distances / reader.config.temperature).softmax(dim=0).tolist(),
                "aspect": reading.read_aspect(reader, shown, warn_of_many=bool(examples)),
            }

    def piles(self, aspect: str, most: int) -> dict[str, Any]:
        """The pictures by value, the largest pile first, and in each the least sure first."""
        with self._collection.now() as now:
            table, values = labels.label(now, aspect), labels.source(now, aspect)[2]
        table = table.assign(checked=table.given & (table.instead == ""))
        table = table.sort_values(["checked", "confidence"])
        groups = sorted(table.groupby("value"), key=lambda group: -len(group[1]))
        given = table[table.given]
        return {
            "values": values,
            "labelled": given.to_dict("records") if len(given) <= MOST_CHOICES else [],
            "piles": [
                {"value": value, "count": len(rows), "pictures": rows.head(most).to_dict("records")}
                for value, rows in groups
            ],
        }

    def relabel(self, aspect: str, file_name: str, value: str | None) -> str | None:
        """Set or withdraw one label, and give the one from before."""
        before = None

        def make(now: Snapshot) -> Batch:
            nonlocal before
            saved, before = labels.relabelled(now, aspect, file_name, value)
            return Batch(now.settings, aspects={fold(aspect): saved.to_bytes() if saved else None})

        self._collection.change(make)
        return before


def _filters(now: Snapshot) -> list[dict[str, Any]]:
    """For each column that can narrow the collection, its values, or its range if it has many numbers."""
    found: list[dict[str, Any]] = []
    for heading in now.settings.columns:
        column = Column.of(now, heading)
        if heading == now.settings.table.file_column or len(column.cells) < 2:
            continue
        if len(column.cells) > 20 and not any(map(math.isnan, numbers := column.numbers.values())):
            found.append({"column": heading, "min": min(numbers), "max": max(numbers)})
        elif len(column.cells) <= MOST_CHOICES:
            found.append({"column": heading, "values": sorted(column.cells, key=str.casefold)})
    return found
