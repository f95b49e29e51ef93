"""An aspect as short vectors, whose squared distance is its own."""

import torch
from torch import Tensor

from aspect_fsl.model.aspect import Aspect, Parts


class ShortVectors:
    """
    Args:
        most: Longer points are cut to their principal axes in the sample.

    Attributes:
        exact: Whether nothing is lost.
    """

    def __init__(self, aspect: Aspect, sample: Parts, most: int) -> None:
        self.aspect, self.axes = aspect, None
        self.exact = all(term.has_exact_points for _, term in aspect.terms)
        points = aspect.points(sample[None])[0]
        if points.shape[1] > most:
            centred = (points - points.mean(dim=0)).cpu()
            self.axes = torch.linalg.svd(centred, full_matrices=False).Vh[:most].T.to(points)
            self.exact = False

    def __call__(self, parts: Parts) -> Tensor:
        points = self.aspect.points(parts)
        return points if self.axes is None else points @ self.axes
