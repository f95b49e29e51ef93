"""From what a user says an aspect is, with pictures by name, to its saved form."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import product
from typing import Any, NamedTuple

import torch

from aspect_fsl.aspects.examples import Example, copies_of
from aspect_fsl.aspects.labels import checked_order, from_labels
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.values import from_values
from aspect_fsl.data.numbers import is_number
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.thumbnails import KEPT, as_jpeg
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.packing import from_bytes
from aspect_fsl.model.reading import check_one_way
from aspect_fsl.search import names, respects
from aspect_fsl.search.asking import Query
from aspect_fsl.search.changing import changed, is_picture
from aspect_fsl.search.columns import Column
from aspect_fsl.search.corrections import corrected_model, labels_by_id
from aspect_fsl.search.handing_on import from_model
from aspect_fsl.search.pairs import marked_in, shown_in
from aspect_fsl.search.snapshot import Embedded, Name, Snapshot
from aspect_fsl.search.triplets import of_triplets, triplet_ids
from aspect_fsl.stores.batch import WHOLE, WINDOWS

# A part's source, name and weight, and a copy of it if the user could change it.
Part = tuple[str, str, float, Saved | None]


class Teaching(NamedTuple):
    """What `define` takes beside a search's arguments."""

    column: str | None = None
    labels: Mapping[str, Any] | None = None
    ordered: bool = False
    triplets: Any = None
    model: Any = None


def check_ways(others: Mapping[str, object], teaching: Teaching) -> None:
    """Refuse two that each say what the aspect is."""
    given = teaching._asdict() | dict(others)
    for first, second in (
        *product(("examples", "aspect", "group"), ("values", *Teaching._fields)),
        *product(("triplets", "model"), ("values", "ordered", "applies-to")),
        *product(("triplets",), ("column", "labels", "model")),
    ):
        check_one_way(**{first: given[first], second: given[second]})


def defined(now: Snapshot, name: str, asked: Query, teaching: Teaching) -> Saved:
    own = _taught(now, name, asked, teaching)
    more = asked.marks or asked.text or asked.where or asked.focus or asked.changes
    if own and not (more or asked.box is not None):
        return own
    says = own or asked.told or asked.text or asked.like or asked.focus or asked.changes
    if not (says or asked.query is not None):
        raise InputError(
            f"Say what {name} is, with --values, --example, --group, --like, --aspect, --labels, "
            "--column, --triplets or --model."
        )
    if asked.box is not None and asked.query is None:
        raise InputError("A box is a part of a query; give that picture too.")
    # For their checks, while the pictures have names.
    shown_in(now, asked)
    if asked.marks:
        marked_in(now, asked, asked.marks)
    if asked.changes:
        first = Name(now.view.pictures(now.view.select()[:1])[0].name)
        changed(now, replace(asked, query=first if asked.query is None else asked.query))
    if own:
        asked = replace(asked, values=None, applies_to=())
        saved = _as_search(now, asked, [(names.SAVED, name, 1.0, own)])
    else:
        saved = _as_search(now, *_with_parts(now, asked))
    # Whatever is wrong with it shows now, and not when it is first used.
    respects.aspect_of(now, saved)
    if asked.text or asked.focus:
        now.reader.encode_words([each for each in (asked.text, asked.focus) if each])
    return replace(saved, quality=own.quality if own else None)


def _taught(now: Snapshot, name: str, asked: Query, teaching: Teaching) -> Saved | None:
    (column, labels, ordered, triplets, model), values = teaching, asked.values
    if triplets is not None:
        return of_triplets(now, name, triplet_ids(now, triplets))
    known = {} if column is None else Column.of(now, column).labels(now)
    known |= labels_by_id(now, {} if labels is None else labels)
    if model is not None:
        saved = from_model(now, name, model)
        return corrected_model(now, name, saved, known) if known else saved
    more, fits, applies_to = checked_order(values, ordered), now.fits, asked.applies_to
    if column is not None or known or (labels is not None and values is None):
        return from_labels(fits, now.view, column or name, known, more, applies_to, ordered=ordered)
    if values is None:
        return None
    return from_values(fits, now.settings.encoder, values, applies_to, ordered)


def _with_parts(now: Snapshot, asked: Query) -> tuple[Query, list[Part]]:
    """A saved search that it refines from the same query gives it all that it has."""
    if not (mix := asked.aspect):
        return asked, []
    respects.combined(now, mix)
    weights = mix if isinstance(mix, Mapping) else None
    every = [
        (name, weights[name] if weights else 1) for name in ([mix] if isinstance(mix, str) else mix)
    ]
    found = [(respects.named(now, name), float(weight)) for name, weight in every]
    parts: list[Part] = [(*each.found, weight, each.saved) for each, weight in found]
    whole, saved = respects.recalled(now, asked), found[0][0].saved
    if (
        saved
        and whole is not asked
        and respects.is_its_query(now, respects.restored(now, saved), asked)
    ):
        stored = zip(
            saved.definition["search"]["parts"], respects.parts_of(now, saved), strict=True
        )
        parts = [
            (source, name, weight, own if isinstance(own, Saved) else None)
            for (source, name, weight), own in stored
        ]
    return whole, parts


def _as_search(now: Snapshot, asked: Query, parts: list[Part]) -> Saved:
    pictures: list[Any] = []

    def places(some: Any) -> list[int]:
        pictures.extend(some)
        return list(range(len(pictures) - len(some), len(pictures)))

    search = {
        "parts": [each[:3] for each in parts],
        "query": places([] if asked.query is None else [asked.query]),
        **{key: places(getattr(asked, key)) for key in ("examples", "like", "dislike")},
        "groups": list(map(places, asked.groups)),
        "text": asked.text,
        "focus": asked.focus,
        "box": None if asked.box is None else list(map(float, asked.box)),
        "where": json.loads(json.dumps(asked.where, default=_plain)),
        "applies_to": list(asked.applies_to),
        "change": {
            name: places([each])[0] if is_picture(now, each) else as_text(each)
            for name, each in asked.change.items()
        },
        "differ": list(asked.differ),
    }
    search["hashes"] = [next(iter(now.hashes([each])), None) for each in pictures]
    examples = [_example(now, each) for each in pictures]
    tensors = {"examples": torch.zeros(0)} | copies_of(examples)
    if pictures:
        windows = now.settings.regions and asked.marks and (asked.text or asked.of_a_part)
        rows = now.rows(pictures, [WHOLE, WINDOWS] if windows else [WHOLE])
        tensors |= dict(zip(("examples", "windows"), map(torch.from_numpy, rows), strict=False))
    for place, (*_, own) in enumerate(parts):
        if own:
            tensors[f"part {place}"] = from_bytes(own.to_bytes())
    scopes = list(filter(None, [respects.said_scope(now, asked)]))
    definition = {"search": search, "examples": [each.key for each in examples]}
    return Saved(definition, now.settings.encoder, tensors, scopes=scopes)


def _plain(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    if is_number(value) and Decimal(repr(number := float(value))) == Decimal(str(value)):
        return number
    return int(value) if is_number(value) and value % 1 == 0 else as_text(value)


def _example(now: Snapshot, picture: ImageSource | Embedded) -> Example:
    if isinstance(picture, Embedded):
        return picture.example or Example("")
    if (id := now.id_of(picture)) is not None:
        return Example(id)
    path = os.path.abspath(picture) if isinstance(picture, str | os.PathLike) else ""
    return Example(path, as_jpeg(picture, KEPT))
