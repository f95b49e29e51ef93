"""An index's own copy of its model, less the published weights, which it only names."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from aspect_fsl.encoding.devices import place, placed_model
from aspect_fsl.model.backbones import pretrained_weights, repository_of
from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fetching import WEIGHTS, cached
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

OWN_WEIGHTS = "own.safetensors"
MODEL_FILES = ("config.json", WEIGHTS, OWN_WEIGHTS)


def save_copy(model: AspectCTMModel, folder: Path) -> dict[str, Any]:
    """Gives the id and revision of each part that is left out.

    A trained model keeps its timm backbone, which is small, so that its index needs no download.
    """
    config, weights = model.config, {key: each.cpu() for key, each in model.state_dict().items()}
    sources = {}
    if model.bundled and (file := cached(str(repository_of(config.backbone)), WEIGHTS)):
        sources["backbone"] = {"id": config.backbone, "revision": Path(file).parent.name}
    if (
        (tower := config.tower)
        and tower["revision"]
        and cached(tower["name"], WEIGHTS, tower["revision"])
    ):
        sources["tower" if config.joined else "backbone"] = {
            "id": tower["name"],
            "revision": tower["revision"],
        }
    for part, source in list(sources.items()):
        published = _published(config, part, source)
        if all(torch.equal(each, weights[key]) for key, each in published.items()):
            weights = {key: each for key, each in weights.items() if key not in published}
        else:
            del sources[part]
    if not sources:
        model.save_pretrained(folder)
        return {}
    folder.mkdir()
    config.to_json_file(folder / "config.json")
    # The bundled head came in half precision, and so loses nothing in it.
    save_file(
        {key: _shortest(each).contiguous() for key, each in weights.items()}, folder / OWN_WEIGHTS
    )
    shutil.copymode(folder / "config.json", folder / OWN_WEIGHTS)
    return sources


def _shortest(weights: Tensor) -> Tensor:
    exact = weights.is_floating_point() and torch.equal(weights.half().float(), weights)
    return weights.half() if exact else weights


def load_copy(folder: Path, sources: dict[str, Any], device: str | None) -> AspectCTMModel:
    if not sources:
        return placed_model(folder, device)
    config = AspectCTMConfig.from_json_file(folder / "config.json")
    weights = load_file(folder / OWN_WEIGHTS)
    for part, source in sources.items():
        try:
            weights |= _published(config, part, source)
        except InputError as error:
            raise InputError(
                f"The index {folder.parent} needs {source['id']} at revision {source['revision']}, which "
                "cannot be fetched; connect to the Hugging Face Hub once."
            ) from error
    return place(AspectCTMModel.from_weights(config, weights), device)


def _published(config: AspectCTMConfig, part: str, source: dict[str, str]) -> dict[str, Tensor]:
    weights = pretrained_weights(source["id"], config.image_size, source["revision"])
    return {f"{part}.{key}": each for key, each in weights.items()}
