"""Blocks: each is one way to be alike, as a short vector of length 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Parts, Term, remembered

WIDTH = 64
# Added to each axis's share of the variance before whitening, so that noise is not blown up.
SHRINKAGE = 0.005
NEIGHBOURS, PICTURES_PER_NEIGHBOUR = 16, 24
# A neighbour at this squared distance counts 1/e, so that a rare but clear value keeps to itself.
REACH = 0.7
# What a picture counts beside its neighbours.
OWN = 0.5
# Weights fade within this of the first neighbour that is left out, so that rounding changes nothing.
FADE = 0.02
GROUP = 8


def principal_axes(points: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """(F, axes), the largest first, and the variance along each. An axis of no variance is zero."""
    # In 64 bits, since close axes magnify rounding. Not every accelerator has those.
    centred = (points - points.mean(dim=0)).cpu().double() / len(points) ** 0.5
    is_tall = len(centred) >= centred.shape[1]
    squares, axes = torch.linalg.eigh(centred.T @ centred if is_tall else centred @ centred.T)
    squares, axes = squares.flip(0)[:most].relu(), axes.flip(1)[:, :most]
    axes = axes if is_tall else F.normalize(centred.T @ axes, dim=0)
    return (axes * (squares > 1e-9)).to(points), squares.to(points)


def unit(points: Tensor) -> Tensor:
    """One that is next to zero stays short."""
    return points / torch.linalg.vector_norm(points, dim=-1, keepdim=True).clamp(min=1e-2)


def joined(terms: Sequence[Term], parts: Parts) -> Tensor:
    return (
        terms[0].points(parts)
        if len(terms) == 1
        else torch.cat([e.points(parts) for e in terms], -1)
    )


@dataclass(frozen=True, eq=False)
class Features(Term):
    """A stretch of one of an embedding's parts, as it is."""

    part: str
    start: int = 0
    stop: int | None = None

    def points(self, parts: Parts) -> Tensor:
        own = parts.learned.flatten(-3) if self.part == "learned" else getattr(parts, self.part)
        return own[..., self.start : self.stop]


@dataclass(frozen=True, eq=False)
class Projected(Term):
    """Some terms' points, joined, turned by `axes`, moved by `bias`, and brought to length 1."""

    inputs: tuple[Term, ...]
    axes: Tensor
    bias: Tensor

    @classmethod
    def of(
        cls, inputs: Sequence[Term], sample: Parts, scales: Tensor | None = None, power: float = 0
    ) -> "Projected":
        """Onto the sample's principal axes.

        Args:
            scales: What the inputs are multiplied by first: a matrix, or a number for each.
            power: Each axis is divided by its variance to this power. A half would whiten fully.
        """
        points = joined(inputs, sample)
        turn = scales.diag() if scales is not None and scales.ndim == 1 else scales
        axes, variances = principal_axes(points if turn is None else points @ turn, WIDTH)
        total = variances.sum() + 1e-6
        axes = (axes if turn is None else turn @ axes) * (variances / total + SHRINKAGE) ** -power
        axes = F.pad(axes / total.sqrt(), (0, WIDTH - len(variances)))
        return cls(tuple(inputs), axes, -points.mean(dim=0) @ axes)

    @remembered
    def points(self, parts: Parts) -> Tensor:
        return unit(joined(self.inputs, parts) @ self.axes + self.bias)


def greatest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk` of each row, in a third of the time: they lie in the groups whose own greatest are."""
    rows, groups = len(values), -(-values.shape[1] // GROUP)
    if groups < 2 * count:
        return values.topk(count)
    if rest := groups * GROUP - values.shape[1]:
        values = F.pad(values, (0, rest), value=-torch.inf)
    best = values.view(rows, GROUP, groups).amax(dim=1).topk(count, sorted=False).indices
    places = (
        best[..., None] + torch.arange(0, groups * GROUP, groups, device=best.device)
    ).flatten(1)
    found, among = values.gather(1, places).topk(count)
    return found, places.gather(1, among)


def neighbour_mean(points: Tensor, anchors: Tensor, of_anchors: Tensor) -> Tensor:
    """The mean of what each point's nearest anchors hold. It fades to zero far from all of them."""
    count = min(NEIGHBOURS, len(anchors) // PICTURES_PER_NEIGHBOUR + 2, len(anchors) - 1)
    cosines, places = greatest(points.flatten(0, -2) @ anchors.T, count + 1)
    gaps = 2 - 2 * cosines
    weights = (-gaps / REACH).exp() * ((gaps[:, -1:] - gaps) / FADE + 1e-3).clamp(max=1)
    weights = weights / (weights.sum(dim=1, keepdim=True) + OWN)
    if torch.compiler.is_exporting():
        # ONNX has no such operator, and would get a loop.
        found = (weights[:, None] @ of_anchors[places])[:, 0]
    else:
        found = F.embedding_bag(places, of_anchors, mode="sum", per_sample_weights=weights)
    return found.unflatten(0, points.shape[:-1])


@dataclass(frozen=True, eq=False)
class Shifted(Term):
    """A block, moved by the `shifts` of the sample's pictures that are nearest in a `guide` block.

    Attributes:
        anchors: The sample's points in the guide.
    """

    block: Term
    guide: Term
    anchors: Tensor
    shifts: Tensor

    @classmethod
    def smoothed(cls, block: Term, sample: Parts) -> "Shifted":
        """z + 2Wz + 2W²z, where W averages the neighbours. It draws clusters together."""
        points = block.points(sample)
        return cls(block, block, points, 2 * points + 2 * neighbour_mean(points, points, points))

    @remembered
    def points(self, parts: Parts) -> Tensor:
        own, guide = self.block.points(parts), self.guide.points(parts)
        return unit(own + neighbour_mean(guide, self.anchors, self.shifts))
