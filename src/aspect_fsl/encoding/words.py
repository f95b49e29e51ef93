"""Many words as vectors, which takes a text tower so long that those of a published one are cached."""

import tomllib
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model.bundled import PROMPTED_VOCABULARY
from aspect_fsl.model.text_tower import encode_texts


def encoded_vocabulary(tower: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The built-in aspects, and their words in this tower's space, as a reader holds them."""
    vocabulary, prompted = {}, []
    for name, aspect in sorted(tomllib.loads(PROMPTED_VOCABULARY.read_text("utf-8")).items()):
        values = [" ".join(each.split()) for each in aspect["values"].split(",")]
        vocabulary[name] = {"values": values, "also": aspect.get("also", [])}
        prompted.append([prompt.format(value) for value in values for prompt in aspect["prompts"]])
    found = cached_vectors(
        tower["revision"] and f"texts-{tower['revision']}",
        [text for texts in prompted for text in texts],
        partial(encode_texts, tower),
        "Encoding the built-in words",
    )
    vectors = []
    for aspect, own in zip(vocabulary.values(), found.split(list(map(len, prompted))), strict=True):
        means = F.normalize(own.unflatten(0, (len(aspect["values"]), -1)).mean(dim=1))
        vectors.append(means - means.mean(dim=0))
    scales = torch.cat(vectors).abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 127
    codes = (torch.cat(vectors) / scales).round().to(torch.int8)
    return vocabulary, {"word_codes": codes, "word_scales": scales}
