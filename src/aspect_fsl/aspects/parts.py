"""Finding a part in each picture, by words or by a part of a query, and comparing those parts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.reader import Reader
from aspect_fsl.regions import WHOLE_BOX, WINDOW_BOXES, Box, patch_shares, unpacked

# What a hit may report: every rectangle on a grid of four by four.
SPANS = list(combinations((0.0, 0.25, 0.5, 0.75, 1.0), 2))
BOXES: list[Box] = [(left, top, right, bottom) for left, right in SPANS for top, bottom in SPANS]
# From cosines to a softmax over a picture's regions: with words, and with a centred part.
WORDS_SHARPNESS, PART_SHARPNESS = 50.0, 35.0
# A part ranks pictures by their very best regions, but its box is truer if more of them have a say.
PART_SOFTENING = 0.3
# How much a part's own pooling counts beside its crop's meaning.
POOLED_WEIGHT = 2.0
# The sample's closest parts, which join the query's. In a small collection, few of those are close.
NEIGHBOURS, PICTURES_PER_NEIGHBOUR = 8, 50
# Pictures whose regions are unpacked at once.
CHUNK = 64


@dataclass(frozen=True)
class Sought(Term):
    """How far a picture's best regions are from a direction in the meaning, whatever the query.

    Attributes:
        centre: What is taken from each region before its cosine, if anything.
        least: A distance below which all count as equal.
    """

    direction: Tensor
    sharpness: float
    centre: Tensor | None = None
    least: float = -math.inf

    def logits(self, regions: Tensor) -> Tensor:
        if self.centre is None:
            return self.sharpness * (regions @ self.direction)
        centred = regions - self.centre
        return self.sharpness * (centred @ self.direction) / (centred.norm(dim=-1) + 1e-6)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        logits = torch.cat(list(map(self.logits, _regions(candidates))), dim=1)
        return (2 - 2 * logits.exp().mean(dim=2).log() / self.sharpness).clamp(min=self.least)

    def meanings(self, parts: Parts) -> Tensor:
        """Of the part that it finds in each picture, (1, N, M)."""
        each = [self.logits(own).softmax(dim=2)[:, :, None] @ own for own in _regions(parts)]
        return F.normalize(torch.cat(each, dim=1)[:, :, 0], dim=2)

    def best(self, parts: Parts) -> Tensor:
        """Each picture's place in `BOXES`. A lone window may fit by chance, so all of them vote."""
        logits = torch.cat(list(map(self.logits, _regions(parts))), dim=1)
        shares = (logits * (1 if self.centre is None else PART_SOFTENING)).softmax(dim=2)
        return (shares @ _votes().to(shares)).argmax(dim=2)


@dataclass(frozen=True)
class Text(Term):
    """As `Sought`, in an index that has no regions."""

    direction: Tensor

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        return (candidates.meaning - self.direction).square().sum(dim=2)


def by_words(reader: Reader, text: str) -> Sought:
    return Sought(reader.encode_words([text])[0], WORDS_SHARPNESS)


def _regions(parts: Parts) -> Iterator[Tensor]:
    return map(unpacked, parts.windows.split(CHUNK, dim=1), parts.meaning.split(CHUNK, dim=1))


@cache
def _votes() -> Tensor:
    """The share of each region that lies in each box, over the root of the box's area."""
    regions, boxes = patch_shares([WHOLE_BOX, *WINDOW_BOXES], 4), patch_shares(BOXES, 4)
    return regions @ boxes.T / regions.sum(dim=1, keepdim=True) / boxes.sum(dim=1).sqrt()


class Regions:
    """What the regions of a sample, (1, N, ...), show of a collection."""

    def __init__(self, reader: Reader, sample: Parts) -> None:
        self.reader, self.sample = reader, sample

    @cached_property
    def _centre(self) -> Tensor:
        return torch.cat([each[0].mean(dim=1) for each in _regions(self.sample)]).mean(dim=0)

    def like(self, pooled: Tensor, crop: Tensor) -> Sought:
        """A part of a query, from its meaning within the picture and as a picture of its own."""
        turn = self.reader.towards_words.to(crop)

        def turned(vector: Tensor) -> Tensor:
            """Twice, which spares turning every region."""
            return F.normalize(vector @ turn @ turn, dim=0)

        offsets = torch.stack([pooled - self._centre, crop - self.sample.meaning[0].mean(dim=0)])
        own, alone = F.normalize(offsets)
        first = Sought(turned(POOLED_WEIGHT * own + alone), PART_SHARPNESS, self._centre)
        if not (count := min(NEIGHBOURS, self.sample.meaning.shape[1] // PICTURES_PER_NEIGHBOUR)):
            return first
        closest = first.distances(self.sample, self.sample)[0].argsort()[:count]
        found = F.normalize(first.meanings(self.sample[:, closest])[0] - self._centre).mean(dim=0)
        return replace(first, direction=F.normalize(first.direction + turned(found), dim=0))

    def of_meaning(self, meaning: Tensor) -> Parts:
        """Parts, (1, N, M), as pictures. All but their meaning is the collection's mean."""
        learned, raw = (each.expand(1, meaning.shape[1], *each.shape[2:]) for each in self._mean)
        return Parts(learned, raw, meaning)

    @cached_property
    def _mean(self) -> list[Tensor]:
        return [each.mean(dim=1, keepdim=True) for each in (self.sample.learned, self.sample.raw)]


@dataclass(frozen=True)
class AmongParts(Term):
    """An aspect's distance from the query's `part` to the one that is `sought` in each picture."""

    aspect: Aspect
    part: Tensor
    sought: Sought
    regions: Regions

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        meanings = self.part[None, None], self.sought.meanings(candidates)
        return self.aspect.distances(*map(self.regions.of_meaning, meanings))
