"""How accurate a head expects to be on the pictures that have no label."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor


def expectation(
    values: Sequence[str], held_out: Tensor, labels: Tensor, rest: Tensor
) -> dict[str, Any]:
    found = float((rest if len(rest) else held_out).amax(dim=1).mean())
    return {"expected_accuracy": found, "expected_interval": [found, found], "confused": []}


def least_confidence(precision: float) -> float:
    return precision
