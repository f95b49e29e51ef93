"""Tasks to open the page for matching with. Only those that the model gets right are offered."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from aspect_fsl.data.sampling import sample_from
from aspect_fsl.encoding.features import embed_images
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.reading import match_distances
from aspect_fsl.shapes.attributes import ATTRIBUTES
from aspect_fsl.shapes.builder import NAME
from aspect_fsl.shapes.drawing import draw_shape
from aspect_fsl.sources import is_generated, open_catalog, training_data, training_table
from aspect_fsl.web.sample_pictures import COLOURS, PATTERNS, SHAPES, badge

SIZE, TRIES = 224, 3


@dataclass(frozen=True)
class Sample:
    aspect: str
    query: Image.Image
    candidates: list[Image.Image]
    examples: list[Image.Image]
    answer: int


@torch.no_grad()
def right_samples(model: AspectCTMModel) -> list[Sample]:
    """One for each aspect: of the model's training collection if that is at hand, or else of drawings."""
    count, found = model.config.fixed_members or 4, dict[str, Sample]()
    data = (model.config.provenance or {}).get("data")
    samples = (
        list(_shapes(count)) if data == NAME else _from_table(model, count) or list(_badges(count))
    )
    for each in samples:
        if each.aspect not in found:
            embeddings = embed_images(model, [each.query, *each.candidates, *each.examples])
            if match_distances(model, embeddings, len(each.candidates)).argmin() == each.answer:
                found[each.aspect] = each
    return list(found.values())


def _from_table(model: AspectCTMModel, count: int) -> list[Sample]:
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        aspects = (model.config.provenance or {}).get("aspects")
        if not aspects or is_generated(data := training_data(model)):
            return []
        catalog = open_catalog(data, table=training_table(model))
        if tasks := sample_from(catalog, np.arange(len(catalog)), aspects, 120, 0, count):
            return [
                Sample(
                    name,
                    catalog.read(tasks.query[row], SIZE),
                    [catalog.read(id, SIZE) for id in tasks.candidates[row]],
                    [catalog.read(id, SIZE) for id in tasks.examples[row]],
                    tasks.answer[row],
                )
                for name in aspects
                for row in np.flatnonzero(tasks.aspect == name)[:TRIES]
            ]
    return []


def _badges(count: int) -> Iterator[Sample]:
    """The same query and candidates for every aspect. Each candidate shares one value with the query."""
    query = badge("star", "red", "striped")
    candidates = [
        badge("circle", "red", "dotted"),
        badge("star", "green", "plain"),
        badge("heart", "blue", "striped"),
    ]
    sets = {
        "colour": [badge("square", each, "plain") for each in COLOURS],
        "shape": [badge(each, "purple", "plain") for each in SHAPES],
        "pattern": [badge("square", "orange", each) for each in PATTERNS],
    }
    for answer, (aspect, examples) in enumerate(sets.items()):
        yield Sample(
            aspect,
            query,
            candidates,
            examples[:count] if count == 4 else (examples * count)[:count],
            answer,
        )


def _shapes(count: int) -> Iterator[Sample]:
    def shape(place: int, **values: str) -> Image.Image:
        return draw_shape(**{name: each[place] for name, each in ATTRIBUTES.items()} | values)

    candidates = [
        shape(3 if n % 2 else 0, **{name: ATTRIBUTES[name][1]}) for n, name in enumerate(ATTRIBUTES)
    ]
    for answer, (name, values) in enumerate(ATTRIBUTES.items()):
        examples = [shape(2, **{name: each}) for each in (list(values) * count)[-count:]]
        yield Sample(name, shape(1), candidates, examples, answer)
