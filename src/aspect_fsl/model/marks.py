"""Likes and dislikes: relevance feedback by the Gaussian process, on top of any distance."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts, Term
from .evidence import KEPT_BLOCKS, Evidence, Weights
from .gaussian_process import posterior

MAX_MARKS = 1000
# What a like and a dislike should score, where the best picture has 1 and a typical one 0.
LIKE, DISLIKE = 1.0, -0.25
MARK_NOISE = 1.0
# Of the usual distance. Below it a corrected distance bends, so as to stay above zero.
KNEE = 0.05


@dataclass(frozen=True)
class FromLikes(Term):
    """An aspect's distance from the mean of some pictures, (pictures, ...), whatever the query."""

    aspect: Aspect
    likes: Parts
    centre: Tensor | None

    @classmethod
    def of(cls, aspect: Aspect, likes: Parts) -> "FromLikes":
        exact = all(term.has_exact_points for _, term in aspect.terms)
        return cls(aspect, likes, aspect.points(likes.view(None))[0].mean(dim=0) if exact else None)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        if self.centre is not None:
            return (self.aspect.points(candidates) - self.centre).square().sum(dim=2)
        places = range(len(self.likes.raw))
        each = [self.aspect.distances(self.likes[None, [place]], candidates) for place in places]
        return torch.stack(each).mean(dim=0)


@dataclass(frozen=True)
class Leaning(Term):
    """The Gaussian process's mean: one direction in each of a few blocks."""

    blocks: tuple[Term, ...]
    directions: Tensor

    @classmethod
    def of(cls, evidence: Evidence, weights: Weights, targets: Tensor) -> "Leaning":
        kept = weights.kernel[0].topk(min(KEPT_BLOCKS, len(evidence.points)))
        roots, places = F.normalize(kept.values, p=1, dim=0).sqrt(), kept.indices.tolist()
        points = torch.cat(
            [r * evidence.points[e][0] for r, e in zip(roots, places, strict=True)], 1
        )
        found = posterior(points, torch.full_like(targets, 1 / MARK_NOISE)) @ targets
        return cls(
            tuple(evidence.code.blocks[e].term for e in places),
            roots[:, None] * found.view(len(roots), -1),
        )

    def points(self, parts: Parts) -> Tensor:
        each = zip(self.blocks, self.directions, strict=True)
        return torch.stack([block.points(parts) @ own for block, own in each]).sum(dim=0)[..., None]


@dataclass(frozen=True)
class Corrected(Term):
    """An aspect's distance, less near the likes and more near the dislikes. Elsewhere it stays as it is."""

    aspect: Aspect
    leaning: Leaning
    span: Tensor
    has_exact_points = False

    @classmethod
    def of(
        cls, aspect: Aspect, marked: Tensor, usual: Tensor, evidence: Evidence, weights: Weights
    ) -> "Corrected":
        """
        Args:
            marked, usual: Its distances to the pictures of the evidence, and to those of the sample.
        """
        span = (usual.mean() - usual.min()).clamp(min=0.05 * usual.std(correction=0) + 1e-9)
        lacking = shortfall((usual.mean() - marked) / span, evidence.members[0, :, 0] > 0)
        return cls(aspect, Leaning.of(evidence, weights, lacking), span)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        own = self.aspect.distances(query, candidates) / self.span
        moved = own - self.leaning.points(candidates)[..., 0]
        return self.span * torch.where(
            moved < KNEE, KNEE / (2 - moved.clamp(max=KNEE) / KNEE), moved
        )


def shortfall(scores: Tensor, liked: Tensor) -> Tensor:
    return torch.where(liked, LIKE, DISLIKE) - scores
