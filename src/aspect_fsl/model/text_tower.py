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
from .interrupts import interruption_point
from .spelling import as_typed

REMEMBERED_TEXTS = 10_000
# What a SigLIP config leaves out.
SIGLIP = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
# Larger batches leave the CPU's cache.
BATCH = 8
# On x86 its products are at least as fast as torch's usual ones, and on AMD's CPUs faster.
ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
_LOADING = threading.Lock()


def cpu_has_bf16() -> bool:
    """In hardware, and not switched off in oneDNN. Emulated, it is slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _in_bf16(weight: Tensor) -> Tensor:
    """A matrix also gets the layout in which oneDNN multiplies."""
    half = weight.bfloat16()
    return torch.ops.mkldnn._reorder_linear_weight(half) if half.ndim == 2 else half


class SiglipText:
    """SigLIP's text tower (Zhai et al. 2023) in plain torch, straight from the mapped weights.

    Importing transformers' own takes several times as long as all the rest of a search.
    The layers multiply in bf16 where the CPU has it. Their sums stay in fp32.
    """

    def __init__(self, weights: str, tokenizer: str, config: dict[str, Any], padding: str) -> None:
        from tokenizers import Tokenizer

        self.tokenizer, self.config = Tokenizer.from_file(tokenizer), config
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        with safe_open(weights, "pt") as file:
            own = [key for key in file.keys() if key.startswith("text_model.")]  # noqa: SIM118
            self.weights = {key.partition(".")[2]: file.get_tensor(key).float() for key in own}
        for depth in range(config["num_hidden_layers"] if ONEDNN and cpu_has_bf16() else 0):
            # Each layer through a mapping of its own, so that its fp32 pages leave the process.
            with safe_open(weights, "pt") as file:
                for key in own:
                    if f".layers.{depth}." in key and "layer_norm" not in key:
                        self.weights[key.partition(".")[2]] = _in_bf16(file.get_tensor(key))
        self.positions = self.weights["embeddings.position_embedding.weight"]
        self.length, self.padding = len(self.positions), self.tokenizer.token_to_id(padding)
        # With no text, so that a missing weight shows now.
        self(torch.zeros(0, self.length, dtype=torch.int64))

    def tokens(self, texts: list[str]) -> list[list[int]]:
        return [self.tokenizer.encode(text).ids for text in texts]

    def _linear(self, states: Tensor, name: str, gelu: bool = False) -> Tensor:
        interruption_point()
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        if ONEDNN:
            after: tuple[Any, ...] = ("gelu", [], "tanh") if gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(states.to(weight.dtype), weight, bias, *after)
        product = F.linear(states, weight, bias)
        return F.gelu(product, approximate="tanh") if gelu else product

    def _normed(self, states: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(states, weight.shape, weight, bias, self.config["layer_norm_eps"])

    def __call__(self, ids: Tensor) -> Tensor:
        states = self.weights["embeddings.token_embedding.weight"][ids] + self.positions
        heads, layers = self.config["num_attention_heads"], self.config["num_hidden_layers"]
        for depth in range(layers):
            layer = f"encoder.layers.{depth}"
            asking = normed = self._normed(states, f"{layer}.layer_norm1")
            if depth == layers - 1:
                # Only the last position is read.
                states, asking = states[:, -1:], normed[:, -1:]
            query, key, value = (
                self._linear(source, f"{layer}.self_attn.{each}_proj")
                .unflatten(2, (heads, -1))
                .transpose(1, 2)
                for each, source in zip("qkv", (asking, normed, normed), strict=True)
            )
            mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
            states = states + self._linear(mixed, f"{layer}.self_attn.out_proj")
            normed = self._normed(states, f"{layer}.layer_norm2")
            hidden = self._linear(normed, f"{layer}.mlp.fc1", gelu=True)
            states = states + self._linear(hidden, f"{layer}.mlp.fc2")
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
        vectors = F.normalize(torch.cat(list(map(net, padded.split(BATCH)))))
        found |= dict(zip(new, vectors, strict=True))
        if len(known) > REMEMBERED_TEXTS:
            known.clear()
        known |= found  # type: ignore[arg-type]
    return torch.stack([found[text] for text in texts])  # type: ignore[misc]
