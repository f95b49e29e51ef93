"""Words as vectors, by the text tower that belongs to a vision tower."""

import json
import os
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional as F

from .errors import InputError
from .spelling import as_typed

REMEMBERED_TEXTS = 10_000
# What a SigLIP config leaves out.
SIGLIP = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
_LOADING = threading.Lock()


class SiglipText:
    """SigLIP's text tower (Zhai et al. 2023) in plain torch, straight from the mapped weights.

    Importing transformers' own takes several times as long as all the rest of a search.
    """

    def __init__(self, weights: str, tokenizer: str, config: dict[str, Any], padding: str) -> None:
        from tokenizers import Tokenizer

        self.tokenizer, self.config = Tokenizer.from_file(tokenizer), config
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        with safe_open(weights, "pt") as file:
            own = [key for key in file.keys() if key.startswith("text_model.")]  # noqa: SIM118
            self.weights = {key.partition(".")[2]: file.get_tensor(key).float() for key in own}
        self.positions = self.weights["embeddings.position_embedding.weight"]
        self.length, self.padding = len(self.positions), self.tokenizer.token_to_id(padding)
        # With no text, so that a missing weight shows now.
        self(torch.zeros(0, self.length, dtype=torch.int64))

    def tokens(self, texts: list[str]) -> list[list[int]]:
        return [self.tokenizer.encode(text).ids for text in texts]

    def _linear(self, states: Tensor, name: str) -> Tensor:
        return F.linear(states, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _normed(self, states: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(states, weight.shape, weight, bias, self.config["layer_norm_eps"])

    def __call__(self, ids: Tensor) -> Tensor:
        states = self.weights["embeddings.token_embedding.weight"][ids] + self.positions
        heads = self.config["num_attention_heads"]
        for depth in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layers.{depth}"
            normed = self._normed(states, f"{layer}.layer_norm1")
            query, key, value = (
                self._linear(normed, f"{layer}.self_attn.{each}_proj")
                .unflatten(2, (heads, -1))
                .transpose(1, 2)
                for each in "qkv"
            )
            mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
            states = states + self._linear(mixed, f"{layer}.self_attn.out_proj")
            hidden = self._linear(self._normed(states, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
            states = states + self._linear(F.gelu(hidden, approximate="tanh"), f"{layer}.mlp.fc2")
        return self._linear(self._normed(states[:, -1], "final_layer_norm"), "head")


@lru_cache(maxsize=1)
def _text_tower(kind: str, name: str, revision: str | None) -> tuple[Any, dict[str, Tensor]]:
    """With room for the texts that it has encoded."""
    from .fetching import WEIGHTS, fetch, fetch_weights

    if not (revision or os.path.isdir(name)):
        raise InputError(
            f"The model's words need the folder {name}, from which its tower came; put it back, or "
            "give examples."
        )
    files = ("tokenizer_config.json", "config.json")
    splitting, config = (
        json.loads(Path(fetch(name, each, revision)).read_bytes()) for each in files
    )
    text = SIGLIP | config.get("text_config", {})
    weights, tokenizer = fetch_weights(name, revision), fetch(name, "tokenizer.json", revision)
    if kind != "siglip" or text["hidden_act"] != SIGLIP["hidden_act"] or weights.name != WEIGHTS:
        from .towers import TextTower

        return TextTower(kind, name, revision), {}
    try:
        return SiglipText(str(weights), tokenizer, text, splitting["pad_token"]), {}
    except (OSError, KeyError, SafetensorError) as error:
        raise InputError(f"Cannot load the weights of {name}; check that it is whole.") from error


@torch.no_grad()
def encode_texts(tower: dict[str, Any], texts: Sequence[str]) -> Tensor:
    """Vectors of length 1, (texts, M). The text tower is loaded on first use."""
    with _LOADING:
        net, known = _text_tower(tower["type"], tower["name"], tower["revision"])
    found = {text: known.get(text) for text in texts}
    if new := [text for text, vector in found.items() if vector is None]:
        # SigLIP is trained on texts that are padded to full length, with no attention mask.
        ids = net.tokens(list(map(as_typed, new)))
        if long := [text for text, each in zip(new, ids, strict=True) if len(each) > net.length]:
            raise InputError(
                f"{long[0][:40]!r}... is over the limit of {net.length} tokens; use fewer words."
            )
        padded = torch.tensor([each + [net.padding] * (net.length - len(each)) for each in ids])
        vectors = F.normalize(torch.cat(list(map(net, padded.split(32)))))
        found |= dict(zip(new, vectors, strict=True))
        if len(known) > REMEMBERED_TEXTS:
            known.clear()
        known |= found  # type: ignore[arg-type]
    return torch.stack([found[text] for text in texts])  # type: ignore[misc]
