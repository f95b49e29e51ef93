"""Likes and dislikes: kernel ridge regression from the marked pictures to all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.gallery import Gallery, Principal
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.words import Values

MAX_MARKS = 1000
LIKE, DISLIKE = 1.0, -0.5
# The penalty, and that where an aspect was read from the marks, and so has less to correct.
RIDGE, RIDGE_AFTER_READING = 0.05, 0.3
AXES = 256
SHRINKAGE = 0.005


class Traits:
    """All that the model sees in a picture, lightly whitened so that small things count, at length 1."""

    def __init__(self, reader: Reader, sample: Parts) -> None:
        self.sizes = reader.layout.sizes if sample.raw.shape[1] else []
        terms = reader.vocabulary(Gallery(sample, self.sizes)).values()
        # The whole vocabulary as one term, for one matrix product.
        self.counts = [len(each.typical) for each in terms]
        self.words = (
            Values(
                *(
                    torch.cat(each)
                    for each in zip(*(vars(term).values() for term in terms), strict=True)
                )
            )
            if terms
            else None
        )
        blocks = self._blocks(sample)
        spreads = [block.var(dim=0, correction=0).sum() + 1e-6 for _, block in blocks]
        scales = [
            (share / spread).sqrt().expand(block.shape[1])
            for (share, block), spread in zip(blocks, spreads, strict=True)
        ]
        features = torch.cat([block for _, block in blocks], dim=1)
        self.centre, total = features.mean(dim=0), sum(share for share, _ in blocks)
        space = Principal.of(features - self.centre, torch.cat(scales) / total**0.5, AXES)
        self.basis = space.basis * (space.variances + SHRINKAGE).rsqrt()

    def _blocks(self, parts: Parts) -> list[tuple[float, Tensor]]:
        """Each with its share of the variance."""
        raw = list(parts.raw.split(self.sizes, dim=1)) if self.sizes else []
        blocks = [(0.5 / len(raw) + 0.25 * (block is raw[-1]), block) for block in raw]
        blocks += [(1.0, parts.meaning)] if parts.meaning.shape[1] else []
        if not self.words:
            return [*blocks, (1.0, parts.learned.flatten(1))]
        words = [
            each.softmax(dim=1).sqrt()
            for each in self.words.logits(parts).split(self.counts, dim=1)
        ]
        return [*blocks, (1.0, torch.cat(words, dim=1))]

    def __call__(self, parts: Parts) -> Tensor:
        """From (1, N, ...) to (1, N, axes)."""
        features = torch.cat([block for _, block in self._blocks(parts[0])], dim=1)
        return F.normalize((features - self.centre) @ self.basis)[None]


@dataclass(frozen=True)
class FromLikes(Term):
    """The mean distance in an aspect from some pictures, (pictures, ...), whatever the query.

    Attributes:
        own: Their points, if the aspect's are exact. Each candidate's is then worked out only once.
    """

    aspect: Aspect
    likes: Parts
    own: Tensor | None

    @classmethod
    def of(cls, aspect: Aspect, likes: Parts) -> "FromLikes":
        exact = all(term.has_exact_points for _, term in aspect.terms)
        return cls(aspect, likes, aspect.points(likes[None])[0] if exact else None)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        if self.own is not None:
            gaps = (self.aspect.points(candidates) - self.own.mean(dim=0)).square().sum(dim=2)
            return gaps + self.own.var(dim=0, correction=0).sum()
        places = range(len(self.likes.raw))
        each = [self.aspect.distances(self.likes[None, [place]], candidates) for place in places]
        return torch.stack(each).mean(dim=0)


@dataclass(frozen=True)
class Leaning(Term):
    """Squared distance along one direction of the traits."""

    traits: Traits
    direction: Tensor

    def points(self, parts: Parts) -> Tensor:
        return self.traits(parts) @ self.direction[:, None]


def leaning(traits: Traits, marked: Parts, liked: Tensor) -> Leaning:
    """From the dislikes towards the likes."""
    return Leaning(traits, _regressed(traits(marked[None])[0], torch.where(liked, LIKE, DISLIKE)))


def _regressed(traits: Tensor, targets: Tensor, ridge: float = RIDGE) -> Tensor:
    kernel = traits @ traits.T + ridge * torch.eye(len(traits), device=traits.device)
    return torch.linalg.solve(kernel, targets) @ traits


@dataclass(frozen=True)
class Scores(Term):
    """exp(-score), where the score adds up several aspects and what marks teach.

    Attributes:
        priors: Each aspect with its typical distance, and how far below that counts as 1.
        direction: What a picture's `traits` are multiplied by to add to its score.
        hint: Traits that close pictures probably have.
    """

    priors: Sequence[tuple[Aspect, Tensor, Tensor]]
    traits: Traits | None = None
    direction: Tensor | None = None
    hint: Tensor | None = None

    @classmethod
    def of(cls, aspects: Sequence[Aspect], query: Parts, sample: Parts) -> "Scores":
        """In each aspect the sample's best picture gets an equal share of 1, and a typical one 0."""
        priors = []
        for aspect in aspects:
            usual = aspect.distances(query, sample[None])
            span = (usual.mean() - usual.min()).clamp(min=0.05 * usual.mean() + 1e-9)
            priors.append((aspect, usual.mean(), span * len(aspects)))
        return cls(priors)

    def with_marks(
        self, traits: Traits, query: Parts, marked: Parts, liked: Tensor, ridge: float
    ) -> "Scores":
        """So that a like scores about 1."""
        own = traits(marked)[0]
        lacking = torch.where(liked, LIKE, DISLIKE) - self._prior(query, marked)[0]
        direction = _regressed(own, lacking, ridge)
        hint = direction + (own[liked].mean(dim=0) if self.priors else 0)
        return replace(self, traits=traits, direction=direction, hint=hint)

    def _prior(self, query: Parts, parts: Parts) -> Tensor:
        each = (
            (usual - aspect.distances(query, parts)) / span for aspect, usual, span in self.priors
        )
        return sum(each, parts.raw.new_zeros(parts.raw.shape[:2]))

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        prior = self._prior(query, candidates)
        if self.traits is None or self.direction is None:
            return (-prior).exp()
        return (-prior - self.traits(candidates) @ self.direction).exp()
