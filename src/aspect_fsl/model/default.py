"""The default model: a head that ships in the package, over a backbone that is fetched on first use."""

from pathlib import Path

from safetensors.torch import load_file, save_file

from .backbones import pretrained_weights
from .configuration_aspect_ctm import AspectCTMConfig
from .errors import InputError
from .modeling_aspect_ctm import AspectCTMModel

DEFAULT = "default"
CONFIG = Path(__file__).with_name("default_config.json")
HEAD = Path(__file__).with_name("default_head.safetensors")


def default_model() -> AspectCTMModel:
    """The model that works without training. It is an ordinary one, and can be saved or pushed."""
    model = AspectCTMModel(AspectCTMConfig.from_json_file(CONFIG))
    name = model.config.backbone
    try:
        backbone = pretrained_weights(name, model.config.image_size)
    except InputError as error:
        raise InputError(
            f"The default model needs the backbone {name}, which cannot be fetched; connect to the "
            "Hugging Face Hub once, or give --model."
        ) from error
    model.load_state_dict(
        load_file(HEAD) | {f"backbone.{key}": each for key, each in backbone.items()}
    )
    return model.eval()


def start_from_light(model: AspectCTMModel) -> bool:
    """Give the model the default's head and traversal, if it is built as the default is."""
    own, default = model.config, AspectCTMConfig.from_json_file(CONFIG)
    names = ("backbone", "traversal", "pooling", "stages", "image_size")
    if fits := all(getattr(own, name) == getattr(default, name) for name in names):
        model.load_state_dict(load_file(HEAD), strict=False)
    return fits


def save_as_default(model: AspectCTMModel) -> None:
    """Replace the package's default by a model whose backbone is as it was published."""
    own = {key: each for key, each in model.state_dict().items() if not key.startswith("backbone.")}
    # Matrices are nearly all of the size, and lose nothing that matters in 16 bits.
    save_file({key: each.half() if each.ndim == 2 else each for key, each in own.items()}, HEAD)
    model.config.to_json_file(CONFIG)
