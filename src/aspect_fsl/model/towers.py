"""Vision and text towers from transformers: SigLIP, SigLIP 2, CLIP and DINOv2."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.utils import constants, logging

from .errors import InputError
from .fetching import WEIGHTS, fetch

# For each model type, its vision tower and its text tower. SigLIP 2 has the type siglip.
TOWERS = {
    "siglip": ("SiglipVisionModel", "SiglipTextModel"),
    "clip": ("CLIPVisionModelWithProjection", "CLIPTextModelWithProjection"),
    "dinov2": ("Dinov2Model", None),
}


def is_tower(name: str) -> bool:
    """timm's names have no slash; a repository's or a folder's has one, or holds a config."""
    return "/" in name or Path(name, "config.json").is_file()


def describe(name: str, revision: str | None = None) -> dict[str, Any]:
    """All that a config needs to build the vision tower offline, and to find the rest again."""
    file = Path(fetch(name, "config.json", revision))
    stored = transformers.PreTrainedConfig.get_config_dict(file.parent)[0] if file.exists() else {}
    if (kind := stored.get("model_type")) not in TOWERS:
        raise InputError(
            f"The backbone {name} has the model type {kind}; choose SigLIP, SigLIP 2 at a fixed size, "
            "CLIP, DINOv2, or a timm model."
        )
    vision = stored.get("vision_config", stored if kind == "dinov2" else {})
    vision |= {"projection_dim": stored.get("projection_dim", 512)} if kind == "clip" else {}
    revision = None if os.path.isdir(name) else file.parent.name
    return {"name": name, "revision": revision, "type": kind, "vision": vision}


def has_text(tower: dict[str, Any]) -> bool:
    return TOWERS[tower["type"]][1] is not None


def pixel_statistics(tower: dict[str, Any]) -> tuple[list[float], list[float]]:
    """The mean and deviation that each family is trained with."""
    prefix = {"siglip": "IMAGENET_STANDARD", "clip": "OPENAI_CLIP", "dinov2": "IMAGENET_DEFAULT"}[
        tower["type"]
    ]
    return getattr(constants, f"{prefix}_MEAN"), getattr(constants, f"{prefix}_STD")


class VisionTower(nn.Module):
    """Three layers' patches as maps, and then the pooled output as a map of one cell."""

    def __init__(self, tower: dict[str, Any]) -> None:
        super().__init__()
        kind = getattr(transformers, TOWERS[tower["type"]][0])
        self.net = kind(config := kind.config_class.from_dict(tower["vision"]))
        self.options = {} if tower["type"] == "dinov2" else {"interpolate_pos_encoding": True}
        self.layers = [round(config.num_hidden_layers * share) for share in (0.25, 0.5, 1)]
        pooled = config.projection_dim if tower["type"] == "clip" else config.hidden_size
        self.channels, self.patch = [config.hidden_size] * 3 + [pooled], config.patch_size

    def pooled(self, pixels: Tensor) -> Tensor:
        return _pooled(self.net(pixels, **self.options))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        output = self.net(pixels, output_hidden_states=True, **self.options)
        grid = [side // self.patch for side in pixels.shape[2:]]
        # A class token, where there is one, comes before the patches.
        tokens = [output.hidden_states[layer][:, -grid[0] * grid[1] :] for layer in self.layers]
        return [*(each.mT.unflatten(2, grid) for each in tokens), _pooled(output)[..., None, None]]


def _pooled(output: Any) -> Tensor:
    return next(
        output[key] for key in ("image_embeds", "text_embeds", "pooler_output") if key in output
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars for reading weights, and its list of the other tower's."""
    level = logging.get_verbosity()
    previous = logging.set_tqdm_hook(
        lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True})
    )
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)
        logging.set_verbosity(level)


def _load(kind: str, name: str, revision: str | None) -> Any:
    folder = Path(fetch(name, "config.json", revision)).parent
    fetch(name, WEIGHTS, revision)
    options = (
        {"projection_dim": describe(name, revision)["vision"]["projection_dim"]}
        if "CLIP" in kind
        else {}
    )
    try:
        with quietly(), torch.random.fork_rng(devices=[]):
            return getattr(transformers, kind).from_pretrained(
                folder, dtype=torch.float32, **options
            )
    except OSError as error:
        raise InputError(f"Cannot load the weights of {name}; check that it is whole.") from error


def tower_weights(tower: dict[str, Any]) -> dict[str, Tensor]:
    net = _load(TOWERS[tower["type"]][0], tower["name"], tower["revision"])
    return {f"net.{key}": each for key, each in net.state_dict().items()}


class TextTower:
    """A text tower and its tokenizer, as transformers runs them."""

    def __init__(self, kind: str, name: str, revision: str | None) -> None:
        with quietly():
            folder = Path(fetch(name, "tokenizer.json", revision)).parent
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.net = _load(str(TOWERS[kind][1]), name, revision)
        self.length, self.padding = (
            self.net.config.max_position_embeddings,
            self.tokenizer.pad_token_id,
        )

    def tokens(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts)["input_ids"]

    def __call__(self, ids: Tensor) -> Tensor:
        return _pooled(self.net(ids))
