"""An aspect that stands alone: it holds its own blocks, and needs only an encoder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .aspect import Parts
from .errors import InputError
from .graphs import flattened, restored
from .packing import pack, unpack
from .short_vectors import ShortVectors
from .sorting import Sorting


@dataclass(frozen=True, eq=False)
class TaughtAspect:
    """
    Attributes:
        sorting: If it has values.
        record: For its card: the `quality`, the `counts` of labels, and how many `pictures` it was
            made from. It has the `labels` if the user gave them otherwise than as the values.
    """

    vectors: ShortVectors
    sorting: Sorting | None = None
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> list[Any]:
        return list(self.record.get("labels") or (self.sorting.values if self.sorting else ()))

    def outputs(self, parts: Parts) -> dict[str, Tensor]:
        """Of pictures, (N, ...)."""
        # As one task's, so that all outputs share the blocks' points.
        found = {"vector": self.vectors(parts := parts[None])}
        if self.sorting:
            found |= {"probabilities": self.sorting.probabilities(parts)}
            found |= self.sorting.measures(parts)
        return {name: each[0] for name, each in found.items()}


def as_bytes(aspects: Mapping[str, TaughtAspect]) -> bytes:
    graph, tensors = flattened([(each.vectors, each.sorting) for each in aspects.values()])
    return pack(graph | {"records": {name: each.record for name, each in aspects.items()}}, tensors)


def from_bytes(content: bytes, what: str, device: torch.device) -> dict[str, TaughtAspect]:
    damaged = f"The aspects of {what} are damaged; get the model again."
    described, tensors = unpack(content, damaged)
    try:
        made = restored(described, {name: each.to(device) for name, each in tensors.items()})
        pairs = zip(described["records"].items(), made, strict=True)
        return {name: TaughtAspect(*own, record) for (name, record), own in pairs}  # type: ignore[call-arg]
    except (LookupError, TypeError, ValueError):
        raise InputError(damaged) from None
