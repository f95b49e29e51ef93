"""An aspect that is saved in an index: the user's definition, and what one model made of it."""

import json
from dataclasses import dataclass, fields
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.gallery import Gallery
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.reading import from_examples, from_term
from aspect_fsl.model.words import Values
from aspect_fsl.search.fitting import Fitted


@dataclass(frozen=True, eq=False)
class Saved:
    """
    Attributes:
        definition: Its `values`, its `examples` by name, or its `labels` by name with all `values`.
            Another model can start again from this.
        model: The identity of the model that made the tensors.
        quality: With labels, the scores on held-out pictures.
    """

    definition: dict[str, Any]
    model: str
    tensors: dict[str, Tensor]
    quality: dict[str, Any] | None = None

    def to_bytes(self) -> bytes:
        text = json.dumps(
            {"definition": self.definition, "model": self.model, "quality": self.quality}
        ).encode()
        tensors = {key: each.cpu().contiguous() for key, each in self.tensors.items()}
        return save(tensors | {"json": torch.frombuffer(bytearray(text), dtype=torch.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Saved":
        tensors = load(content)
        return cls(**json.loads(tensors.pop("json").numpy().tobytes()), tensors=tensors)

    def term(self, model: AspectCTMModel) -> Values | Fitted | None:
        """What gives the values' logits, if it has values."""
        if "examples" in self.tensors:
            return None
        kind = Fitted if "labels" in self.definition else Values
        return kind(*(self.tensors[field.name].to(model.device) for field in fields(kind)))

    def aspect(self, model: AspectCTMModel, gallery: Gallery | None) -> Aspect:
        if term := self.term(model):
            return from_term(model, term)
        return from_examples(model, self.tensors["examples"].to(model.device), gallery)
