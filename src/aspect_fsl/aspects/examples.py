"""The pictures that a saved aspect keeps."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from aspect_fsl.aspects.saved import Key, Saved
from aspect_fsl.data.content import content_hash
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
    """To encode each again: its id, its file if that is as it was, or its copy."""
    examples = examples_in(saved)
    hashes = saved.definition.get("search", {}).get("hashes") or [None] * len(examples)

    def source(key: Key, copy: bytes, hash: int | None) -> int | str | bytes | None:
        if isinstance(key, int):
            return key
        is_there = os.path.isabs(key) and os.path.isfile(key)
        # Version 2 kept no hash, and at first no copy.
        is_same = is_there and (not copy if hash is None else content_hash(Path(key)) == hash)
        return key if is_same else copy or None

    return [source(*each, hash) for each, hash in zip(examples, hashes, strict=True)]
