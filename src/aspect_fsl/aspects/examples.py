"""An aspect from examples, from groups or from marks, and the pictures that a saved one keeps."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aspect_fsl.aspects.evidence import Shown, Way
from aspect_fsl.aspects.fits import Fits
from aspect_fsl.aspects.saved import Key, Saved
from aspect_fsl.aspects.traversal import Read, known_terms, read
from aspect_fsl.encoding.packing import from_bytes
from aspect_fsl.model import reading


class Example(NamedTuple):
    """A picture of the collection, or else one from outside, with its path if it has one, and a JPEG."""

    key: Key
    copy: bytes = b""


def from_shown(fits: Fits, shown: Shown) -> Read:
    """A trained model, the light one and a small collection use the model's own traversal."""
    reader, gallery, embeddings = fits.sample.reader, fits.sample.seen_by_gate, shown.embeddings
    if shown.way == Way.EXAMPLES:
        reading.check_shown(reader, embeddings)
    if (known := known_terms(fits)) and not reading.identical(embeddings):
        return read(known, shown)
    groups = [(shown.numbers == each).nonzero()[:, 0] for each in shown.numbers.unique()]
    if shown.way == Way.MARKS and (len(groups) < 2 or reader.config.fixed_members):
        return Read(reader.plain(gallery), [])
    # A smaller group repeats its pictures, to fill the K shots.
    turns = torch.arange(max(map(len, groups)), device=embeddings.device)
    shots = torch.stack([each[turns % len(each)] for each in groups])
    return Read(reader.read(embeddings, shots[None], gallery), [])


def copies_of(examples: Sequence[Example]) -> dict[str, Tensor]:
    return {
        f"copy {place}": from_bytes(each.copy) for place, each in enumerate(examples) if each.copy
    }


def examples_in(saved: Saved) -> list[Example]:
    nothing = torch.zeros(0)
    return [
        Example(key, saved.tensors.get(f"copy {place}", nothing).numpy().tobytes())
        for place, key in enumerate(saved.definition["examples"])
    ]


def sources_of(saved: Saved) -> list[int | str | bytes | None]:
    """To encode each again: its id, its file if that is still there, or its copy."""

    def source(key: Key, copy: bytes) -> int | str | bytes | None:
        is_there = isinstance(key, int) or (os.path.isabs(key) and os.path.exists(key))
        return key if is_there else copy or None

    return [source(*each) for each in examples_in(saved)]
