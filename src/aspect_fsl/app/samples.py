"""Pictures to open the page with, so that it works before anything is dropped in."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.sampling import sample_from
from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
from aspect_fsl.shapes.attributes import ATTRIBUTES
from aspect_fsl.shapes.drawing import draw_shape

SIZE = 224


@dataclass(frozen=True)
class Samples:
    """
    Attributes:
        examples: A set for each title.
    """

    query: Image.Image
    candidates: list[Image.Image]
    examples: dict[str, list[Image.Image]]


def samples_for(config: AspectCTMConfig, catalog: Catalog | None) -> Samples:
    """From a catalog's table if it has the model's aspects, else any of its images, else shapes."""
    count = config.fixed_members or 4
    if catalog is None or catalog.episodes:
        return _drawn(count)
    aspects = [
        name for name in (config.provenance or {}).get("aspects", []) if name in catalog.table
    ]
    tasks = sample_from(catalog, np.arange(len(catalog)), aspects, 120, 0, count)

    def pictures(ids: np.ndarray) -> list[Image.Image]:
        return [catalog.read(id, SIZE, config.background) for id in dict.fromkeys(ids.tolist())]

    ids = np.random.default_rng(0).choice(len(catalog), 7 + 2 * count)
    if tasks is None:
        sets = {
            f"set {number}": pictures(each) for number, each in enumerate(np.split(ids[7:], 2), 1)
        }
        return Samples(pictures(ids[:1])[0], pictures(ids[1:7]), sets)
    firsts = {
        str(name): tasks.examples[tasks.aspect == name][0] for name in np.unique(tasks.aspect)
    }
    shown = {
        name: [catalog.read(id, SIZE, config.background) for id in each]
        for name, each in firsts.items()
    }
    return Samples(
        pictures(tasks.query[:1])[0], pictures(np.append(tasks.candidates[0], ids[:4])), shown
    )


def _drawn(count: int) -> Samples:
    """Each candidate shares one attribute with the query."""

    def shape(place: int, **values: str) -> Image.Image:
        return draw_shape(**{name: each[place] for name, each in ATTRIBUTES.items()} | values)

    candidates = [
        shape(3 if n % 2 else 0, **{name: ATTRIBUTES[name][1]}) for n, name in enumerate(ATTRIBUTES)
    ]
    examples = {
        name: [shape(2, **{name: each}) for each in values[-count:]]
        for name, values in ATTRIBUTES.items()
    }
    return Samples(shape(1), candidates, examples)
