"""A vocabulary with its words as vectors: those that ship, a user's, or a model's own."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.encoding.packing import pack, unpack
from aspect_fsl.model import reading
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.model.reader import Reader
from aspect_fsl.vocabulary.entries import Entry, world_entries

WORLD_WORDS = Path(__file__).with_name("world_words.safetensors")
THING_PROMPT = "a photo of {}."
Encode = Callable[[list[str]], Tensor]


class Words(NamedTuple):
    """An entry with a vector for each of its values, each thing that it applies to, and each name."""

    entry: Entry
    values: Tensor
    things: Tensor
    names: Tensor


def encoder_of(reader: Reader) -> Encode:
    """The texts of a published tower are cached."""
    revision = (reader.config.tower or {}).get("revision")

    def encode(texts: list[str]) -> Tensor:
        def make(some: list[str]) -> Tensor:
            return reading.encode_words(reader, some)

        return cached_vectors(revision and f"texts-{revision}", texts, make, "Encoding words")

    return encode


def packed(entries: Mapping[str, Entry], encode: Encode) -> dict[str, Tensor]:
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
    found = encode([text for each in captions for text in each]).split(list(map(len, captions)))
    vectors = F.normalize(torch.stack([each.mean(dim=0) for each in found]))
    offsets = vectors - (centre := vectors.mean(dim=0))
    scales = offsets.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 127
    return {"codes": (offsets / scales).round().to(torch.int8), "scales": scales, "centre": centre}


def unpacked(entries: Mapping[str, Entry], tensors: Mapping[str, Tensor]) -> dict[str, Words]:
    counts = [(len(e.values), len(e.applies_to), 1 + len(e.also)) for e in entries.values()]
    vectors = (tensors["codes"] * tensors["scales"]).add_(tensors["centre"])
    blocks = iter(vectors.split([count for each in counts for count in each]))
    return {
        name: Words(entry, next(blocks), next(blocks), next(blocks))
        for name, entry in entries.items()
    }


@cache
def _world(device: torch.device) -> dict[str, Words]:
    return unpacked(world_entries(), load_file(WORLD_WORDS, str(device)))


def has_default_tower(reader: Reader) -> bool:
    tower = reader.config.tower or {}
    return (tower.get("name"), tower.get("revision")) == (TOWER, REVISION)


def world_of(reader: Reader) -> dict[str, Words]:
    """Nothing unless the reader's words are the default tower's, whose vectors ship."""
    return _world(reader.device) if has_default_tower(reader) else {}


def words_of_model(reader: Reader) -> dict[str, Words]:
    """It holds only how each aspect's values differ."""
    if not (known := dict(sorted((reader.config.vocabulary or {}).items()))):
        return {}
    texts = reader.word_codes * reader.word_scales
    blocks = texts.split([len(each["values"]) for each in known.values()])
    return {
        name: Words(Entry(each["values"], each["also"], [], []), own, own[:0], own[:0])
        for (name, each), own in zip(known.items(), blocks, strict=True)
    }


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
        tensors = self.tensors if fits else packed(self.entries, encoder_of(reader))
        return unpacked(self.entries, {k: each.to(reader.device) for k, each in tensors.items()})
