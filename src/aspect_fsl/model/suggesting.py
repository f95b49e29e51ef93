"""Which pictures to label."""

import torch
from torch import Tensor


def suggestions(points: Tensor, labelled: Tensor, count: int) -> list[int]:
    return torch.arange(min(count, len(points))).tolist()
