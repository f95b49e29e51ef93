"""Register the Auto classes, and open a checkpoint with errors that a user can act on."""

import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoModelForImageClassification,
    AutoVideoProcessor,
    PreTrainedConfig,
)
from transformers.pipelines import PIPELINE_REGISTRY

from .bundled import LIGHT, is_bundled
from .configuration_aspect_ctm import AspectCTMConfig
from .default import default_model, light_model
from .errors import InputError
from .image_processing_aspect_ctm import AspectCTMImageProcessor
from .modeling_aspect_ctm import AspectCTMModel
from .pipeline import AspectMatchingPipeline


def register() -> None:
    AutoConfig.register(AspectCTMConfig.model_type, AspectCTMConfig)
    AutoModel.register(AspectCTMConfig, AspectCTMModel)
    AutoModelForImageClassification.register(AspectCTMConfig, AspectCTMModel)
    AutoImageProcessor.register(
        AspectCTMConfig, image_processor_classes={"torchvision": AspectCTMImageProcessor}
    )
    # The image pipelines look for a video processor too, and would ask to trust remote code for one.
    AutoVideoProcessor.register(AspectCTMConfig, AspectCTMImageProcessor)
    PIPELINE_REGISTRY.register_pipeline(
        "aspect-matching", pipeline_class=AspectMatchingPipeline, pt_model=AutoModel, type="image"
    )
    # These make every saved checkpoint carry its code, for use where this package is absent.
    AspectCTMConfig.register_for_auto_class()
    AspectCTMModel.register_for_auto_class()


def could_be_repository(name: str) -> bool:
    """Whether a name that is no path here has the form `user/name`, and is no mistyped folder."""
    user, _, rest = name.partition("/")
    return (
        bool(user and rest)
        and "/" not in rest
        and rest not in (".", "..")
        and not os.path.exists(user)
    )


def bundled_model(name: str, with_info: bool = False, **options: Any) -> Any:
    """For `from_pretrained`, with those of its options that apply."""
    model: Any = load_model(name)
    dtype, device = options.get("dtype"), options.get("device_map")
    if dtype not in (None, "auto"):
        model.to(getattr(torch, dtype) if isinstance(dtype, str) else dtype)
    if device is not None:
        best = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        model.to(best if device == "auto" else device)
    return (model, {"missing_keys": set(), "unexpected_keys": set()}) if with_info else model


def load_model(name: str | os.PathLike[str] | None) -> AspectCTMModel:
    """The checkpoint in a folder or in a Hub repository, or a bundled model."""
    if name is None or is_bundled(name):
        return light_model() if name == LIGHT else default_model()
    name = os.fspath(name)
    cure = "give the folder that fit or a finished training run wrote, or a Hub repository"
    local = os.path.exists(name) or not could_be_repository(name)
    if local and not Path(name, "config.json").is_file():
        found = "has no config.json" if os.path.exists(name) else "does not exist"
        raise InputError(f"{name} is no checkpoint (it {found}); {cure}.")
    try:
        stored, _ = PreTrainedConfig.get_config_dict(name)
        if stored.get("model_type") != AspectCTMConfig.model_type:
            raise InputError(f"{name} is no aspect-fsl checkpoint; {cure}.")
        # Its weights may be stored in 16 bits.
        return AspectCTMModel.from_pretrained(name, dtype=torch.float32)
    except (OSError, SafetensorError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"Cannot load the checkpoint {name} ({cause}); {cure}.") from error
