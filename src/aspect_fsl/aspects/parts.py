"""Finding a part in each picture, by words or by a part of a query, and comparing those parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.reading import encode_words
from aspect_fsl.regions import WHOLE_BOX, WINDOW_BOXES, patch_shares, unpacked

BOXES = [WHOLE_BOX, *WINDOW_BOXES]
# From cosines to a softmax over a picture's regions: with words, and with a centred part.
WORDS_SHARPNESS, PART_SHARPNESS = 50.0, 35.0
# How much a part's own pooling counts beside its crop's meaning.
POOLED_WEIGHT = 2.0
# The power of the vocabulary's covariance that a part is multiplied by, and what is added to it first.
WORDS_POWER, WORDS_FLOOR = 0.4, 0.1
# The sample's closest parts, which join the query's.
NEIGHBOURS = 8
# Pictures whose regions are unpacked at once.
CHUNK = 64


@dataclass(frozen=True)
class Sought(Term):
    """How far a picture's best regions are from a direction in the meaning, whatever the query.

    Attributes:
        centre: What is taken from each region before its cosine, if anything.
    """

    direction: Tensor
    sharpness: float
    centre: Tensor | None = None

    def logits(self, regions: Tensor) -> Tensor:
        if self.centre is None:
            return self.sharpness * (regions @ self.direction)
        centred = regions - self.centre
        return self.sharpness * (centred @ self.direction) / (centred.norm(dim=-1) + 1e-6)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        logits = torch.cat(list(map(self.logits, _regions(candidates))), dim=1)
        return 2 - 2 * logits.exp().mean(dim=2).log() / self.sharpness

    def meanings(self, parts: Parts) -> Tensor:
        """Of the part that it finds in each picture, (1, N, M)."""
        each = [self.logits(own).softmax(dim=2)[:, :, None] @ own for own in _regions(parts)]
        return F.normalize(torch.cat(each, dim=1)[:, :, 0], dim=2)

    def best(self, parts: Parts) -> Tensor:
        """Each picture's place in `BOXES`.

        A lone window may fit by chance, so each also votes for those that it overlaps.
        """
        shares = torch.cat([self.logits(own).softmax(dim=2) for own in _regions(parts)], dim=1)
        return (shares @ _votes().to(shares)).argmax(dim=2)


def by_words(reader: Reader, text: str) -> Sought:
    return Sought(encode_words(reader, [text])[0], WORDS_SHARPNESS)


def _regions(parts: Parts) -> Iterator[Tensor]:
    return map(unpacked, parts.windows.split(CHUNK, dim=1), parts.meaning.split(CHUNK, dim=1))


@cache
def _votes() -> Tensor:
    """The share of each region that lies in each other, over that one's side."""
    areas = (shares := patch_shares(BOXES, 4)).sum(dim=1)
    return shares @ shares.T / areas[:, None] / areas.sqrt()


class Regions:
    """What the regions of a sample, (1, N, ...), show of a collection."""

    def __init__(self, reader: Reader, sample: Parts) -> None:
        self.reader, self.sample = reader, sample

    @cached_property
    def _centre(self) -> Tensor:
        return torch.cat([each[0].mean(dim=1) for each in _regions(self.sample)]).mean(dim=0)

    @cached_property
    def _towards_words(self) -> Tensor:
        """It favours the directions that words can tell, over those of a photo's light and grain."""
        reader = self.reader
        if not reader.config.vocabulary:
            return torch.eye(reader.layout.meaning, device=reader.device)
        words = F.normalize(reader.word_codes.float()).cpu().double()
        squares, axes = torch.linalg.eigh(words.T @ words)
        scales = (squares + WORDS_FLOOR * squares.mean()) ** WORDS_POWER
        return (axes * scales @ axes.T).to(self._centre)

    def like(self, pooled: Tensor, crop: Tensor) -> Sought:
        """A part of a query, from its meaning within the picture and as a picture of its own."""

        def turned(vector: Tensor) -> Tensor:
            return F.normalize(vector @ self._towards_words, dim=0)

        offsets = torch.stack([pooled - self._centre, crop - self.sample.meaning[0].mean(dim=0)])
        own, alone = F.normalize(offsets)
        first = Sought(turned(POOLED_WEIGHT * own + alone), PART_SHARPNESS, self._centre)
        # In a small collection the closest are anything at all.
        count = min(NEIGHBOURS, self.sample.meaning.shape[1] // 50)
        if not count:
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
