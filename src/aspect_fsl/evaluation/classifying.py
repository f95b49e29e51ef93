"""Label pictures from a few labelled ones."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from aspect_fsl.aspects.fitting import taught_aspect
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.classes import Classes
from aspect_fsl.data.pictures import pictures_of
from aspect_fsl.data.splits import training_part
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.encoding.features import embed_images, map_pixels
from aspect_fsl.encoding.runtime import Runtime
from aspect_fsl.evaluation.classifiers import classifier_named
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.words import Values

if TYPE_CHECKING:
    from aspect_fsl.sources import Data

READER = "reader"


@torch.no_grad()
def classify(
    images: Sequence[ImageSource],
    support: "Data | None" = None,
    *,
    model: AspectCTMModel | str | os.PathLike[str] | None = None,
    label: str | None = None,
    classifier: str | None = None,
    encoding: str = "utf-8",
    aspect: reading.Names | None = None,
    values: Sequence[str] | None = None,
    device: str | None = None,
) -> list[dict[str, Any]]:
    """The likeliest class of each image, as `{"label", "score"}`.

    Args:
        images: Paths, PIL images, arrays, a Dataset or its column.
        support: A folder with one subfolder for each class or with a table that has `label`, or a
            Dataset. If it has a `train` split, the others are left out. A taught model needs none.
        label: That table's column. By default the one the model was trained on, or `label`.
        classifier: `reader`, which learns the aspect from the support and gives a stray the label None.
            Or `prototypes`, `knn`, `mahalanobis` or `matching`. Default: `reader` for the default
            model with no aspect given, and else `prototypes`.
        aspect, values: The respect in which to compare with the support, in place of plain
            similarity. Without support, the classes are the aspect's values.
    """
    if not len(images := pictures_of(images, "images to classify")):
        raise InputError("Give the images to classify as a list with at least one.")
    reading.check_one_way(aspect=aspect, values=values)
    if support is None:
        return _without_support(images, model, aspect, values, device)
    # A taught model does without it, and it takes a second to import.
    from aspect_fsl.sources import open_catalog

    is_told = aspect is not None or values is not None
    if classifier == READER and is_told:
        raise InputError(
            "The classifier reader learns the aspect from the support; drop --aspect and --values."
        )
    score = classifier_named("prototypes" if classifier in (None, READER) else str(classifier))
    model = placed_model(model, device)
    catalog = training_part(open_catalog(support, encoding))
    if catalog.table.empty:
        raise InputError(f"{catalog.name} has no classes; put each class's images in a subfolder.")
    trained_on = (model.config.provenance or {}).get("label", "")
    label = fold(label or (trained_on if trained_on in catalog.table else "label"))
    classes = Classes.of(catalog, label, np.arange(len(catalog)))
    classes.require(2, 1, f"Classifying by the support set {catalog.name}")
    support_set = catalog.subset(classes.members)
    chosen = reading.from_words(model, aspect, values) or model.plain()
    (runtime := Runtime.of(model)).expect(len(images) + len(support_set), in_bulk=False)
    both = embed_images(runtime, images), _embedded(runtime, support_set)
    if classifier == READER or (classifier is None and model.reads_blocks and not is_told):
        # The support alone is the sample, so that no label depends on the other pictures that are asked.
        labels = np.repeat(classes.names, classes.counts).tolist()
        own = taught_aspect(model, both[1], labels, label, exact=True)
        return own.sorting.predictions(model.parts(both[0]), own.labels)  # type: ignore[union-attr]
    members = torch.eye(len(classes)).repeat_interleave(torch.from_numpy(classes.counts), dim=0)
    queries, known = (chosen.points(model.parts(each)[None])[0].cpu() for each in both)
    return _likeliest(
        score(known[None], members, queries[None], model.config.temperature)[0], classes.names
    )


def _embedded(runtime: Runtime, catalog: Catalog) -> torch.Tensor:
    model = runtime.model.eval()

    def work(pixels: np.ndarray) -> torch.Tensor:
        return model.head(runtime(torch.from_numpy(pixels))[0])

    batches = map_pixels(work, catalog, np.arange(len(catalog)), model.config, "Encoding images")
    return torch.cat([rows for _, rows in batches])


def _without_support(
    images: Sequence[ImageSource],
    given: Any,
    aspect: reading.Names | None,
    values: Sequence[str] | None,
    device: str | None,
) -> list[dict[str, Any]]:
    unsaid = InputError(
        "Say what the classes are: give --support, --values, one --aspect or a taught --model."
    )
    if values is None and not isinstance(aspect, str) and (given is None or aspect is not None):
        raise unsaid
    model = placed_model(given, device)
    if values is None and model.taught and (aspect is None or fold(str(aspect)) in model.taught):
        return model.predict(images, aspect=aspect and str(aspect))  # type: ignore[arg-type]
    if values is None and aspect is None:
        raise unsaid
    if values is not None:
        term, values = reading.values_term(model, values), reading.checked_values(values)
    elif called := (vocabulary := model.vocabulary()).called(str(aspect)):
        term, values = Values.of((words := vocabulary.words[called[0]]).values), words.entry.values
    else:
        reading.from_name(model, str(aspect))
        raise InputError(f"The model has no words for the values of {aspect}; give --support.")
    return _likeliest(term.logits(model.parts(embed_images(model, images))), values)


def _likeliest(logits: torch.Tensor, names: Sequence[str]) -> list[dict[str, Any]]:
    best = logits.softmax(dim=1).max(dim=1)
    return [
        {"label": names[index], "score": value}
        for index, value in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]
