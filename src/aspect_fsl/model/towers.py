"""Vision and text towers from transformers: SigLIP, SigLIP 2, CLIP and DINOv2."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import constants, logging

from .errors import InputError
from .fetching import TOKENIZER_FILES, fetch, fetch_weights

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
    stored = transformers.PreTrainedConfig.get_config_dict(file.parent)[0]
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


def vision_config(tower: dict[str, Any]) -> Any:
    return getattr(transformers, TOWERS[tower["type"]][0]).config_class.from_dict(tower["vision"])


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
        self.net = getattr(transformers, TOWERS[tower["type"]][0])(config := vision_config(tower))
        self.options = {} if tower["type"] == "dinov2" else {"interpolate_pos_encoding": True}
        self.layers = [round(config.num_hidden_layers * share) for share in (0.25, 0.5, 1)]
        pooled = config.projection_dim if tower["type"] == "clip" else config.hidden_size
        self.channels, self.patch = [config.hidden_size] * 3 + [pooled], config.patch_size

    def pooled(self, pixels: Tensor) -> Tensor:
        return _pooled(self.net(pixels, **self.options))

    def pooled_within(self, pixels: Tensor, shares: Tensor) -> Tensor:
        """The output with its pooling kept to each of some boxes, (images, boxes, M).

        Only SigLIP pools by attention. Other towers give the whole picture as the one box.

        Args:
            shares: How much of each patch lies in each box, (boxes, patches).
        """
        net = self.net
        if (head := getattr(net, "head", None)) is None:
            return self.pooled(pixels)[:, None]
        states = net.encoder(inputs_embeds=net.embeddings(pixels, **self.options))[0]
        states, attention = net.post_layernorm(states), head.attention
        split = attention.num_heads, attention.head_dim
        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        # There is one query for all pictures, so it is multiplied into the keys' weights.
        query = F.linear(head.probe[0, 0], weights[0], biases[0]).view(*split, 1)
        logits = F.linear(states, (query * weights[1].view(*split, -1)).sum(dim=1))
        logits = (
            logits.transpose(1, 2)[:, :, None] / split[1] ** 0.5 + shares.clamp(min=1e-30).log()
        )
        values = F.linear(states, weights[2], biases[2]).unflatten(2, split).transpose(1, 2)
        pooled = attention.out_proj((logits.softmax(dim=3) @ values).transpose(1, 2).flatten(2))
        return pooled + head.mlp(head.layernorm(pooled))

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


def load_pretrained(kind: str, name: str, revision: str | None) -> Any:
    """By the name of a class of transformers, which would fill in missing weights at random."""
    folder = Path(fetch(name, "config.json", revision)).parent
    fetch_weights(name, revision)
    options = (
        {"projection_dim": describe(name, revision)["vision"]["projection_dim"]}
        if "CLIP" in kind
        else {}
    )
    try:
        with quietly(), torch.random.fork_rng(devices=[]):
            net, report = getattr(transformers, kind).from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **options
            )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"Cannot load the weights of {name}; check that it is whole.") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} lacks {len(missing)} weights, such as {missing[0]}; check that it is whole."
        )
    return net


def load_tokenizer(name: str, revision: str | None) -> Any:
    """From its tokenizer.json alone. The first SigLIP's own class would need sentencepiece."""
    folder, _ = (Path(fetch(name, each, revision)).parent for each in TOKENIZER_FILES)
    with quietly():
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def tower_weights(tower: dict[str, Any]) -> dict[str, Tensor]:
    net = load_pretrained(TOWERS[tower["type"]][0], tower["name"], tower["revision"])
    return {f"net.{key}": each for key, each in net.state_dict().items()}


class TextTower:
    """A text tower and its tokenizer, as transformers runs them."""

    def __init__(self, kind: str, name: str, revision: str | None) -> None:
        self.tokenizer = load_tokenizer(name, revision)
        self.net = load_pretrained(str(TOWERS[kind][1]), name, revision)
        self.length, self.padding = (
            self.net.config.max_position_embeddings,
            self.tokenizer.pad_token_id,
        )

    def tokens(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts)["input_ids"]

    def __call__(self, ids: Tensor) -> Tensor:
        return _pooled(self.net(ids))
