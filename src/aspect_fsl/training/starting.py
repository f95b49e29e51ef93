"""The model that a run starts from, and the inputs that it trains on."""

import warnings
from typing import Any

import numpy as np
import torch

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.encoding.features import encode, read_pixels
from aspect_fsl.model.backbones import usable_size
from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.heads import PooledHead
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.published import Sources, published_parts, published_weights
from aspect_fsl.training.recipes import Recipe
from aspect_fsl.training.settings import OF_THE_MODEL

STATISTICS_IMAGES = 2048


def options_of(model: AspectCTMModel, options: dict[str, Any]) -> dict[str, Any]:
    """The settings that a given model has already decided."""
    own = {name: getattr(model.config, name) for name in OF_THE_MODEL}
    for name, value in (own | {"background": None}).items():
        if options.get(name, value) != value:
            raise InputError(f"The model that is given decides its own {name}; drop {name}.")
    return own


def first_model(recipe: Recipe, given: AspectCTMModel | None) -> tuple[AspectCTMModel, bool]:
    """The model to train, and whether it has been trained before."""
    settings = recipe.settings
    if given:
        # What calibration fitted and what it was taught do not hold for the weights to come.
        config = given.config
        if lost := sorted(set(given.taught) - {recipe.record.get("label")}):
            warnings.warn(
                f"Training changes the embeddings, so the new model will not know {', '.join(lost)}; "
                "teach it again afterwards.",
                stacklevel=2,
            )
        given.set_taught({})
        config.alignment_weight, config.aspect_spreads, config.temperature = 0.0, None, 1.0
        config.normalize_distance = recipe.model_settings()["normalize_distance"]
        config.blend = [1.0, 0.0] if config.reader_traversal else config.blend
        given.aspect_masks = given.aspect_masks.new_zeros(0, config.embedding_dim)
        return given, bool(config.provenance)
    own = recipe.model_settings()
    own["image_size"] = usable_size(settings.backbone, own["image_size"], bool(settings.image_size))
    model = AspectCTMModel.from_backbone(pretrained=settings.starts_pretrained, **own)
    recipe.start(model)
    if settings.own_pixel_statistics or not settings.starts_pretrained:
        _use_own_statistics(model.config, recipe.pictures.subset(_sample(recipe)))
    return model, False


def name_backbones(model: AspectCTMModel, resumed: Sources | None = None) -> dict[str, str]:
    """Have its checkpoints leave out published weights. Gives each backbone's revision, for the card.

    Args:
        resumed: What the checkpoint names that the run goes on from. The Hub may have moved on since.
    """
    config = model.config
    if resumed and resumed != published_parts(model):
        weights = published_weights(resumed, config.image_size, "The checkpoint")
        model.load_state_dict(weights, strict=False)
        config.published = resumed
    config.published = published_parts(model)
    return {each["id"]: each["revision"] for each in config.published.values()}


def _sample(recipe: Recipe) -> np.ndarray:
    """Enough training images to estimate statistics from."""
    return np.sort(
        np.random.default_rng(0).permutation(recipe.training_pictures())[:STATISTICS_IMAGES]
    )


def _use_own_statistics(config: AspectCTMConfig, catalog: Catalog) -> None:
    pixels = read_pixels(catalog, config)
    mean, square = np.mean(
        [[(each / 255).mean((0, 1)), ((each / 255) ** 2).mean((0, 1))] for each in pixels], axis=0
    )
    config.image_mean, config.image_std = mean.tolist(), np.sqrt(square - mean**2 + 1e-8).tolist()


def prepare_inputs(model: AspectCTMModel, recipe: Recipe, adapt: bool) -> np.ndarray:
    """Features or pixels for every image. With `adapt`, the head takes on their statistics."""
    settings, catalog, sample = recipe.settings, recipe.pictures, _sample(recipe)
    if not settings.trains_backbone:
        features = encode(model, catalog, settings.precision)
        if adapt:
            model.head.adapt(torch.from_numpy(features[sample]).to(model.device))
        if model.tower and isinstance(model.head, PooledHead) and not model.head.link:
            model.head.link_meaning(torch.from_numpy(features[sample]))
        recipe.start_from_features(model, features)
        return features
    if adapt and settings.starts_pretrained:
        features = encode(model, catalog.subset(sample), settings.precision)
        model.head.adapt(torch.from_numpy(features).to(model.device))
    model.backbone.to(memory_format=torch.channels_last)
    return read_pixels(catalog, model.config)
