"""The public face of an index."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from aspect_fsl.data.listing import check_output
from aspect_fsl.data.writing import check_suffix, write_rows
from aspect_fsl.encoding.devices import in_turn
from aspect_fsl.memory import Memory
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.search import changing, labelling, naming, rows, teaching
from aspect_fsl.search.collection import Collection, Name, Pictures, listed
from aspect_fsl.search.query import Query, search
from aspect_fsl.search.rows import Where
from aspect_fsl.search.short import Short, recall
from aspect_fsl.stores import store_at
from aspect_fsl.stores.base import Change, NotFound, Stale

EXPORTED_LENGTH = 256


class Index:
    """The embeddings of a gallery, with the model that made them. `build_index` writes one.

    Wherever it takes a picture it also takes a `file_name` of the index, and then encodes nothing.
    A path that exists comes first. `path` may be the URL of a collection in PostgreSQL.
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        self._path, self._store = path, store_at(path)
        self._memory, self._device = Memory(), device

    @contextmanager
    def _now(self) -> Iterator[Collection]:
        with self._store.view() as view, torch.no_grad(), in_turn(self._device):
            yield Collection(view, self._memory, self._device)

    def __len__(self) -> int:
        with self._now() as now:
            return len(now.view)

    @property
    def folder(self) -> Path:
        """Where the gallery lay when it was indexed. Searching does not need it."""
        with self._now() as now:
            return now.view.folder

    @property
    def model(self) -> AspectCTMModel:
        with self._now() as now:
            return now.model

    def search(
        self,
        query: ImageSource | None = None,
        examples: Pictures | None = None,
        *,
        aspect: reading.Names | None = None,
        values: Sequence[str] | None = None,
        text: str | None = None,
        like: Pictures | None = None,
        dislike: Pictures | None = None,
        where: Where | None = None,
        top_k: int = 10,
        exact: bool = False,
    ) -> list[dict[str, Any]]:
        """The closest images, as `{"file_name", "distance"}`, and their `"row"` if there is a table.

        A query that is in the gallery finds itself.

        Args:
            examples: Pictures that differ in the aspect. With no aspect at all it is plain similarity.
            aspect: A name, a list of names, or a mapping from names to weights. See `aspects`.
            values: Words for the aspect's values, such as `["striped", "plain"]`.
            text: Words to search for, with or without a query.
            like, dislike: Pictures to find more and fewer of. They are left out of the hits.
            where: For some columns, a value, a list of values, or a range `{"min": 1, "max": 5}`.
            exact: Measure every picture. Otherwise a large collection measures only likely ones.
        """
        examples, like, dislike = map(
            listed, (examples, like, dislike), ("examples", "likes", "dislikes")
        )
        asked = Query(query, examples, aspect, values, text, like, dislike, where, top_k, exact)
        while True:
            with suppress(Stale), self._now() as now:
                return search(now, asked)

    def read_aspect(self, examples: Pictures) -> str | None:
        """The name of the aspect that the model reads from these examples, if it knows one."""
        check_examples(len(examples))
        with self._now() as now:
            if not len(examples):
                return None
            return reading.read_aspect(now.model, now.embed(examples), gallery=now.seen_by_gate)

    def aspects(self) -> dict[str, dict[str, Any]]:
        """Every name that `search` takes, with its `source`, and its `values` if it has any.

        A `saved` aspect hides a `trained` one of its name, that a `built-in` one, and that a `column`.
        """
        with self._now() as now:
            return naming.known_aspects(now)

    def define(
        self,
        name: str,
        *,
        values: Sequence[str] | None = None,
        examples: Pictures | None = None,
        column: str | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> dict[str, Any] | None:
        """Save an aspect under a name. It replaces one of that name.

        Args:
            column: A column of the table, which may have empty cells.
            labels: Values by `file_name`. They come before a column's.
            values: Words for the values. With labels, those that no picture is labelled with yet.

        Returns:
            With a column or labels, the quality on held-out pictures beside `plain` similarity's.
        """
        for way in ({"values": values}, {"column": column}, {"labels": labels}):
            reading.check_one_way(examples=examples, **way)
        if not (isinstance(name, str) and (key := fold(name))):
            raise InputError("An aspect needs a name; give one.")
        with self._now() as now:
            if column is not None or labels or (labels is not None and values is None):
                known = {} if column is None else teaching.column_labels(now, column)
                known |= teaching.given_labels(now, labels or {})
                more = reading.checked_values(values, least=1) if values else ()
                saved = teaching.from_labels(now, column or name, known, more)
            elif values is not None:
                saved = teaching.from_values(now, values)
            elif examples := listed(examples, "examples"):
                saved = teaching.from_examples(now, examples)
            else:
                raise InputError(f"Say what {name} is, with --values, --example or --column.")
        self._store.save_aspect(key, saved.to_bytes())
        self._prepare(key)
        return saved.quality

    def forget(self, name: str) -> None:
        """Delete a saved aspect."""
        with self._now() as now:
            if (key := fold(name)) not in now.view.aspects:
                raise NotFound(f"The index has no saved aspect {name!r}.")
        self._store.save_aspect(key, None)

    def _prepare(self, *aspects: str | None) -> None:
        """Have the store derive now what the first search in each aspect would wait for."""
        with self._now() as now:
            needed = not now.view.is_quick({})
            names = (
                [Name(each.name) for each in now.view.records(now.view.select({})[:1])]
                if needed
                else []
            )
        for name, aspect in product(names, aspects):
            self.search(name, aspect=aspect, top_k=1)

    def add(
        self, file_name: str, picture: ImageSource, row: Mapping[str, Any] | None = None
    ) -> None:
        """Add a picture, or replace the one of that name. It is on disk when this returns."""
        with self._now() as now:
            name, cells = changing.checked_name(file_name), changing.as_cells(now, row)
            change = Change(name, changing.new_picture(now, name, picture), cells)
        self._store.write(change, now.view.settings["model"])

    def update(self, file_name: str, row: Mapping[str, Any]) -> None:
        """Set these cells of a picture's row. None empties a cell."""
        with self._now() as now:
            change = Change(file_name, cells=changing.as_cells(now, row))
        self._store.write(change, now.view.settings["model"])

    def remove(self, file_name: str) -> None:
        """Take a picture and its row out of the index. Its file stays."""
        with self._now() as now:
            model = now.view.settings["model"]
        self._store.write(Change(file_name, remove=True), model)

    def rows(
        self, *, where: Where | None = None, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """The pictures that pass, as `{"file_name", "row"}`."""
        with self._now() as now:
            return rows.page(now, where, offset, limit)[1]

    def label(self, aspect: str) -> pd.DataFrame:
        """Every picture's `file_name`, its `value` of an aspect or column, and the `confidence` in that.

        A label that was `given` stays. If it is probably wrong, `instead` has the likelier value.
        """
        with self._now() as now:
            return labelling.label(now, aspect)

    def vectors(self, pictures: Pictures, *, aspect: reading.Names) -> np.ndarray:
        """What `export` would write for these pictures, (pictures, length)."""
        if not listed(pictures, "pictures"):
            raise InputError("Give at least one picture.")
        with self._now() as now:
            return _short(now, aspect)(now.model.parts(now.embed(pictures))[None])[0].cpu().numpy()

    def export(self, output: str | os.PathLike[str], *, aspect: reading.Names) -> dict[str, Any]:
        """Write each `file_name` with a `vector`, as parquet or JSON Lines.

        Returns:
            Their number as `pictures`, their `length`, whether their squared distance is `exact`ly the
            aspect's, and the measured `recall` at 10 if it is not.
        """
        check_suffix(output := Path(output), ".parquet", ".jsonl")
        self._check_output(output)
        with self._now() as now:
            short = _short(now, aspect)
            ids, vectors = now.view.scan(now.work(short), {})
            names = [record.name for record in now.view.records(ids)]
            write_rows(output, ["file_name", "vector"], zip(names, vectors, strict=True))
            found = {"pictures": len(ids), "length": vectors.shape[1], "exact": short.exact}
            return found if short.exact else found | {"recall": recall(now, short, ids, vectors)}

    def _check_output(self, output: Path) -> None:
        with self._now() as now:
            source = now.view.settings.get("table", {}).get("source")
            check_output(output, self._path, now.view.folder, source and now.view.folder / source)


def _short(collection: Collection, aspect: reading.Names) -> Short:
    return Short(
        naming.chosen_aspect(collection, [], aspect, None), collection.sample, EXPORTED_LENGTH
    )
