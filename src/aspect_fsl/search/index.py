"""The public face of an index."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from aspect_fsl.data.pictures import pictures_of
from aspect_fsl.ingest import changes
from aspect_fsl.ingest.thumbnails import KEPT, as_jpeg
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import LOOKS
from aspect_fsl.model.images import ImageSource, is_one_picture
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.asking import Query, Where
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.definitions import Teaching, check_ways, defined
from aspect_fsl.search.duplicates import Duplicates, duplicates
from aspect_fsl.search.export import export, short_vectors
from aspect_fsl.search.files_out import copy_files
from aspect_fsl.search.filters import as_filter, page
from aspect_fsl.search.handing_on import as_model, with_saved_aspects
from aspect_fsl.search.labels import in_parts, label, predict
from aspect_fsl.search.listing import discover, known_aspects
from aspect_fsl.search.names import SEEN
from aspect_fsl.search.neighbours import neighbours
from aspect_fsl.search.own_words import own_entries, with_entries
from aspect_fsl.search.pairs import readings
from aspect_fsl.search.query import prepare, search
from aspect_fsl.search.snapshot import Pictures, Snapshot
from aspect_fsl.search.suggesting import suggest
from aspect_fsl.stores.base import NotFound
from aspect_fsl.stores.batch import Batch

if TYPE_CHECKING:
    import pandas as pd

    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel


class Index:
    """The embeddings of a collection, with the model that made them. `build_index` writes one.

    Wherever it takes a picture it also takes a `file_name` of the index or an id of its table, and then
    encodes nothing. A path that exists comes first. `path` may be the URL of a collection in PostgreSQL.
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        self._collection = Collection.at(path, device)

    def __len__(self) -> int:
        with self._collection.now() as now:
            return len(now.view)

    @property
    def folder(self) -> Path:
        """Where the pictures lay when they were indexed. Searching does not need it."""
        with self._collection.now() as now:
            return now.view.folder

    @property
    def model(self) -> "AspectCTMModel":
        """With the saved aspects, so that it finds them by their names, and saves them with itself."""
        with self._collection.now() as now:
            return with_saved_aspects(now)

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
        box: Sequence[float] | None = None,
        focus: str | None = None,
        groups: Sequence[Pictures] | None = None,
        applies_to: str | Sequence[str] | None = None,
        change: Mapping[str, Any] | None = None,
        differ: str | Sequence[str] | None = None,
        min_score: float | None = None,
        one_per: str | None = None,
        exclude_query: bool = False,
        offset: int = 0,
    ) -> list[dict[str, Any]]:
        """The closest images, as `{"file_name", "distance", "score"}`. The score is the chance that one fits.

        A hit has its `"row"` if there is a table, and a `"box"` where regions matched. A query that is in
        the collection finds itself, unless something is to change.

        Args:
            examples: Pictures that differ in the aspect. With no aspect at all it is plain similarity.
            aspect: A name, a list of names, or a mapping from names to weights. See `aspects`. An
                unknown name stands for the nearest in meaning, with a warning that says which.
            values: Words for the aspect's values, such as `["striped", "plain"]`.
            text: Words to search for, with or without a query.
            like, dislike: Pictures to find more and fewer of. They are left out of the hits.
            where: For some columns, a value, a list of values, or a range `{"min": 1, "max": 5}` of
                numbers or dates, None for an empty cell, or `{"not": ...}` with any of those. An aspect
                that has values serves as a column.
            exact: Measure every picture. Otherwise a large collection measures only likely ones.
            box: Search by this part of the query: left, top, right and bottom, as fractions of the
                upright picture. An aspect then compares the parts.
            focus: As `box`, with words for the part, such as `"shoes"`.
            groups: Lists of pictures that are alike in the aspect, and differ in it from the other lists.
            applies_to: Words for the pictures that have the aspect at all, such as `"a top"`. The
                others rank last. Default: as the aspect's words suggest.
            change: For some aspects, the value that hits should have, as a word or a picture that has it.
                They are like the query in all else, or in the aspect that is given.
            differ: As `change`, to any value but the query's.
            min_score: Leave out hits that score less, which may leave none.
            one_per: Only the best hit for each value of this column, or for each set of `"copies"`.
            exclude_query: Leave out the query, and with `one_per` all that would repeat it.
            offset: Skip so many hits, for a later page.
        """
        asked = Query.given(
            query,
            examples=examples,
            aspect=aspect,
            values=values,
            text=text,
            like=like,
            dislike=dislike,
            where=where,
            top_k=top_k,
            exact=exact,
            box=box,
            focus=focus,
            groups=groups,
            applies_to=applies_to,
            change=change,
            differ=differ,
            min_score=min_score,
            one_per=one_per,
            exclude_query=exclude_query,
            offset=offset,
        )
        return search(self._collection, asked)

    def neighbours(
        self,
        aspect: reading.Names | None = None,
        *,
        top_k: int = 10,
        where: Where | None = None,
        one_per: str | None = None,
        min_score: float | None = None,
    ) -> "pd.DataFrame":
        """Every picture's hits, as `search` gives them with `exclude_query`. A few in 100 may differ.

        A row has the picture's `file_name`, and a hit's `rank` from 1, its name as `neighbour`, its
        `distance` and its `score`. `where` narrows the hits, and not the pictures that get some.
        """
        asked = Query.given(
            None, aspect=aspect, top_k=top_k, where=where, one_per=one_per, min_score=min_score
        )
        with self._collection.now() as now:
            return neighbours(now, asked)

    def duplicates(self, edited: bool = False) -> list[Duplicates]:
        """The file names of each set of copies, the best copy first. Nothing is deleted.

        A copy is the same picture, resized, recompressed, cropped, mirrored or brightened.

        Args:
            edited: Add pictures that differ in a part, such as a stamp. Each set's `differences` say
                where, and only its `spare` pictures are copies.
        """
        with self._collection.now() as now:
            return duplicates(now, edited)

    def copy_files(
        self,
        pictures: Sequence[str] | Mapping[str, Any],
        output: str | os.PathLike[str],
        *,
        link: bool = False,
    ) -> dict[str, Path]:
        """Copy or link pictures into a folder, and give each one's new path. Nothing is replaced.

        Args:
            pictures: File names. With a mapping from those to values, each value gets its own folder.
        """
        with self._collection.now() as now:
            return copy_files(now, pictures, Path(output), link)

    def read_aspect(self, examples: Pictures) -> str | None:
        """The name of the aspect that the model reads from these examples, if it knows one."""
        found = (each.removesuffix(SEEN) for each in self.readings(examples=list(examples)))
        return next((each for each in found if each not in LOOKS), None)

    def readings(
        self,
        query: ImageSource | None = None,
        examples: Pictures | None = None,
        *,
        groups: Sequence[Pictures] | None = None,
        like: Pictures | None = None,
        dislike: Pictures | None = None,
    ) -> list[str]:
        """The names of the aspects that fit what is shown, the likeliest first. `search` takes each.

        They are read from the examples or the groups, or else from the marks and the query.
        """
        asked = Query.given(query, examples=examples, groups=groups, like=like, dislike=dislike)
        with self._collection.now() as now:
            return readings(now, asked)

    def aspects(self) -> dict[str, dict[str, Any]]:
        """Every name that `search` takes, with its `source`, and the `values` that the collection has.

        The source is `saved`, `trained`, `column`, `vocabulary` for your own, `built-in` or `discovered`.
        """
        with self._collection.now() as now:
            return known_aspects(now)

    def discover(self) -> list[dict[str, Any]]:
        """Up to six aspects in which the pictures differ, and which do not repeat each other.

        The clearest comes first, and one that has no words last. Each has a `name` that `search`,
        `label` and `where` take, and its `values`, the commonest first. By value it has their `counts`
        and the file names of `typical` pictures. `without` counts the pictures that get no value, and
        `clearness` is the values' silhouette, up to 1.
        """
        with self._collection.now() as now:
            return discover(now)

    def define(
        self,
        name: str,
        *,
        values: Sequence[str] | None = None,
        examples: Pictures | None = None,
        column: str | None = None,
        labels: Mapping[str, Any] | None = None,
        ordered: bool = False,
        triplets: Iterable[Sequence[str]] | str | os.PathLike[str] | None = None,
        model: "AspectCTMModel | str | os.PathLike[str] | None" = None,
        query: ImageSource | None = None,
        aspect: reading.Names | None = None,
        groups: Sequence[Pictures] | None = None,
        like: Pictures | None = None,
        dislike: Pictures | None = None,
        text: str | None = None,
        box: Sequence[float] | None = None,
        focus: str | None = None,
        where: Where | None = None,
        applies_to: str | Sequence[str] | None = None,
        change: Mapping[str, Any] | None = None,
        differ: str | Sequence[str] | None = None,
    ) -> dict[str, Any] | None:
        """Save an aspect under a name. It replaces one of that name.

        It takes all that decides a ranking in `search`. From the same query, the name then gives the
        same hits. For another query, marks count by the aspect that they show, and a box does not count.

        Args:
            column: A column of the table, which may have empty cells.
            labels: Values by `file_name`. They come before a column's. "none of these" teaches what
                has no value.
            values: Words for the values. With labels, those that no picture is labelled with yet.
            ordered: Whether `values` has all of them, in an order along which pictures get a position.
            triplets: Up to 100,000 choices, as the file names (query, chosen, rejected). Or a table with
                those columns, or a study's file.
            model: A taught model, its folder or its repository. Labels beside it correct it.

        Returns:
            With a column or labels, the `expected_accuracy` on the pictures that have no label, with its
            90% `expected_interval`, and the pairs of values that are most `confused`. Also the quality on
            held-out labels, beside `plain` similarity's. With triplets, the `agreement` with held-out ones.
        """
        check_ways(
            {"examples": examples, "aspect": aspect, "group": groups, "values": values}
            | {"applies-to": applies_to, "ordered": ordered or None},
            teaching := Teaching(column, labels, ordered, triplets, model),
        )
        if not (isinstance(name, str) and (key := fold(name))):
            raise InputError("An aspect needs a name; give one.")
        if not changes.is_printable(key):
            raise InputError(f"{name!r} holds what is no text; give the aspect another name.")
        asked = Query.given(
            query,
            examples=examples,
            aspect=aspect,
            values=values,
            text=text,
            like=like,
            dislike=dislike,
            where=where,
            box=box,
            focus=focus,
            groups=groups,
            applies_to=applies_to,
            change=change,
            differ=differ,
        )
        with self._collection.now() as now:
            as_filter(now, where)
            saved = defined(now, name, asked, teaching)
        self._collection.change(lambda now: Batch(now.settings, aspects={key: saved.to_bytes()}))
        # It is saved, whether or not this works.
        with suppress(InputError, OSError):
            prepare(self._collection, key)
        return saved.quality

    def forget(self, name: str) -> None:
        """Delete a saved aspect, or one of your own vocabulary."""

        def without(now: Snapshot) -> Batch:
            if (key := fold(name)) in now.view.aspects:
                return Batch(now.settings, aspects={key: None})
            if (entries := own_entries(now)).pop(key, None) is None:
                raise NotFound(f"The index has no saved aspect {name!r}.")
            return with_entries(now, entries)

        self._collection.change(without)

    def add(
        self, file_name: str, picture: ImageSource, row: Mapping[str, Any] | None = None
    ) -> None:
        """Add a picture, or replace the one of that name. It is on disk when this returns.

        Labels pass to the new picture only if it is a light edit of the old one.
        """
        hash = changes.checked_hash(changes.checked_name(file_name), picture)
        with self._collection.now() as now:
            encoded = now.settings.encoder, now.encode([picture])
        new = changes.Upload(file_name, hash, *encoded, as_jpeg(picture, KEPT))
        self._collection.change(lambda now: changes.added(now.view, new, row))

    def update(self, file_name: str | int, row: Mapping[str, Any]) -> None:
        """Set these cells of a picture's row. None empties a cell."""
        self._collection.change(lambda now: changes.updated(now.view, file_name, row))

    def remove(self, file_name: str | int) -> None:
        """Take a picture and its row out of the index. A file in the folder stays."""
        self._collection.change(lambda now: changes.removed(now.view, file_name))

    def rows(
        self, *, where: Where | None = None, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """The pictures that pass, as `{"file_name", "row"}`."""
        with self._collection.now() as now:
            return page(now, where, offset, limit)["rows"]

    def label(self, aspect: str, *, precision: float | None = None) -> "pd.DataFrame":
        """Every picture's `file_name`, its `value` of an aspect or column, and the `confidence` in that.

        A label that was `given` stays. If it is probably wrong, `instead` has the likelier value. A
        picture that the aspect does not apply to, or that no word fits, has an empty value. `unusual` is
        from 0 to 1, and over a half for a stray. Ordered values add a `position`, from 0 at the first.

        Args:
            precision: The share of the guesses that should be right, such as 0.95. Those that are too
                unsure for that are left empty.
        """
        with self._collection.now() as now:
            return label(now, aspect, precision=precision)

    def suggest(self, aspect: str | None = None, *, count: int = 10) -> list[str]:
        """The file names of the pictures whose labels would teach the most, the most useful first.

        With no aspect, those to begin with. With one, those that its labels leave most in doubt.
        """
        with self._collection.now() as now:
            return suggest(now, aspect, count)

    def predict(self, pictures: Any, *, aspect: str) -> Any:
        """As a taught model's `predict`. Nothing is added to the index."""
        with self._collection.now() as now:
            if is_one_picture(pictures):
                return predict(now, [pictures], aspect)[0]
            return predict(now, pictures_of(pictures, "pictures"), aspect)

    def as_model(self, aspect: str | None = None) -> "AspectCTMModel":
        """A taught model that gives this aspect's values and vectors, or those of plain similarity."""
        with self._collection.now() as now:
            return as_model(now, aspect)

    def vectors(self, pictures: Pictures, *, aspect: reading.Names | None = None) -> np.ndarray:
        """What `export` would write for these pictures, (pictures, length)."""
        with self._collection.now() as now:
            short, every = short_vectors(now, aspect), pictures_of(pictures, "pictures")
            return np.concatenate([short(e[None])[0].cpu().numpy() for e in in_parts(now, every)])

    def export(
        self, output: str | os.PathLike[str], *, aspect: reading.Names | None = None
    ) -> dict[str, Any]:
        """Write each `file_name` with a `vector`, as parquet or JSON Lines. No aspect is plain similarity.

        Returns:
            Their number as `pictures`, their `length`, whether their squared distance is `exact`ly the
            aspect's, and the measured `recall` at 10 if it is not.
        """
        with self._collection.now() as now:
            return export(now, Path(output), aspect, self._collection.store.path)


Kind = TypeVar("Kind", bound=Index)


def index_over(collection: Collection, kind: type[Kind]) -> Kind:
    """Of a collection that is open already, with all that it has loaded."""
    index = kind.__new__(kind)
    index._collection = collection
    return index
