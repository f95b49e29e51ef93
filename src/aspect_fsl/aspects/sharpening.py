"""A term whose words are sharpened by the pictures: each moves to the mean of its neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.looks import Looks, principal_axes
from aspect_fsl.model.aspect import Parts, Term
from aspect_fsl.model.words import PRIOR_SHARE, Values

# With one more for a scope, they fit a store's short vectors.
LENGTH = 63
NEIGHBOURS, PICTURES_PER_NEIGHBOUR = 16, 24
# A neighbour at this squared distance counts 1/e, so that a rare but clear value keeps to itself.
REACH = 0.7
# What a picture counts beside its neighbours.
OWN = 0.5
# Weights fade within this of the first that is left out, so that rounding changes nothing.
FADE = 0.02


@dataclass(frozen=True)
class Sharpened(Term):
    """A picture's rough point joins the roots of its values' probabilities, the direction of its logits,
    and its looks. Its point is the mean of that and of the nearest `anchors`, which are a sample's.

    Attributes:
        words: None for looks alone.
        share: What the looks count.
        axes: From the joined parts to a rough point.
    """

    words: Values | None
    looks: Looks
    share: float
    axes: Tensor
    anchors: Tensor

    @classmethod
    def of(cls, words: Values | None, looks: Looks, share: float, sample: Parts) -> "Sharpened":
        blank = cls(words, looks, share, looks.axes, looks.axes)
        joined = blank._joined(sample)
        short = joined.shape[1] <= LENGTH
        axes = torch.eye(joined.shape[1]).to(joined) if short else principal_axes(joined, LENGTH)
        return replace(blank, axes=axes, anchors=joined @ axes)

    def _joined(self, parts: Parts) -> Tensor:
        looks = self.share * self.looks(parts)
        if self.words is None:
            return looks
        logits = self.words.logits(parts)
        direction = F.normalize(logits - (1 - PRIOR_SHARE) * self.words.typical, dim=-1)
        return torch.cat([logits.softmax(dim=-1).sqrt(), direction, looks], dim=-1)

    def rough(self, parts: Parts) -> Tensor:
        return self._joined(parts) @ self.axes

    @cached_property
    def _lengths(self) -> Tensor:
        return self.anchors.square().sum(dim=1)

    def neighbours(self, rough: Tensor) -> "Neighbours":
        count = min(NEIGHBOURS, len(self.anchors) // PICTURES_PER_NEIGHBOUR + 2)
        flat = rough.flatten(0, -2)
        gaps = torch.addmm(self._lengths, flat, self.anchors.T, alpha=-2)
        gaps, places = gaps.topk(count + 1, largest=False)
        gaps = gaps + flat.square().sum(dim=1, keepdim=True)
        weights = (-gaps / REACH).exp() * ((gaps[:, -1:] - gaps) / FADE).clamp(max=1)
        total = weights.sum(dim=1, keepdim=True) + OWN
        return Neighbours(places, weights / total, OWN / total)

    def points(self, parts: Parts) -> Tensor:
        rough = self.rough(parts)
        return self.neighbours(rough).mean(rough, self.anchors)


@dataclass(frozen=True)
class Neighbours:
    """For some pictures, the places of their anchors, what each of those counts, and what they do."""

    places: Tensor
    weights: Tensor
    own: Tensor

    def mean(self, own: Tensor, of_anchors: Tensor) -> Tensor:
        found = F.embedding_bag(
            self.places, of_anchors, mode="sum", per_sample_weights=self.weights
        )
        return (found + self.own * own.flatten(0, -2)).view(own.shape)
