"""From what a user says an aspect is, with pictures by name, to its saved form."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from aspect_fsl.aspects.examples import Example, saved_examples, sources_of
from aspect_fsl.aspects.labels import from_labels
from aspect_fsl.aspects.saved import Labels, Saved
from aspect_fsl.aspects.values import from_values
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.changes import named_picture
from aspect_fsl.ingest.thumbnails import KEPT, as_jpeg
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.search.rows import Column
from aspect_fsl.search.snapshot import Name, Pictures, Snapshot, listed


def defined(
    now: Snapshot,
    name: str,
    values: Sequence[str] | None,
    examples: Pictures | None,
    column: str | None,
    labels: Mapping[str, Any] | None,
) -> Saved:
    if column is not None or labels or (labels is not None and values is None):
        known = {} if column is None else Column.of(now, column).labels(now)
        known |= labels_by_id(now, labels or {})
        more = reading.checked_values(values, least=1) if values else ()
        return from_labels(now.sample, now.view, column or name, known, more)
    if values is not None:
        return from_values(now.sample, values)
    if not (examples := listed(examples, "examples")):
        raise InputError(f"Say what {name} is, with --values, --example or --column.")
    check_examples(len(examples))
    embeddings = now.embed(examples)
    return saved_examples(now.sample, embeddings, [_example(now, each) for each in examples])


def _example(now: Snapshot, picture: ImageSource) -> Example:
    if (id := now.id_of(picture)) is not None:
        return Example(id)
    path = os.path.abspath(picture) if isinstance(picture, str | os.PathLike) else ""
    return Example(path, as_jpeg(picture, KEPT))


def labels_by_id(now: Snapshot, labels: Mapping[str, Any]) -> Labels:
    if not isinstance(labels, Mapping):
        raise InputError(
            'Give the labels as a mapping from file names to values, such as {"a.jpg": "red"}.'
        )
    return {
        named_picture(now.view, os.fspath(name)).id: list(
            filter(None, map(as_text, each if isinstance(each, list | tuple) else [each]))
        )
        for name, each in labels.items()
    }


def made_again(now: Snapshot, name: str, saved: Saved) -> Saved:
    """For an encoder other than the one that it was made for."""
    if "labels" in saved.definition:
        return from_labels(now.sample, now.view, name, saved.labels, saved.definition["values"])
    if "values" in saved.definition:
        return from_values(now.sample, saved.definition["values"])
    examples: list[ImageSource] = []
    for source in sources_of(saved):
        if isinstance(source, int) and (picture := now.view.pictures([source])[0]).present:
            source = Name(picture.name)
        if source is None or isinstance(source, int):
            raise InputError(
                f"An example of {name} is gone, and the model has changed; bring it back and index "
                "again, or define the aspect with others."
            )
        examples.append(source)
    return Saved(saved.definition, now.settings.encoder, {"examples": now.embed(examples)})
