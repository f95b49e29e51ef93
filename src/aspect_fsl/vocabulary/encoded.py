"""Vocabularies as vectors. A text tower takes so long that those of a published one are cached."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model.packing import pack, unpack
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.text_tower import encode_texts
from aspect_fsl.model.vocabulary import THING_PROMPT, Entry, Words, unpacked


def packed(entries: Mapping[str, Entry], tower: dict[str, Any]) -> dict[str, Tensor]:
    """In 8 bits a number. What all vectors share is kept apart, since it would use up those bits."""
    captions = [
        each
        for name, entry in entries.items()
        for each in (
            *([prompt.replace("{}", value) for prompt in entry.prompts] for value in entry.values),
            *([THING_PROMPT.format(thing)] for thing in entry.applies_to),
            *([other] for other in (name, *entry.also)),
        )
    ]
    key, texts = tower["revision"], [text for each in captions for text in each]
    encode = partial(encode_texts, tower)
    found = cached_vectors(key and f"texts-{key}", texts, encode, "Encoding words").split(
        list(map(len, captions))
    )
    vectors = F.normalize(torch.stack([each.mean(dim=0) for each in found]))
    offsets = vectors - (centre := vectors.mean(dim=0))
    scales = offsets.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 127
    return {"codes": (offsets / scales).round().to(torch.int8), "scales": scales, "centre": centre}


def for_model(
    entries: Mapping[str, Entry], tower: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """As a model's config and its weights hold them."""
    entries = dict(sorted(entries.items()))
    weights = {f"word_{key}": each for key, each in packed(entries, tower).items()}
    return {name: asdict(each) for name, each in entries.items()}, weights


@dataclass(frozen=True)
class Own:
    """A user's vocabulary, as an index keeps it.

    Attributes:
        encoder: The identity of the one whose embeddings the tensors fit.
    """

    entries: dict[str, Entry]
    encoder: str
    tensors: dict[str, Tensor]

    def to_bytes(self) -> bytes:
        entries = {name: asdict(each) for name, each in self.entries.items()}
        return pack({"entries": entries, "model": self.encoder}, self.tensors)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Own":
        own, tensors = unpack(
            content, "The index's own vocabulary is damaged; give it again with --vocabulary."
        )
        entries = {name: Entry(**each) for name, each in own["entries"].items()}
        return cls(entries, own["model"], tensors)

    def words(self, reader: Reader, encoder: str) -> dict[str, Words]:
        """Nothing for as long as the index has a model that knows no words."""
        if not reader.config.knows_words:
            return {}
        fits = encoder == self.encoder
        tensors = self.tensors if fits else packed(self.entries, reader.config.tower)
        return unpacked(self.entries, {k: each.to(reader.device) for k, each in tensors.items()})
