"""The `datasets` builder of the shapes and their episodes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import datasets
import numpy as np

from aspect_fsl.shapes.attributes import ATTRIBUTES, NOVEL_ATTRIBUTES, Values, value_grid
from aspect_fsl.shapes.drawing import draw_shape
from aspect_fsl.shapes.episodes import SHARES, sample_episodes, split_shapes

NAME = "aspect-shapes"
EPISODES_PER_COMBINATION = 1000
IMAGE_CONFIGS = {"images": ATTRIBUTES, "images-novel": NOVEL_ATTRIBUTES}


@dataclass
class AspectShapesConfig(datasets.BuilderConfig):
    seed: int = 0
    episodes_per_combination: int = EPISODES_PER_COMBINATION


class AspectShapes(datasets.GeneratorBasedBuilder):
    """7,776 single-holed shapes, and episodes that refer to them by id (Trinh 2022, 5.1 and 6.1)."""

    BUILDER_CONFIG_CLASS = AspectShapesConfig
    BUILDER_CONFIGS = [  # noqa: RUF012
        AspectShapesConfig(name="images", description="Every shape, with its five attributes"),
        AspectShapesConfig(name="episodes", description="Episodes split as in the thesis"),
        AspectShapesConfig(name="episodes-unseen", description="No image is in two splits"),
        AspectShapesConfig(name="images-novel", description="Shapes in which every value is new"),
        AspectShapesConfig(name="episodes-novel", description="Episodes over images-novel"),
    ]
    DEFAULT_CONFIG_NAME = "images"

    def _info(self) -> datasets.DatasetInfo:
        integer = datasets.Value("int32")
        if attributes := IMAGE_CONFIGS.get(self.config.name):
            labels = {name: datasets.ClassLabel(names=list(v)) for name, v in attributes.items()}
            columns = {"id": integer, "image": datasets.Image(), **labels}
        else:
            task = {
                "aspect": datasets.Value("string"),
                "query": integer,
                "candidates": datasets.List(integer),
                "answer": integer,
                "negative": integer,
            }
            columns = {"episode": integer, "tasks": datasets.List(task)}
        return datasets.DatasetInfo(self.config.description, features=datasets.Features(columns))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        if self.config.name in IMAGE_CONFIGS:
            return [datasets.SplitGenerator("train", {"episodes": None})]
        rng = np.random.default_rng(self.config.seed)
        if self.config.name == "episodes":
            allowed = dict.fromkeys(SHARES, np.ones(len(value_grid()), dtype=bool))
        else:
            allowed = split_shapes(rng)
        splits = sample_episodes(self.config.episodes_per_combination, allowed, rng)
        return [datasets.SplitGenerator(name, {"episodes": rows}) for name, rows in splits.items()]

    def _generate_examples(
        self, episodes: list[Any] | None
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        yield from enumerate(episodes or _images(IMAGE_CONFIGS[self.config.name]))


def _images(attributes: Values) -> Iterator[dict[str, Any]]:
    for number, codes in enumerate(value_grid().tolist()):
        labels = dict(zip(attributes, codes, strict=True))
        picture = draw_shape(**{name: attributes[name][code] for name, code in labels.items()})
        picture.save(file := io.BytesIO(), "png", compress_level=3)
        yield {"id": number, "image": {"bytes": file.getvalue(), "path": None}, **labels}
