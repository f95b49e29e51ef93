"""An aspect from examples."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.saved import Key, Saved
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect


class Example(NamedTuple):
    """A picture of the collection, or else one from outside, with its path if it has one, and a JPEG."""

    key: Key
    copy: bytes = b""


def from_examples(sample: Sample, embeddings: Tensor) -> Aspect:
    reading.check_shown(sample.reader, embeddings)
    return reading.from_examples(sample.reader, embeddings, sample.seen_by_gate)


def saved_examples(sample: Sample, embeddings: Tensor, examples: Sequence[Example]) -> Saved:
    reading.check_shown(sample.reader, embeddings)
    copies = {
        f"copy {place}": torch.frombuffer(bytearray(each.copy), dtype=torch.uint8)
        for place, each in enumerate(examples)
        if each.copy
    }
    definition = {"examples": [each.key for each in examples]}
    return Saved(definition, sample.encoder, {"examples": embeddings} | copies)


def sources_of(saved: Saved) -> list[int | str | bytes | None]:
    """To encode each again: its id, its file if that is still there, or its copy."""

    def source(place: int, key: Key) -> int | str | bytes | None:
        if isinstance(key, int) or (os.path.isabs(key) and os.path.exists(key)):
            return key
        copy = saved.tensors.get(f"copy {place}")
        return None if copy is None else copy.numpy().tobytes()

    return [source(*each) for each in enumerate(saved.definition["examples"])]
