"""Plain similarity in a few numbers."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.ridge import features_of
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.reader import Reader

AXES = 48


@dataclass(frozen=True)
class Looks:
    """Of the meaning if there is one, and else of all features. They have length 1."""

    centre: Tensor
    axes: Tensor

    @classmethod
    def of(cls, reader: Reader, sample: Parts) -> "Looks":
        centre = (features := _features(sample)).mean(dim=0)
        if sample.meaning.shape[1]:
            turn = reader.towards_words.to(centre)
            return cls(centre, turn @ principal_axes((features - centre) @ turn, AXES))
        # Plain similarity's points are nearly linear in the features.
        points, centred = reader.plain().points(sample[None])[0], (features - centre).cpu()
        wanted = ((points - points.mean(dim=0)) @ principal_axes(points, AXES)).cpu()
        axes = torch.linalg.lstsq(centred, wanted, rcond=1e-3, driver="gelsd").solution
        return cls(centre, axes.to(centre))

    def __call__(self, parts: Parts) -> Tensor:
        return F.normalize((_features(parts) - self.centre) @ self.axes, dim=-1)


def _features(parts: Parts) -> Tensor:
    return parts.meaning if parts.meaning.shape[-1] else features_of(parts)


def principal_axes(points: Tensor, most: int) -> Tensor:
    """(F, axes), the largest first. In 64 bits, since close axes magnify rounding."""
    centred = (points - points.mean(dim=0)).cpu().double()
    if len(centred) >= centred.shape[1]:
        return torch.linalg.eigh(centred.T @ centred)[1].flip(1)[:, :most].to(points)
    squares, left = torch.linalg.eigh(centred @ centred.T)
    return (centred.T @ left / (squares.relu() + 1e-8).sqrt()).flip(1)[:, :most].to(points)
