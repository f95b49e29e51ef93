"""The pictures that a saved aspect keeps."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aspect_fsl.aspects.saved import Key, Saved
from aspect_fsl.model.packing import from_bytes


class Example(NamedTuple):
    """A picture of the collection, or else one from outside, with its path if it has one, and a JPEG."""

    key: Key
    copy: bytes = b""


def copies_of(examples: Sequence[Example]) -> dict[str, Tensor]:
    return {
        f"copy {place}": from_bytes(each.copy) for place, each in enumerate(examples) if each.copy
    }


def examples_in(saved: Saved) -> list[Example]:
    nothing = torch.zeros(0)
    return [
        Example(key, saved.tensors.get(f"copy {place}", nothing).cpu().numpy().tobytes())
        for place, key in enumerate(saved.definition["examples"])
    ]


def sources_of(saved: Saved) -> list[int | str | bytes | None]:
    """To encode each again: its id, its file if that is still there, or its copy."""

    def source(key: Key, copy: bytes) -> int | str | bytes | None:
        is_there = isinstance(key, int) or (os.path.isabs(key) and os.path.exists(key))
        return key if is_there else copy or None

    return [source(*each) for each in examples_in(saved)]
