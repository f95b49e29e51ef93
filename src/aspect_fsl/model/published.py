"""The backbones that a stored model only names, by id and revision, as a PEFT adapter names its base."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .backbones import pretrained_weights, repository_of
from .errors import InputError
from .fetching import WEIGHTS, cached, cached_weights, cause_and_cure
from .packing import fits_half

Sources = dict[str, dict[str, str]]


def published_parts(model: Any, parts: Collection[str] = ("backbone", "tower")) -> Sources:
    """Those whose weights are still the published ones. Only the local cache is asked."""
    config, tower, sources = model.config, model.config.tower, dict(model.config.published or {})
    if tower and tower["revision"] and cached_weights(tower["name"], tower["revision"]):
        part = "tower" if config.joined else "backbone"
        sources[part] = {"id": tower["name"], "revision": tower["revision"]}
    repository = (config.joined or not tower) and repository_of(config.backbone)
    if repository and (file := cached(repository, WEIGHTS)):
        sources.setdefault("backbone", {"id": config.backbone, "revision": Path(file).parent.name})
    weights = model.state_dict()

    def is_unchanged(part: str) -> bool:
        try:
            found = published_weights({part: sources[part]}, config.image_size, "It")
        except InputError:
            return False
        return all(torch.equal(e.to(weights[key]), weights[key]) for key, e in found.items())

    return {part: sources[part] for part in parts if part in sources and is_unchanged(part)}


def published_weights(sources: Sources, image_size: int, whose: str) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for part, source in sources.items():
        try:
            weights = pretrained_weights(source["id"], image_size, source["revision"])
        except InputError as error:
            raise InputError(
                f"{whose} needs {source['id']} at revision {source['revision']}, which cannot be "
                f"fetched {cause_and_cure(error)}"
            ) from error
        found |= {f"{part}.{key}": each for key, each in weights.items()}
    return found


def own_weights(weights: Mapping[str, Tensor], sources: Sources) -> dict[str, Tensor]:
    """The rest. The bundled head came in half precision, and so loses nothing in it."""
    own = {key: each for key, each in weights.items() if key.partition(".")[0] not in sources}
    return (
        {key: each.half() if fits_half(each) else each for key, each in own.items()}
        if sources
        else own
    )
