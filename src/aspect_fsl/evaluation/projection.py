"""The control that needs no training: project onto the directions in which the examples differ."""

import torch
from torch import Tensor

from aspect_fsl.model.aspect import Parts, Term


class Projection(Term):
    """Dot products of the raw part with the centred examples, in units of their spread.

    Args:
        examples: A backbone's features of the examples, (tasks, E, F).
        present: Which examples are real and not padding, (tasks, E).
    """

    def __init__(self, examples: Tensor, present: Tensor) -> None:
        real = present[..., None].to(examples.dtype)
        count = real.sum(dim=1, keepdim=True).clamp(min=1)
        self.centre = (examples * real).sum(dim=1, keepdim=True) / count
        directions = (examples - self.centre) * real
        variance = directions.square().sum(dim=(1, 2), keepdim=True) / count
        # Examples that differ only by rounding show no direction at all.
        shown = variance > 1e-8 * self.centre.square().sum(dim=2, keepdim=True)
        self.directions = torch.where(shown, directions / (variance * count.sqrt() + 1e-30), 0)

    def points(self, parts: Parts) -> Tensor:
        return (parts.raw - self.centre) @ self.directions.mT
