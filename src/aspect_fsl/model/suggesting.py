"""Which pictures to label: those that best stand for the pictures that are still in doubt.

It is greedy facility location, with each picture weighed by its doubt.
"""

import torch
from torch import Tensor

from .aspect import Parts
from .blocks import Projected
from .interrupts import interruption_point
from .scope import Scope, all_hold
from .sorting import Sorting

# One picture stands for another by exp((cosine - 1) / REACH).
REACH = 0.35
# What a picture counts however sure the head is, since it may have a value that nobody has seen.
LEAST_DOUBT = 0.05


def next_pictures(sorting: Sorting, pool: Parts, labelled: Parts, count: int) -> list[int]:
    """Places in the pool. Pictures are compared in the blocks that the labels have chosen."""
    head = sorting.head
    block = Projected(head.inputs, head.spare, head.spare_bias)
    best = head.shares(pool).topk(2).values
    doubt = 1 + LEAST_DOUBT - (best[:, 0] - best[:, 1]) / (1 - head.slip + 1e-6)
    applies = all_hold([each for each in sorting.scopes if isinstance(each, Scope)], pool)
    doubt = doubt.clamp(min=LEAST_DOUBT).where(applies, LEAST_DOUBT)
    return covering(block.points(pool), block.points(labelled), doubt, count)


def covering(points: Tensor, known: Tensor, doubt: Tensor, count: int) -> list[int]:
    """Each is the one that adds most to what the `known` points and the earlier ones stand for."""
    likeness = ((torch.cat([points, known]) @ points.T - 1) / REACH).exp().cpu()
    likeness, of_known = likeness.tensor_split([len(points)])
    covered = torch.cat([of_known, torch.zeros(1, len(points))]).amax(dim=0)
    doubt, found = doubt.cpu(), list[int]()
    for _ in range(min(count, len(points))):
        interruption_point()
        gains = (likeness - covered).relu_() @ doubt * doubt.square()
        gains[found] = -1
        found.append(int(gains.argmax()))
        covered = covered.maximum(likeness[found[-1]])
    return found
