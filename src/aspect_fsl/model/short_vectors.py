"""An aspect as short vectors, whose squared distance is its own."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .aspect import Aspect, Parts

LENGTH = 256


@dataclass(frozen=True, eq=False)
class ShortVectors:
    """`axes` are what the aspect's points are multiplied by, if those are too long."""

    aspect: Aspect
    axes: Tensor | None = None

    @classmethod
    def of(cls, aspect: Aspect, sample: Parts, most: int = LENGTH) -> "ShortVectors":
        """Longer points are cut to their principal axes in the sample."""
        if aspect.points(sample[None, :1]).shape[2] <= most:
            return cls(aspect)
        points = aspect.points(sample[None])[0]
        centred = (points - points.mean(dim=0)).cpu()
        return cls(aspect, torch.linalg.svd(centred, full_matrices=False).Vh[:most].T.to(points))

    @property
    def exact(self) -> bool:
        """Whether nothing is lost."""
        return self.axes is None and all(term.has_exact_points for _, term in self.aspect.terms)

    def __call__(self, parts: Parts) -> Tensor:
        points = self.aspect.points(parts)
        return points if self.axes is None else points @ self.axes
