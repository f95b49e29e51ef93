"""An aspect that is saved in an index: the user's definition, and what one model made of it."""

import json
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.gallery import Gallery
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.reading import from_examples, from_term
from aspect_fsl.model.words import Values


@dataclass(frozen=True)
class Saved:
    """
    Attributes:
        definition: Its `values`, or its `examples` by name. Another model can start again from this.
        model: The identity of the model that made the tensors.
    """

    definition: dict[str, Any]
    model: str
    tensors: dict[str, Tensor]

    def to_bytes(self) -> bytes:
        text = json.dumps({"definition": self.definition, "model": self.model}).encode()
        tensors = {key: each.cpu().contiguous() for key, each in self.tensors.items()}
        return save(tensors | {"json": torch.frombuffer(bytearray(text), dtype=torch.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Saved":
        tensors = load(content)
        return cls(**json.loads(tensors.pop("json").numpy().tobytes()), tensors=tensors)

    def aspect(self, model: AspectCTMModel, gallery: Gallery | None) -> Aspect:
        tensors = {key: each.to(model.device) for key, each in self.tensors.items()}
        if "examples" in tensors:
            return from_examples(model, tensors["examples"], gallery)
        return from_term(model, Values(**tensors))
