"""The bundled models. Their own weights ship in the package, and their backbones are fetched on first use."""

import json
import sys
from contextlib import suppress
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from .backbones import pretrained_weights
from .bundled import CONFIG, HEAD, REVISION, TOWER, default_reader
from .configuration_aspect_ctm import AspectCTMConfig
from .errors import InputError
from .evidence import EVIDENCE
from .fetching import (
    TOKENIZER_FILES,
    NoSuchFile,
    cached_weights,
    cause_and_cure,
    fetch,
    fetch_weights,
)
from .modeling_aspect_ctm import AspectCTMModel
from .towers import describe, tower_weights

IMAGE_SIZE, PADDED_SIZE = 224, 160


def default_model() -> AspectCTMModel:
    """The model that works without training: SigLIP 2 joined with the light model.

    It is an ordinary one, and can be saved or pushed.
    """
    try:
        tower = describe(TOWER, REVISION)
        if not cached_weights(TOWER, REVISION):
            print(
                f"Downloading {TOWER} (1.5 GB), once. --model light does without.", file=sys.stderr
            )
            for file in TOKENIZER_FILES:
                with suppress(NoSuchFile):
                    fetch(TOWER, file, REVISION)
        fetch_weights(TOWER, REVISION)
        weights = tower_weights(tower)
    except (InputError, OSError) as error:
        raise InputError(
            f"The default model needs SigLIP 2. {str(error).rstrip('.')}. Or pass --model light "
            '(model="light" in Python), which does without it and knows no words.'
        ) from error
    return _joined(tower, IMAGE_SIZE, *default_reader(), weights)


def is_default(model: AspectCTMModel) -> bool:
    config = model.config
    return model.bundled and ((config.tower or {}).get("name"), config.image_size) == (
        TOWER,
        IMAGE_SIZE,
    )


def padded_default() -> AspectCTMModel:
    """The encoder that the default model had in version 2 of the index, for one that has lost it."""
    model = joined_with_light(describe(TOWER, REVISION), PADDED_SIZE, *default_reader())
    model.config.squeezed = False
    return model


def joined_with_light(
    tower: dict[str, Any], size: int, vocabulary: dict[str, Any] | None, reading: dict[str, Tensor]
) -> AspectCTMModel:
    """`reading` has the weights of the traversal for blocks and of the vocabulary's words."""
    return _joined(tower, size, vocabulary, reading, tower_weights(tower))


def _joined(
    tower: dict[str, Any],
    size: int,
    vocabulary: dict[str, Any] | None,
    reading: dict[str, Tensor],
    weights: dict[str, Tensor],
) -> AspectCTMModel:
    light = json.loads(CONFIG.read_bytes())
    own = {
        "tower": tower,
        "vocabulary": vocabulary,
        "reader_traversal": EVIDENCE,
        "squeezed": True,
        "image_size": size,
        "backbone_size": light["image_size"],
        "alignment_weight": 0.0,
        "temperature": 1.0,
        "provenance": {key: each for key, each in light["provenance"].items() if key != "results"},
    }
    return _bundled(light | own, _under("tower", weights) | reading)


def light_model() -> AspectCTMModel:
    return _bundled(json.loads(CONFIG.read_bytes()), {})


def _bundled(config: dict[str, Any], weights: dict[str, Tensor]) -> AspectCTMModel:
    name = config["backbone"]
    try:
        backbone = pretrained_weights(name, config["image_size"])
    except InputError as error:
        raise InputError(
            f"The light model needs the backbone {name}, which cannot be fetched {cause_and_cure(error)}"
        ) from error
    weights = weights | load_file(HEAD) | _under("backbone", backbone)
    model = AspectCTMModel.from_weights(AspectCTMConfig.from_dict(config), weights)
    model.bundled = True
    return model


def _under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{key}": each for key, each in weights.items()}


def start_from_light(model: AspectCTMModel) -> bool:
    """Give the model the light model's head and traversal, if it is built as that is."""
    own, light = model.config, AspectCTMConfig.from_json_file(CONFIG)
    names = ("backbone", "traversal", "pooling", "stages", "image_size")
    if fits := all(getattr(own, name) == getattr(light, name) for name in names):
        model.load_state_dict(load_file(HEAD), strict=False)
    return fits


def save_as_light(model: AspectCTMModel) -> None:
    """Replace the package's light model by one whose backbone is as it was published."""
    own = {key: each for key, each in model.state_dict().items() if not key.startswith("backbone.")}
    # Matrices are nearly all of the size, and lose nothing that matters in 16 bits.
    save_file({key: each.half() if each.ndim == 2 else each for key, each in own.items()}, HEAD)
    model.config.to_json_file(CONFIG)
