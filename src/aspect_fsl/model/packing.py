"""Tensors with some JSON as one safetensors file, which is how what a user defines is stored."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from .errors import InputError


def from_bytes(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def fits_half(tensor: Tensor) -> bool:
    """Whether it is in fp32, and would lose nothing in 16 bits."""
    return tensor.dtype == torch.float32 and torch.equal(tensor.half().float(), tensor)


def pack(described: dict[str, Any], tensors: Mapping[str, Tensor]) -> bytes:
    own = {key: each.cpu().contiguous() for key, each in tensors.items()}
    return save(own | {"json": from_bytes(json.dumps(described).encode())})


def unpack(content: bytes, if_damaged: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        tensors = load(content)
        return json.loads(tensors.pop("json").numpy().tobytes()), tensors
    except (SafetensorError, ValueError):
        raise InputError(if_damaged) from None
